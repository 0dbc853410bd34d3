// The parts of `weight` sorted by role, and what they mean for a single pair.
#pragma once

#include <boost/hana/for_each.hpp>

#include "foveal/number/scalar.hpp"
#include "foveal/stage/formula.hpp"
#include "foveal/stage/position.hpp"

namespace foveal::detail {

struct over_root_dim {
  auto operator()(const auto& dim) const { return 1 / sqrt(dim); }
};

// A score is the dot product times a factor, which may depend on the head size.
inline constexpr auto default_score = make_formula<role::score>(over_root_dim{});

template <class Score, class Modifiers, class Masks, class Normaliser>
struct weighting_parts {
  static constexpr bool has_modifier = !std::same_as<Modifiers, hana::tuple<>>;
  static constexpr bool has_mask = !std::same_as<Masks, hana::tuple<>>;
  using normaliser = Normaliser;

  Score score;
  Modifiers modifiers;
  Masks masks;
};

template <class Normaliser, class Score, class Modifiers, class Masks>
constexpr weighting_parts<Score, Modifiers, Masks, Normaliser> make_weighting(Score score,
                                                                              Modifiers modifiers,
                                                                              Masks masks) {
  return {std::move(score), std::move(modifiers), std::move(masks)};
}

inline double value_or_refuse(const real<scalars>& x, std::string_view where) {
  if (x.value.flaw) refuse({x.value.flaw.text(), " in ", where});
  return x.value.value;
}

double score_factor(const auto& score, index dim) {
  return value_or_refuse(score(integer<scalars>(dim)), "the score");
}

[[noreturn]] FOVEAL_COLD inline void refuse_pair(const fault& flaw, const position<scalars>& at) {
  const auto whole = [](const integer<scalars>& x) { return static_cast<index>(x.value.value); };
  refuse({flaw.text(), ", for batch ", whole(at.batch), ", head ", whole(at.head), ", query ",
          whole(at.query), " and key ", whole(at.key)});
}

// The score of one pair after every mask and modifier: minus infinity if the pair does not exist.
// Throws if it does exist and something on the way does not.
template <class Weighting>
double final_score(const Weighting& weighting, const position<scalars>& at, const auto& raw_score) {
  truth<scalars> admitted = true;
  hana::for_each(weighting.masks, [&](const auto& mask) { admitted = admitted && mask(at); });
  if (admitted.value.flaw) refuse_pair(admitted.value.flaw, at);
  if (admitted.value.is(0)) return -infinity;

  real<scalars> score = raw_score();
  fault flaw;
  bool masked = false;
  hana::for_each(weighting.modifiers, [&](const auto& modifier) {
    if (masked) return;
    score = modifier(score, at);
    masked = score.value.is(-infinity);
    flaw = flaw.or_else(score.value.flaw);
  });
  if (flaw && !masked) refuse_pair(flaw, at);
  return score.value.value;
}

}  // namespace foveal::detail
