// Runs a problem on the nest, tiles and threads that the schedule picks. These functions know no
// lambda, so a program compiles each once, and the Python package brings them ready-made.
#pragma once

#include "foveal/kernel/fault_check.hpp"
#include "foveal/kernel/narrow_nest.hpp"
#include "foveal/kernel/projection_nest.hpp"
#include "foveal/kernel/wide_nest.hpp"
#include "foveal/lower/schedule.hpp"

namespace foveal::detail {

template <class T, class Element>
FOVEAL_NOINLINE void run_scheduled(const projection_problem<T, Element>& problem,
                                   const schedule& wishes) {
  if (problem.out.size() == 0) return;
  const index inputs = problem.weights.inputs();
  const team threads = team_for(wishes, double(problem.out.size()) * double(inputs));
  workspace space;
  const projection_tiling tiles = tiling_of(problem);
  projection_problem<T, Element> prepared = problem;
  // Each block of tokens would otherwise stage all of the weights again.
  if (const auto& weights = problem.weights;
      problem.tokens() > tiles.tokens && !weights.is_packed()) {
    prepared.weights = weights.packed(
        space.take<Element>({weights.packed_size(inputs, weights.outputs())}), threads);
  }
  const projection_nest nest(prepared, tiles, threads.workers, space);
  run_tasks(threads, nest.tasks(), nest);
}

template <template <class> class Nest, class Problem>
void run_nest(const Problem& problem, const tiling& tiles, workspace& space) {
  const Nest<Problem> nest(problem, tiles, space);
  run_tasks(tiles.threads, nest.tasks(), nest);
}

template <class T>
FOVEAL_COLD void write_zeros(const tensor_view<T>& out) {
  for_each_element(out, [](T& element) { element = 0; });
}

template <class T, class Normaliser>
FOVEAL_NOINLINE void run_scheduled(const fused_problem<T, Normaliser>& problem,
                                   const schedule& wishes) {
  const geometry& shape = problem.shape;
  if (problem.out.size() == 0) return;
  if (shape.keys == 0) return write_zeros(problem.out);

  workspace space;
  if (problem.rules.has_mask || problem.rules.has_modifier) fault_check(problem, space).run();
  if (choose_nest<T>(shape, wishes) == loop_nest::wide) {
    run_nest<wide_nest>(problem, wide_tiling<T>(shape, wishes), space);
  } else {
    run_nest<narrow_nest>(problem, narrow_tiling<T>(shape, wishes), space);
  }
}

}  // namespace foveal::detail
