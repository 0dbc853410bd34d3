// explain(pipeline): its formula, the rewrites that fired, and the loop nests that run it.
#pragma once

#include <string>

#include "foveal/inspect/formulas.hpp"
#include "foveal/run/pipeline.hpp"

namespace foveal {
namespace detail {

template <class Step>
std::string loop_nest_of(const Step&) {
  if constexpr (instance_of<Step, rotate_stage>) {
    return "  for each row of q and k: rotate\n";
  } else if constexpr (instance_of<Step, weight_stage>) {
    return "  keep q and k until the values arrive\n";
  } else if constexpr (std::same_as<Step, aggregate_stage>) {
    return "  fuse with the weighting that the call passes\n";
  } else {
    return sentence({"  parallel for each block of tokens",
                     instance_of<Step, head_projection> ? ", for q, k and v" : "",
                     "\n    for each panel of weights: multiply\n"});
  }
}

template <class Rotation, class Weighting>
std::string loop_nest_of(const attention_step<Rotation, Weighting>&) {
  const char* const rotate = std::same_as<Rotation, no_rotation> ? "" : "rotate and ";
  const std::string_view normaliser = Weighting::normaliser::name;
  return sentence(
      {"  parallel for each block of queries (few queries: each stretch of keys, then merge)\n",
       "    ", rotate, "scale and pack q\n", "    for each tile of keys",
       Weighting::has_mask ? " that the mask's intervals leave alive\n" : "\n", "      ", rotate,
       "read k\n", "      s = k q\n", Weighting::has_modifier ? "      modify s\n" : "",
       Weighting::has_mask ? "      mask s, if the tile is partial\n" : "",
       "      w, carry = ", normaliser, ".update(s)\n", "      x = x * carry + v w\n",
       "    x = x * ", normaliser, ".finish()\n"});
}

}  // namespace detail

template <class Engine, class... Stages>
std::string explain(const pipeline<Engine, Stages...>& stages) {
  using namespace detail;
  std::string text = "formula\n";
  hana::for_each(stages.stages, [&](const auto& stage) { text += formula_of(stage); });
  if constexpr (std::same_as<Engine, reference_engine>) {
    return text + "read as written, one pair at a time, in double\n";
  } else {
    std::string rewrites;
    const auto steps = Engine::steps(
        stages.stages, [&](std::string_view rule) { rewrites += sentence({"  ", rule, "\n"}); });
    text += "rewrites\n" + (rewrites.empty() ? "  none\n" : rewrites) + "loop nest\n";
    hana::for_each(steps, [&](const auto& step) { text += loop_nest_of(step); });
    return text + sentence({"instruction set\n  ", xsimd::default_arch::name(), ", ",
                            lane_count<float>, " float lanes\n"});
  }
}

inline std::string explain(detail::ill_formed) { return {}; }

}  // namespace foveal
