// The engine behind an ordinary call: lowered steps on the SIMD loop nests.
#pragma once

#include "foveal/kernel/angle_table.hpp"
#include "foveal/kernel/fused_rules.hpp"
#include "foveal/lower/rewrite.hpp"
#include "foveal/lower/scheduled.hpp"
#include "foveal/run/call.hpp"

namespace foveal::detail {

struct fused_engine {
  template <class... Elements>
  using precision = std::common_type_t<real_storage<Elements>...>;

  static constexpr auto steps(const auto& stages, const auto& observe) {
    return lowered(stages, observe);
  }

  template <class T, class Element>
  static void project(const projection_problem<T, Element>& problem, call_state& call) {
    run_scheduled(problem, *call.wishes);
  }

  template <class T>
  static angle_table<T> angles(pairing layout, std::span<const double> frequencies,
                               const geometry& shape, call_state& call) {
    index reach = 0;
    for (index batch = 0; batch < shape.batches; ++batch) {
      reach = std::max({reach, std::abs(shape.query_offset(batch)) + shape.queries,
                        std::abs(shape.key_offset(batch)) + shape.keys});
    }
    return {call.space, layout, frequencies, reach};
  }

  template <class T, class Weighting>
  static void attend(const attention_problem<T>& problem, const Weighting& weighting,
                     call_state& call) {
    const fused_rules<T, Weighting> rules(weighting, problem.shape);
    run_scheduled(fused_problem<T, typename Weighting::normaliser>{problem, rules}, *call.wishes);
  }
};

}  // namespace foveal::detail
