#include <catch2/catch_template_test_macros.hpp>

#include "random_case.hpp"

using namespace foveal;
using namespace support;

TEMPLATE_TEST_CASE("projection of any shape and layout, packed or borrowed", "", float, double) {
  EACH_SEED(60);
  dice random(seed);
  const int batch = random.between(1, 3), length = random.one_of({1, 2, 7, 50, 101});
  const int head_count = random.between(1, 3), dim = random.one_of({1, 5, 16, 100});
  const int inputs = head_count * dim, outputs = random.one_of({1, 8, 16, 37, 150, 448});
  const scattered<TestType> context(random, {batch, head_count, length, dim});
  const scattered<float> weights(random, {1, 1, inputs, outputs}),
      biases(random, {1, 1, 1, outputs});
  const auto w = detail::with_rank(weights.view, 2), b = detail::with_rank(biases.view, 1);

  doubles expected =
      constant<double>({std::size_t(batch), std::size_t(length), std::size_t(outputs)}, 0);
  const auto x = context.dense();
  const floats dense_w = weights.dense(), dense_b = biases.dense();
  for (int token = 0; token < batch * length; ++token) {
    for (int output = 0; output < outputs; ++output) {
      double& sum = expected(token / length, token % length, output);
      sum = dense_b(0, 0, 0, output);
      for (int i = 0; i < inputs; ++i) {
        sum +=
            double{x(token / length, i / dim, token % length, i % dim)} * dense_w(0, 0, i, output);
      }
    }
  }

  const auto packed = project(affine(w, b));
  const auto found = packed(context.view, schedule{.threads = 1});
  CHECK(difference(found, expected) < 10 * tolerance<TestType>);
  CHECK(difference(reference(packed)(context.view), expected) < tolerance<double>);

  const scattered<TestType> out(random, {1, batch, length, outputs}, false);
  const auto borrowed = project(affine(input<"w">, b));
  borrowed.into(detail::with_rank(out.view, 3), context.view, input<"w"> = w,
                schedule{.threads = 3});
  const auto alone = borrowed(context.view, input<"w"> = w, schedule{.threads = 1});
  CHECK(difference(alone, expected) < 10 * tolerance<TestType>);
  CHECK(flat(out.dense()).values == flat(alone).values);
}

TEST_CASE("empty projections") {
  const auto map = project(affine(constant({0, 2}, 1), floats{3, 4}));
  CHECK(difference(map(constant({1, 0}, 1)), floats{{3, 4}}) == 0);
  CHECK(difference(project(constant({3, 2}, 1))(constant({2, 0, 3}, 1)), constant({2, 0, 2}, 0)) ==
        0);
}
