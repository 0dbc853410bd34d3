// The engine behind `reference`: each stage read as written, one number at a time, in double.
#pragma once

#include <cmath>
#include <span>

#include "foveal/kernel/projection_nest.hpp"
#include "foveal/lower/normal_form.hpp"
#include "foveal/run/call.hpp"

namespace foveal::detail {

// All scores of one query, with the verbs that a normaliser uses.
struct score_row {
  using reals = real<scalars>;
  std::span<const double> scores;
  std::span<double> weights;

  reals maximum(const reals& floor) const {
    double peak = floor.value.value;
    for (const double score : scores) peak = std::max(peak, score);
    return peak;
  }

  reals weigh(const auto& weight_of) const {
    double sum = 0;
    for (std::size_t key = 0; key < scores.size(); ++key) {
      weights[key] = weight_of(reals(scores[key])).value.value;
      sum += weights[key];
    }
    return sum;
  }
};

struct plain_angles {
  pairing layout;
  std::span<const double> frequencies;

  void apply(const matrix<const double>& from, const matrix<double>& to, index first) const {
    const index pairs = std::ssize(frequencies);
    for (index row = 0; row < from.rows; ++row) {
      for (index i = 0; i < pairs; ++i) {
        const index a = layout == pairing::halves ? i : 2 * i;
        const index b = layout == pairing::halves ? i + pairs : 2 * i + 1;
        const double angle = static_cast<double>(first + row) * frequencies[i];
        const double x = from(row, a), y = from(row, b);
        to(row, a) = x * std::cos(angle) - y * std::sin(angle);
        to(row, b) = x * std::sin(angle) + y * std::cos(angle);
      }
    }
  }
};

struct reference_engine {
  template <class...>
  using precision = double;

  static constexpr auto steps(const auto& stages, const auto& observe) {
    return normal_form(stages, observe);
  }

  template <class Element>
  static void project(const projection_problem<double, Element>& problem, call_state&) {
    const auto at = [](const auto& tensor, index token, index feature) -> auto& {
      const index length = tensor.shape[2], dim = tensor.shape[3];
      return head_of(tensor, token / length, feature / dim)(token % length, feature % dim);
    };
    workspace space;
    auto* const x = space.take<double>({problem.weights.inputs()});
    for (index token = 0; token < problem.tokens(); ++token) {
      for (index i = 0; i < problem.weights.inputs(); ++i) x[i] = at(problem.in, token, i);
      for (index output = 0; output < problem.weights.outputs(); ++output) {
        const auto weights = problem.weights.columns(only(output));
        double sum = problem.bias.rows > 0 ? problem.bias(0, output) : 0;
        for (index i = 0; i < weights.rows; ++i) sum += x[i] * weights(i, 0);
        at(problem.out, token, output) = sum;
      }
    }
  }

  template <class>
  static plain_angles angles(pairing layout, std::span<const double> frequencies, const geometry&,
                             call_state&) {
    return {layout, frequencies};
  }

  static void attend(const attention_problem<double>& problem, const auto& weighting,
                     call_state& call) {
    const geometry& shape = problem.shape;
    if (problem.out.size() == 0) return;
    // Written aside, so that a fault in a late pair leaves the caller's output as it was.
    const auto context = call.scratch<double>(problem.out.shape);
    for (index batch = 0; batch < shape.batches; ++batch) {
      for (index head = 0; head < shape.heads; ++head) {
        attend_head(problem, weighting, batch, head, head_of(context, batch, head));
      }
    }
    for_each_element(problem.out, [next = context.data](double& out) mutable { out = *next++; });
  }

 private:
  template <class Weighting>
  static void attend_head(const attention_problem<double>& problem, const Weighting& weighting,
                          index batch, index head, const matrix<double>& out) {
    using normaliser = typename Weighting::normaliser;
    const frame entry = problem.shape.frame_of(batch);
    const index key_head = entry.key_head_of(head);
    const auto q = head_of(problem.queries.tensor, batch, head);
    const auto k = head_of(problem.keys.tensor, batch, key_head);
    const auto v = head_of(problem.values.tensor, batch, key_head);

    workspace space;
    const std::span scores(space.take<double>({k.rows}), k.rows);
    const std::span weights(space.take<double>({k.rows}), k.rows);
    for (index row = 0; row < q.rows; ++row) {
      for (index key = 0; key < k.rows; ++key) {
        scores[key] = final_score(weighting, position<scalars>(entry, head, row, key), [&] {
          double dot = 0;
          for (index i = 0; i < q.columns; ++i) dot += q(row, i) * k(key, i);
          return dot * problem.score_factor;
        });
      }

      typename normaliser::template state<real<scalars>> seen;
      normaliser::update(seen, score_row{scores, weights});
      const double factor = normaliser::finish(seen).value.value;

      for (index i = 0; i < v.columns; ++i) out(row, i) = 0;
      for (index key = 0; key < k.rows; ++key) {
        if (scores[key] == -infinity) continue;
        for (index i = 0; i < v.columns; ++i) out(row, i) += weights[key] * factor * v(key, i);
      }
    }
  }
};

}  // namespace foveal::detail
