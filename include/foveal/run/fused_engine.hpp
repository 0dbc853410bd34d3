// The engine behind an ordinary call: lowered steps on the SIMD loop nests.
#pragma once

#include "foveal/kernel/angle_table.hpp"
#include "foveal/kernel/fault_check.hpp"
#include "foveal/kernel/narrow_nest.hpp"
#include "foveal/kernel/projection_nest.hpp"
#include "foveal/kernel/wide_nest.hpp"
#include "foveal/lower/rewrite.hpp"
#include "foveal/lower/schedule.hpp"
#include "foveal/run/call.hpp"

namespace foveal::detail {

struct fused_engine {
  template <class... Elements>
  using precision = std::common_type_t<real_storage<Elements>...>;

  static constexpr auto steps(const auto& stages, const auto& observe) {
    return lowered(stages, observe);
  }

  template <class T, class Element>
  FOVEAL_NOINLINE static void project(const projection_problem<T, Element>& problem,
                                      call_state& call) {
    if (problem.out.size() == 0) return;
    const index inputs = problem.weights.inputs();
    const team threads = team_for(*call.wishes, double(problem.out.size()) * double(inputs));
    workspace space;
    const projection_nest nest(problem, token_block<T>(problem.tokens(), inputs), threads.workers,
                               space);
    run_tasks(threads, nest.tasks(), nest);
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

  template <class Problem>
  FOVEAL_NOINLINE static void attend(const Problem& problem, call_state& call) {
    using T = typename Problem::precision;
    const geometry& shape = problem.shape;
    if (problem.out.size() == 0) return;
    if (shape.keys == 0) return write_zeros(problem.out);

    workspace space;
    if constexpr (Problem::weighting_type::has_mask || Problem::weighting_type::has_modifier) {
      fault_check(problem, space).run();
    }
    if (choose_nest<T>(shape, *call.wishes) == loop_nest::wide) {
      run<wide_nest>(problem, wide_tiling<T>(shape, *call.wishes), space);
    } else {
      run<narrow_nest>(problem, narrow_tiling<T>(shape, *call.wishes), space);
    }
  }

 private:
  template <template <class> class Nest, class Problem>
  static void run(const Problem& problem, const tiling& tiles, workspace& space) {
    const Nest<Problem> nest(problem, tiles, space);
    run_tasks(tiles.threads, nest.tasks(), nest);
  }

  template <class T>
  FOVEAL_COLD static void write_zeros(const tensor_view<T>& out) {
    for_each_element(out, [](T& element) { element = 0; });
  }
};

}  // namespace foveal::detail
