// The micro-kernel. Scores, weighted sums and projections are all this one product.
#pragma once

#include "foveal/core/matrix.hpp"
#include "foveal/kernel/prefetcher.hpp"
#include "foveal/number/simd.hpp"

namespace foveal::detail {

// 6 x 2 sums, two registers of b and one of a fill the 16 registers of AVX2 but for one.
inline constexpr int tile_rows = 6;
inline constexpr int panel_vectors = 2;

template <class T>
inline constexpr index panel_width = panel_vectors * lane_count<T>;

template <int Rows, int Vectors, class T>
FOVEAL_INLINE void multiply_tile(const matrix<const T>& a, const matrix<const T>& b,
                                 const matrix<T>& c, const T* carry, index first_row) {
  constexpr index width = lane_count<T>;
  batch<T> sums[Rows][Vectors] = {};

  const T* column = a.row(first_row);
  const T* row = b.data;
  index depth = a.columns;
  do {
    batch<T> right[Vectors];
    FOVEAL_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = held_in_register(load(row + v * width));
    FOVEAL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const batch<T> left(column[r * a.row_stride]);
      FOVEAL_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = xsimd::fma(left, right[v], sums[r][v]);
    }
    column += a.column_stride;
    row += b.row_stride;
  } while (--depth > 0);

  T* const out = c.row(first_row);
  const index out_stride = c.row_stride;
  const auto each_sum = [&](auto visit) __attribute__((always_inline)) {
    FOVEAL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      FOVEAL_UNROLL
      for (int v = 0; v < Vectors; ++v) visit(sums[r][v], out + r * out_stride + v * width, v);
    }
  };
  if (carry != nullptr) {
    each_sum([&](batch<T>& sum, const T* old, int v) __attribute__((always_inline)) {
      sum = xsimd::fma(load(old), load(carry + v * width), sum);
    });
  }
  each_sum([](const batch<T>& sum, T* to, int) __attribute__((always_inline)) { store(to, sum); });
}

template <int Vectors, class T>
FOVEAL_NOINLINE void multiply_rows(const matrix<const T>& a, const matrix<const T>& b,
                                   const matrix<T>& c, const T* carry, prefetcher& ahead) {
  // Under four rows there are too few sums to hide the latency of FMA, so 8 rows run as 4 + 4.
  constexpr index fewest = 4;
  for (index row = 0; row < a.rows;) {
    ahead.step();
    const index left = a.rows - row;
    const index rows = left <= tile_rows ? left : std::min<index>(tile_rows, left - fewest);
    [&]<int... N>(std::integer_sequence<int, N...>) __attribute__((always_inline)) {
      ((rows == N + 1 ? multiply_tile<N + 1, Vectors>(a, b, c, carry, row) : void()), ...);
    }(std::make_integer_sequence<int, tile_rows>{});
    row += rows;
  }
}

// c = a * b + c * carry, where carry holds one factor per column; with no carry, c = a * b.
// `a` has any strides and at least one column. b and c are at most one panel wide, with unit
// column stride, and their rows may be read and written up to a whole number of registers.
template <class T>
void multiply(const matrix<const T>& a, const matrix<const T>& b, const matrix<T>& c,
              const T* carry, prefetcher& ahead) {
  if (c.columns > lane_count<T>) {
    multiply_rows<panel_vectors>(a, b, c, carry, ahead);
  } else {
    multiply_rows<1>(a, b, c, carry, ahead);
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
