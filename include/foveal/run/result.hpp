// What a call returns: an xtensor container that refuses a destination of another rank.
#pragma once

#include <xtensor/containers/xtensor.hpp>

#include "foveal/core/tensor_view.hpp"
#include "foveal/run/result_fwd.hpp"

template <class T, foveal::detail::flow Holds>
struct xt::xcontainer_inner_types<foveal::result<T, Holds>> {
  using storage_type = xt::uvector<T>;
  using reference = T&;
  using const_reference = const T&;
  using size_type = std::size_t;
  using shape_type = xt::svector<std::size_t, 4>;
  using strides_type = xt::get_strides_t<shape_type>;
  using backstrides_type = strides_type;
  using inner_shape_type = shape_type;
  using inner_strides_type = strides_type;
  using inner_backstrides_type = strides_type;
  using temporary_type = foveal::result<T, Holds>;
  static constexpr layout_type layout = layout_type::row_major;
};

template <class T, foveal::detail::flow Holds>
struct xt::xiterable_inner_types<foveal::result<T, Holds>>
    : xt::xcontainer_iterable_types<foveal::result<T, Holds>> {};

namespace foveal {

template <class T, detail::flow Holds>
class result : public xt::xstrided_container<result<T, Holds>>,
               public xt::xcontainer_semantic<result<T, Holds>> {
  using container = xt::xstrided_container<result>;
  using semantic = xt::xcontainer_semantic<result>;

 public:
  using typename container::shape_type;
  using typename container::storage_type;
  using typename container::value_type;
  using typename semantic::temporary_type;
  using expression_tag = xt::xtensor_expression_tag;
  static constexpr std::size_t rank = SIZE_MAX;

  result() = default;

  template <class Expression>
  result(const xt::xexpression<Expression>& values) {
    if (values.derived_cast().dimension() == 0) storage_.resize(1);
    semantic::assign(values);
  }

  template <class Expression>
  result& operator=(const xt::xexpression<Expression>& values) {
    semantic::operator=(values);
    return *this;
  }

  static result from_shape(const dimensions& extents) {
    result made;
    made.allocate(extents);
    return made;
  }

  // Hands the storage over without a copy.
  template <std::size_t Rank>
  operator xt::xtensor<T, Rank>() && {
    require_rank(Rank);
    std::array<std::size_t, Rank> extents{};
    std::array<std::ptrdiff_t, Rank> steps{};
    std::copy_n(this->shape().begin(), Rank, extents.begin());
    std::copy_n(this->strides().begin(), Rank, steps.begin());
    return xt::xtensor<T, Rank>(std::move(storage_), std::move(extents), std::move(steps));
  }

  // xtensor calls this whenever a result is assigned to a container.
  template <class Destination>
  void assign_to(xt::xexpression<Destination>& destination) const {
    constexpr auto fixed_rank = xt::static_dimension<typename Destination::shape_type>::value;
    if constexpr (fixed_rank >= 0) require_rank(fixed_rank);
    xt::xexpression_assigner<expression_tag>::assign_xexpression(
        destination, static_cast<const xt::xexpression<result>&>(*this));
  }

  // Takes this shape, with the elements left for the caller to write.
  FOVEAL_NOINLINE tensor_view<T> allocate(const dimensions& extents) {
    storage_.resize(detail::element_count(extents));
    this->resize(shape_type(extents.begin(), extents.end()), true);
    return {storage_.data(), extents};
  }

 private:
  void require_rank(std::size_t wanted) const {
    if (wanted != this->dimension()) {
      detail::refuse({"the result has shape ", dimensions(this->shape()), ", of rank ",
                      this->dimension(), "; its destination has rank ", wanted});
    }
  }

  friend class xt::xcontainer<result>;
  storage_type& storage_impl() noexcept { return storage_; }
  const storage_type& storage_impl() const noexcept { return storage_; }

  storage_type storage_ = storage_type(1, T{});
};

}  // namespace foveal
