// Shows, before the kernel starts, that no live pair depends on a stray lookup, an overflow or a
// division by zero. Most variants are cleared by one interval reading of the whole call. Where
// that is unsure the region is halved, and a single pair that is still unsure is read exactly.
#pragma once

#include "foveal/kernel/coverage.hpp"
#include "foveal/kernel/problem.hpp"
#include "foveal/stage/weighting.hpp"

namespace foveal::detail {

template <class Problem>
class fault_check {
  using T = typename Problem::precision;
  using weighting = typename Problem::weighting_type;

 public:
  fault_check(const Problem& problem, workspace& space)
      : problem_(problem), rows_(space.take<T>({2, problem.keys.staged_stride()})) {}

  void run() const {
    const geometry& shape = problem_.shape;
    for (index batch = 0; batch < shape.batches; ++batch) {
      check(shape.frame_of(batch), {0, shape.heads}, {0, shape.queries}, {0, shape.keys});
    }
  }

 private:
  FOVEAL_NOINLINE bool may_fault(const frame& entry, range heads, range rows, range columns) const {
    const auto at = all_positions<T>(entry, heads, rows, columns);
    interval live = possibly(false, true);
    bool flawed = false;
    if constexpr (weighting::has_mask) live = hana::at_c<0>(problem_.weighting.masks)(at).value;
    if constexpr (weighting::has_modifier) {
      const real<intervals<T>> score(anything);
      flawed = hana::at_c<0>(problem_.weighting.modifiers)(score, at).value.may_fault;
    }
    return live.may_fault || (live.may_be_true() && flawed);
  }

  FOVEAL_COLD void check(const frame& entry, range heads, range rows, range columns) const {
    if (!may_fault(entry, heads, rows, columns)) return;
    // Heads are split last: they usually agree, and are then cleared together.
    range& longer = rows.size() >= columns.size() ? rows : columns;
    range& halved = longer.size() > 1 ? longer : heads;
    if (halved.size() == 1) return read_exactly(entry, heads.begin, rows.begin, columns.begin);
    const range whole = halved;
    for (const int half : {0, 1}) {
      halved = whole.piece(half, divide_up(whole.size(), 2));
      check(entry, heads, rows, columns);
    }
  }

  FOVEAL_COLD void read_exactly(const frame& entry, index head, index row, index column) const {
    final_score(problem_.weighting, position<scalars>(entry, head, row, column), [&] {
      const auto query =
          problem_.queries.tile(entry.batch, head, only(row), entry.query_offset, rows_, false);
      const auto key =
          problem_.keys.tile(entry.batch, entry.key_head_of(head), only(column), entry.key_offset,
                             rows_ + problem_.keys.staged_stride(), false);
      double dot = 0;
      for (index i = 0; i < query.columns; ++i) dot += double{query(0, i)} * key(0, i);
      return dot * problem_.weighting.score;
    });
  }

  const Problem& problem_;
  T* rows_;
};

}  // namespace foveal::detail
