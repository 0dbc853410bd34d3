// The loop nest for few queries, which is bound by memory.
//
// All queries of all heads in a group share one pass over K and V, so each byte is read once.
// The keys are split into stretches that threads fold apart; the partial results then merge in
// a fixed order, so the bits do not depend on who folded what.
#pragma once

#include <memory>

#include "foveal/kernel/dot_rows.hpp"
#include "foveal/kernel/problem.hpp"
#include "foveal/kernel/score_strip.hpp"
#include "foveal/kernel/value_guard.hpp"

namespace foveal::detail {

template <class Problem>
class narrow_nest {
  using T = typename Problem::precision;
  using normaliser = typename Problem::normaliser;
  using state = typename Problem::state;
  static constexpr index width = lane_count<T>;

  // The queries of a group are numbered by head, then by row.
  struct block {
    index batch, key_head;
    range queries, keys;
  };

  struct partial_result {
    state* seen;
    matrix<T> sums;  // [query, feature]
  };

 public:
  narrow_nest(const Problem& problem, const tiling& tiles, workspace& space)
      : problem_(problem),
        shape_(problem.shape),
        tile_(round_up(tiles.key_tile, width)),
        split_keys_(round_up(divide_up(shape_.keys, tiles.key_splits), tile_)),
        splits_(divide_up(shape_.keys, split_keys_)),
        block_queries_(std::min(tiles.query_block, shape_.group() * shape_.queries)),
        group_blocks_(divide_up(shape_.group() * shape_.queries, block_queries_)),
        seen_(space, partial_results(tiles), block_queries_),
        sums_(space, partial_results(tiles), block_queries_ * round_up(shape_.value_dim, width)),
        queries_(space, tiles.threads.workers, block_queries_ * problem.queries.staged_stride()),
        scores_(space, tiles.threads.workers, 2 * block_queries_ * tile_),
        keys_(space, tiles.threads.workers, tile_ * problem.keys.staged_stride()),
        values_(space, tiles.threads.workers, 2 * tile_ * problem.values.staged_stride()) {}

  index tasks() const { return shape_.batches * shape_.key_heads * group_blocks_ * splits_; }

  void operator()(int worker, index task) const {
    const block here = block_of(task);
    const partial_result result = partial(splits_ == 1 ? worker : task, here);
    const matrix<const T> queries = pack_queries(worker, here);
    fold(worker, task, queries, result, guard::off);
    if (!is_finite(result.sums)) fold(worker, task, queries, result, guard::on);
    if (splits_ == 1) write(here, result);
  }

  void finish() const {
    for (index first = 0; splits_ > 1 && first < tasks(); first += splits_) {
      const block here = block_of(first);
      const partial_result whole = partial(first, here);
      for (index split = 1; split < splits_; ++split) merge(whole, partial(first + split, here));
      write(here, whole);
    }
  }

 private:
  FOVEAL_NOINLINE void fold(int worker, index task, const matrix<const T>& queries,
                            const partial_result& result, guard guarded) const {
    const block here = block_of(task);
    const frame entry = shape_.frame_of(here.batch);
    const range heads{head_of_query(here, 0), head_of_query(here, queries.rows - 1) + 1};
    const live_keys<T, typename Problem::weighting_type> visible{&problem_.weighting, entry, heads,
                                                                 range{0, shape_.queries}};
    std::uninitialized_default_construct_n(result.seen, queries.rows);
    fill_with_zeros<T>({result.sums.data, queries.rows, result.sums.row_stride, result.sums.row_stride});

    prefetcher ahead;
    for (key_tile tile = visible.first_tile(here.keys, tile_), next; tile; tile = next) {
      next = visible.first_tile({tile.keys.end, here.keys.end}, tile_);
      if (tile.cover == coverage::partial) tile = visible.trimmed(tile.keys);
      if (!tile) continue;
      look_ahead(ahead, task, tile, next);
      const auto keys = read(problem_.keys, here, tile, keys_[worker]);
      const auto values = read(problem_.values, here, tile, values_[worker]);
      const auto finite = guarded == guard::on ? finite_part(values, spare_values(worker)) : values;
      const matrix<T> scores{scores_[worker], queries.rows, keys.rows, tile_};
      matrix<T> weights = scores;
      if (guarded == guard::on) weights.data += block_queries_ * tile_;

      dot_rows(queries, keys, scores, ahead);
      weigh(here, entry, tile, scores, weights, result);
      for (index i = 0; i < divide_up(values.columns, panel_width<T>); ++i) {
        const range features = range{0, values.columns}.piece(i, panel_width<T>);
        multiply<T>(weights, finite.some_columns(features), result.sums.some_columns(features),
                    unit_carry<T>.data(), ahead);
      }
      if (guarded == guard::on) {
        add_non_finite_part<T>(values, scores.transposed(), weights.transposed(),
                               result.sums.transposed());
      }
    }
  }

