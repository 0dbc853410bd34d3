// How a stage holds its tensors. A named input is only a name. A number is held by value. Any
// other tensor is copied once into shared storage that never changes, so nothing dangles.
#pragma once

#include <memory>

#include "foveal/core/input.hpp"
#include "foveal/kernel/weight_matrix.hpp"
#include "foveal/run/tensors.hpp"
#include "foveal/stage/stages.hpp"

namespace foveal {

enum class sign : char { any, nonnegative, positive };

namespace detail {

template <class T>
inline constexpr bool is_named_input = false;
template <fixed_string Name, kind Kind>
inline constexpr bool is_named_input<named_input<Name, Kind>> = true;

template <arithmetic Value>
struct constant {
  static constexpr kind element_kind = kind_of_element<Value>;
  Value value;
  std::string_view name;
};

template <class Element>
struct snapshot {
  static constexpr kind element_kind = kind_of_element<Element>;
  std::shared_ptr<const void> storage;
  tensor_view<const Element> view;
  std::string_view name;
};

// An operand that is broadcast to [batch, head, query, key].
template <class Operand>
struct over_pairs {
  static constexpr kind element_kind = Operand::element_kind;
  Operand inner;
};

struct requirement {
  std::string_view name;
  sign wanted;

  constexpr void check(double value) const {
    constexpr double most = std::numeric_limits<float>::max();
    constexpr double least[] = {-most, 0, std::numeric_limits<float>::min()};
    constexpr const char* words[] = {"", " of 0 or more", " above 0"};
    if (!(value >= least[int(wanted)] && value <= most)) {
      refuse({name, " is ", value, "; expected a finite number", words[int(wanted)]});
    }
  }
};

// An operand that is one number, checked at each call.
template <class Operand>
struct single_number {
  static constexpr kind element_kind = Operand::element_kind;
  Operand inner;
  requirement rule;
};

template <class T>
concept wrapped_operand = instance_of<T, over_pairs> || instance_of<T, single_number>;

// The same wrapper around another operand.
template <class Old, class New>
over_pairs<New> rewrapped(const over_pairs<Old>&, New inner) {
  return {std::move(inner)};
}

template <class Old, class New>
single_number<New> rewrapped(const single_number<Old>& wrapper, New inner) {
  return {std::move(inner), wrapper.rule};
}

template <class Element>
struct packed_weights {
  std::shared_ptr<const void> storage;
  weight_matrix<Element> packed;
};

template <class T>
concept tensor_operand = tensor<T> || is_named_input<T> || wrapped_operand<T>;

template <fixed_string Name, kind Kind>
constexpr std::string_view name_of(named_input<Name, Kind>) {
  return Name.text();
}

template <class Operand>
  requires(!is_named_input<Operand>)
constexpr std::string_view name_of(const Operand& operand) {
  return operand.name;
}

// The real type that loses nothing of Element.
template <class Element>
using real_storage = std::conditional_t<std::same_as<Element, float>, float, double>;

template <class Element, tensor Tensor>
snapshot<Element> take_snapshot(const Tensor& source, std::string_view name) {
  auto room = allocate_aligned<Element>(element_count(shape_of(source)));
  const auto view = copy_to(room.get(), source, name);
  return {std::shared_ptr<const void>(room.release(), aligned_delete{}), view, name};
}

template <class T>
constexpr auto as_operand(const T& given, std::string_view name) {
  if constexpr (arithmetic<T>) {
    return constant<T>{given, name};
  } else if constexpr (tensor<T>) {
    using element = element_of<T>;
    return take_snapshot<element_for<kind_of_element<element>, real_storage<element>>>(given, name);
  } else {
    return given;
  }
}

template <class Element>
matrix<const Element> as_matrix(const tensor_view<const Element>& weights, std::string_view name) {
  if (weights.rank() != 2) refuse({name, " has shape ", weights.shape, "; expected [in, out]"});
  return head_of(with_rank(weights, 4), 0, 0);
}

template <class T>
constexpr auto as_weights(const T& given, std::string_view name) {
  if constexpr (is_named_input<T>) {
    return given;
  } else {
    using element = real_storage<element_of<T>>;
    return [&] {
      const auto dense = take_snapshot<element>(given, name);
      const matrix<const element> whole = as_matrix(dense.view, name);
      auto room =
          allocate_aligned<element>(weight_matrix<element>::packed_size(whole.rows, whole.columns));
      const auto packed = weight_matrix<element>::in_place(whole).packed(room.get());
      return packed_weights<element>{{room.release(), aligned_delete{}}, packed};
    }();
  }
}

}  // namespace detail

// A tensor that lambdas look up as t(at.batch, at.head, at.row, at.column), broadcast to that
// shape as in NumPy. Errors call it `name`, which must be a literal.
template <detail::tensor_operand Tensor>
constexpr auto per_pair(const Tensor& tensor, std::string_view name = "a per-pair tensor") {
  return detail::over_pairs<decltype(detail::as_operand(tensor, name))>{
      detail::as_operand(tensor, name)};
}

// A finite number, or a named input that holds one, which lambdas read as p(). Errors call it
// `name`, which must be a literal.
template <detail::tensor_operand Number>
constexpr auto parameter(const Number& number, std::string_view name, sign wanted = sign::any) {
  const detail::requirement rule{name, wanted};
  if constexpr (detail::arithmetic<Number>) rule.check(static_cast<double>(number));
  return detail::single_number<decltype(detail::as_operand(number, name))>{
      detail::as_operand(number, name), rule};
}

}  // namespace foveal
