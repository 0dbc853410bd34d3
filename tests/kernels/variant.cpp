// Every kind of named input, with a global whose constructor uses the build's instructions.
#include <vector>

#include <foveal/foveal.hpp>

using namespace foveal;

namespace {

std::vector<float> head_gains() {
  std::vector<float> gains(64);
  for (std::size_t head = 0; head < gains.size(); ++head) gains[head] = 1 + 0.125F * float(head);
  return gains;
}

const auto decay = modify(
    [](auto score, auto at, auto gain, auto slope) {
      return score * gain(at.head) - slope(at.head) * abs(at.query - at.key);
    },
    head_gains(), input<"slopes">);

constexpr auto same_document =
    mask([](auto at, auto doc) { return doc(at.column) == doc(at.row); }, input<"doc", int>);

const auto kernel = rotate(rope_halves(input<"base">)) |
                    weight(softcap(30), decay, causal&& same_document, mask(input<"live", bool>),
                           bias(input<"bias">)) |
                    aggregate();

}  // namespace
