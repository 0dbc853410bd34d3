#include "options.hpp"

constexpr auto kernel = weight(optional_scale, optional_causal) | aggregate();
