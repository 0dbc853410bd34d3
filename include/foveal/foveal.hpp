// Foveal: attention as project | rotate | weight | aggregate.
#pragma once

#include "foveal/inspect/explain.hpp"
#include "foveal/run/combinators.hpp"
#include "foveal/vocabulary/masks.hpp"
#include "foveal/vocabulary/normalisers.hpp"
#include "foveal/vocabulary/positions.hpp"
#include "foveal/vocabulary/scores.hpp"

// Leaves `into` on tensor_views, and a shorter compile.
#ifndef FOVEAL_WITHOUT_XTENSOR
#include "foveal/run/result.hpp"
#endif
