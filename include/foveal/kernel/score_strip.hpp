// A run of score rows, each one panel wide, and the verbs that modifiers, masks and normalisers act
// on it with.
#pragma once

#include "foveal/kernel/coverage.hpp"
#include "foveal/kernel/multiply.hpp"
#include "foveal/number/lanes.hpp"

namespace foveal::detail {

// What the lanes of one row run along. Successive rows always move along the keys.
enum class along : char { queries, keys };

template <class T, along Lanes>
struct score_strip {
  using reals = real<lanes<T>>;
  static constexpr index width = panel_width<T>;
  static constexpr index keys_per_row = Lanes == along::queries ? 1 : width;

  T* scores;
  T* weights;  // May be the same memory as the scores.
  index rows;

  // For each query, the greatest of `floor` and its scores. A NaN may be passed over.
  FOVEAL_INLINE reals maximum(const reals& floor) const {
    // From both ends at once, so that no maximum waits for the one before it.
    twin_of<T> front = floor.value, back = floor.value;
    for (index i = 0, j = rows - 1; i <= j; ++i, --j) {
      front = on_halves(greater{}, front, load_twin<T>(scores + i * width));
      back = on_halves(greater{}, back, load_twin<T>(scores + j * width));
    }
    const twin_of<T> peak = on_halves(greater{}, front, back);
    return over_keys(peak, greater{});
  }

  // Sets each weight to weight_of(score), and returns each query's sum of them.
  FOVEAL_INLINE reals weigh(const auto& weight_of) const {
    reals sum = 0;
    for (index i = 0; i < rows; ++i) {
      const reals weight = weight_of(reals(load_twin<T>(scores + i * width)));
      store(weights + i * width, weight.value);
      sum += weight;
    }
    return over_keys(sum.value, std::plus{});
  }

  // Applies the modifier, and the mask where it is needed. The first score belongs to `row` and
  // to the tile's first key.
  template <class Weighting>
  FOVEAL_INLINE void adjust(const Weighting& weighting, const frame& entry, index head, index row,
                            const key_tile& tile) const {
    const place first{entry, int(head), int(row), int(tile.keys.begin)};
    if constexpr (Weighting::has_modifier) {
      rewrite(scores, {0, rows}, hana::at_c<0>(weighting.modifiers), first);
    }
    if constexpr (Weighting::has_mask) {
      if (tile.cover == coverage::full) return;
      const range unmasked = tile.unmasked.shifted(-tile.keys.begin);
      const index lead = divide_up(unmasked.begin, keys_per_row);
      const index tail = std::max(unmasked.end / keys_per_row, lead);
      rewrite(scores, {0, lead}, hana::at_c<0>(weighting.masks), first);
      if (tail < rows) rewrite(scores, {tail, rows}, hana::at_c<0>(weighting.masks), first);
    }
  }

 private:
  struct place {
    frame entry;
    int head, row, column;
  };

  // Finishes a reduction whose lanes are still different keys of one query.
  FOVEAL_INLINE static reals over_keys(const twin_of<T>& x, auto combine) {
    if constexpr (Lanes == along::queries) {
      return reals(x);
    } else {
      return reals(doubled(across_lanes(combine(x.low, x.high), combine)));
    }
  }

  // Everything is copied in, so the compiler knows that storing a score changes none of it.
  template <class Part>
  FOVEAL_KERNEL static void rewrite(T* const scores, const range chosen, const Part& shared_part,
                                    const place& where_from) {
    using integers = lane_integers<T>;
    using whole = integer<lanes<T>>;
    const Part part = shared_part;
    const place first = where_from;
    const whole queries(Lanes == along::queries ? integers::consecutive(first.row)
                                                : integers::uniform(first.row));
    for (index i = chosen.begin; i < chosen.end; ++i) {
      const auto column = static_cast<int>(first.column + i * keys_per_row);
      const whole keys(Lanes == along::keys ? integers::consecutive(column)
                                            : integers::uniform(column));
      const position<lanes<T>> at(first.entry, first.head, queries, keys);
      const reals score(load_twin<T>(scores + i * width));
      if constexpr (plays<Part, role::mask>) {
        store(scores + i * width, where(part(at), score, -infinity).value);
      } else {
        store(scores + i * width, part(score, at).value);
      }
    }
  }
};

// One normaliser's update is compiled once, whatever the variant around it.
template <class Normaliser, class State, class T, along Lanes>
FOVEAL_KERNEL twin_of<T> take_in(State& seen, const score_strip<T, Lanes> strip) {
  return Normaliser::update(seen, strip).value;
}

template <class Normaliser, class State>
FOVEAL_KERNEL auto last_carry(const State& seen) {
  return Normaliser::finish(seen).value;
}

}  // namespace foveal::detail
