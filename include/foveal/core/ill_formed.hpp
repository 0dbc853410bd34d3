// Helpers for stopping at one static_assert.
#pragma once

#include <concepts>

namespace foveal::detail {

// False, but only once the template that mentions it is instantiated.
template <class...>
inline constexpr bool never = false;

// Stands in for whatever a failed static_assert should have produced. It absorbs further use, so
// that the sentence stays the only error.
struct ill_formed {
  constexpr ill_formed operator()(const auto&...) const { return {}; }
  constexpr void into(const auto&...) const {}
  constexpr ill_formed operator!() const { return {}; }

  template <class Anything>
  operator Anything() const;
};

template <class... T>
concept any_ill_formed = (std::same_as<T, ill_formed> || ...);

// clang-format off
template <class A, class B> requires any_ill_formed<A, B> constexpr ill_formed operator|(const A&, const B&) { return {}; }
template <class A, class B> requires any_ill_formed<A, B> constexpr ill_formed operator&&(const A&, const B&) { return {}; }
template <class A, class B> requires any_ill_formed<A, B> constexpr ill_formed operator||(const A&, const B&) { return {}; }
// clang-format on

}  // namespace foveal::detail
