// Scores and their modifiers.
#pragma once

#include "foveal/run/parts.hpp"

namespace foveal {

// q . k * factor, in place of q . k / sqrt(dim).
constexpr auto scale(const auto& factor) {
  return dot_product([](auto, auto x) { return x(); }, parameter(factor, "scale"));
}

// Bounds scores smoothly to (-cap, cap), as in Gemma 2.
constexpr auto softcap(const auto& cap) {
  return modify([](auto score, auto, auto c) { return c() * tanh(score / c()); },
                parameter(cap, "softcap", sign::positive));
}

// Adds a tensor that broadcasts to [batch, head, query, key]. Minus infinity in it is a mask.
constexpr auto bias(const detail::tensor_operand auto& tensor) {
  const auto table = per_pair(tensor, "bias");
  return parts(
      mask([](auto at, auto b) { return b(at.batch, at.head, at.row, at.column) != -INFINITY; },
           table),
      modify([](auto score, auto at,
                auto b) { return score + b(at.batch, at.head, at.row, at.column); },
             table));
}

}  // namespace foveal
