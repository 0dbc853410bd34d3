// Inputs that have broken other attention kernels, each through both nests and the reference.
#include "support.hpp"

using namespace foveal;
using namespace support;

namespace {

constexpr auto plain = weight() | aggregate();
constexpr auto causal_attention = weight(causal) | aggregate();
constexpr auto biased = weight(bias(input<"bias">)) | aggregate();
constexpr auto masked = weight(mask(input<"mask", bool>)) | aggregate();

floats zeros(std::size_t length) { return constant({length, 1}, 0); }

bool equals(const flat& found, const std::vector<float>& expected) {
  return difference(found, column(expected)) < 1e-6;
}

}  // namespace

TEST_CASE("a query whose keys are all masked gives zeros") {
  const way how = EVERY_WAY;
  const floats q = column({1, 2}), k = column({1, 2, 3}), v = column({4, 5, 6});
  CHECK(equals(run(how, causal_attention, q, k, v, query_offset = -2), {0, 0}));
  CHECK(equals(run(how, masked, q, k, v, input<"mask", bool> = constant<bool>({2, 3}, 0)), {0, 0}));
  CHECK(equals(run(how, biased, q, k, v, input<"bias"> = constant({2, 3}, -inf)), {0, 0}));
}

TEST_CASE("leading key tiles may be empty") {
  const floats tokens = constant({600, 1}, 0.5);
  floats window_bias = constant({600, 600}, -inf);
  for (int row = 0; row < 600; ++row) {
    for (int key = std::max(row - 9, 0); key <= row; ++key) window_bias(row, key) = 0;
  }
  CHECK(difference(run(EVERY_WAY, biased, tokens, tokens, tokens, input<"bias"> = window_bias),
                   tokens) < 1e-6);
}

TEST_CASE("no modifier revives a masked pair") {
  const way how = EVERY_WAY;
  const floats q = zeros(1), k = zeros(2), v = column({0, 1});
  CHECK(equals(run(how, weight(bias(floats{0, -inf}), softcap(1)) | aggregate(), q, k, v), {0}));

  constexpr auto drop_second =
      modify([](auto score, auto at) { return where(at.key == 1, -inf, score); });
  constexpr auto overwrite = modify([](auto, auto) { return 0; });
  CHECK(equals(run(how, weight(drop_second, overwrite) | aggregate(), q, k, v), {0}));
}

TEST_CASE("what a masked key or value holds never shows") {
  const way how = EVERY_WAY;
  const float garbage = GENERATE(not_a_number, inf, -inf);
  const floats q = column({1}), clean = column({2, 3, 2}), dirty = column({2, garbage, 2});
  const auto ends = input<"mask", bool> = xt::xarray<bool>{true, false, true};
  CHECK(equals(run(how, masked, q, dirty, clean, ends), {2}));
  CHECK(equals(run(how, masked, q, clean, dirty, ends), {2}));
  CHECK(equals(run(how, biased, q, dirty, dirty, input<"bias"> = floats{0, -inf, 0}), {2}));
}

TEST_CASE("garbage in masked slots changes no bit, and reaches only the rows that use it") {
  const way how = EVERY_WAY;
  dice random(1);
  const floats q = random.normal({40, 12}), k = random.normal({40, 12}),
               v = random.normal({40, 12});
  floats dirty = v;
  dirty(30, 5) = not_a_number;
  flat expected = run(how, causal_attention, q, k, v);
  for (std::size_t row = 30; row < 40; ++row) expected.values[row * 12 + 5] = not_a_number;
  CHECK(difference(run(how, causal_attention, q, k, dirty), expected) == 0);
}

TEST_CASE("NaN in a live input reaches its rows, however small its weight") {
  const way how = EVERY_WAY;
  const floats q = column({1, 1}), k = column({0, -1e4}), v = column({1, 2});
  CHECK(equals(run(how, causal_attention, q, k, column({1, not_a_number})), {1, not_a_number}));
  CHECK(equals(run(how, causal_attention, q, column({0, not_a_number}), v), {1, not_a_number}));
  CHECK(equals(run(how, causal_attention, column({not_a_number, 1}), k, v), {not_a_number, 1}));
  CHECK(equals(run(how, biased, q, k, v, input<"bias"> = column({0, not_a_number})),
               {1, not_a_number}));
}

TEST_CASE("the queries are the last positions of the sequence") {
  const way how = EVERY_WAY;
  const floats v = column({0, 1});
  CHECK(equals(run(how, causal_attention, zeros(1), zeros(2), v), {0.5}));
  CHECK(equals(run(how, causal_attention, zeros(1), zeros(2), v, query_offset = 0), {0}));
  CHECK(equals(run(how, causal_attention, zeros(1), zeros(2), v, key_offset = 7), {0.5}));
  CHECK(equals(run(how, causal_attention, zeros(3), zeros(2), column({4, 8})), {0, 4, 6}));
}

TEST_CASE("the lowest finite float is a score, not a mask") {
  const floats lowest = constant({2}, std::numeric_limits<float>::lowest());
  CHECK(equals(run(EVERY_WAY, biased, zeros(1), zeros(2), column({0, 1}), input<"bias"> = lowest),
               {0.5}));
}

TEST_CASE("huge scores do not overflow") {
  CHECK(
      equals(run(EVERY_WAY, plain, column({1}), column({3e38F, -3e38F, 3e38F}), column({1, 9, 2})),
             {1.5}));
}

TEST_CASE("window counts the query's own key, and band counts inclusive distances") {
  const way how = EVERY_WAY;
  const floats v = column({0, 0, 3});
  CHECK(equals(run(how, weight(window(2)) | aggregate(), zeros(3), zeros(3), v), {0, 0, 1.5}));
  CHECK(equals(run(how, weight(band(0, 1)) | aggregate(), zeros(3), zeros(3), v), {0, 1.5, 3}));
}

TEST_CASE("neighbouring query heads share a key head") {
  floats v = column({0, 1}), expected = column({0, 0, 0, 1, 1, 1});
  v.reshape({2, 1, 1});
  expected.reshape({6, 1, 1});
  CHECK(difference(run(EVERY_WAY, plain, constant({6, 1, 1}, 0), constant({2, 1, 1}, 0), v),
                   expected) == 0);
}

TEST_CASE("an extent of zero gives an empty result, or zeros") {
  const way how = EVERY_WAY;
  const auto attend = [&](std::size_t batch, std::size_t queries, std::size_t keys) {
    const floats k = constant({batch, 2, keys, 4}, 1);
    return difference(run(how, causal_attention, constant({batch, 2, queries, 4}, 1), k, k),
                      constant({batch, 2, queries, 4}, 0));
  };
  CHECK(attend(0, 3, 3) == 0);
  CHECK(attend(2, 0, 3) == 0);
  CHECK(attend(2, 3, 0) == 0);
}
