#include "options.hpp"

constexpr auto kernel = weight(optional_scale, given_mask, bias(input<"bias">)) | aggregate();
