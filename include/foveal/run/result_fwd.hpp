// Names the result, so that code which only writes into the caller's memory needs no xtensor.
#pragma once

#include "foveal/stage/stages.hpp"

namespace foveal {

// Holds tells a context [head, length, dim] from a sequence [batch, length, width].
template <class T, detail::flow Holds>
class result;

}  // namespace foveal
