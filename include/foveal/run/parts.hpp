// Makes the parts of `weight` and `rotate` from lambdas. Each lambda receives its tensors last, as
// lookups; a mask or modifier given in place of a tensor arrives as a function.
#pragma once

#include <boost/hana/concat.hpp>
#include <boost/hana/fold_left.hpp>

#include "foveal/lower/grammar.hpp"
#include "foveal/lower/rewrite.hpp"
#include "foveal/run/operands.hpp"

namespace foveal {
namespace detail {

struct as_if_bound {
  template <class Operand>
  auto operator()(const Operand&) const {
    return table<element_for<Operand::element_kind, double>>{};
  }
};

template <class Operand>
using handed_to_lambda =
    decltype(handed_over<scalars>(map_operands(std::declval<Operand>(), as_if_bound{})));

template <role Role, class Function, class... Arguments>
constexpr bool check_lambda() {
  if constexpr (!std::is_invocable_v<const Function&, Arguments...>) {
    static_assert(Role != role::modifier,
                  "The lambda of modify(...) takes (auto score, auto at), and then one more auto "
                  "parameter for each tensor after it.");
    static_assert(Role != role::mask,
                  "The lambda of mask(...) takes (auto at), and then one more auto parameter for "
                  "each tensor after it.");
    static_assert(Role != role::score,
                  "The lambda of dot_product(...) takes (auto dim), and then one more auto "
                  "parameter for each tensor after it.");
    static_assert(Role != role::frequency,
                  "The lambda of rope(...) takes (auto pair, auto dim), and then one more auto "
                  "parameter for each tensor after it.");
    return false;
  } else {
    using returned = std::remove_cvref_t<std::invoke_result_t<const Function&, Arguments...>>;
    constexpr kind wrong = Role == role::mask ? kind::real : kind::truth;
    constexpr bool fits = requires { requires operand<returned> && kind_of<returned> != wrong; };
    static_assert(fits || Role != role::mask,
                  "The lambda of mask(...) returns a condition, such as at.query >= at.key.");
    static_assert(fits || Role == role::mask,
                  "This lambda returns a number. To drop pairs by a condition, use mask(...).");
    return fits;
  }
}

// What errors and `explain` call the tensors that have no name.
inline constexpr std::array<std::string_view, 8> tensor_names{
    "tensor1", "tensor2", "tensor3", "tensor4", "tensor5", "tensor6", "tensor7", "tensor"};

template <role Role, class... Leading, class Function, class... Tensors>
constexpr auto checked_formula(const Function& function, const Tensors&... tensors) {
  if constexpr (any_ill_formed<Tensors...>) {
    return ill_formed{};
  } else if constexpr (!((tensor_operand<Tensors> || is_formula<Tensors>) && ...)) {
    static_assert(never<Tensors...>,
                  "After a lambda come its tensors: xtensor expressions, tensor_views, lists, "
                  "numbers or named inputs.");
    return ill_formed{};
  } else if constexpr (check_lambda<Role, Function, const Leading&...,
                                    handed_to_lambda<decltype(as_operand(tensors, {}))>...>()) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return make_formula<Role>(
          function, as_operand(tensors, tensor_names[std::min(I, tensor_names.size() - 1)])...);
    }(std::index_sequence_for<Tensors...>{});
  } else {
    return ill_formed{};
  }
}

struct disjunction {
  FOVEAL_INLINE auto operator()(const auto& at, const auto& a, const auto& b) const {
    return a(at) || b(at);
  }
};

struct complement {
  FOVEAL_INLINE auto operator()(const auto& at, const auto& a) const { return !a(at); }
};

template <plays<role::mask> A, plays<role::mask> B>
constexpr auto operator&&(const A& a, const B& b) {
  return join_masks{}(a, b);
}

template <plays<role::mask> A, plays<role::mask> B>
constexpr auto operator||(const A& a, const B& b) {
  return make_formula<role::mask>(disjunction{}, a, b);
}

template <plays<role::mask> A>
constexpr auto operator!(const A& a) {
  return make_formula<role::mask>(complement{}, a);
}

template <class Part>
  requires weight_part<Part> || instance_of<Part, rotation>
                              constexpr ill_formed operator|(const Part&, const auto& stages)
             requires requires { stages.stages; }
{
  static_assert(never<Part>,
                "Only stages are joined by |: wrap masks and modifiers in weight(...), and a "
                "rotation scheme in rotate(...).");
  return {};
}

}  // namespace detail

// lambda(score, at, lookups...) is the new score. Minus infinity masks the pair.
constexpr auto modify(const auto& lambda, const auto&... tensors) {
  using namespace detail;
  return checked_formula<role::modifier, real<scalars>, position<scalars>>(lambda, tensors...);
}

// lambda(at, lookups...) is true for the pairs that attend.
template <class Lambda>
  requires(!detail::tensor_operand<Lambda>)
constexpr auto mask(const Lambda& lambda, const auto&... tensors) {
  return detail::checked_formula<detail::role::mask, position<detail::scalars>>(lambda, tensors...);
}

// The score q . k * lambda(dim, lookups...).
constexpr auto dot_product(const auto& lambda, const auto&... tensors) {
  using namespace detail;
  return checked_formula<role::score, integer<scalars>>(lambda, tensors...);
}

// The rotation that turns a pair of features by position * lambda(pair, dim, lookups...).
constexpr auto rope(pairing layout, const auto& lambda, const auto&... tensors) {
  using namespace detail;
  auto frequency =
      checked_formula<role::frequency, integer<scalars>, integer<scalars>>(lambda, tensors...);
  if constexpr (any_ill_formed<decltype(frequency)>) {
    return frequency;
  } else {
    return rotation<decltype(frequency)>{layout, std::move(frequency)};
  }
}

// Several parts of `weight` as one value.
constexpr auto parts(const auto&... each) {
  namespace hana = boost::hana;
  constexpr auto add = []<class Next>(auto earlier, const Next& next) {
    if constexpr (detail::instance_of<Next, hana::tuple>) {
      return hana::concat(std::move(earlier), next);
    } else {
      return hana::append(std::move(earlier), next);
    }
  };
  return hana::fold_left(hana::make_tuple(each...), hana::tuple<>{}, add);
}

}  // namespace foveal
