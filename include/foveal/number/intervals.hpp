// The interval reading: a whole region of pairs at once. It bounds what lanes of precision T
// compute there, and what the scalar reading does.
#pragma once

#include <array>
#include <limits>

#include "foveal/number/interval.hpp"
#include "foveal/number/table_bounds.hpp"

namespace foveal::detail {

// How far lanes may be from the true result, in units of epsilon, with room to spare.
template <class Op>
inline constexpr double rounding_error =
    op::one_of<Op, op::negate, op::absolute, op::minimum, op::maximum, op::round_down> ? 0
    : op::one_of<Op, op::add, op::subtract, op::multiply, op::divide, op::promote>     ? 2
    : std::same_as<Op, op::power>                                                      ? 4096
    : std::same_as<Op, op::falloff>                                                    ? 512
                                                                                       : 64;

template <class T>
struct intervals {
  using precision = T;

  template <kind>
  using value = interval;

  template <kind Kind, arithmetic Plain>
  FOVEAL_INLINE static interval constant(Plain given) {
    const auto x = static_cast<double>(given);
    if (Kind != kind::real)
      return op::one_of<Plain, int, bool> ? interval{x, x} : within_32_bits({x, x});
    if (std::isnan(x)) return anything;
    const double rounded{static_cast<T>(x)};
    return {std::min(x, rounded), std::max(x, rounded)};
  }

  template <kind Kind, class Op, class... Operand>
  FOVEAL_INLINE static interval apply(Op operation, const Operand&... operands) {
    interval result = bounds::bound(operation, operands...);
    result.may_fault = result.may_fault || passes_fault(operation, operands...);
    if constexpr (Kind == kind::real) {
      result.may_be_nan = result.may_be_nan || (operands.may_be_nan || ...);
      return rounding_error<Op> > 0 ? widened(result, rounding_error<Op>) : result;
    } else {
      return Kind == kind::integer ? within_32_bits(result) : result;
    }
  }

  template <kind>
  FOVEAL_INLINE static interval apply(op::choose, const interval& condition, const interval& a,
                                      const interval& b) {
    interval result = !condition.may_be_false() ? a : !condition.may_be_true() ? b : hull(a, b);
    result.may_fault = result.may_fault || condition.may_fault;
    return result;
  }

  template <class Element, class... Index>
  FOVEAL_INLINE static interval look_up(const table<Element>& source, const Index&... indices) {
    if constexpr (sizeof...(Index) == 0) {
      source.require_rank(0);
      return constant<kind_of_element<Element>>(*source.data);
    } else {
      return table_bounds(source, std::array<interval, sizeof...(Index)>{indices...});
    }
  }

 private:
  template <class Op, class... Operand>
  FOVEAL_INLINE static bool passes_fault(Op, const Operand&... operands) {
    // A false conjunct hides its neighbour's fault, and so does a true disjunct.
    const bool hidden =
        (std::same_as<Op, op::both> && ((!operands.may_be_true() && !operands.may_fault) || ...)) ||
        (std::same_as<Op, op::either> &&
         ((!operands.may_be_false() && !operands.may_fault) || ...));
    return (operands.may_fault || ...) && !hidden;
  }

  FOVEAL_INLINE static interval within_32_bits(const interval& x) {
    constexpr double least = least_integer, greatest = greatest_integer;
    if (x.low >= least && x.high <= greatest) return {x.low, x.high, false, x.may_fault};
    return {std::clamp(x.low, least, greatest), std::clamp(x.high, least, greatest), false, true};
  }

  // Lanes may also flush a tiny result to zero, and overflow a little early.
  FOVEAL_NOINLINE static interval widened(const interval& x, double epsilons) {
    using limits = std::numeric_limits<T>;
    const auto above = [&](double bound) {
      constexpr double huge = limits::max() / 4;
      if (bound > huge) return infinity;
      const double finite = std::max(bound, -huge);
      return finite + std::abs(finite) * epsilons * limits::epsilon() + 4 * double{limits::min()};
    };
    return {-above(-x.low), above(x.high), x.may_be_nan, x.may_fault};
  }
};

}  // namespace foveal::detail
