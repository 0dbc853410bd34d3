// The loop nest for x * weights + bias, on the same micro-kernel as attention.
//
// A block of tokens is staged once and stays in L2. The weights pass by one panel at a time, in
// slices that fit L1, and each panel's sums stay in L1 until they are written.
#pragma once

#include "foveal/core/tensor_view.hpp"
#include "foveal/core/threads.hpp"
#include "foveal/kernel/move.hpp"
#include "foveal/kernel/multiply.hpp"

namespace foveal::detail {

// An [in, out] matrix, either as the caller laid it out or packed panel after panel.
template <class Element>
struct weight_matrix {
  static constexpr index packed_width = panel_width<float>;

  matrix<const Element> first_panel;  // With the extents of the whole.
  index panel_stride;

  index inputs() const { return first_panel.rows; }
  index outputs() const { return first_panel.columns; }

  // The chosen columns, which must not cross from one panel to the next.
  matrix<const Element> columns(range chosen) const {
    const index panel = chosen.begin / packed_width;
    matrix<const Element> shifted = first_panel;
    shifted.data += panel * panel_stride;
    return shifted.some_columns(chosen.shifted(-panel * packed_width));
  }

  static weight_matrix in_place(const matrix<const Element>& whole) {
    return {whole, packed_width * whole.column_stride};
  }

  static index packed_size(index inputs, index outputs) {
    return inputs * round_up(outputs, packed_width);
  }

  static weight_matrix packed(const matrix<const Element>& whole, Element* room) {
    for (const range columns : pieces({0, whole.columns}, packed_width)) {
      copy(whole.some_columns(columns), matrix<Element>{room + columns.begin * whole.rows,
                                                        whole.rows, packed_width, packed_width});
    }
    return {{room, whole.rows, whole.columns, packed_width}, whole.rows * packed_width};
  }
};

// Both tensors are [batch, head, length, dim], read as (batch, length) by (head, dim).
template <class T, class Element>
struct projection_problem {
  tensor_view<const T> in;
  weight_matrix<Element> weights;
  matrix<const T> bias;  // One row, or none.
  tensor_view<T> out;

  index tokens() const { return in.shape[0] * in.shape[2]; }
};

template <class T, class Element>
projection_problem(tensor_view<const T>, weight_matrix<Element>, matrix<const T>, tensor_view<T>)
    -> projection_problem<T, Element>;

// Calls visit(patch, its tokens, its features) for each piece that lies in one head of one batch
// entry. The ranges count from the start of those given.
template <class T>
void for_each_patch(const tensor_view<T>& tensor, range tokens, range features, const auto& visit) {
  const index length = tensor.shape[2], dim = tensor.shape[3];
  const auto run_from = [](index first, index end, index period) {
    return range{first, std::min(end, first - first % period + period)};
  };
  for (range t{0, tokens.begin}; t.end < tokens.end;) {
    t = run_from(t.end, tokens.end, length);
    for (range f{0, features.begin}; f.end < features.end;) {
      f = run_from(f.end, features.end, dim);
      const index batch = t.begin / length, head = f.begin / dim;
      visit(head_of(tensor, batch, head)
                .some_rows(t.shifted(-batch * length))
                .some_columns(f.shifted(-head * dim)),
            t.shifted(-tokens.begin), f.shifted(-features.begin));
    }
  }
}

template <class T, class Element>
class projection_nest {
  static constexpr index width = panel_width<T>;
  static constexpr index task_outputs = 4 * width;
  static constexpr index slice_inputs = 256;

 public:
  projection_nest(const projection_problem<T, Element>& problem, index token_block, int workers,
                  workspace& space)
      : problem_(problem),
        weights_(problem.weights),
        token_block_(token_block),
        block_tasks_(divide_up(weights_.outputs(), task_outputs)),
        staged_block_(space, workers, 1),
        tokens_(space, workers, token_block * token_stride()),
        slice_(space, workers, slice_inputs * width),
        sums_(space, workers, token_block * width) {
    for (int worker = 0; worker < workers; ++worker) *staged_block_[worker] = -1;
  }

