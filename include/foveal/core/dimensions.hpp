// A shape or a list of strides, held without allocation.
#pragma once

#include <array>
#include <concepts>
#include <span>

#include "foveal/core/error.hpp"
#include "foveal/core/range.hpp"

namespace foveal {

class dimensions {
  using index = detail::index;

 public:
  static constexpr int max_rank = 6;

  template <std::integral... Values>
    requires(sizeof...(Values) <= max_rank)
  constexpr dimensions(Values... values)
      : values_{static_cast<index>(values)...}, rank_(sizeof...(Values)) {}

  template <class List>
    requires requires(const List& list) {
      index(*list.begin());
      list.size();
    }
  constexpr dimensions(const List& list) {
    if (list.size() > max_rank) {
      detail::refuse({"a tensor has rank ", list.size(), "; expected at most ", max_rank});
    }
    for (const auto value : list) values_[rank_++] = static_cast<index>(value);
  }

  constexpr int rank() const { return rank_; }
  constexpr const index* begin() const { return values_.data(); }
  constexpr const index* end() const { return begin() + rank_; }
  constexpr index operator[](int axis) const { return values_[axis]; }
  constexpr index& operator[](int axis) { return values_[axis]; }
  constexpr index back() const { return values_[rank_ - 1]; }

  // The last `rank` entries, with `filler` in front where there are too few.
  FOVEAL_NOINLINE constexpr dimensions with_rank(int rank, index filler = 1) const {
    dimensions result;
    result.rank_ = rank;
    for (int axis = 0; axis < rank; ++axis) {
      const int source = axis + rank_ - rank;
      result[axis] = source < 0 ? filler : values_[source];
    }
    return result;
  }

  bool operator==(const dimensions&) const = default;
  operator detail::phrase() const { return std::span(begin(), end()); }

 private:
  std::array<index, max_rank> values_{};
  int rank_ = 0;
};

namespace detail {

FOVEAL_NOINLINE inline index element_count(const dimensions& shape,
                                           std::string_view name = "a tensor") {
  constexpr index limit = index{1} << 56;
  index count = 1;
  for (const index extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > limit) {
      refuse({name, " has shape ", shape, "; expected extents of 0 or more that fit in memory"});
    }
  }
  return count;
}

FOVEAL_NOINLINE inline dimensions row_major_strides(const dimensions& shape) {
  dimensions strides = shape;
  index stride = element_count(shape) > 0 ? 1 : 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace detail
}  // namespace foveal
