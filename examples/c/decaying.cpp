// A variant to export: causal attention whose scores decay with distance, at a rate for each head.
#include <foveal/foveal.hpp>

using namespace foveal;

constexpr auto decay = modify(
    [](auto score, auto at, auto slope) { return score - slope(at.head) * (at.query - at.key); },
    input<"slopes">);

constexpr auto kernel = weight(decay, causal) | aggregate();
