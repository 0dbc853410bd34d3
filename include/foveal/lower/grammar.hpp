// What may follow what. Each fault has one sentence, and each check answers whether it passed so
// that its caller can stop there.
#pragma once

#include <array>

#include "foveal/stage/stages.hpp"

namespace foveal::detail {

template <class Before, class After>
constexpr bool check_order() {
  constexpr flow given = Before::gives, wanted = After::takes;
  if constexpr (given == wanted ||
                (given == flow::context && instance_of<After, output_projection>)) {
    return true;
  } else {
    if constexpr (given == flow::weighting) {
      static_assert(never<Before, After>,
                    "Stages are out of order: only aggregate() can follow weight(...). The order "
                    "is project | rotate | weight | aggregate | project.");
    } else if constexpr (wanted == flow::weighting) {
      static_assert(never<Before, After>,
                    "Stages are out of order: aggregate() must come right after weight(...). The "
                    "order is project | rotate | weight | aggregate | project.");
    } else if constexpr (wanted == flow::heads) {
      static_assert(never<Before, After>,
                    "Stages are out of order: rotate and weight take queries and keys, so they "
                    "follow project(wq, wk, wv, heads(n)) or another rotate.");
    } else {
      static_assert(never<Before, After>,
                    "Stages are out of order: project takes a sequence, or as project(wo) the "
                    "result of aggregate(). The order is project | rotate | weight | aggregate | "
                    "project.");
    }
    return false;
  }
}

template <class T>
concept weight_part = plays<T, role::score> || plays<T, role::modifier> || plays<T, role::mask> ||
                      plays<T, role::normaliser>;

template <class... Parts>
constexpr bool check_parts() {
  if constexpr (!(weight_part<Parts> && ...)) {
    static_assert(never<Parts...>,
                  "weight(...) takes a score, modifiers, masks and a normaliser: wrap a lambda in "
                  "modify(...) or mask(...), and a tensor in bias(...) or mask(...).");
  } else {
    constexpr std::array<role, sizeof...(Parts)> roles{Parts::part...};
    constexpr auto scores = std::count(roles.begin(), roles.end(), role::score);
    constexpr auto normalisers = std::count(roles.begin(), roles.end(), role::normaliser);
    if constexpr (normalisers > 1) {
      static_assert(never<Parts...>, "weight(...) takes at most one normaliser, such as softmax.");
    } else if constexpr (scores > 1) {
      static_assert(never<Parts...>, "weight(...) takes at most one score, such as scale(x).");
    } else if constexpr (scores == 1 && roles.front() != role::score) {
      static_assert(never<Parts...>,
                    "A score such as scale(x) comes first in weight(...): it cannot follow a "
                    "modifier, a mask or the normaliser.");
    } else if constexpr (normalisers == 1 && roles.back() != role::normaliser) {
      static_assert(never<Parts...>,
                    "The normaliser comes last in weight(...): modifiers and masks act on scores, "
                    "so they go before it.");
    } else {
      return true;
    }
  }
  return false;
}

}  // namespace foveal::detail
