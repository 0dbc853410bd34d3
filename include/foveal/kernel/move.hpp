// Moving tiles between the caller's layout and a kernel's.
#pragma once

#include <algorithm>

#include "foveal/core/matrix.hpp"
#include "foveal/number/simd.hpp"

namespace foveal::detail {

// Where the last register of a row would overhang, it steps back and moves some elements twice.
template <class From, class To>
FOVEAL_KERNEL void copy(const matrix<const From> from, const matrix<To> to) {
  constexpr index width = lane_count<To>;
  const bool dense = from.column_stride == 1 && to.column_stride == 1 && from.columns >= width;
  for (index row = 0; row < from.rows; ++row) {
    if (dense) {
      const index last = from.columns - width;
      for (index i = 0; i < last; i += width)
        store(to.row(row) + i, load_as<To>(from.row(row) + i));
      store(to.row(row) + last, load_as<To>(from.row(row) + last));
    } else {
      for (index i = 0; i < from.columns; ++i) to(row, i) = static_cast<To>(from(row, i));
    }
  }
}

template <class T>
FOVEAL_NOINLINE void fill_with_zeros(const matrix<T> to) {
  if (to.row_stride == to.columns) {
    std::fill_n(to.data, to.rows * to.columns, T{});
    return;
  }
  for (index row = 0; row < to.rows; ++row) std::fill_n(to.row(row), to.columns, T{});
}

// Scales `count` registers that lie `stride` apart. Returns the lanes that are finite in all.
template <class T>
FOVEAL_KERNEL xsimd::batch_bool<T> scale_registers(T* first, index count, index stride,
                                                   batch<T> factor) {
  auto finite = in_every_lane<T>(true);
  for (index i = 0; i < count; ++i) {
    // Adding 0 turns -0 into 0, so that a masked term does not show even in a sign.
    const batch<T> scaled = xsimd::fma(load(first + i * stride), factor, batch<T>(0));
    store(first + i * stride, scaled);
    finite = finite & (scaled - scaled == batch<T>(0));
  }
  return finite;
}

// to = factor * the transpose of from
template <class T>
FOVEAL_KERNEL void transpose(const matrix<const T> from, const matrix<T> to, T factor) {
  constexpr index width = lane_count<T>;
  if (from.column_stride != 1 || to.column_stride != 1 ||
      std::min(from.rows, from.columns) < width) {
    for (index row = 0; row < from.rows; ++row) {
      for (index i = 0; i < from.columns; ++i) to(i, row) = from(row, i) * factor;
    }
    return;
  }
  for (const range rows : pieces({0, from.rows}, width)) {
    for (const range columns : pieces({0, from.columns}, width)) {
      const T* source = from.row(rows.end - width) + columns.end - width;
      T* target = to.row(columns.end - width) + rows.end - width;
      batch<T> square[width];
      FOVEAL_UNROLL
      for (index i = 0; i < width; ++i) square[i] = load(source + i * from.row_stride) * factor;
      xsimd::transpose(square, square + width);
      FOVEAL_UNROLL
      for (index i = 0; i < width; ++i) store(target + i * to.row_stride, square[i]);
    }
  }
}

}  // namespace foveal::detail
