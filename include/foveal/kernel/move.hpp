// Moving tiles between the caller's layout and a kernel's.
#pragma once

#include <algorithm>

#include "foveal/core/matrix.hpp"
#include "foveal/number/simd.hpp"

namespace foveal::detail {

template <class From, class To>
FOVEAL_KERNEL void copy(const matrix<const From> from, const matrix<To> to) {
  const bool dense = from.column_stride == 1 && to.column_stride == 1;
  const index vectorised = dense ? from.columns - from.columns % lane_count<To> : 0;
  for (index row = 0; row < from.rows; ++row) {
    for (index column = 0; column < vectorised; column += lane_count<To>) {
      store(to.row(row) + column, load_as<To>(from.row(row) + column));
    }
    for (index column = vectorised; column < from.columns; ++column) {
      to(row, column) = static_cast<To>(from(row, column));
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
  xsimd::batch_bool<T> finite(true);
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
  const bool dense = from.column_stride == 1 && to.column_stride == 1;
  const index rows = dense ? from.rows - from.rows % width : 0;
  const index columns = from.columns - from.columns % width;

  for (index row = 0; row < rows; row += width) {
    for (index column = 0; column < columns; column += width) {
      batch<T> square[width];
      FOVEAL_UNROLL
      for (index i = 0; i < width; ++i) square[i] = load(from.row(row + i) + column) * factor;
      xsimd::transpose(square, square + width);
      FOVEAL_UNROLL
      for (index i = 0; i < width; ++i) store(to.row(column + i) + row, square[i]);
    }
  }
  for (index row = columns == from.columns ? rows : 0; row < from.rows; ++row) {
    for (index column = row < rows ? columns : 0; column < from.columns; ++column) {
      to(column, row) = from(row, column) * factor;
    }
  }
}

}  // namespace foveal::detail
