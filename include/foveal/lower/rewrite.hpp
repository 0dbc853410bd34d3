// The rewrite rules. Each takes two neighbours to one, and keeps the meaning.
#pragma once

#include "foveal/lower/normal_form.hpp"

namespace foveal::detail {

struct conjunction {
  FOVEAL_INLINE auto operator()(const auto& at, const auto& a, const auto& b) const {
    return a(at) && b(at);
  }
};

struct join_masks {
  static constexpr std::string_view description = "two masks are joined by &&";

  constexpr auto operator()(const auto& a, const auto& b) const {
    return make_formula<role::mask>(conjunction{}, a, b);
  }
};

// Minus infinity from either masks the pair for good, and hides a fault in the other.
struct in_sequence {
  FOVEAL_INLINE auto operator()(const auto& score, const auto& at, const auto& first,
                                const auto& second) const {
    const auto once = first(score, at);
    const auto twice = second(once, at);
    return where(once == -infinity || twice == -infinity, -infinity, twice);
  }
};

struct fuse_modifiers {
  static constexpr std::string_view description = "two modifiers are fused into one pass";

  constexpr auto operator()(const auto& first, const auto& second) const {
    return make_formula<role::modifier>(in_sequence{}, first, second);
  }
};

struct rotate_while_packing {
  static constexpr std::string_view description =
      "rotate moves into the packing of each tile; no rotated tensor is stored";

  template <class Rotation, class Weighting>
  constexpr auto operator()(const rotate_stage<Rotation>& rotate,
                            const attention_step<no_rotation, Weighting>& step) const {
    return attention_step<Rotation, Weighting>{rotate.scheme, step.weighting};
  }
};

template <class Step>
constexpr auto with_parts_fused(const Step& step, const auto& observe) {
  if constexpr (instance_of<Step, attention_step>) {
    const auto& parts = step.weighting;
    auto fused = make_weighting<typename decltype(Step::weighting)::normaliser>(
        parts.score, merge_neighbours(parts.modifiers, fuse_modifiers{}, observe),
        merge_neighbours(parts.masks, join_masks{}, observe));
    return attention_step<decltype(Step::scheme), decltype(fused)>{step.scheme, std::move(fused)};
  } else {
    return step;
  }
}

// From the stages as written to the steps that the fused engine runs.
constexpr auto lowered(const auto& stages, const auto& observe) {
  const auto steps =
      merge_neighbours(normal_form(stages, observe), rotate_while_packing{}, observe);
  return hana::transform(steps, [&](const auto& step) { return with_parts_fused(step, observe); });
}

}  // namespace foveal::detail
