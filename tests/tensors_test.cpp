// The forms that inputs and results take.
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xfixed.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xbroadcast.hpp>
#include <xtensor/views/xview.hpp>

#include "support.hpp"

using namespace foveal;
using namespace support;

namespace {

constexpr auto attention = weight(causal) | aggregate();

void check_as_dense(const auto& x) {
  const floats dense = x;
  CHECK(difference(attention(x, x, x), attention(dense, dense, dense)) == 0);
}

}  // namespace

TEST_CASE("containers, views, adaptors and expressions read as their dense copies") {
  floats x = dice(1).normal({3, 2, 20, 6});
  std::vector<float> buffer(x.begin(), x.end());
  using xt::all, xt::placeholders::_;

  check_as_dense(xt::xtensor<float, 4>(x));
  check_as_dense(xt::xarray<float, xt::layout_type::column_major>(x));
  check_as_dense(xt::xtensor_fixed<float, xt::xshape<2, 2>>{{1, 2}, {3, 4}});
  check_as_dense(xt::adapt(buffer, shape{6, 20, 6}));
  check_as_dense(xt::view(x, 1, 1));
  check_as_dense(xt::view(x, xt::range(1, 3), all(), xt::range(_, _, -1), xt::range(1, 6, 2)));
  check_as_dense(xt::view(x, 2, xt::newaxis(), 1, xt::keep(4, 0, 9)));
  check_as_dense(xt::transpose(x, {0, 2, 1, 3}));
  check_as_dense(xt::strided_view(x, {2, all(), xt::range(5, 15)}));
  check_as_dense(xt::reshape_view(xt::view(x, all(), 1), shape{10, 36}));
  check_as_dense(xt::broadcast(xt::view(x, 0, 0), shape{2, 20, 6}));
  check_as_dense(2.0F * x + 1.0F);
}

TEST_CASE("a raw pointer takes a shape and strides") {
  const floats packed = dice(2).normal({20, 3, 2, 4});  // [length, q/k/v, head, dim]
  const auto raw = [&](std::ptrdiff_t part) {
    return tensor_view(packed.data() + part * 8, {2, 20, 4}, {4, 24, 1});
  };
  const auto copied = [&](int part) {
    return floats(xt::transpose(floats(xt::view(packed, xt::all(), part)), {1, 0, 2}));
  };
  CHECK(difference(attention(raw(0), raw(1), raw(2)), attention(copied(0), copied(1), copied(2))) ==
        0);
}

TEST_CASE("into writes through a view, and nowhere else") {
  const floats x = dice(3).normal({20, 4});
  floats canvas = constant({22, 8}, 7), expected = canvas;
  const auto window_of = [](floats& whole) {
    return xt::view(whole, xt::range(1, 21), xt::range(0, 8, 2));
  };
  attention.into(window_of(canvas), x, x, x);
  window_of(expected) = attention(x, x, x);
  CHECK(difference(canvas, expected) == 0);
}

TEST_CASE("the widest input sets the precision") {
  const floats x = dice(4).normal({5, 4});
  const doubles wide = x;
  STATIC_CHECK(std::same_as<decltype(attention(x, x, x))::value_type, float>);
  CHECK(difference(attention(x, wide, x), reference(attention)(x, x, x)) < tolerance<double>);
}

TEST_CASE("a result refuses a destination of another rank") {
  const floats x = dice(5).normal({2, 5, 4});
  const auto kept = attention(x, x, x);
  xt::xtensor<float, 3> right = attention(x, x, x);
  CHECK(difference(right, kept) == 0);
  right = attention(x, x, x);
  CHECK(difference(floats(kept), right) == 0);

  using rank_4 = xt::xtensor<float, 4>;
  rank_4 wrong = xt::ones<float>({1, 1, 1, 1});
  const auto complaint = mentions("of rank 3; its destination has rank 4");
  CHECK_THROWS_WITH([&]() -> rank_4 { return attention(x, x, x); }(), complaint);
  CHECK_THROWS_WITH(rank_4(kept), complaint);
  CHECK_THROWS_WITH(wrong = attention(x, x, x), complaint);
  CHECK_THROWS_WITH(wrong = reference(attention)(x, x, x), complaint);
  CHECK(wrong(0, 0, 0, 0) == 1);
}

TEST_CASE("a named input states a kind, and binds any storage of it") {
  const floats x = dice(6).normal({4, 4});
  constexpr auto padded = weight(mask(input<"keep", bool>)) | aggregate();
  const auto with = [&](const auto& keep) { return padded(x, x, x, input<"keep", bool> = keep); };
  const auto expected = padded(x, xt::view(x, xt::keep(0, 3)), xt::view(x, xt::keep(0, 3)),
                               input<"keep", bool> = true);
  CHECK(difference(with(std::vector{true, false, false, true}), expected) < 1e-6);
  CHECK(difference(with(std::array<std::uint8_t, 4>{1, 0, 0, 255}), expected) < 1e-6);
  CHECK(difference(with(xt::xtensor<std::int64_t, 1>{1, 0, 0, 1}), expected) < 1e-6);
  CHECK(difference(with(xt::equal(xt::arange(4) % 3, 0)), expected) < 1e-6);
}

TEST_CASE("the maths also takes plain numbers, beside the standard library's") {
  CHECK(abs(-0.75) == 0.75);
  CHECK(max(1, 2.5) == 2.5);
  CHECK(where(false, 1, 0.5) == 0.5);
  CHECK(to_index(-2.9) == -2);

  using namespace std;  // NOLINT(google-build-using-namespace): users do.
  const auto both = modify([](auto score, auto at) {
    return max(score, score * abs(-0.75)) + min(at.query, at.key) * sqrt(4.0) + pow(2.0, 0) +
           clamp(1, 0, 2);
  });
  CHECK_THAT(explain(weight(both)), mentions("max(s, s * 0.75) + min(query, key) * 2 + 1 + 1"));
}

TEST_CASE("a result serves where xtensor wants a container") {
  const floats x = dice(7).normal({3, 4});
  CHECK(difference(xt::zeros_like(attention(x, x, x)), constant({3, 4}, 0)) == 0);
}

TEST_CASE("a lambda may take its lookups by reference, and a C array is a list") {
  int kept[] = {0, 1};
  const auto chosen =
      weight(mask([](auto& at, auto& keep) { return keep(at.key); }, input<"keep", int>));
  const floats x = column({3, 5});
  CHECK((chosen | aggregate())(x, x, x, input<"keep", int> = kept)(0, 0) == 5);
}
