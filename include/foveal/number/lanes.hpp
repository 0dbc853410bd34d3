// The SIMD reading: one row of a panel at a time, in precision T. This is the fused kernel.
#pragma once

#include "foveal/number/lane_exponential.hpp"
#include "foveal/number/lane_integers.hpp"
#include "foveal/number/lane_lookup.hpp"

namespace foveal::detail {

// Operations on single registers of reals, truths and integer words.
template <class T>
struct register_operations {
  using reals = batch<T>;
  using truths = xsimd::batch_bool<T>;
  using word = xsimd::as_integer_t<T>;
  using words = batch<word>;

  template <class Op, class... Register>
  FOVEAL_INLINE static auto on(Op, Register... x) {
    return Op::on(x...);
  }

  // The rest are those whose plain text does not serve registers.

  template <op::comparison Op>
  FOVEAL_INLINE static truths on(Op, words a, words b) {
    return xsimd::batch_bool_cast<T>(Op::on(a, b));
  }

  FOVEAL_INLINE static truths on(op::invert, truths a) { return ~a; }

  FOVEAL_INLINE static reals on(op::minimum, reals a, reals b) {
    return xsimd::select((a < b) | xsimd::isnan(a), a, b);
  }

  FOVEAL_INLINE static reals on(op::maximum, reals a, reals b) {
    return xsimd::select((a > b) | xsimd::isnan(a), a, b);
  }

  // xsimd's erf is NaN for huge arguments, and in double these three cast NaN and infinity to an
  // integer on their way.
  template <op::one_of<op::exponential, op::hyperbolic, op::error_function> Op>
    requires std::same_as<T, double> || std::same_as<Op, op::error_function>
  FOVEAL_INLINE static reals on(Op, reals a) {
    const reals bound(std::same_as<Op, op::exponential> ? 1000 : 32);
    const reals tame = xsimd::clip(xsimd::select(xsimd::isnan(a), reals(0), a), -bound, bound);
    return xsimd::select(xsimd::isnan(a), a, Op::on(tame));
  }

  // xsimd's pow departs from the standard's for a negative or infinite base.
  FOVEAL_INLINE static reals on(op::power, reals base, reals exponent) {
    if (xsimd::all(exponent == reals(2))) return base * base;
    const reals size = xsimd::abs(base), half = exponent * T(0.5);
    const truths is_one =
        (exponent == reals(0)) | (base == reals(1)) | ((size == reals(1)) & xsimd::isinf(exponent));
    const truths whole = xsimd::floor(exponent) == exponent;
    const reals magnitude =
        xsimd::select(is_one, reals(1), on(op::exponential{}, exponent * xsimd::log(size)));
    const reals value = xsimd::select(whole & (xsimd::floor(half) != half),
                                      xsimd::copysign(magnitude, base), magnitude);
    return xsimd::select((base < reals(0)) & xsimd::isfinite(base) & ~whole, reals(NAN), value);
  }

  FOVEAL_INLINE static reals on(op::choose, truths c, reals a, reals b) {
    return xsimd::select(c, a, b);
  }

  FOVEAL_INLINE static truths on(op::choose, truths c, truths a, truths b) {
    return (c & a) | (~c & b);
  }

  FOVEAL_INLINE static words on(op::choose, truths c, words a, words b) {
    return xsimd::select(xsimd::batch_bool_cast<word>(c), a, b);
  }

  FOVEAL_INLINE static words on(op::promote, truths a) {
    return on(op::choose{}, a, words(1), words(0));
  }

  FOVEAL_INLINE static reals on(op::promote, words a) { return xsimd::batch_cast<T>(a); }

  FOVEAL_INLINE static words on(op::truncate, reals a) {
    const reals least(least_integer);
    const words whole = xsimd::batch_cast<word>(xsimd::select(xsimd::abs(a) < -least, a, reals(0)));
    const words capped = on(op::choose{}, a >= -least, words(greatest_integer), whole);
    return on(op::choose{}, a <= least, words(least_integer), capped);
  }
};

template <class T>
struct lanes {
  using precision = T;
  using reals = twin_of<T>;
  using truths = twin<xsimd::batch_bool<T>>;
  using integers = lane_integers<T>;
  using word = typename integers::word;

  template <kind Kind>
  using value = std::conditional_t<Kind == kind::real, reals,
                                   std::conditional_t<Kind == kind::integer, integers, truths>>;

  template <kind Kind>
  FOVEAL_INLINE static value<Kind> constant(arithmetic auto x) {
    if constexpr (Kind == kind::real) {
      return doubled(batch<T>(static_cast<T>(x)));
    } else if constexpr (Kind == kind::integer) {
      return integers::uniform(static_cast<int>(x));
    } else {
      return doubled(xsimd::batch_bool<T>(x));
    }
  }

  template <kind Kind, class Op, class... Operand>
  FOVEAL_INLINE static value<Kind> apply(Op operation, const Operand&... x) {
    if constexpr (std::same_as<Op, op::falloff>) {
      return exp_nonpositive(x...);
    } else if constexpr (Kind == kind::integer && (std::same_as<Operand, integers> && ...)) {
      return integer_lanes::apply(operation, x...);
    } else {
      using single = register_operations<T>;
      const auto low = single::on(operation, registers_of(x).low...);
      return twin<std::remove_const_t<decltype(low)>>{
          low, single::on(operation, registers_of(x).high...)};
    }
  }

  template <class Element, class... Index>
  FOVEAL_INLINE static value<kind_of_element<Element>> look_up(const table<Element>& source,
                                                               const Index&... indices) {
    if constexpr (sizeof...(Index) > 0) {
      if (!(indices.is_uniform() && ...)) {
        using lane = std::conditional_t<std::floating_point<Element>, T, word>;
        const twin_of<lane> found = look_up_each<lane>(source, indices...);
        if constexpr (std::same_as<Element, bool>) {
          return apply<kind::truth>(op::greater{}, integers(found), integers::uniform(0));
        } else {
          return found;
        }
      }
    }
    return constant<kind_of_element<Element>>(look_up_uniform(source, indices...));
  }

 private:
  template <class Register>
  FOVEAL_INLINE static const twin<Register>& registers_of(const twin<Register>& x) {
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter): read within one expression.
  }
  FOVEAL_INLINE static const twin_of<word>& registers_of(const integers& x) { return x.each; }
};

}  // namespace foveal::detail
