// The options of foveal.attention that cost little when off, so that they need no kernel apiece.
#pragma once

#define FOVEAL_WITHOUT_XTENSOR
#include <foveal/foveal.hpp>

using namespace foveal;

inline constexpr auto optional_scale =
    dot_product([](auto dim, auto given, auto x) { return where(given(), x(), 1 / sqrt(dim)); },
                input<"scaled", bool>, parameter(input<"scale">, "scale"));

inline constexpr auto optional_causal =
    mask([](auto, auto on) { return !on(); }, input<"causal", bool>) || causal;

inline constexpr auto given_mask = optional_causal && mask(input<"mask", bool>);