  index tasks() const { return divide_up(problem_.tokens(), token_block_) * block_tasks_; }

  void operator()(int worker, index task) const {
    const range tokens = range{0, problem_.tokens()}.piece(task / block_tasks_, token_block_);
    const range outputs = range{0, weights_.outputs()}.piece(task % block_tasks_, task_outputs);
    const matrix<const T> x = stage_tokens(worker, tokens);
    prefetcher ahead;
    ask_for_tokens(ahead, task, tokens, outputs);

    for (const range columns : pieces(outputs, width)) {
      const matrix<T> sums{sums_[worker], x.rows, columns.size(), width};
      start_from_bias(sums, columns);
      for (const range inputs : pieces({0, x.columns}, slice_inputs)) {
        ask_for_weights(ahead, x.rows, inputs, columns);
        add_product(x.some_columns(inputs), read_weights(worker, x.rows, inputs, columns), sums,
                    ahead);
      }
      for_each_patch(problem_.out, tokens, columns, [&](matrix<T> patch, range rows, range within) {
        copy<T>(sums.some_rows(rows).some_columns(within), patch);
      });
    }
  }

 private:
  index token_stride() const { return round_up(weights_.inputs(), width) + width; }

  matrix<const T> stage_tokens(int worker, range tokens) const {
    const matrix<T> staged{tokens_[worker], tokens.size(), weights_.inputs(), token_stride()};
    if (std::exchange(*staged_block_[worker], tokens.begin) != tokens.begin) {
      for_each_patch(problem_.in, tokens, {0, staged.columns},
                     [&](matrix<const T> patch, range rows, range columns) {
                       copy(patch, staged.some_rows(rows).some_columns(columns));
                     });
    }
    return staged;
  }

  void start_from_bias(const matrix<T>& sums, range columns) const {
    const bool biased = problem_.bias.rows > 0;
    if (!biased || sums.columns < width) fill_with_zeros<T>({sums.data, sums.rows, width, width});
    if (!biased) return;
    const matrix<const T> bias = problem_.bias.some_columns(columns);
    copy<T>({bias.data, sums.rows, bias.columns, 0, bias.column_stride}, sums);
  }

  matrix<const T> read_weights(int worker, index tokens, range inputs, range columns) const {
    const matrix<const Element> slice = weights_.columns(columns).some_rows(inputs);
    if constexpr (std::same_as<Element, T>) {
      const bool close = std::abs(slice.row_stride) <= weights_.packed_width || tokens <= tile_rows;
      if (slice.column_stride == 1 && slice.columns == width && close) return slice;
    }
    const matrix<T> staged{slice_[worker], slice.rows, width, width};
    if (slice.columns < width) fill_with_zeros(staged);
    copy(slice, staged);
    return staged;
  }

  // This task's output, and its share of the next block of tokens.
  void ask_for_tokens(prefetcher& ahead, index task, range tokens, range outputs) const {
    const auto ask = [&](const auto& patch, range, range) { ahead.add(patch); };
    const range next_block = range{tokens.end, problem_.tokens()}.piece(0, token_block_);
    for_each_patch(problem_.out, tokens, outputs, ask);
    for_each_patch(problem_.in,
                   next_block.piece(task % block_tasks_, divide_up(token_block_, block_tasks_)),
                   {0, weights_.inputs()}, ask);
  }

  // The slice after this one.
  void ask_for_weights(prefetcher& ahead, index tokens, range inputs, range columns) const {
    const bool last_slice = inputs.end == weights_.inputs();
    const index first_input = last_slice ? 0 : inputs.end;
    const index first_output = last_slice ? columns.end % weights_.outputs() : columns.begin;
    ahead.add(weights_.columns(range{first_output, weights_.outputs()}.piece(0, width))
                  .some_rows(range{first_input, weights_.inputs()}.piece(0, slice_inputs)));
    ahead.spread_over(tokens / tile_rows);
  }

  const projection_problem<T, Element>& problem_;
  const weight_matrix<Element>& weights_;
  index token_block_, block_tasks_;
  per_worker<index> staged_block_;
  per_worker<T> tokens_, slice_, sums_;
};

}  // namespace foveal::detail
