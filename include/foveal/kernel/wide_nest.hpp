// The loop nest for many queries: FlashAttention with the queries in the SIMD lanes.
//
// A panel of queries is packed transposed, once. Then S' = K Q' and O' += V' P' are the same
// micro-kernel, K and V are read as they lie, and the normaliser never reduces across lanes.
// A block of panels shares each tile of K and V, which crosses into L2 once for the whole block.
#pragma once

#include <memory>
#include <span>

#include "foveal/kernel/problem.hpp"
#include "foveal/kernel/score_strip.hpp"
#include "foveal/kernel/value_guard.hpp"

namespace foveal::detail {

template <class Problem>
class wide_nest {
  using T = typename Problem::precision;
  using normaliser = typename Problem::normaliser;
  using visible_keys = live_keys<T, typename Problem::weighting_type>;
  static constexpr index width = panel_width<T>;

  struct panel {
    visible_keys visible;
    matrix<T> queries;  // [feature, query]
    matrix<T> sums;     // [feature, query]
    std::array<typename Problem::state, panel_vectors> seen;
    bool started = false;

    index vectors() const { return divide_up(sums.columns, lane_count<T>); }
  };

  // Panels are numbered by rows, then by the heads of one group.
  struct block {
    index batch, key_head;
    range panels;
  };

 public:
  wide_nest(const Problem& problem, const tiling& tiles, workspace& space)
      : problem_(problem),
        shape_(problem.shape),
        tile_(tiles.key_tile),
        block_panels_(divide_up(tiles.query_block, width)),
        group_panels_(divide_up(shape_.queries, width) * shape_.group()),
        group_blocks_(divide_up(group_panels_, block_panels_)),
        panels_(space, tiles.threads.workers, block_panels_),
        packed_(space, tiles.threads.workers, block_panels_ * panel_size()),
        scores_(space, tiles.threads.workers, 2 * tile_ * width),
        keys_(space, tiles.threads.workers, std::max(tile_, width) * problem.keys.staged_stride()),
        values_(space, tiles.threads.workers, 2 * tile_ * problem.values.staged_stride()) {}

  index tasks() const { return shape_.batches * shape_.key_heads * group_blocks_; }

  void operator()(int worker, index task) const {
    const std::span<panel> panels = pack_queries(worker, block_of(task));
    fold(worker, task, panels, guard::off);
    if (!normalise(panels)) {
      fold(worker, task, panels, guard::on);
      normalise(panels);
    }
    for (const panel& done : panels) transpose<T>(done.sums, rows_of(problem_.out, done), 1);
  }

  void finish() const {}

 private:
  FOVEAL_NOINLINE void fold(int worker, index task, std::span<panel> panels, guard guarded) const {
    const block here = block_of(task);
    const visible_keys visible = keys_visible_to(here);
    for (panel& queries : panels) queries.seen = {}, queries.started = false;

    prefetcher ahead;
    for (key_tile tile = visible.first_tile({0, shape_.keys}, tile_), next; tile; tile = next) {
      next = visible.first_tile({tile.keys.end, shape_.keys}, tile_);
      look_ahead(ahead, task, tile, next);
      const auto keys = read(problem_.keys, here, tile, keys_[worker]);
      const auto values = read(problem_.values, here, tile, values_[worker]);
      const auto finite = guarded == guard::on ? finite_part(values, spare_values(worker)) : values;

      for (panel& queries : panels) {
        const key_tile live = tile.cover == coverage::full ? tile : queries.visible.trimmed(tile.keys);
        if (!live) continue;
        const range within = live.keys.shifted(-tile.keys.begin);
        const matrix<T> scores{scores_[worker], within.size(), queries.sums.columns, width};
        matrix<T> weights = scores;
        if (guarded == guard::on) weights.data += tile_ * width;

        multiply<T>(keys.some_rows(within), queries.queries, scores, nullptr, ahead);
        const auto carry = weigh(queries, live, scores, weights);
        multiply<T>(finite.some_rows(within).transposed(), weights, queries.sums,
                    std::exchange(queries.started, true) ? carry.data() : nullptr, ahead);
        if (guarded == guard::on) {
          add_non_finite_part<T>(values.some_rows(within), scores, weights, queries.sums);
        }
      }
    }
  }

  // Turns scores into weights, and returns each query's carry.
  std::array<T, width> weigh(panel& queries, key_tile live, const matrix<T>& scores,
                             const matrix<T>& weights) const {
    std::array<T, width> carry;
    const visible_keys& visible = queries.visible;
    for (index v = 0; v < queries.vectors(); ++v) {
      const index lane = v * lane_count<T>;
      const score_strip<T, along::queries> strip{scores.data + lane, weights.data + lane,
                                                 scores.rows};
      strip.adjust(problem_.weighting, visible.entry, visible.heads.begin,
                   visible.rows.begin + lane, live);
      store(&carry[lane], take_in<normaliser>(queries.seen[v], strip));
    }
    return carry;
  }

