// A lambda together with the tensors it looks up. Every score, modifier, mask and rotation
// frequency is one, and a formula may itself be the operand of another.
#pragma once

#include <memory>
#include <type_traits>

#include <boost/hana/transform.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>

#include "foveal/number/table.hpp"

namespace foveal::detail {

namespace hana = boost::hana;

// The parts of `weight`, in the order they are written. Modifiers and masks may alternate.
enum class role : char { score, modifier, mask, normaliser, frequency };

template <role Role, class Function, class... Operands>
struct formula;

template <class T>
inline constexpr bool is_formula = false;
template <role Role, class Function, class... Operands>
inline constexpr bool is_formula<formula<Role, Function, Operands...>> = true;

template <class T, role Role>
concept plays = T::part == Role;

// What the lambda receives for an operand: a lookup for a table, and a formula as it is.
template <class Reading, class Operand>
FOVEAL_INLINE decltype(auto) handed_over(const Operand& operand) {
  if constexpr (is_formula<Operand>) {
    return operand;
  } else {
    // Const, so that a parameter `auto&` binds to it too.
    return static_cast<const lookup<Reading, Operand>>(lookup<Reading, Operand>{{}, &operand});
  }
}

// A lambda that captures cannot be assigned, but a pipeline that holds one can.
template <class Function>
class assignable {
 public:
  constexpr assignable(Function function) : function_(std::move(function)) {}
  constexpr assignable(const assignable&) = default;
  constexpr assignable(assignable&&) = default;  // NOLINT(performance-noexcept-move-constructor)

  constexpr assignable& operator=(assignable other) noexcept {
    std::destroy_at(std::addressof(function_));
    std::construct_at(std::addressof(function_), std::move(other.function_));
    return *this;
  }

  FOVEAL_INLINE constexpr const Function& get() const { return function_; }

 private:
  Function function_;
};

template <role Role, class Function, class... Operands>
struct formula {
  static constexpr role part = Role;
  static constexpr kind result_kind = Role == role::mask ? kind::truth : kind::real;

  assignable<Function> function;
  hana::tuple<Operands...> operands;

  // Runs the lambda in the reading of its first argument. The operands must be bound.
  template <class First, class... Rest>
  FOVEAL_INLINE auto operator()(const First& first, const Rest&... rest) const {
    return call<typename First::reading>(std::index_sequence_for<Operands...>{}, first, rest...);
  }

 private:
  template <class Reading, std::size_t... I>
  FOVEAL_INLINE number<Reading, result_kind> call(std::index_sequence<I...>,
                                                  const auto&... leading) const {
    return function.get()(leading..., handed_over<Reading>(hana::at_c<I>(operands))...);
  }
};

template <role Role, class Function, class... Operands>
constexpr formula<Role, Function, Operands...> make_formula(Function function,
                                                            Operands... operands) {
  return {std::move(function), hana::tuple<Operands...>(std::move(operands)...)};
}

// The same part with each tensor operand, however deeply nested, replaced by change(operand).
template <class Part, class Change>
constexpr auto map_operands(const Part& part, const Change& change) {
  if constexpr (is_formula<Part>) {
    return hana::unpack(part.operands, [&](const auto&... operands) {
      return make_formula<Part::part>(part.function.get(), map_operands(operands, change)...);
    });
  } else if constexpr (plays<Part, role::normaliser>) {
    return part;
  } else {
    return change(part);
  }
}

template <class... Parts, class Change>
constexpr auto map_operands(const hana::tuple<Parts...>& parts, const Change& change) {
  return hana::transform(parts, [&](const auto& part) { return map_operands(part, change); });
}

template <class... Operands, class Visit>
void for_each_operand(const hana::tuple<Operands...>& operands, const Visit& visit) {
  const auto descend = [&]<class Operand>(const Operand& operand) {
    if constexpr (is_formula<Operand>) {
      for_each_operand(operand.operands, visit);
    } else {
      visit(operand);
    }
  };
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (descend(hana::at_c<I>(operands)), ...);
  }(std::index_sequence_for<Operands...>{});
}

}  // namespace foveal::detail
