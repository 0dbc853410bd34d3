// The scalar reading: one pair at a time, in double. It defines what a lambda means.
#pragma once

#include <array>
#include <string>

#include "foveal/number/table.hpp"

namespace foveal::detail {

// Why a value does not exist. It travels with the value, and is an error only if a live pair
// turns out to depend on it.
struct fault {
  enum class cause : char { none, overflow, division_by_zero, stray_lookup };

  cause why = cause::none;
  int axis = 0;
  int stray_index = 0;
  const table_layout* table = nullptr;

  explicit operator bool() const { return why != cause::none; }
  const fault& or_else(const fault& other) const { return *this ? *this : other; }

  FOVEAL_COLD std::string text() const {
    if (why == cause::overflow) return sentence({"an integer overflows 32 bits"});
    if (why == cause::division_by_zero) return sentence({"an integer is divided by zero"});
    return sentence({table->name, " has shape ", table->shape,
                     " but is looked up out of range, at ", stray_index, " on axis ", axis});
  }
};

struct scalar {
  double value = 0;
  fault flaw;

  bool is(double expected) const { return !flaw && value == expected; }
};

struct scalars {
  using precision = double;

  template <kind>
  using value = scalar;

  template <kind Kind>
  FOVEAL_NOINLINE static scalar constant(double x) {
    if (Kind != kind::integer) return {x, {}};
    if (x >= least_integer && x <= greatest_integer) return {x + 0.0, {}};  // No integer is -0.
    return {0, {fault::cause::overflow}};
  }

  template <kind Kind, class Op>
  FOVEAL_NOINLINE static scalar apply(Op, const scalar& a) {
    return a.flaw ? scalar{0, a.flaw} : constant<Kind>(Op::on(a.value));
  }

  template <kind Kind, class Op>
  FOVEAL_NOINLINE static scalar apply(Op, const scalar& a, const scalar& b) {
    if (std::same_as<Op, op::both> && (a.is(0) || b.is(0))) return {0, {}};
    if (std::same_as<Op, op::either> && (a.is(1) || b.is(1))) return {1, {}};
    if (a.flaw || b.flaw) return {0, a.flaw.or_else(b.flaw)};
    if (op::one_of<Op, op::quotient, op::remainder> && b.is(0)) {
      return {0, {fault::cause::division_by_zero}};
    }
    return constant<Kind>(Op::on(a.value, b.value));
  }

  template <kind>
  FOVEAL_NOINLINE static scalar apply(op::choose, const scalar& condition, const scalar& a,
                                      const scalar& b) {
    if (condition.flaw) return condition;
    return condition.is(1) ? a : b;
  }

  template <class Element, class... Index>
  FOVEAL_NOINLINE static scalar look_up(const table<Element>& source, const Index&... indices) {
    source.require_rank(sizeof...(Index));
    index offset = 0;
    int axis = 0;
    for (const scalar& at : std::array<scalar, sizeof...(Index)>{indices...}) {
      const auto whole = static_cast<int>(at.value);
      if (at.flaw) return at;
      if (whole < 0 || whole >= source.shape[axis]) {
        return {0, {fault::cause::stray_lookup, axis, whole, &source}};
      }
      offset += whole * source.strides[axis++];
    }
    return {static_cast<double>(source.data[offset]), {}};
  }
};

}  // namespace foveal::detail
