// The least and greatest element in a box of a table.
#pragma once

#include <array>
#include <limits>

#include "foveal/number/interval.hpp"
#include "foveal/number/simd.hpp"
#include "foveal/number/table.hpp"

namespace foveal::detail {

// A larger box is answered "anything", and whoever asked then asks about smaller ones. So a table
// needs no summary built ahead, and is mostly scanned just before the kernel reads it anyway.
inline constexpr index most_scanned_elements = index{1} << 16;
inline constexpr index most_scanned_rows = 32;

template <class Element>
struct extremes {
  using stored = std::conditional_t<std::same_as<Element, bool>, unsigned char, Element>;
  using limits = std::numeric_limits<stored>;
  using vector = batch<stored>;

  vector low{limits::has_infinity ? limits::infinity() : limits::max()};
  vector high{limits::has_infinity ? stored(-limits::infinity()) : limits::lowest()};
  typename vector::batch_bool_type nan = in_every_lane<stored>(false);

  FOVEAL_INLINE void meet(vector x) {
    low = xsimd::min(low, x);
    high = xsimd::max(high, x);
    if constexpr (std::floating_point<stored>) nan = nan | xsimd::isnan(x);
  }

  FOVEAL_INLINE void scan(const Element* row, index count, index stride) {
    constexpr index width = vector::size;
    const auto* first = reinterpret_cast<const stored*>(row);
    if (stride == 1 && count >= width) {
      for (index i = 0; i + width < count; i += width) meet(load(first + i));
      meet(load(first + count - width));
    } else {
      for (index i = 0; i < count; ++i) meet(vector(first[i * stride]));
    }
  }

  FOVEAL_INLINE interval bounds() const {
    if (xsimd::any(nan)) return anything;
    return {static_cast<double>(across_lanes(low, lesser{}).get(0)),
            static_cast<double>(across_lanes(high, greater{}).get(0))};
  }
};

template <class Element, std::size_t Rank>
FOVEAL_KERNEL interval table_bounds(const table<Element>& source,
                                    const std::array<interval, Rank>& indices) {
  source.require_rank(Rank);
  constexpr int last = Rank - 1;
  const Element* origin = source.data;
  std::array<index, Rank> extents;
  index rows = 1;
  bool may_fault = false;
  for (int axis = 0; axis <= last; ++axis) {
    const range wanted{index(indices[axis].low), index(indices[axis].high) + 1};
    const range inside{std::max<index>(wanted.begin, 0), std::min(wanted.end, source.shape[axis])};
    if (inside.empty()) return {0, 0, false, true};
    may_fault = may_fault || indices[axis].may_fault || inside.size() != wanted.size();
    origin += inside.begin * source.strides[axis];
    extents[axis] = source.strides[axis] == 0 ? 1 : inside.size();
    if (axis < last) rows *= extents[axis];
  }

  using limits = std::numeric_limits<Element>;
  interval found =
      std::floating_point<Element> ? anything : interval{limits::lowest(), limits::max()};
  if (rows <= most_scanned_rows && rows * extents[last] <= most_scanned_elements) {
    extremes<Element> seen;
    std::array<index, Rank> cursor{};
    for (index row = 0; row < rows; ++row) {
      seen.scan(origin, extents[last], source.strides[last]);
      for (int axis = last - 1; axis >= 0; --axis) {
        const bool wraps = ++cursor[axis] == extents[axis];
        origin += (wraps ? 1 - extents[axis] : 1) * source.strides[axis];
        if (!wraps) break;
        cursor[axis] = 0;
      }
    }
    found = seen.bounds();
  }
  found.may_fault = may_fault;
  return found;
}

}  // namespace foveal::detail
