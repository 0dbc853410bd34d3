// The stages as the user wrote them: plain descriptions, which compute nothing.
#pragma once

#include <utility>

#include "foveal/core/error.hpp"
#include "foveal/core/ill_formed.hpp"
#include "foveal/stage/formula.hpp"

namespace foveal {

// How many heads the queries have, and how many the keys and values.
struct heads {
  int query;
  int key;

  constexpr explicit heads(std::integral auto count) : heads(count, count) {}

  constexpr heads(std::integral auto query_heads, std::integral auto key_heads)
      : query(static_cast<int>(query_heads)), key(static_cast<int>(key_heads)) {
    if (std::cmp_not_equal(query, query_heads) || std::cmp_not_equal(key, key_heads) || query < 1 ||
        key < 1 || query % key != 0) {
      detail::refuse({"heads has ", query_heads, " query heads and ", key_heads,
                      " key heads; expected a positive multiple of a positive count"});
    }
  }
};

// Which two features turn together: i and i + dim/2, or 2i and 2i + 1.
enum class pairing : char { halves, neighbours };

namespace detail {

// What passes from one stage to the next.
enum class flow : char { sequence, heads, weighting, context };

struct no_bias {};

// x -> x * weights + bias
template <class Weights, class Bias>
struct affine_map {
  Weights weights;
  Bias bias;
};

template <class Query, class Key, class Value>
struct head_projection {
  static constexpr flow takes = flow::sequence, gives = flow::heads;
  Query query;
  Key key;
  Value value;
  heads counts;
};

// Also takes a context, whose heads it lays side by side.
template <class Map>
struct output_projection {
  static constexpr flow takes = flow::sequence, gives = flow::sequence;
  Map map;
};

// At position p, pair i turns by the angle p * frequency(i, dim).
template <class Frequency>
struct rotation {
  pairing pairs;
  Frequency frequency;
};

template <class Rotation>
struct rotate_stage {
  static constexpr flow takes = flow::heads, gives = flow::heads;
  Rotation scheme;
};

template <class Parts>
struct weight_stage {
  static constexpr flow takes = flow::heads, gives = flow::weighting;
  Parts parts;
};

struct aggregate_stage {
  static constexpr flow takes = flow::weighting, gives = flow::context;
};

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_instance<Template<Arguments...>, Template> = true;

template <class T, template <class...> class Template>
concept instance_of = is_instance<T, Template>;

}  // namespace detail
}  // namespace foveal
