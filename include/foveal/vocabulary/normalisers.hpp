// Normalisers.
#pragma once

#include "foveal/stage/softmax.hpp"

namespace foveal {

// The default: exp(score) / sum of exp(score).
inline constexpr detail::softmax_monoid softmax{};

}  // namespace foveal
