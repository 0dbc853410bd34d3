#include "options.hpp"

constexpr auto kernel = weight(optional_scale, given_mask) | aggregate();