  // Turns scores into weights, and brings the sums so far to their scale.
  void weigh(const block& here, const frame& entry, key_tile tile, const matrix<T>& scores,
             const matrix<T>& weights, const partial_result& result) const {
    const index registers = divide_up(scores.columns, width);
    for (index query = 0; query < scores.rows; ++query) {
      const score_strip<T, along::keys> strip{scores.row(query), weights.row(query), registers};
      strip.adjust(problem_.weighting, entry, head_of_query(here, query), row_of_query(here, query),
                   tile);
      std::fill(strip.scores + scores.columns, strip.scores + registers * width, T(-infinity));
      scale_row(result.sums, query, take_in<normaliser>(result.seen[query], strip));
    }
  }

  static void merge(const partial_result& left, const partial_result& right) {
    for (index query = 0; query < left.sums.rows; ++query) {
      const auto carry = normaliser::merge(left.seen[query], right.seen[query]);
      T* const sums = left.sums.row(query);
      for (index i = 0; i < left.sums.columns; i += width) {
        store(sums + i, load(sums + i) * carry.left.value +
                            load(right.sums.row(query) + i) * carry.right.value);
      }
    }
  }

  FOVEAL_NOINLINE void write(const block& here, const partial_result& result) const {
    for (index query = 0; query < result.sums.rows; ++query) {
      scale_row(result.sums, query, normaliser::finish(result.seen[query]).value);
      const matrix<T> out = head_of(problem_.out, here.batch, head_of_query(here, query));
      copy<T>(result.sums.some_rows(only(query)), out.some_rows(only(row_of_query(here, query))));
    }
  }

  static void scale_row(const matrix<T>& rows, index row, batch<T> factor) {
    scale_registers(rows.row(row), divide_up(rows.columns, width), width, factor);
  }

  static bool is_finite(const matrix<T>& sums) {
    return xsimd::all(
        scale_registers(sums.data, sums.rows * sums.row_stride / width, width, batch<T>(1)));
  }

  matrix<const T> pack_queries(int worker, const block& here) const {
    const matrix<T> packed{queries_[worker], here.queries.size(), shape_.dim,
                           problem_.queries.staged_stride()};
    for (index query = 0; query < packed.rows; ++query) {
      problem_.queries.tile(here.batch, head_of_query(here, query), only(row_of_query(here, query)),
                            shape_.query_offset(here.batch), packed.row(query), true);
      scale_row(packed, query, batch<T>(T(problem_.weighting.score)));
    }
    return packed;
  }

  matrix<const T> read(const auto& source, const block& here, key_tile tile, T* staging) const {
    const bool whole_registers = source.tensor.strides[3] == 1 && source.dim() % width == 0;
    return source.tile(here.batch, here.key_head, tile.keys, shape_.key_offset(here.batch), staging,
                       !whole_registers);
  }

  void look_ahead(prefetcher& ahead, index task, key_tile tile, key_tile next) const {
    const block here = block_of(task);
    const block coming = next || task + 1 == tasks() ? here : block_of(task + 1);
    const range keys = next ? next.keys : coming.keys.piece(0, tile_);
    ahead.clear();
    ahead.add(problem_.keys.in_memory(coming.batch, coming.key_head, keys));
    ahead.add(problem_.values.in_memory(coming.batch, coming.key_head, keys));
    ahead.spread_over(here.queries.size() * divide_up(tile.keys.size(), width) +
                      divide_up(shape_.value_dim, panel_width<T>));
  }

  block block_of(index task) const {
    const index number = task / splits_, group = number / group_blocks_;
    return {group / shape_.key_heads, group % shape_.key_heads,
            range{0, shape_.group() * shape_.queries}.piece(number % group_blocks_, block_queries_),
            range{0, shape_.keys}.piece(task % splits_, split_keys_)};
  }

  index head_of_query(const block& of, index query) const {
    return of.key_head * shape_.group() + (of.queries.begin + query) / shape_.queries;
  }
  index row_of_query(const block& of, index query) const {
    return (of.queries.begin + query) % shape_.queries;
  }

  // Unsplit results are written at once, so a worker can reuse its one.
  int partial_results(const tiling& tiles) const {
    return splits_ == 1 ? tiles.threads.workers : static_cast<int>(tasks());
  }
  partial_result partial(index number, const block& of) const {
    const auto slot = static_cast<int>(number);
    return {seen_[slot],
            {sums_[slot], of.queries.size(), shape_.value_dim, round_up(shape_.value_dim, width)}};
  }
  T* spare_values(int worker) const {
    return values_[worker] + tile_ * problem_.values.staged_stride();
  }

  const Problem& problem_;
  const geometry& shape_;
  index tile_, split_keys_, splits_, block_queries_, group_blocks_;
  per_worker<state> seen_;
  per_worker<T> sums_, queries_, scores_, keys_, values_;
};

}  // namespace foveal::detail
