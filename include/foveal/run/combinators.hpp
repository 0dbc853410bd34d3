// project, rotate, weight and aggregate. Each makes a pipeline of one stage.
#pragma once

#include "foveal/run/parts.hpp"
#include "foveal/run/pipeline.hpp"

namespace foveal {
namespace detail {

template <class Stage>
constexpr auto alone(Stage stage) {
  return make_pipeline<fused_engine>(hana::make_tuple(std::move(stage)));
}

template <class T>
concept weights_or_map = tensor<T> || is_named_input<T> || instance_of<T, affine_map>;

template <weights_or_map Weights>
constexpr auto as_map(const Weights& weights, std::string_view name) {
  if constexpr (instance_of<Weights, affine_map>) {
    return weights;
  } else {
    return affine_map<decltype(as_weights(weights, name)), no_bias>{as_weights(weights, name), {}};
  }
}

template <class... Parts>
constexpr auto weight_of(hana::tuple<Parts...> parts) {
  if constexpr (any_ill_formed<Parts...>) {
    return ill_formed{};
  } else if constexpr (check_parts<Parts...>()) {
    return alone(weight_stage<hana::tuple<Parts...>>{std::move(parts)});
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// Weights [in, out] with a bias [out], for use wherever `project` takes weights.
constexpr auto affine(const detail::tensor_operand auto& weights,
                      const detail::tensor_operand auto& bias) {
  auto packed = detail::as_weights(weights, "a weight matrix");
  auto added = detail::as_operand(bias, "a bias");
  return detail::affine_map<decltype(packed), decltype(added)>{std::move(packed), std::move(added)};
}

// From one sequence, or two for cross attention, to queries, keys and values.
constexpr auto project(const detail::weights_or_map auto& wq, const detail::weights_or_map auto& wk,
                       const detail::weights_or_map auto& wv, heads counts) {
  auto query = detail::as_map(wq, "wq");
  auto key = detail::as_map(wk, "wk");
  auto value = detail::as_map(wv, "wv");
  return detail::alone(detail::head_projection<decltype(query), decltype(key), decltype(value)>{
      std::move(query), std::move(key), std::move(value), counts});
}

// From a context or a sequence to a sequence.
constexpr auto project(const detail::weights_or_map auto& wo) {
  auto map = detail::as_map(wo, "wo");
  return detail::alone(detail::output_projection<decltype(map)>{std::move(map)});
}

// Applies positions to queries and keys.
template <class Scheme>
constexpr auto rotate(const Scheme& scheme) {
  if constexpr (detail::instance_of<Scheme, detail::rotation>) {
    return detail::alone(detail::rotate_stage<Scheme>{scheme});
  } else {
    static_assert(detail::any_ill_formed<Scheme>,
                  "rotate(...) takes a rotation scheme, such as rope_halves(10000).");
    return detail::ill_formed{};
  }
}

// From queries and keys to a weighting. In order and all optional: a score, modifiers and masks,
// and a normaliser.
constexpr auto weight(const auto&... each) { return detail::weight_of(parts(each...)); }

// From a weighting and values to their weighted sum.
constexpr auto aggregate() { return detail::alone(detail::aggregate_stage{}); }

}  // namespace foveal
