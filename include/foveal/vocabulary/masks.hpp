// Masks. Combine them with &&, || and !.
#pragma once

#include "foveal/run/parts.hpp"

namespace foveal {

// Each query sees the keys up to its own position.
inline constexpr auto causal = mask([](auto at) { return at.query >= at.key; });

// The `size` most recent keys, the query's own included.
constexpr auto window(const auto& size) {
  return mask([](auto at, auto n) { return at.query >= at.key && at.query - at.key < n(); },
              parameter(size, "window", sign::positive));
}

// The keys from `left` before the query to `right` after it, inclusive.
constexpr auto band(const auto& left, const auto& right) {
  return mask(
      [](auto at, auto before, auto after) {
        return at.query - at.key <= before() && at.key - at.query <= after();
      },
      parameter(left, "band's left", sign::nonnegative),
      parameter(right, "band's right", sign::nonnegative));
}

// A tensor that broadcasts to [batch, head, query, key], true where the pair attends.
template <detail::tensor_operand Tensor>
constexpr auto mask(const Tensor& tensor) {
  const auto table = per_pair(tensor, "mask");
  static_assert(decltype(table)::element_kind != detail::kind::real,
                "mask(t) takes booleans or integers, as in input<\"name\", bool>. For a tensor "
                "that is added to the scores, use bias(t).");
  return mask([](auto at, auto m) { return m(at.batch, at.head, at.row, at.column) != 0; }, table);
}

}  // namespace foveal
