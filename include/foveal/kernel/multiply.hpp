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

// The first Rows rows of the product, summed in registers. Moves `a` and `c` on past them.
template <int Rows, int Vectors, class T>
FOVEAL_INLINE void multiply_tile(matrix<const T>& a, const matrix<const T>& b, matrix<T>& c,
                                 const T* carry) {
  constexpr index width = lane_count<T>;
  batch<T> sums[Rows][Vectors];
  const T* column = a.data;
  const T* row = b.data;

  const auto take_step = [&](auto combine) __attribute__((always_inline)) {
    batch<T> right[Vectors];
    FOVEAL_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = held_in_register(load(row + v * width));
    FOVEAL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const batch<T> left(column[r * a.row_stride]);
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

  const auto write = [&](auto value_of) __attribute__((always_inline)) {
    FOVEAL_UNROLL
    for (int r = 0; r < Rows; ++r, c.data += c.row_stride) {
      FOVEAL_UNROLL
      for (int v = 0; v < Vectors; ++v) store(c.data + v * width, value_of(sums[r][v], v));
    }
  };
  if (carry == nullptr) {
    write([](batch<T> sum, int) { return sum; });
  } else {
    const batch<T> factors[] = {load(carry), load(carry + (Vectors - 1) * width)};
    write([&](batch<T> sum, int v) { return xsimd::fma(load(c.data + v * width), factors[v], sum); });
  }
  a = a.some_rows({Rows, a.rows});
}

template <int Vectors, class T>
FOVEAL_NOINLINE void multiply_rows(const matrix<const T>& whole_a, const matrix<const T>& whole_b,
                                   const matrix<T>& whole_c, const T* carry, prefetcher& ahead) {
  matrix<const T> a = whole_a, b = whole_b;
  matrix<T> c = whole_c;
  // Under four rows there are too few sums to hide the latency of FMA, so 8 rows run as 4 + 4.
  while (a.rows >= tile_rows + 4 || a.rows == tile_rows) {
    ahead.step();
    multiply_tile<tile_rows, Vectors>(a, b, c, carry);
  }
  while (a.rows > 0) {
    ahead.step();
    if (a.rows == 5) {
      multiply_tile<5, Vectors>(a, b, c, carry);
    } else if (a.rows >= 4) {
      multiply_tile<4, Vectors>(a, b, c, carry);
    } else if (a.rows == 3) {
      multiply_tile<3, Vectors>(a, b, c, carry);
    } else if (a.rows == 2) {
      multiply_tile<2, Vectors>(a, b, c, carry);
    } else {
      multiply_tile<1, Vectors>(a, b, c, carry);
    }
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
