// Asks for the memory that comes next, a few lines at a time between products. Asking for all of
// it at once would fill the core's miss queue and stall it just as long as not asking.
#pragma once

#include <array>

#include "foveal/core/compiler.hpp"
#include "foveal/core/matrix.hpp"
#include "foveal/core/workspace.hpp"

namespace foveal::detail {

class prefetcher {
 public:
  void clear() { count_ = current_ = 0, lines_ = 0, offset_ = 0; }

  template <class T>
  void add(const matrix<T>& wanted) {
    constexpr index size = sizeof(T);
    if (wanted.column_stride != 1 || wanted.rows == 0 || count_ == capacity) return;
    const index merged = wanted.row_stride == wanted.columns ? wanted.rows : 1;
    const stretch added{reinterpret_cast<const char*>(wanted.data), wanted.rows / merged,
                        wanted.columns * size * merged, wanted.row_stride * size};
    stretches_[count_++] = added;
    lines_ += added.rows * divide_up(added.bytes, cache_line);
  }

  // Paces what has been added so that it takes this many calls of step().
  void spread_over(index steps) { pace_ = divide_up(lines_, std::max<index>(steps, 1)); }

  FOVEAL_INLINE void step() {
    for (index left = pace_ * cache_line; left > 0 && current_ < count_;) {
      stretch& next = stretches_[current_];
      const char* row = next.row;
      const index begin = offset_, end = std::min(begin + left, next.bytes);
      for (index at = begin; at < end; at += cache_line) __builtin_prefetch(row + at, 0, 2);
      left -= round_up(end - begin, cache_line);
      offset_ = end < next.bytes ? end : 0;
      if (end < next.bytes) return;
      if (--next.rows == 0) {
        ++current_;
      } else {
        next.row += next.stride;
      }
    }
  }

 private:
  static constexpr int capacity = 8;

  struct stretch {
    const char* row;
    index rows, bytes, stride;
  };

  std::array<stretch, capacity> stretches_;
  int count_ = 0, current_ = 0;
  index lines_ = 0, pace_ = 0, offset_ = 0;
};

}  // namespace foveal::detail
