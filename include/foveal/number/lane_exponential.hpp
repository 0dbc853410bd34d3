// The exponential that softmax spends its time in.
#pragma once

#include <concepts>
#include <numbers>

#include "foveal/number/twin.hpp"

namespace foveal::detail {

// exp(x) for x <= 0, as 2^n * 2^r with |r| <= 1/2. Exactly 1 at 0, and exactly 0 below -88.
// The relative error is under 3e-7 + 6e-8 |x|.
FOVEAL_INLINE twin_of<float> exp_nonpositive(const twin_of<float>& x) {
  using vector = batch<float>;
  // The minimax polynomial for 2^r that is 1 at 0, highest power first.
  constexpr float terms[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                             0.240222424F,   0.693147004F,   1};
  const vector log2e(std::numbers::log2e_v<float>);
  // Adding this rounds to an integer, and leaves n's biased exponent in the low bits.
  const vector rounder(0x1.8p23F + 127);

  const auto bounded = on_halves([](vector y) { return at_least(y, vector(-88)); }, x);
  const auto biased = on_halves([&](vector y) { return xsimd::fma(y, log2e, rounder); }, bounded);
  const auto r = on_halves([&](vector y, vector n) { return xsimd::fms(y, log2e, n - rounder); },
                           bounded, biased);
  twin_of<float> series = doubled(vector(terms[0]));
  FOVEAL_UNROLL
  for (int i = 1; i < 6; ++i) {
    series = {xsimd::fma(series.low, r.low, vector(terms[i])),
              xsimd::fma(series.high, r.high, vector(terms[i]))};
  }
  return on_halves(
      [](vector fraction, vector n) {
        return fraction * xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::uint32_t>(n) << 23);
      },
      series, biased);
}

template <std::same_as<double> T>
FOVEAL_INLINE twin_of<T> exp_nonpositive(const twin_of<T>& x) {
  return {xsimd::exp(x.low), xsimd::exp(x.high)};
}

}  // namespace foveal::detail
