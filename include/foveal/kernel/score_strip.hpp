// A run of score registers, and the verbs that modifiers, masks and normalisers act on it with.
#pragma once

#include "foveal/kernel/coverage.hpp"
#include "foveal/kernel/multiply.hpp"
#include "foveal/number/lanes.hpp"

namespace foveal::detail {

// What the lanes of one register run along. Successive registers always move along the keys.
enum class along : char { queries, keys };

template <class T, along Lanes>
struct score_strip {
  using reals = real<lanes<T>>;
  static constexpr index stride = Lanes == along::queries ? panel_width<T> : lane_count<T>;
  static constexpr index keys_per_register = Lanes == along::queries ? 1 : lane_count<T>;

  T* scores;
  T* weights;  // May be the same memory as the scores.
  index registers;

  // For each query, the greatest of `floor` and its scores. A NaN may be passed over.
  FOVEAL_INLINE reals maximum(reals floor) const {
    batch<T> peaks[chains] = {floor.value, floor.value, floor.value, floor.value};
    in_chains([&](index i, int chain) {
      peaks[chain] = xsimd::max(peaks[chain], load(scores + i * stride));
    });
    const batch<T> peak = xsimd::max(xsimd::max(peaks[0], peaks[1]), xsimd::max(peaks[2], peaks[3]));
    return Lanes == along::queries ? reals(peak) : reals(xsimd::reduce_max(peak));
  }

  // Sets each weight to weight_of(score), and returns each query's sum of them.
  FOVEAL_INLINE reals weigh(const auto& weight_of) const {
    batch<T> sum(0);
    in_chains([&](index i, int) {
      const batch<T> weight = weight_of(reals(load(scores + i * stride))).value;
      store(weights + i * stride, weight);
      sum += weight;
    });
    return Lanes == along::queries ? reals(sum) : reals(xsimd::reduce_add(sum));
  }

  // Applies the modifier, and the mask where it is needed. The first score belongs to `row` and
  // to the tile's first key.
  template <class Weighting>
  FOVEAL_INLINE void adjust(const Weighting& weighting, const frame& entry, index head, index row,
                            const key_tile& tile) const {
    const place first{entry, int(head), int(row), int(tile.keys.begin)};
    if constexpr (Weighting::has_modifier) {
      rewrite(scores, {0, registers}, hana::at_c<0>(weighting.modifiers), first);
    }
    if constexpr (Weighting::has_mask) {
      if (tile.cover == coverage::full) return;
      const range unmasked = tile.unmasked.shifted(-tile.keys.begin);
      const index lead = divide_up(unmasked.begin, keys_per_register);
      const index tail = std::max(unmasked.end / keys_per_register, lead);
      rewrite(scores, {0, lead}, hana::at_c<0>(weighting.masks), first);
      if (tail < registers) rewrite(scores, {tail, registers}, hana::at_c<0>(weighting.masks), first);
    }
  }

 private:
  static constexpr int chains = 4;

  struct place {
    frame entry;
    int head, row, column;
  };

  // Independent chains of work, so that no register waits for the one before it.
  FOVEAL_INLINE void in_chains(const auto& visit) const {
    index i = 0;
    for (; i + chains <= registers; i += chains) {
      FOVEAL_UNROLL
      for (int chain = 0; chain < chains; ++chain) visit(i + chain, chain);
    }
    for (; i < registers; ++i) visit(i, 0);
  }

  // Everything is copied in, so the compiler knows that storing a score changes none of it.
  template <class Part>
  FOVEAL_KERNEL static void rewrite(T* const scores, const range chosen,
                                                     const Part& shared_part, const place& where_from) {
    using integers = lane_integers<T>;
    using whole = integer<lanes<T>>;
    const Part part = shared_part;
    const place first = where_from;
    const whole rows(Lanes == along::queries ? integers::consecutive(first.row)
                                             : integers::uniform(first.row));
    for (index i = chosen.begin; i < chosen.end; ++i) {
      const auto column = static_cast<int>(first.column + i * keys_per_register);
      const whole columns(Lanes == along::keys ? integers::consecutive(column)
                                               : integers::uniform(column));
      const position<lanes<T>> at(first.entry, first.head, rows, columns);
      const reals score(load(scores + i * stride));
      if constexpr (plays<Part, role::mask>) {
        store(scores + i * stride, where(part(at), score, -infinity).value);
      } else {
        store(scores + i * stride, part(score, at).value);
      }
    }
  }
};

// One normaliser's update is compiled once, whatever the variant around it.
template <class Normaliser, class State, class T, along Lanes>
FOVEAL_KERNEL batch<T> take_in(State& seen, const score_strip<T, Lanes> strip) {
  return Normaliser::update(seen, strip).value;
}

}  // namespace foveal::detail
