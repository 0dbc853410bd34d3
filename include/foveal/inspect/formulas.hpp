// What a pipeline computes, printed by running its lambdas on symbols.
#pragma once

#include <string>

#include "foveal/lower/normal_form.hpp"
#include "foveal/number/symbols.hpp"
#include "foveal/run/operands.hpp"

namespace foveal::detail {

struct as_symbol {
  template <class Operand>
  symbolic_table<Operand::element_kind> operator()(const Operand& operand) const {
    if constexpr (wrapped_operand<Operand>) {
      return (*this)(operand.inner);
    } else if constexpr (instance_of<Operand, constant>) {
      return {symbols::constant<Operand::element_kind>(static_cast<double>(operand.value)).text};
    } else {
      return {std::string(name_of(operand))};
    }
  }
};

template <kind Kind = kind::integer>
number<symbols, Kind> named(const char* name) {
  return number<symbols, Kind>(symbol{name});
}

inline position<symbols> symbolic_position() {
  position<symbols> at;
  at.query = named("query"), at.key = named("key");
  at.row = named("row"), at.column = named("column");
  at.batch = named("batch"), at.head = named("head"), at.key_head = named("key_head");
  at.query_length = named("query_length"), at.key_length = named("key_length");
  at.heads = named("heads"), at.key_heads = named("key_heads");
  return at;
}

symbol read_symbolically(const auto& part, const auto&... leading) {
  return map_operands(part, as_symbol{})(leading...).value;
}

template <class Weights, class Bias>
std::string formula_of(const affine_map<Weights, Bias>&, const std::string& in,
                       const std::string& suffix) {
  return in + " w" + suffix + (std::same_as<Bias, no_bias> ? "" : " + b" + suffix);
}

template <class... Maps>
std::string formula_of(const head_projection<Maps...>& stage) {
  return sentence({"  q = ", formula_of(stage.query, "x", "q"), ", in ", stage.counts.query,
                   " heads\n  k = ", formula_of(stage.key, "x", "k"), ", v = ",
                   formula_of(stage.value, "x", "v"), ", in ", stage.counts.key, " heads\n"});
}

template <class Map>
std::string formula_of(const output_projection<Map>& stage) {
  return "  x = " + formula_of(stage.map, "x", "o") + "\n";
}

template <class Rotation>
std::string formula_of(const rotate_stage<Rotation>& stage) {
  const symbol frequency = read_symbolically(stage.scheme.frequency, named("i"), named("dim"));
  return sentence({"  q, k: features ",
                   stage.scheme.pairs == pairing::halves ? "(i, i + dim/2)" : "(2i, 2i + 1)",
                   " turn by position * ", frequency.within(symbol::atom), "\n"});
}

template <class Parts>
std::string formula_of(const weight_stage<Parts>& stage) {
  const auto weighting = sorted_by_role(stage.parts);
  const position<symbols> at = symbolic_position();
  std::string text = "  s = dot(q, k) * " +
                     read_symbolically(weighting.score, named("dim")).within(symbol::atom) + "\n";
  hana::for_each(weighting.modifiers, [&](const auto& modifier) {
    text += "  s = " + read_symbolically(modifier, named<kind::real>("s"), at).text + "\n";
  });
  hana::for_each(weighting.masks, [&](const auto& mask) {
    text += "  only where " + read_symbolically(mask, at).text + "\n";
  });
  return text + sentence({"  w = ", decltype(weighting)::normaliser::definition, "\n"});
}

inline std::string formula_of(aggregate_stage) { return "  x = sum over keys of w * v\n"; }

}  // namespace foveal::detail
