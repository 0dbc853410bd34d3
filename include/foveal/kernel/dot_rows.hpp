// Scores for a few queries, with the lanes along the features.
#pragma once

#include "foveal/core/element.hpp"
#include "foveal/core/matrix.hpp"
#include "foveal/kernel/prefetcher.hpp"
#include "foveal/number/simd.hpp"

namespace foveal::detail {

// scores(q, k) = queries.row(q) . keys.row(k). All three have unit column stride, and rows that can
// be read to a whole number of registers. The queries' padding is zero, the keys' is anything, and
// the scores' repeats the last key.
template <class T>
FOVEAL_KERNEL void dot_rows(const matrix<const T> queries, const matrix<const T> keys,
                            const matrix<T> scores, prefetcher& ahead) {
  constexpr index width = lane_count<T>;
  const index whole = queries.columns - queries.columns % width;
  const auto in_tail = lane_numbers<T>() < T(queries.columns - whole);
  for (index first = 0; first < keys.rows; first += width) {
    const T* key_rows[width];
    FOVEAL_UNROLL
    for (index k = 0; k < width; ++k) key_rows[k] = keys.row(std::min(first + k, keys.rows - 1));

    for (index query = 0; query < queries.rows; ++query) {
      ahead.step();
      batch<T> sums[width] = {};
      const auto add_features = [&](index i, auto clean) {
        const batch<T> features = held_in_register(load(queries.row(query) + i));
        FOVEAL_UNROLL
        for (index k = 0; k < width; ++k) {
          sums[k] = xsimd::fma(features, clean(load(key_rows[k] + i)), sums[k]);
        }
      };
      for (index i = 0; i < whole; i += width) add_features(i, [](batch<T> x) { return x; });
      if (whole < queries.columns) {
        add_features(whole, [&](batch<T> x) { return xsimd::select(in_tail, x, batch<T>(0)); });
      }
      store(scores.row(query) + first, sum_each(sums));
    }
  }
}

}  // namespace foveal::detail
