// The built-in vocabulary, fused against the reference.
#include <catch2/catch_template_test_macros.hpp>

#include "random_case.hpp"

using namespace foveal;
using namespace support;

TEMPLATE_TEST_CASE("plain attention", "", float, double) {
  EACH_SEED(60);
  random_case<TestType>(seed).check(weight() | aggregate());
}

TEMPLATE_TEST_CASE("rotation, scale, softcap and mask algebra", "", float, double) {
  EACH_SEED(60);
  random_case<TestType> call(seed, 2);
  dice& random = call.random;
  const auto near =
      window(random.between(1, 90)) || band(random.between(0, 3), random.between(0, 30));
  const auto scheme = geometric_rope(random.one_of({pairing::halves, pairing::neighbours}), 1000);
  call.check(rotate(scheme) |
             weight(scale(0.3), softcap(2), near && !band(random.between(0, 9), 0), softmax) |
             aggregate());
}

TEMPLATE_TEST_CASE("broadcast bias and mask tensors", "", float, double) {
  EACH_SEED(100);
  random_case<TestType> call(seed);
  dice& random = call.random;
  const double holes = random.one_of({0.0, 0.01, 0.5, 0.98});
  const auto added = random.filled<float>(
      call.pair_shape(), [&] { return random.chance(holes) ? -inf : random.real(-3, 3); });
  const auto kept = random.filled<bool>(call.pair_shape(), [&] { return !random.chance(holes); });
  call.check(weight(bias(added), mask(input<"kept", bool>)) | aggregate(),
             input<"kept", bool> = kept);
}

TEST_CASE("head sizes from 1 to 1024") {
  const std::size_t dim = GENERATE(1U, 7U, 64U, 80U, 129U, 576U, 1024U);
  const std::size_t value_dim = GENERATE(1U, 72U, 1024U);
  CAPTURE(dim, value_dim);
  dice random(1);
  const floats q = random.normal({19, dim}), k = random.normal({110, dim}),
               v = random.normal({110, value_dim});
  const auto attention = weight() | aggregate();
  CHECK(difference(run(GENERATE(way::wide, way::narrow), attention, q, k, v),
                   reference(attention)(q, k, v)) < tolerance<float>);
}
