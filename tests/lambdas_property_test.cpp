// Users' lambdas, fused against the reference.
#include <catch2/catch_template_test_macros.hpp>

#include "random_case.hpp"

using namespace foveal;
using namespace support;

TEMPLATE_TEST_CASE("slopes and packed documents", "", float, double) {
  constexpr auto decay =
      modify([](auto score, auto at,
                auto slope) { return score - slope(at.head) * abs(at.query - at.key); },
             input<"slopes">);
  constexpr auto same_document = mask(
      [](auto at, auto doc) {
        return at.query >= 0 && doc(at.batch, at.query) == doc(at.batch, at.key);
      },
      input<"doc", int>);

  EACH_SEED(60);
  random_case<TestType> call(seed);
  dice& random = call.random;
  const auto slopes =
      random.filled<float>({std::size_t(call.heads)}, [&] { return random.real(0, 0.05); });
  // Ids recur, so a query's live keys lie in several stretches.
  const auto documents = random.filled<std::int64_t>(
      {2, 700}, [&, id = 0]() mutable { return (id += random.chance(0.03) ? 1 : 0) % 3; });
  call.check(weight(decay, same_document) | aggregate(), input<"slopes"> = slopes,
             input<"doc", int> = documents);
}

TEMPLATE_TEST_CASE("lookups that ascend, descend, clamp and scatter", "", float, double) {
  constexpr auto lookups = modify(
      [](auto score, auto at, auto table) {
        auto distance = at.query - at.key;
        score += table(at.key_head, distance + 1000) + table(0, 1000 - distance);
        distance = clamp(distance, -20, 33);
        return score + table(1, abs(distance)) - table(at.row % 2, (at.column * 7 + at.row) / 3);
      },
      input<"table">);

  EACH_SEED(50);
  random_case<TestType> call(seed);
  call.check(weight(lookups) | aggregate(), input<"table"> = call.random.normal({2, 2000}, 0.5));
}

TEST_CASE("every field of at, and lookups that only a mask makes safe") {
  constexpr auto pattern = mask([](auto at) {
    const auto stride = 1 + (at.head + at.batch + at.heads - at.key_heads) % 3;
    return (at.query - at.key) % stride == 0 || at.column >= at.key_length - at.query_length / 2;
  });
  constexpr auto behind =
      modify([](auto score, auto at, auto table) { return score * table(at.query - at.key); },
             input<"table">);

  EACH_SEED(50);
  random_case<float> call(seed);
  call.check(weight(behind, pattern, causal) | aggregate(),
             input<"table"> = call.random.normal({700}, 0.5));
}
