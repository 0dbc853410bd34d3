// What a loop nest is given: the algorithm's operands, and apart from them, how to cut it up.
#pragma once

#include "foveal/core/threads.hpp"
#include "foveal/kernel/pair_rules.hpp"
#include "foveal/kernel/tile_source.hpp"
#include "foveal/number/lanes.hpp"

namespace foveal::detail {

// Tensors have rank 4.
template <class T>
struct attention_problem {
  geometry shape;
  tile_source<T> queries, keys, values;
  double score_factor;  // Times the dot product.
  tensor_view<T> out;
};

template <class T, class Normaliser>
struct fused_problem : attention_problem<T> {
  using precision = T;
  using normaliser = Normaliser;
  using state = typename Normaliser::template state<real<lanes<T>>>;

  const pair_rules<T>& rules;
};

struct tiling {
  index key_tile = 0;     // Keys scored at a time.
  index query_block = 0;  // Queries, over all heads of a group, that share a pass over the keys.
  index key_splits = 1;   // Stretches of keys folded apart and then merged.
  team threads;
};

}  // namespace foveal::detail
