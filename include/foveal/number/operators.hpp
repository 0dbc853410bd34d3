// The ordinary operators, on numbers of any reading mixed with plain ones.
#pragma once

#include "foveal/number/number.hpp"

namespace foveal::detail {

template <class Op, class A, class B>
FOVEAL_INLINE auto combine(const A& a, const B& b) {
  constexpr kind common = promoted_kind<A, B>;
  return compute<Op, common, op::comparison<Op> ? kind::truth : common>(a, b);
}

// &, | and ^ are logic between truths and bitwise between integers.
template <class Logic, class Bitwise, class A, class B>
FOVEAL_INLINE auto combine_bits(const A& a, const B& b) {
  if constexpr (kind_of<A> != kind::truth || kind_of<B> != kind::truth) {
    return compute<Bitwise, kind::integer>(a, b);
  } else if constexpr (op::comparison<Logic>) {
    return combine<Logic>(a, b);
  } else {
    return compute<Logic, kind::truth>(a, b);
  }
}

template <class A, class B>
FOVEAL_INLINE auto combine_division(const A& a, const B& b) {
  constexpr bool exact = promoted_kind<A, B> == kind::real;
  return combine<std::conditional_t<exact, op::divide, op::quotient>>(a, b);
}

template <class B, class A>
concept beside = operands<A, B>;

// clang-format off
template <class A> FOVEAL_INLINE auto operator+(const A& a, const beside<A> auto& b) { return combine<op::add>(a, b); }
template <class A> FOVEAL_INLINE auto operator-(const A& a, const beside<A> auto& b) { return combine<op::subtract>(a, b); }
template <class A> FOVEAL_INLINE auto operator*(const A& a, const beside<A> auto& b) { return combine<op::multiply>(a, b); }
template <class A> FOVEAL_INLINE auto operator/(const A& a, const beside<A> auto& b) { return combine_division(a, b); }
template <class A> FOVEAL_INLINE auto operator%(const A& a, const beside<A> auto& b) { return compute<op::remainder, kind::integer>(a, b); }

template <class A> FOVEAL_INLINE auto operator<(const A& a, const beside<A> auto& b) { return combine<op::less>(a, b); }
template <class A> FOVEAL_INLINE auto operator<=(const A& a, const beside<A> auto& b) { return combine<op::less_equal>(a, b); }
template <class A> FOVEAL_INLINE auto operator>(const A& a, const beside<A> auto& b) { return combine<op::greater>(a, b); }
template <class A> FOVEAL_INLINE auto operator>=(const A& a, const beside<A> auto& b) { return combine<op::greater_equal>(a, b); }
template <class A, class B> requires operands<A, B> FOVEAL_INLINE auto operator==(const A& a, const B& b) { return combine<op::equal>(a, b); }
template <class A, class B> requires operands<A, B> FOVEAL_INLINE auto operator!=(const A& a, const B& b) { return combine<op::unequal>(a, b); }

template <class A> FOVEAL_INLINE auto operator&&(const A& a, const beside<A> auto& b) { return compute<op::both, kind::truth>(a, b); }
template <class A> FOVEAL_INLINE auto operator||(const A& a, const beside<A> auto& b) { return compute<op::either, kind::truth>(a, b); }

template <class A> FOVEAL_INLINE auto operator&(const A& a, const beside<A> auto& b) { return combine_bits<op::both, op::bit_and>(a, b); }
template <class A> FOVEAL_INLINE auto operator|(const A& a, const beside<A> auto& b) { return combine_bits<op::either, op::bit_or>(a, b); }
template <class A> FOVEAL_INLINE auto operator^(const A& a, const beside<A> auto& b) { return combine_bits<op::unequal, op::bit_xor>(a, b); }
template <class A> FOVEAL_INLINE auto operator<<(const A& a, const beside<A> auto& b) { return compute<op::shift_left, kind::integer>(a, b); }
template <class A> FOVEAL_INLINE auto operator>>(const A& a, const beside<A> auto& b) { return compute<op::shift_right, kind::integer>(a, b); }

template <interpreted A> FOVEAL_INLINE auto operator!(const A& a) { return compute<op::invert, kind::truth>(a); }
template <interpreted A> FOVEAL_INLINE auto operator-(const A& a) { return compute<op::negate, promoted_kind<A>>(a); }
template <interpreted A> FOVEAL_INLINE auto operator+(const A& a) { return number<reading_of<A>, promoted_kind<A>>(a); }
template <interpreted A> FOVEAL_INLINE auto operator~(const A& a) { return a ^ -1; }

template <interpreted A> FOVEAL_INLINE A& operator+=(A& a, const operand auto& b) { return a = a + b; }
template <interpreted A> FOVEAL_INLINE A& operator-=(A& a, const operand auto& b) { return a = a - b; }
template <interpreted A> FOVEAL_INLINE A& operator*=(A& a, const operand auto& b) { return a = a * b; }
template <interpreted A> FOVEAL_INLINE A& operator/=(A& a, const operand auto& b) { return a = a / b; }
template <interpreted A> FOVEAL_INLINE A& operator%=(A& a, const operand auto& b) { return a = a % b; }
template <interpreted A> FOVEAL_INLINE A& operator&=(A& a, const operand auto& b) { return a = a & b; }
template <interpreted A> FOVEAL_INLINE A& operator|=(A& a, const operand auto& b) { return a = a | b; }
template <interpreted A> FOVEAL_INLINE A& operator^=(A& a, const operand auto& b) { return a = a ^ b; }
// clang-format on

}  // namespace foveal::detail
