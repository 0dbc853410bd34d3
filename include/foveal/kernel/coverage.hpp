// Which tiles a mask leaves alive, found from its interval reading alone.
#pragma once

#include "foveal/number/intervals.hpp"
#include "foveal/stage/position.hpp"

namespace foveal::detail {

enum class coverage : char { empty, partial, full };

template <class T>
FOVEAL_INLINE position<intervals<T>> all_positions(const frame& entry, range heads, range rows,
                                                   range columns) {
  const auto spanning = [](range values) {
    return integer<intervals<T>>(interval{double(values.begin), double(values.end - 1)});
  };
  return {entry, spanning(heads), spanning(rows), spanning(columns)};
}

struct key_tile {
  range keys;
  coverage cover = coverage::empty;

  explicit operator bool() const { return cover != coverage::empty; }
};

// The keys as some queries of some heads see them.
template <class T, class Weighting>
struct live_keys {
  const Weighting* weighting;
  frame entry;
  range heads;
  range rows;

  FOVEAL_NOINLINE coverage classify(range keys) const {
    if constexpr (Weighting::has_mask) {
      const auto& mask = hana::at_c<0>(weighting->masks);
      const interval live = mask(all_positions<T>(entry, heads, rows, keys)).value;
      if (!live.may_be_true()) return coverage::empty;
      if (live.may_be_false()) return coverage::partial;
    }
    return coverage::full;
  }

  // The first live tile among `keys`. A dead stretch of any length is crossed in log time.
  key_tile first_tile(range keys, index tile) const {
    while (!keys.empty()) {
      if (const coverage cover = classify(keys.piece(0, tile)); cover != coverage::empty) {
        return {keys.piece(0, tile), cover};
      }
      keys.begin += tile;
      keys.begin += tile * dead_pieces(divide_up(keys.size(), tile), [&](range pieces) {
        return range{keys.piece(pieces.begin, tile).begin, keys.piece(pieces.end - 1, tile).end};
      });
    }
    return {};
  }

  // What is left of a tile once the dead keys at either end are dropped.
  key_tile trimmed(range keys) const {
    const coverage cover = classify(keys);
    if (cover != coverage::partial) return {keys, cover};
    const auto from_front = [&](range some) { return some.shifted(keys.begin); };
    const auto from_back = [&](range some) {
      return range{keys.end - some.end, keys.end - some.begin};
    };
    if (is_dead(from_front(only(0)))) keys.begin += dead_pieces(keys.size(), from_front);
    if (keys.empty()) return {};
    if (is_dead(from_back(only(0)))) keys.end -= dead_pieces(keys.size(), from_back);
    return {keys, keys.empty() ? coverage::empty : coverage::partial};
  }

 private:
  bool is_dead(range keys) const { return classify(keys) == coverage::empty; }

  // How many of the first pieces are known to be dead, by bisection.
  index dead_pieces(index count, const auto& keys_of) const {
    index dead = 0;
    while (dead < count) {
      const index middle = dead + divide_up(count - dead, 2);
      if (is_dead(keys_of(range{dead, middle}))) {
        dead = middle;
      } else {
        count = middle - 1;
      }
    }
    return dead;
  }
};

}  // namespace foveal::detail
