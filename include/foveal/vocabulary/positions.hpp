// Rotary position embeddings (Su et al., 2021).
#pragma once

#include "foveal/run/parts.hpp"

namespace foveal {

// Pair i turns by position * base^(-2i / dim).
constexpr auto geometric_rope(pairing layout, const auto& base) {
  return rope(
      layout, [](auto i, auto dim, auto b) { return pow(b(), -2.0 * i / dim); },
      parameter(base, "the RoPE base", sign::positive));
}

// Feature i turns with feature i + dim/2, as in GPT-NeoX and transformers' Llama.
constexpr auto rope_halves(const auto& base) { return geometric_rope(pairing::halves, base); }

// Feature 2i turns with feature 2i + 1, as in the paper and GPT-J.
constexpr auto rope_pairs(const auto& base) { return geometric_rope(pairing::neighbours, base); }

}  // namespace foveal
