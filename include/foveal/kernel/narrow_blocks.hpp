// How the narrow nest cuts its work into tasks.
//
// The queries of a group are numbered by head and then by row. A block of them meets the keys one
// stretch at a time, and the tasks of one block are consecutive.
#pragma once

#include "foveal/stage/position.hpp"

namespace foveal::detail {

struct narrow_block {
  frame entry;
  index number;
  index key_head;
  range queries;  // Counted over all heads.
  range keys;

  index head_of(index query) const { return (queries.begin + query) / entry.query_length; }
  index row_of(index query) const { return (queries.begin + query) % entry.query_length; }
  range heads() const { return {head_of(0), head_of(queries.size() - 1) + 1}; }
};

class narrow_blocks {
 public:
  narrow_blocks(const geometry& shape, index query_block, index key_splits, index lanes)
      : shape_(shape),
        group_queries_(shape.group() * shape.queries),
        block_queries_(std::min(query_block, group_queries_)),
        group_blocks_(divide_up(group_queries_, block_queries_)),
        stretch_(round_up(divide_up(shape.keys, key_splits), lanes)),
        splits_(divide_up(shape.keys, stretch_)) {}

  index blocks() const { return shape_.batches * shape_.key_heads * group_blocks_; }
  index splits() const { return splits_; }
  index size() const { return blocks() * splits_; }
  index most_queries() const { return block_queries_; }

  FOVEAL_NOINLINE narrow_block operator[](index task) const {
    const index number = task / splits_, group = number / group_blocks_;
    const index key_head = group % shape_.key_heads;
    const range queries = range{0, group_queries_}.piece(number % group_blocks_, block_queries_);
    return {shape_.frame_of(group / shape_.key_heads), number, key_head,
            queries.shifted(key_head * group_queries_),
            range{0, shape_.keys}.piece(task % splits_, stretch_)};
  }

 private:
  const geometry& shape_;
  index group_queries_, block_queries_, group_blocks_, stretch_, splits_;
};

}  // namespace foveal::detail
