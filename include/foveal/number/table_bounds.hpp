// The least and greatest element in a box of a table.
#pragma once

#include <limits>
#include <span>

#include "foveal/number/interval.hpp"
#include "foveal/number/simd.hpp"
#include "foveal/number/table.hpp"

namespace foveal::detail {

// A larger box is answered "anything", and whoever asked then asks about smaller ones. So a table
// needs no summary built ahead, and only what lies near live tiles is read more than once.
inline constexpr index largest_scanned_box = index{1} << 16;

template <class Element>
class table_scan {
  using stored = std::conditional_t<std::same_as<Element, bool>, unsigned char, Element>;
  using vector = batch<stored>;

 public:
  table_scan(const table<Element>& source, std::span<const range> box)
      : source_(&source), box_(box) {}

  interval bounds() {
    const auto* origin = reinterpret_cast<const stored*>(source_->data);
    box_.empty() ? scan_row(origin, 1, 0) : scan(origin, 0);
    if (xsimd::any(nan_)) return anything;
    return {static_cast<double>(xsimd::reduce_min(low_)),
            static_cast<double>(xsimd::reduce_max(high_))};
  }

 private:
  FOVEAL_NOINLINE void scan(const stored* origin, int axis) {
    const index stride = source_->strides[axis];
    const range along = box_[axis];
    if (axis + 1 == std::ssize(box_)) {
      return scan_row(origin + along.begin * stride, along.size(), stride);
    }
    for (index i = along.begin; i < along.end; ++i) scan(origin + i * stride, axis + 1);
  }

  FOVEAL_INLINE void scan_row(const stored* first, index count, index stride) {
    constexpr index width = vector::size;
    vector low = low_, high = high_;
    auto nan = nan_;
    const auto meet = [&](vector x) {
      low = xsimd::min(low, x);
      high = xsimd::max(high, x);
      if constexpr (std::floating_point<stored>) nan = nan | xsimd::isnan(x);
    };
    if (stride == 1 && count >= width) {
      for (index i = 0; i + width < count; i += width) meet(load(first + i));
      meet(load(first + count - width));
    } else {
      for (index i = 0; i < count; ++i) meet(vector(first[i * stride]));
    }
    low_ = low, high_ = high, nan_ = nan;
  }

  using limits = std::numeric_limits<stored>;
  const table<Element>* source_;
  std::span<const range> box_;
  vector low_{limits::has_infinity ? limits::infinity() : limits::max()};
  vector high_{limits::has_infinity ? stored(-limits::infinity()) : limits::lowest()};
  typename vector::batch_bool_type nan_{false};
};

template <class Element>
FOVEAL_NOINLINE interval table_bounds(const table<Element>& source,
                                      std::span<const interval> indices) {
  source.require_rank(static_cast<int>(indices.size()));
  std::array<range, dimensions::max_rank> box;
  double volume = 1;
  bool may_fault = false;
  for (int axis = 0; axis < source.shape.rank(); ++axis) {
    const range wanted{index(indices[axis].low), index(indices[axis].high) + 1};
    const range inside{std::max<index>(wanted.begin, 0), std::min(wanted.end, source.shape[axis])};
    if (inside.empty()) return {0, 0, false, true};
    may_fault = may_fault || indices[axis].may_fault || inside.size() != wanted.size();
    box[axis] = source.strides[axis] == 0 ? only(0) : inside;
    volume *= static_cast<double>(box[axis].size());
  }
  interval found = std::floating_point<Element> ? anything
                                                : interval{std::numeric_limits<Element>::lowest(),
                                                           std::numeric_limits<Element>::max()};
  if (volume <= largest_scanned_box) {
    found = table_scan(source, std::span<const range>(box.data(), indices.size())).bounds();
  }
  found.may_fault = may_fault;
  return found;
}

}  // namespace foveal::detail
