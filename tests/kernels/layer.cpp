// Self or cross attention with its projections.
#include <foveal/foveal.hpp>

using namespace foveal;

constexpr auto kernel = project(input<"wq">, input<"wk">, input<"wk">, heads(QUERY_HEADS, 1)) |
                        weight() | aggregate() | project(affine(input<"wo">, input<"bo">));
