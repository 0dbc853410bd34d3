// Brings a pipeline to normal form: every default filled in, the parts of each weight sorted by
// role, and each `weight | aggregate` made one attention step. The meaning is as written.
#pragma once

#include <boost/hana/append.hpp>
#include <boost/hana/back.hpp>
#include <boost/hana/bool.hpp>
#include <boost/hana/drop_back.hpp>
#include <boost/hana/filter.hpp>
#include <boost/hana/fold_left.hpp>
#include <boost/hana/front.hpp>

#include "foveal/stage/softmax.hpp"
#include "foveal/stage/stages.hpp"
#include "foveal/stage/weighting.hpp"

namespace foveal::detail {

struct no_rotation {};

template <class Rotation, class Weighting>
struct attention_step {
  Rotation scheme;
  Weighting weighting;
};

template <role Role>
struct has_role {
  template <class Part>
  constexpr auto operator()(const Part&) const {
    return hana::bool_c<plays<Part, Role>>;
  }
};

template <role Role>
constexpr auto part_or(const auto& parts, const auto& otherwise) {
  return hana::front(hana::append(hana::filter(parts, has_role<Role>{}), otherwise));
}

constexpr auto sorted_by_role(const auto& parts) {
  using normaliser = decltype(part_or<role::normaliser>(parts, softmax_monoid{}));
  return make_weighting<normaliser>(part_or<role::score>(parts, default_score),
                                    hana::filter(parts, has_role<role::modifier>{}),
                                    hana::filter(parts, has_role<role::mask>{}));
}

// Replaces each two neighbours that `rule` accepts by rule(left, right), from left to right, and
// tells `observe` each time.
template <class Rule>
constexpr auto merge_neighbours(const auto& items, Rule rule, const auto& observe) {
  return hana::fold_left(items, hana::tuple<>{}, [&]<class Done>(Done done, const auto& next) {
    if constexpr (std::same_as<Done, hana::tuple<>>) {
      return hana::make_tuple(next);
    } else if constexpr (requires { rule(hana::back(done), next); }) {
      observe(Rule::description);
      auto merged = rule(hana::back(done), next);
      return hana::append(hana::drop_back(std::move(done)), std::move(merged));
    } else {
      return hana::append(std::move(done), next);
    }
  });
}

struct unobserved {
  constexpr void operator()(std::string_view) const {}
};

struct attend_in_one_step {
  static constexpr std::string_view description =
      "weight | aggregate is one fold over tiles of keys; no score matrix is stored";

  template <class Parts>
  constexpr auto operator()(const weight_stage<Parts>& weight, aggregate_stage) const {
    auto weighting = sorted_by_role(weight.parts);
    return attention_step<no_rotation, decltype(weighting)>{{}, std::move(weighting)};
  }
};

constexpr auto normal_form(const auto& stages, const auto& observe) {
  return merge_neighbours(stages, attend_in_one_step{}, observe);
}

}  // namespace foveal::detail
