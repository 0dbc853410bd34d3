// Runs the steps of a pipeline one after another. Shapes and errors are settled here, once for
// both engines; an Engine supplies the arithmetic of project, rotate and attend.
//
// Each step checks its input before it asks `allocate` for its output, and only the last step's
// output is the caller's.
#pragma once

#include "foveal/kernel/projection_nest.hpp"
#include "foveal/lower/normal_form.hpp"
#include "foveal/run/call.hpp"
#include "foveal/run/shapes.hpp"

namespace foveal::detail {

// The queries come from the first sequence; the keys and values from the second.
template <class T>
struct sequences {
  tensor_view<const T> first, second;
};

template <class T>
struct head_views {
  tensor_view<const T> q, k;
  tensor_view<const T> v;
  bool has_values = true;

  geometry shape(offsets starts) const;
};

// Not inline, so that it can be precompiled.
template <class T>
geometry head_views<T>::shape(offsets starts) const {
  return geometry_of(q.shape, k.shape, has_values ? &v.shape : nullptr, starts);
}

template <class T>
struct context_view {
  tensor_view<const T> heads;
};

// A sequence as [batch, head, length, dim], with one head.
template <class T>
tensor_view<T> as_one_head(const tensor_view<T>& sequence) {
  tensor_view<T> view = with_rank(sequence, 4);
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.strides[0], view.strides[1]);
  return view;
}

// Checks `map` against its input, and returns the problem with its output still to be set.
template <class T, class Map>
auto projection_of(const Map& map, const char* name, const tensor_view<const T>& in, auto& call) {
  const auto weights = call.weights_for(map.weights);
  const dimensions extents{weights.inputs(), weights.outputs()};
  if (const index width = in.shape[1] * in.shape[3]; weights.inputs() != width) {
    refuse({name, " has shape ", extents, "; expected ", width, " rows, the width of its input"});
  }
  matrix<const T> bias;
  if constexpr (!std::same_as<decltype(map.bias), no_bias>) {
    const auto given = call.template bias_for<T>(map.bias);
    if (given.shape != dimensions{weights.outputs()}) {
      refuse({"the bias of ", name, " has shape ", given.shape, "; expected [", weights.outputs(),
              "], as ", name, " has shape ", extents});
    }
    bias = head_of(with_rank(given, 4), 0, 0);
  }
  return projection_problem{in, weights, bias, tensor_view<T>()};
}

template <class Engine, class T, class... Maps>
head_views<T> run_step(const head_projection<Maps...>& step, const sequences<T>& x, auto& call,
                       const auto&) {
  check_sequence(x.first.shape, "the sequence");
  const int rank = x.first.rank();
  const auto from = as_one_head(x.first), to = as_one_head(x.second);
  if (x.second.rank() != rank || from.shape[0] != to.shape[0]) {
    refuse({"the second sequence has shape ", x.second.shape,
            "; expected the rank and batch size of the first, which has shape ", x.first.shape});
  }
  const auto split = [&](auto problem, const char* name, int count) {
    const index dim = head_size(name, problem.weights.inputs(), problem.weights.outputs(), count);
    problem.out = call.template scratch<T>({problem.in.shape[0], count, problem.in.shape[2], dim});
    return problem;
  };
  const auto q = split(projection_of(step.query, "wq", from, call), "wq", step.counts.query);
  const auto k = split(projection_of(step.key, "wk", to, call), "wk", step.counts.key);
  const auto v = split(projection_of(step.value, "wv", to, call), "wv", step.counts.key);
  if (q.out.shape[3] != k.out.shape[3]) {
    refuse({"wk gives heads of size ", k.out.shape[3], "; expected ", q.out.shape[3],
            ", the size that wq gives"});
  }
  Engine::project(q, call);
  Engine::project(k, call);
  Engine::project(v, call);
  return {with_rank(q.out, rank + 1), with_rank(k.out, rank + 1), with_rank(v.out, rank + 1)};
}

template <class Engine, class T>
sequences<T> project_tokens(const auto& map, const tensor_view<const T>& in, bool batched,
                            auto& call, const auto& allocate) {
  auto problem = projection_of(map, "wo", in, call);
  const dimensions shape{in.shape[0], in.shape[2], problem.weights.outputs()};
  const tensor_view<T> out = allocate(shape.with_rank(batched ? 3 : 2));
  problem.out = as_one_head(out);
  Engine::project(problem, call);
  return {out, out};
}