  // Applies the last carry. Returns whether every result is finite.
  static bool normalise(std::span<panel> panels) {
    bool finite = true;
    for (const panel& done : panels) {
      if (!done.started) fill_with_zeros<T>({done.sums.data, done.sums.rows, width, width});
      for (index v = 0; v < done.vectors(); ++v) {
        const index lane = v * lane_count<T>;
        const auto finite_lanes = scale_registers(done.sums.data + lane, done.sums.rows, width,
                                                  normaliser::finish(done.seen[v]).value);
        finite &= xsimd::all(finite_lanes | (lane_numbers<T>() >= T(done.sums.columns - lane)));
      }
    }
    return finite;
  }

  std::span<panel> pack_queries(int worker, const block& here) const {
    const std::span<panel> panels(panels_[worker], here.panels.size());
    const frame entry = shape_.frame_of(here.batch);
    for (index i = 0; i < here.panels.size(); ++i) {
      const index head = head_of_panel(here, here.panels.begin + i);
      const range rows = rows_of_panel(here.panels.begin + i);
      T* const room = packed_[worker] + i * panel_size();
      const matrix<T> queries{room, shape_.dim, rows.size(), width};
      const matrix<T> sums{queries.row(shape_.dim), shape_.value_dim, rows.size(), width};
      std::construct_at(&panels[i],
                        panel{{&problem_.weighting, entry, only(head), rows}, queries, sums, {}});

      if (rows.size() < width) fill_with_zeros<T>({room, shape_.dim, width, width});
      transpose(problem_.queries.tile(here.batch, head, rows, entry.query_offset, keys_[worker], false),
                queries, T(problem_.weighting.score));
    }
    return panels;
  }

  // Rows far apart share few cache sets, and are worth staging once several panels read them.
  matrix<const T> read(const auto& source, const block& here, key_tile tile, T* staging) const {
    const bool scattered = std::abs(source.tensor.strides[2]) > source.staged_stride();
    return source.tile(here.batch, here.key_head, tile.keys, shape_.key_offset(here.batch), staging,
                       scattered && here.panels.size() > 2);
  }

  void look_ahead(prefetcher& ahead, index task, key_tile tile, key_tile next) const {
    const block here = block_of(task);
    const auto add_keys = [&](const block& of, range keys) {
      ahead.add(problem_.keys.in_memory(of.batch, of.key_head, keys));
      ahead.add(problem_.values.in_memory(of.batch, of.key_head, keys));
    };
    const auto add_rows = [&](const auto& tensor, const block& of) {
      ahead.add(head_of(tensor, of.batch, head_of_panel(of, 0)).some_rows(rows_of(of)));
    };
    ahead.clear();
    if (next) {
      add_keys(here, next.keys);
    } else {
      add_rows(problem_.out, here);
      if (task + 1 < tasks()) {
        const block coming = block_of(task + 1);
        add_rows(problem_.queries.tensor, coming);
        if ((task + 1) % group_blocks_ == 0) add_keys(coming, range{0, shape_.keys}.piece(0, tile_));
      }
    }
    ahead.spread_over(here.panels.size() * (tile.keys.size() + shape_.value_dim) / tile_rows);
  }

  // Late rows come first: under a causal mask they are the long tasks.
  block block_of(index task) const {
    const index group = task / group_blocks_, number = group_blocks_ - 1 - task % group_blocks_;
    return {group / shape_.key_heads, group % shape_.key_heads,
            range{0, group_panels_}.piece(number, block_panels_)};
  }

  index head_of_panel(const block& of, index number) const {
    return of.key_head * shape_.group() + number % shape_.group();
  }
  range rows_of_panel(index number) const {
    return range{0, shape_.queries}.piece(number / shape_.group(), width);
  }
  range rows_of(const block& of) const {
    return {rows_of_panel(of.panels.begin).begin, rows_of_panel(of.panels.end - 1).end};
  }
  static matrix<T> rows_of(const tensor_view<T>& tensor, const panel& of) {
    return head_of(tensor, of.visible.entry.batch, of.visible.heads.begin).some_rows(of.visible.rows);
  }
  visible_keys keys_visible_to(const block& of) const {
    return {&problem_.weighting, shape_.frame_of(of.batch),
            range{0, shape_.heads}.piece(of.key_head, shape_.group()), rows_of(of)};
  }

  index panel_size() const { return (shape_.dim + shape_.value_dim) * width; }
  T* spare_values(int worker) const {
    return values_[worker] + tile_ * problem_.values.staged_stride();
  }

  const Problem& problem_;
  const geometry& shape_;
  index tile_, block_panels_, group_panels_, group_blocks_;
  per_worker<panel> panels_;
  per_worker<T> packed_, scores_, keys_, values_;
};

}  // namespace foveal::detail
