// The micro-kernel. Scores, weighted sums and projections are all this one product.
#pragma once

#include "foveal/core/matrix.hpp"
#include "foveal/kernel/prefetcher.hpp"
#include "foveal/number/twin.hpp"

namespace foveal::detail {

// 6 x 2 sums, two registers of b and one of a fill the 16 registers of AVX2 but for one.
inline constexpr int tile_rows = 6;

// The first `rows` rows of the product, summed in registers. Moves `a` and `c` on past them.
// Registers beyond those rows repeat the last one.
template <int Rows, int Vectors, class T>
FOVEAL_INLINE void multiply_tile(matrix<const T>& a, const matrix<const T>& b, matrix<T>& c,
                                 const T* carry, index rows = Rows) {
  constexpr index width = lane_count<T>;
  batch<T> sums[Rows][Vectors];
  const T* column = a.data;
  const T* row = b.data;

  const auto take_step = [&](auto combine) {
    batch<T> right[Vectors];
    FOVEAL_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = held_in_register(load(row + v * width));
    FOVEAL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const batch<T> left(column[std::min<index>(r, rows - 1) * a.row_stride]);
      FOVEAL_UNROLL
      for (int v = 0; v < Vectors; ++v) combine(sums[r][v], left, right[v]);
    }
    column += a.column_stride;
    row += b.row_stride;
  };
  take_step([](batch<T>& sum, batch<T> x, batch<T> y) { sum = x * y; });
  for (index depth = a.columns - 1; depth != 0; --depth) {
    take_step([](batch<T>& sum, batch<T> x, batch<T> y) { sum = xsimd::fma(x, y, sum); });
  }

  if (carry != nullptr) {
    const batch<T> factors[] = {load(carry), load(carry + (Vectors - 1) * width)};
    FOVEAL_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      const int r = i / Vectors, v = i % Vectors;
      if (r < rows) sums[r][v] = xsimd::fma(load(c.row(r) + v * width), factors[v], sums[r][v]);
    }
  }
  FOVEAL_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) {
    const int r = i / Vectors, v = i % Vectors;
    if (r < rows) store(c.row(r) + v * width, sums[r][v]);
  }
  a = a.some_rows({rows, a.rows});
  c.data = c.row(rows);
}

// Under eight sums, a step waits for the latency of FMA and takes as long as a fuller one. So
// 8 rows run as 4 + 4, not 6 + 2, and the smallest tiles serve any fewer rows too.
template <class T>
FOVEAL_KERNEL void multiply_panel(const matrix<const T>& whole_a, const matrix<const T>& whole_b,
                                  const matrix<T>& whole_c, const T* carry, prefetcher& ahead) {
  matrix<const T> a = whole_a, b = whole_b;
  matrix<T> c = whole_c;
  while (a.rows > 8 || a.rows == tile_rows) {
    ahead.step();
    multiply_tile<tile_rows, 2>(a, b, c, carry);
  }
  while (a.rows > 0) {
    ahead.step();
    if (a.rows >= 4) {
      multiply_tile<4, 2>(a, b, c, carry);
    } else {
      multiply_tile<3, 2>(a, b, c, carry, a.rows);
    }
  }
}

template <class T>
FOVEAL_KERNEL void multiply_half_panel(const matrix<const T>& whole_a,
                                       const matrix<const T>& whole_b, const matrix<T>& whole_c,
                                       const T* carry, prefetcher& ahead) {
  constexpr int most = 8;
  matrix<const T> a = whole_a, b = whole_b;
  matrix<T> c = whole_c;
  while (a.rows > 0) {
    ahead.step();
    multiply_tile<most, 1>(a, b, c, carry, std::min<index>(a.rows, most));
  }
}

// c = a * b + c * carry, where carry holds one factor per column; with no carry, c = a * b.
// `a` has any strides and at least one column. b and c are at most one panel wide, with unit
// column stride, and their rows may be read and written up to a whole number of registers.
template <class T>
void multiply(const matrix<const T>& a, const matrix<const T>& b, const matrix<T>& c,
              const T* carry, prefetcher& ahead) {
  if (c.columns > lane_count<T>) {
    multiply_panel(a, b, c, carry, ahead);
  } else {
    multiply_half_panel(a, b, c, carry, ahead);
  }
}

// The carry that makes `multiply` add to c.
template <class T>
inline constexpr auto unit_carry = [] {
  std::array<T, panel_width<T>> ones{};
  ones.fill(1);
  return ones;
}();

}  // namespace foveal::detail
