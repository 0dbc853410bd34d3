// Shows, before the kernel starts, that no live pair depends on a stray lookup, an overflow or a
// division by zero. Most variants are cleared by one interval reading of the whole call. Where
// that is unsure the region is halved, and a single pair that is still unsure is read exactly.
#pragma once

#include "foveal/kernel/problem.hpp"

namespace foveal::detail {

template <class Problem>
class fault_check {
  using T = typename Problem::precision;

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
  FOVEAL_COLD void check(const frame& entry, range heads, range rows, range columns) const {
    if (!problem_.rules.may_fault({entry, heads, rows, columns})) return;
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
    const auto query =
        problem_.queries.tile(entry.batch, head, only(row), entry.query_offset, rows_, false);
    const auto key =
        problem_.keys.tile(entry.batch, entry.key_head_of(head), only(column), entry.key_offset,
                           rows_ + problem_.keys.staged_stride(), false);
    double dot = 0;
    for (index i = 0; i < query.columns; ++i) dot += double{query(0, i)} * key(0, i);
    problem_.rules.refuse_if_faulty({entry, int(head), row, column}, dot * problem_.score_factor);
  }

  const Problem& problem_;
  T* rows_;
};

}  // namespace foveal::detail
