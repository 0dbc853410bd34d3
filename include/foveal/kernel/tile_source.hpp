// How a nest reads Q, K and V: in place where it can, and through a small staged tile where the
// rows are transformed or lie badly. The nests never see the difference.
#pragma once

#include "foveal/core/tensor_view.hpp"
#include "foveal/core/workspace.hpp"
#include "foveal/kernel/move.hpp"

namespace foveal::detail {

template <class T>
class row_transform {
 public:
  // Row r of `to` becomes row r of `from`, which has position first + r. Both have unit column
  // stride, and they may be the same matrix.
  virtual void apply(matrix<const T> from, matrix<T> to, index first) const = 0;

 protected:
  ~row_transform() = default;
};

template <class T>
struct tile_source {
  tensor_view<const T> tensor;
  const row_transform<T>* transform = nullptr;

  index dim() const { return tensor.shape[3]; }

  // Room for one staged row: whole registers, and never a large power of two, at which all rows
  // would compete for the same few cache sets.
  index staged_stride() const {
    const index padded = round_up(dim(), lane_count<T>);
    return padded * sizeof(T) % 512 == 0 ? padded + cache_line / index{sizeof(T)} : padded;
  }

  matrix<const T> in_memory(index batch, index head, range rows) const {
    return head_of(tensor, batch, head).some_rows(rows);
  }

  // The chosen rows, of which row 0 of the tensor has position `offset`. A staged tile has unit
  // column stride and is padded with zeros to whole registers.
  FOVEAL_NOINLINE matrix<const T> tile(index batch, index head, range rows, index offset,
                                       T* staging, bool must_stage) const {
    matrix<const T> from = in_memory(batch, head, rows);
    const bool transformed = transform != nullptr;
    if (!transformed && !must_stage) return from;

    const matrix<T> staged{staging, from.rows, dim(), staged_stride()};
    if (const range padding{dim(), round_up(dim(), lane_count<T>)}; !padding.empty()) {
      for (index row = 0; row < from.rows; ++row) {
        store(staged.row(row) + padding.end - lane_count<T>, xsimd::batch<T>(0));
      }
    }
    if (!transformed || from.column_stride != 1) {
      copy(from, staged);
      from = staged;
    }
    if (transformed) transform->apply(from, staged, offset + rows.begin);
    return staged;
  }
};

}  // namespace foveal::detail
