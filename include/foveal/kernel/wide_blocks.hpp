// How the wide nest cuts the queries into tasks.
//
// A panel is one micro-kernel's width of rows of one head. A group's panels are numbered by rows
// and then by head, so a block of them spans few rows, and all of it reads the same K and V.
#pragma once

#include "foveal/stage/position.hpp"

namespace foveal::detail {

struct wide_block {
  frame entry;
  index key_head;
  range heads;  // The whole group.
  range rows;
  index first_head;
  index panels;
};

class wide_blocks {
 public:
  wide_blocks(const geometry& shape, index panel_width, index query_block)
      : shape_(shape),
        width_(panel_width),
        group_(shape.group()),
        block_panels_(divide_up(query_block, width_)),
        group_panels_(divide_up(shape.queries, width_) * group_),
        group_blocks_(divide_up(group_panels_, block_panels_)) {}

  index size() const { return shape_.batches * shape_.key_heads * group_blocks_; }
  index most_panels() const { return block_panels_; }

  // Late rows come first: under a causal mask they are the long tasks.
  FOVEAL_NOINLINE wide_block operator[](index task) const {
    const index group = task / group_blocks_, number = group_blocks_ - 1 - task % group_blocks_;
    const index key_head = group % shape_.key_heads;
    const range panels = range{0, group_panels_}.piece(number, block_panels_);
    const range heads = range{0, shape_.heads}.piece(key_head, group_);
    const range rows{panels.begin / group_ * width_,
                     std::min(divide_up(panels.end, group_) * width_, shape_.queries)};
    return {shape_.frame_of(group / shape_.key_heads), key_head,     heads, rows,
            heads.begin + panels.begin % group_,       panels.size()};
  }

  // Calls visit(number, head, rows) for the first `count` panels of a block.
  void for_each_panel(const wide_block& block, index count, const auto& visit) const {
    index head = block.first_head, row_piece = 0;
    for (index number = 0; number < count; ++number) {
      visit(number, head, block.rows.piece(row_piece, width_));
      if (++head == block.heads.end) head = block.heads.begin, ++row_piece;
    }
  }

 private:
  const geometry& shape_;
  index width_, group_, block_panels_, group_panels_, group_blocks_;
};

}  // namespace foveal::detail
