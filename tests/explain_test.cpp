#include "support.hpp"

using namespace foveal;
using namespace support;

TEST_CASE("explain prints each lambda as a formula, with the brackets it needs") {
  constexpr auto decay =
      modify([](auto score, auto at,
                auto slope) { return score - slope(at.head) * -(at.query - (at.key - 1)); },
             input<"slopes">);
  const std::string text =
      explain(weight(scale(0.5), softcap(30), decay, !causal || window(4)) | aggregate());
  CHECK_THAT(text, mentions("s = dot(q, k) * 0.5\n  s = 30 * tanh(s / 30)\n"));
  CHECK_THAT(text, mentions("s = s - slopes(head) * -(query - (key - 1))\n"));
  CHECK_THAT(text, mentions("only where !(query >= key) || query >= key && query - key < 4\n"));
  CHECK_THAT(text, mentions(xsimd::default_arch::name()));
}

TEST_CASE("explain lists the rewrites that fired, and the hooks of the nest, and no others") {
  const std::string bare = explain(weight() | aggregate());
  const std::string rich =
      explain(project(input<"q">, input<"k">, input<"v">, heads(4, 2)) | rotate(rope_pairs(10)) |
              weight(softcap(1), softcap(2), causal, window(9)) | aggregate() |
              project(affine(input<"o">, input<"b">)));
  for (const char* phrase :
       {"two modifiers are fused", "two masks are joined", "rotate moves into the packing",
        "rotate and read k", "modify s", "mask s", "in 2 heads", "x wo + bo"}) {
    CHECK_THAT(rich, mentions(phrase));
    CHECK_THAT(bare, !mentions(phrase));
  }
  CHECK_THAT(bare, mentions("no score matrix is stored"));
  CHECK_THAT(explain(reference(weight() | aggregate())),
             mentions("in double") && !mentions("loop nest"));
}
