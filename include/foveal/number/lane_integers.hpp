// Integers in SIMD lanes. No operation traps: a lane whose result does not exist holds garbage,
// and the interval reading has shown beforehand that no live pair depends on it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "foveal/number/operations.hpp"
#include "foveal/number/simd.hpp"

namespace foveal::detail {

// As many integers as there are lanes of T. When `regular`, lane i holds first + i * step, which
// lets a lookup broadcast or load where it would gather. After inlining, `regular` and `step` are
// almost always constants, and whichever form goes unused is compiled away.
template <class T>
struct lane_integers {
  using word = xsimd::as_integer_t<T>;

  batch<word> each;
  int first = 0;
  int step = 0;
  bool regular = false;

  FOVEAL_INLINE static lane_integers uniform(int value) {
    return {batch<word>(value), value, 0, true};
  }

  FOVEAL_INLINE static lane_integers consecutive(int first) {
    return {wrapping(op::add{}, batch<word>(first), lane_numbers<word>()), first, 1, true};
  }

  FOVEAL_INLINE bool is_uniform() const { return regular && step == 0; }

  template <class Op>
  FOVEAL_INLINE static batch<word> wrapping(Op, batch<word> a, batch<word> b) {
    using bits = std::make_unsigned_t<word>;
    return xsimd::bitwise_cast<word>(
        Op::on(xsimd::bitwise_cast<bits>(a), xsimd::bitwise_cast<bits>(b)));
  }
};

namespace integer_lanes {

// Free of branches and of integer division, so that a loop over lanes vectorises.
FOVEAL_INLINE int on_one(op::quotient, int a, int b) {
  const int divisor = b + int{b == 0};
  const int dividend = a + (int{a == least_integer} & int{b == -1});
  return static_cast<int>(static_cast<double>(dividend) / divisor);
}

FOVEAL_INLINE int on_one(op::remainder, int a, int b) {
  const auto multiple = unsigned(b) * unsigned(on_one(op::quotient{}, a, b));
  return b == -1 ? 0 : static_cast<int>(unsigned(a) - multiple);
}

// clang-format off
FOVEAL_INLINE int on_one(op::add, int a, int b)         { return int(unsigned(a) + unsigned(b)); }
FOVEAL_INLINE int on_one(op::subtract, int a, int b)    { return int(unsigned(a) - unsigned(b)); }
FOVEAL_INLINE int on_one(op::multiply, int a, int b)    { return int(unsigned(a) * unsigned(b)); }
FOVEAL_INLINE int on_one(op::shift_left, int a, int b)  { return a << (b & 31); }
FOVEAL_INLINE int on_one(op::shift_right, int a, int b) { return a >> (b & 31); }
FOVEAL_INLINE int on_one(op::bit_and, int a, int b)     { return a & b; }
FOVEAL_INLINE int on_one(op::bit_or, int a, int b)      { return a | b; }
FOVEAL_INLINE int on_one(op::bit_xor, int a, int b)     { return a ^ b; }
FOVEAL_INLINE int on_one(op::minimum, int a, int b)     { return std::min(a, b); }
FOVEAL_INLINE int on_one(op::maximum, int a, int b)     { return std::max(a, b); }
// clang-format on

template <class T, class Op, class Word>
FOVEAL_INLINE batch<Word> on_each(Op operation, batch<Word> a, batch<Word> b) {
  if constexpr (op::one_of<Op, op::add, op::subtract, op::multiply>) {
    return lane_integers<T>::wrapping(operation, a, b);
  } else if constexpr (std::same_as<Op, op::minimum>) {
    return xsimd::min(a, b);
  } else if constexpr (std::same_as<Op, op::maximum>) {
    return xsimd::max(a, b);
  } else {
    auto left = to_array(a);
    const auto right = to_array(b);
    FOVEAL_VECTORIZE
    for (int lane = 0; lane < lane_count<Word>; ++lane) {
      left[lane] = on_one(operation, static_cast<int>(left[lane]), static_cast<int>(right[lane]));
    }
    return load(left.data());
  }
}

template <class Op, class T>
FOVEAL_INLINE lane_integers<T> apply(Op operation, const lane_integers<T>& a,
                                     const lane_integers<T>& b) {
  if constexpr (op::one_of<Op, op::add, op::subtract>) {
    return {on_each<T>(operation, a.each, b.each), on_one(operation, a.first, b.first),
            on_one(operation, a.step, b.step), a.regular && b.regular};
  } else {
    if (a.is_uniform() && b.is_uniform()) {
      return lane_integers<T>::uniform(on_one(operation, a.first, b.first));
    }
    return {on_each<T>(operation, a.each, b.each)};
  }
}

template <class T>
FOVEAL_INLINE lane_integers<T> apply(op::negate, const lane_integers<T>& a) {
  return apply(op::subtract{}, lane_integers<T>::uniform(0), a);
}

template <class T>
FOVEAL_INLINE lane_integers<T> apply(op::absolute, const lane_integers<T>& a) {
  if (a.is_uniform()) return apply(op::maximum{}, a, apply(op::negate{}, a));
  return {xsimd::abs(a.each)};
}

}  // namespace integer_lanes
}  // namespace foveal::detail
