// Foveal: attention as project | rotate | weight | aggregate.
#pragma once

#include "foveal/inspect/explain.hpp"
#include "foveal/run/combinators.hpp"
#include "foveal/vocabulary/masks.hpp"
#include "foveal/vocabulary/normalisers.hpp"
#include "foveal/vocabulary/positions.hpp"
#include "foveal/vocabulary/scores.hpp"
