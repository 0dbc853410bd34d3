// A variant's pair rules: its one modifier and its one mask, each in three readings.
#pragma once

#include "foveal/kernel/pair_rules.hpp"
#include "foveal/number/intervals.hpp"
#include "foveal/number/lanes.hpp"
#include "foveal/stage/weighting.hpp"

namespace foveal::detail {

template <class T>
FOVEAL_INLINE position<intervals<T>> all_positions(const region& pairs) {
  const auto spanning = [](range values) {
    return integer<intervals<T>>(interval{double(values.begin), double(values.end - 1)});
  };
  const auto& [entry, heads, rows, columns] = pairs;
  const range key_heads{entry.key_head_of(heads.begin), entry.key_head_of(heads.end - 1) + 1};
  return {entry, spanning(heads), spanning(key_heads), spanning(rows), spanning(columns)};
}

// Everything is copied in, so the compiler knows that storing a score changes none of it.
template <along Lanes, class T, class Part>
FOVEAL_KERNEL void rewrite_strip(T* const scores, const range rows, const Part& shared_part,
                                 const strip_origin& origin) {
  using integers = lane_integers<T>;
  using whole = integer<lanes<T>>;
  constexpr index width = panel_width<T>;
  const Part part = shared_part;
  const strip_origin first = origin;
  const whole queries(Lanes == along::queries ? integers::consecutive(first.row)
                                              : integers::uniform(first.row));
  for (index i = rows.begin; i < rows.end; ++i) {
    const whole keys(Lanes == along::keys ? integers::consecutive(int(first.column + i * width))
                                          : integers::uniform(int(first.column + i)));
    const position<lanes<T>> at(first.entry, first.head, queries, keys);
    const real<lanes<T>> score(load_twin<T>(scores + i * width));
    if constexpr (plays<Part, role::mask>) {
      store(scores + i * width, where(part(at), score, -infinity).value);
    } else {
      store(scores + i * width, part(score, at).value);
    }
  }
}

// The weighting is bound, and lowered to at most one modifier and one mask.
template <class T, class Weighting>
class fused_rules final : public pair_rules<T> {
 public:
  fused_rules(const Weighting& weighting, const geometry& shape) : weighting_(weighting) {
    this->has_modifier = Weighting::has_modifier;
    this->has_mask = Weighting::has_mask;
    const auto inspect = [&](const table_layout& table) {
      const int row = table.shape.rank() - 2;
      this->has_table_of_pairs |= row >= 0 && table.shape[row] >= shape.queries &&
                                  table.shape.back() >= shape.keys && table.strides[row] > 1 &&
                                  table.strides.back() == 1;
    };
    for_each_operand(weighting.modifiers, inspect);
    for_each_operand(weighting.masks, inspect);
  }

  coverage cover(const region& pairs) const override {
    const interval live = liveness(pairs);
    if (!live.may_be_true()) return coverage::empty;
    return live.may_be_false() ? coverage::partial : coverage::full;
  }

  bool may_fault(const region& pairs) const override {
    const interval live = liveness(pairs);
    bool flawed = false;
    if constexpr (Weighting::has_modifier) {
      const auto& modifier = hana::at_c<0>(weighting_.modifiers);
      flawed = modifier(real<intervals<T>>(anything), all_positions<T>(pairs)).value.may_fault;
    }
    return live.may_fault || (live.may_be_true() && flawed);
  }

  FOVEAL_COLD void refuse_if_faulty(const position<scalars>& at, double score) const override {
    final_score(weighting_, at, [=] { return score; });
  }

  void modify(T* scores, range rows, along lanes, const strip_origin& first) const override {
    rewrite(weighting_.modifiers, scores, rows, lanes, first);
  }

  void mask(T* scores, range rows, along lanes, const strip_origin& first) const override {
    rewrite(weighting_.masks, scores, rows, lanes, first);
  }

 private:
  FOVEAL_KERNEL interval liveness(const region& pairs) const {
    if constexpr (Weighting::has_mask) {
      return hana::at_c<0>(weighting_.masks)(all_positions<T>(pairs)).value;
    }
    return possibly(false, true);
  }

  static void rewrite(const hana::tuple<>&, T*, range, along, const strip_origin&) {}

  template <class Part>
  static void rewrite(const hana::tuple<Part>& one, T* scores, range rows, along lanes,
                      const strip_origin& first) {
    (lanes == along::queries
         ? rewrite_strip<along::queries, T, Part>
         : rewrite_strip<along::keys, T, Part>)(scores, rows, hana::at_c<0>(one), first);
  }

  const Weighting& weighting_;
};

}  // namespace foveal::detail
