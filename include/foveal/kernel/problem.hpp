// What a loop nest is given: the algorithm's operands, and apart from them, how to cut it up.
#pragma once

#include "foveal/core/threads.hpp"
#include "foveal/kernel/tile_source.hpp"
#include "foveal/number/lanes.hpp"
#include "foveal/stage/formula.hpp"
#include "foveal/stage/position.hpp"

namespace foveal::detail {

// Tensors have rank 4. The weighting is bound, and its score is the dot product's factor. The
// nests also need it lowered, to at most one modifier and one mask.
template <class T, class Transform, class Weighting>
struct attention_problem {
  using precision = T;
  using weighting_type = Weighting;
  using normaliser = typename Weighting::normaliser;
  using state = typename normaliser::template state<real<lanes<T>>>;

  geometry shape;
  tile_source<T, Transform> queries, keys;
  tile_source<T> values;
  Weighting weighting;
  tensor_view<T> out;

  // Whether some lambda has a table whose last two axes look like [query, key].
  bool has_table_of_pairs() const {
    bool found = false;
    const auto inspect = [&](const table_layout& table) {
      const int row = table.shape.rank() - 2;
      found |= row >= 0 && table.shape[row] >= shape.queries && table.shape.back() >= shape.keys &&
               table.strides[row] > 1 && table.strides.back() == 1;
    };
    for_each_operand(weighting.modifiers, inspect);
    for_each_operand(weighting.masks, inspect);
    return found;
  }
};

template <class T, class Transform, class Weighting>
attention_problem<T, Transform, Weighting> attention_problem_of(
    const geometry& shape, const tensor_view<const T>& q, const tensor_view<const T>& k,
    const tensor_view<const T>& v, const Transform* transform, const Weighting& weighting,
    const tensor_view<T>& out) {
  return {shape, {q, transform}, {k, transform}, {v}, weighting, out};
}

struct tiling {
  index key_tile = 0;     // Keys scored at a time.
  index query_block = 0;  // Queries, over all heads of a group, that share a pass over the keys.
  index key_splits = 1;   // Stretches of keys folded apart and then merged.
  team threads;
};

}  // namespace foveal::detail