template <class Engine, class T, class Map>
sequences<T> run_step(const output_projection<Map>& step, const context_view<T>& x, auto& call,
                      const auto& allocate) {
  return project_tokens<Engine>(step.map, with_rank(x.heads, 4), x.heads.rank() == 4, call,
                                allocate);
}

template <class Engine, class T, class Map>
sequences<T> run_step(const output_projection<Map>& step, const sequences<T>& x, auto& call,
                      const auto& allocate) {
  if (x.first.rank() == 4) return run_step<Engine>(step, context_view<T>{x.first}, call, allocate);
  check_sequence(x.first.shape, "the sequence");
  return project_tokens<Engine>(step.map, as_one_head(x.first), x.first.rank() == 3, call,
                                allocate);
}

template <class Frequency>
std::span<const double> frequencies_of(const rotation<Frequency>& scheme, index dim, auto& call) {
  if (dim % 2 != 0) refuse({"q and k have dim ", dim, "; expected an even dim to rotate"});
  const auto frequency = call.template bind<double>(scheme.frequency);
  auto* const values = call.space.template take<double>({dim / 2});
  for (index i = 0; i < dim / 2; ++i) {
    values[i] = value_or_refuse(frequency(integer<scalars>(i), integer<scalars>(dim)), "rotate");
  }
  return {values, static_cast<std::size_t>(dim / 2)};
}

template <class Engine, class T, class Rotation>
head_views<T> run_step(const rotate_stage<Rotation>& step, const head_views<T>& x, auto& call,
                       const auto&) {
  const geometry shape = x.shape(call.starts);
  const auto angles = Engine::template angles<T>(
      step.scheme.pairs, frequencies_of(step.scheme, shape.dim, call), shape, call);
  const auto turned = [&](const tensor_view<const T>& in, auto offset_of) {
    const tensor_view<T> out = call.template scratch<T>(in.shape);
    const auto from = with_rank(in, 4);
    const auto to = with_rank(out, 4);
    for (index batch = 0; batch < from.shape[0]; ++batch) {
      for (index head = 0; head < from.shape[1]; ++head) {
        const matrix<T> rows = head_of(to, batch, head);
        copy(head_of(from, batch, head), rows);
        angles.apply(rows, rows, (shape.*offset_of)(batch));
      }
    }
    return out;
  };
  return {turned(x.q, &geometry::query_offset), turned(x.k, &geometry::key_offset), x.v,
          x.has_values};
}

template <class Engine, class T, class Rotation, class Weighting>
context_view<T> run_step(const attention_step<Rotation, Weighting>& step, const head_views<T>& x,
                         auto& call, const auto& allocate) {
  const geometry shape = x.shape(call.starts);
  const auto& parts = step.weighting;
  const auto weighting = make_weighting<typename Weighting::normaliser>(
      score_factor(call.template bind<double>(parts.score), shape.dim),
      call.template bind<T>(parts.modifiers, shape), call.template bind<T>(parts.masks, shape));

  const auto attend = [&](const row_transform<T>* angles) {
    const dimensions extents{shape.batches, shape.heads, shape.queries, shape.value_dim};
    const tensor_view<T> out = allocate(extents.with_rank(x.q.rank()));
    const attention_problem<T> problem{shape,
                                       {with_rank(x.q, 4), angles},
                                       {with_rank(x.k, 4), angles},
                                       {with_rank(x.v, 4)},
                                       weighting.score,
                                       with_rank(out, 4)};
    Engine::attend(problem, weighting, call);
    return context_view<T>{out};
  };
  if constexpr (std::same_as<Rotation, no_rotation>) {
    return attend(nullptr);
  } else {
    const auto angles = Engine::template angles<T>(
        step.scheme.pairs, frequencies_of(step.scheme, shape.dim, call), shape, call);
    return attend(&angles);
  }
}

template <class Engine, class T, std::size_t Next = 0, class... Steps>
auto run_steps(const hana::tuple<Steps...>& steps, const auto& input, auto& call,
               const auto& allocate) {
  if constexpr (Next == sizeof...(Steps)) {
    return input;
  } else if constexpr (Next + 1 == sizeof...(Steps)) {
    return run_step<Engine>(hana::at_c<Next>(steps), input, call, allocate);
  } else {
    const auto in_scratch = [&](const dimensions& shape) {
      return call.template scratch<T>(shape);
    };
    const auto output = run_step<Engine>(hana::at_c<Next>(steps), input, call, in_scratch);
    return run_steps<Engine, T, Next + 1>(steps, output, call, allocate);
  }
}

}  // namespace foveal::detail
