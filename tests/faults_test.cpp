// Stray lookups, overflows and divisions by zero: harmless where nothing depends on them, and
// otherwise an error before any output is written.
#include "support.hpp"

using namespace foveal;
using namespace support;

namespace {

const floats& tokens() {
  static const floats made = dice(1).normal({2, 40, 4});
  return made;
}

// What the call throws, after checking that the reference throws too and the output is untouched.
std::string complaint(const auto& weights, const auto&... named) {
  const auto attention = weights | aggregate();
  const floats& x = tokens();
  floats out = constant({2, 40, 4}, 7);
  CHECK_THROWS_AS(reference(attention)(x, x, x, named...), error);
  try {
    attention.into(out, x, x, x, named...);
  } catch (const error& refusal) {
    CHECK(difference(out, constant({2, 40, 4}, 7)) == 0);
    return refusal.what();
  }
  return "no error";
}

void check_harmless(const auto& weights, const auto&... named) {
  const auto attention = weights | aggregate();
  const floats& x = tokens();
  const flat expected = reference(attention)(x, x, x, named...);
  CHECK(difference(run(way::wide, attention, x, x, x, named...), expected) < tolerance<float>);
  CHECK(difference(run(way::narrow, attention, x, x, x, named...), expected) < tolerance<float>);
}

constexpr auto by_distance =
    modify([](auto score, auto at, auto table) { return score + table(at.query - at.key); },
           input<"table">);

floats table_of(const shape& extents) { return dice(2).normal(extents); }

}  // namespace

TEST_CASE("a stray lookup matters only in a live pair") {
  const auto weights = weight(by_distance, causal);
  check_harmless(weights, input<"table"> = table_of({40}));
  check_harmless(weights, input<"table"> = table_of({0}), query_offset = -40);
  CHECK_THAT(complaint(weights, input<"table"> = table_of({39})),
             mentions("table has shape [39] but is looked up out of range, at 39") &&
                 mentions("query 39 and key 0"));
  CHECK_THAT(complaint(weights, input<"table"> = table_of({40, 2})),
             mentions("table has shape [40, 2]; expected rank 1"));
}

TEST_CASE("a later minus infinity masks a fault too") {
  constexpr auto drop_future =
      modify([](auto score, auto at) { return where(at.key > at.query, -inf, score); });
  check_harmless(weight(by_distance, drop_future), input<"table"> = table_of({40}));
}

TEST_CASE("division by zero is harmless in the other arm of where, and beside a false conjunct") {
  const auto guarded = mask([](auto at, auto guard) { return 100 / at.key > 3 && at.key >= guard; },
                            input<"from", int>);
  const auto chosen = modify(
      [](auto score, auto at) { return score + where(at.row == 0, 0, at.key % at.row) * 0.1; });
  check_harmless(weight(chosen, guarded), input<"from", int> = 1);
  CHECK_THAT(complaint(weight(chosen, guarded), input<"from", int> = 0),
             mentions("divided by zero"));
}

TEST_CASE("overflow is an error, and unsigned operands convert") {
  const auto scaled =
      mask([](auto at, auto by) { return at.key * by > at.query - 5U - std::size_t{5}; },
           input<"by", int>);
  check_harmless(weight(scaled), input<"by", int> = 1);
  CHECK_THAT(complaint(weight(scaled), input<"by", int> = 1 << 26),
             mentions("overflows 32 bits") && mentions("key 32"));
  CHECK_THAT(complaint(weight(scaled), input<"by", int> = 1LL << 32),
             mentions("by holds 4294967296"));
}

TEST_CASE("an index that depends on the score is checked against the real scores") {
  const auto bucketed = weight(
      modify([](auto score, auto, auto table) { return score + table(to_index(abs(score) / 64)); },
             input<"table">));
  check_harmless(bucketed, input<"table"> = table_of({1}));
  CHECK_THAT(complaint(bucketed, input<"table"> = table_of({0})), mentions("out of range"));
}
