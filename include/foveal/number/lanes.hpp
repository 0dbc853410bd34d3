// The SIMD reading: one register of pairs at a time, in precision T. This is the fused kernel.
#pragma once

#include <limits>

#include "foveal/number/lane_integers.hpp"
#include "foveal/number/lane_lookup.hpp"
#include "foveal/number/simd.hpp"

namespace foveal::detail {

template <class T>
struct lanes {
  using precision = T;
  using reals = batch<T>;
  using truths = xsimd::batch_bool<T>;
  using integers = lane_integers<T>;
  using word = typename integers::word;

  template <kind Kind>
  using value = std::conditional_t<Kind == kind::real, reals,
                                   std::conditional_t<Kind == kind::integer, integers, truths>>;

  template <kind Kind>
  FOVEAL_INLINE static value<Kind> constant(arithmetic auto x) {
    if constexpr (Kind == kind::real) {
      return reals(static_cast<T>(x));
    } else if constexpr (Kind == kind::integer) {
      return integers::uniform(static_cast<int>(x));
    } else {
      return truths(x);
    }
  }

  template <kind Kind, class Op, class... Operand>
  FOVEAL_INLINE static value<Kind> apply(Op operation, const Operand&... operands) {
    if constexpr (requires { special(operation, operands...); }) {
      return special(operation, operands...);
    } else if constexpr (Kind == kind::integer) {
      return integer_lanes::apply(operation, operands...);
    } else {
      return Op::on(operands...);
    }
  }

  template <class Element, class... Index>
  FOVEAL_INLINE static auto look_up(const table<Element>& source, const Index&... indices) {
    if constexpr (sizeof...(Index) > 0) {
      using lane = std::conditional_t<std::floating_point<Element>, T, word>;
      if (!(indices.is_uniform() && ...)) {
        return from_elements<Element>(look_up_each<lane>(source, indices...));
      }
    }
    return from_element(look_up_uniform(source, indices...));
  }

 private:
  FOVEAL_INLINE static reals from_element(T x) { return reals(x); }
  FOVEAL_INLINE static integers from_element(int x) { return integers::uniform(x); }
  FOVEAL_INLINE static truths from_element(bool x) { return from_elements<bool>(batch<word>(x)); }

  template <class Element, class Lane>
  FOVEAL_INLINE static value<kind_of_element<Element>> from_elements(batch<Lane> x) {
    if constexpr (std::same_as<Element, bool>) {
      return xsimd::batch_bool_cast<T>(x > batch<Lane>(0));
    } else {
      return {x};
    }
  }

  // The operations whose plain text does not serve registers.

  template <op::comparison Op>
  FOVEAL_INLINE static truths special(Op, const integers& a, const integers& b) {
    return xsimd::batch_bool_cast<T>(Op::on(a.each, b.each));
  }

  FOVEAL_INLINE static truths special(op::invert, const truths& a) { return ~a; }

  FOVEAL_INLINE static reals special(op::minimum, const reals& a, const reals& b) {
    return xsimd::select((a < b) | xsimd::isnan(a), a, b);
  }

  FOVEAL_INLINE static reals special(op::maximum, const reals& a, const reals& b) {
    return xsimd::select((a > b) | xsimd::isnan(a), a, b);
  }

  FOVEAL_INLINE static reals special(op::falloff, const reals& a) { return exp_nonpositive(a); }

  FOVEAL_INLINE static reals special(op::choose, const truths& c, const reals& a, const reals& b) {
    return xsimd::select(c, a, b);
  }

  FOVEAL_INLINE static truths special(op::choose, const truths& c, const truths& a,
                                      const truths& b) {
    return (c & a) | (~c & b);
  }

  FOVEAL_INLINE static integers special(op::choose, const truths& c, const integers& a,
                                        const integers& b) {
    return {xsimd::select(xsimd::batch_bool_cast<word>(c), a.each, b.each)};
  }

  FOVEAL_INLINE static integers special(op::promote, const truths& a) {
    return special(op::choose{}, a, integers::uniform(1), integers::uniform(0));
  }

  FOVEAL_INLINE static reals special(op::promote, const integers& a) {
    return xsimd::batch_cast<T>(a.each);
  }

  FOVEAL_INLINE static integers special(op::truncate, const reals& a) {
    const reals least(least_integer);
    const truths fits = xsimd::abs(a) < -least;
    const integers whole{xsimd::batch_cast<word>(xsimd::select(fits, a, reals(0)))};
    const integers capped =
        special(op::choose{}, a >= -least, integers::uniform(greatest_integer), whole);
    return special(op::choose{}, a <= least, integers::uniform(least_integer), capped);
  }
};

}  // namespace foveal::detail
