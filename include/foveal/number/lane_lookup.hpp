// Table lookups in SIMD lanes: a broadcast if possible, else a load, and a gather last.
// An index outside the table reads some element inside it.
#pragma once

#include <algorithm>
#include <array>

#include "foveal/number/lane_integers.hpp"
#include "foveal/number/table.hpp"

namespace foveal::detail {

FOVEAL_INLINE index offset_along(const table_layout& source, int axis, index at) {
  return std::max<index>(std::min(at, source.shape[axis] - 1), 0) * source.strides[axis];
}

// Where the lanes of a lookup lie, if they are evenly spaced and all inside the table.
struct strided_run {
  index offset = 0;
  index stride = 0;
  bool exists = true;

  template <class T>
  FOVEAL_INLINE void follow(const table_layout& source, int axis, const lane_integers<T>& at) {
    if (at.is_uniform()) {
      offset += offset_along(source, axis, at.first);
      return;
    }
    const auto extent = static_cast<std::size_t>(source.shape[axis]);
    exists = exists && at.is_even() && std::size_t(at.first) < extent && std::size_t(at.last()) < extent;
    if (!exists) return;
    offset += at.first * source.strides[axis];
    stride += at.step * source.strides[axis];
  }
};

// The offsets along one axis, lane by lane.
template <class T>
FOVEAL_INLINE auto offsets_along(const table_layout& source, int axis, const lane_integers<T>& at) {
  using word = typename lane_integers<T>::word;
  const auto last = static_cast<word>(std::min<index>(source.shape[axis] - 1, greatest_integer));
  const auto inside = to_array(xsimd::max(xsimd::min(at.each, batch<word>(last)), batch<word>(0)));
  const index stride = source.strides[axis], common = offset_along(source, axis, at.first);
  return [=, uniform = at.is_uniform()](int lane) { return uniform ? common : inside[lane] * stride; };
}

template <class Lane, class Element, class... Index>
FOVEAL_INLINE batch<Lane> gather(const table<Element>& source, const Index&... indices) {
  return [&]<int... Axis>(std::integer_sequence<int, Axis...>) {
    return [&](const auto&... offset) {
      return by_lane<Lane>([&](int lane) { return source.data[(offset(lane) + ...)]; });
    }(offsets_along(source, Axis, indices)...);
  }(std::make_integer_sequence<int, sizeof...(Index)>{});
}

template <class Element, class... Index>
FOVEAL_INLINE Element look_up_uniform(const table<Element>& source, const Index&... indices) {
  index offset = 0;
  [[maybe_unused]] int axis = 0;
  ((offset += offset_along(source, axis++, indices.first)), ...);
  return source.data[offset];
}

template <class Lane, class Element, class... Index>
FOVEAL_INLINE batch<Lane> look_up_each(const table<Element>& source, const Index&... indices) {
  strided_run run;
  int axis = 0;
  (run.follow(source, axis++, indices), ...);
  if (!run.exists) return gather<Lane>(source, indices...);
  const Element* first = source.data + run.offset;
  if (run.stride == 1) return load_as<Lane>(first);
  if (run.stride == -1) {
    const batch<Lane> ascending = load_as<Lane>(first - (lane_count<Lane> - 1));
    return shuffled<backwards>(ascending, ascending);
  }
  if (run.stride == 0) return batch<Lane>(static_cast<Lane>(*first));
  return by_lane<Lane>([&](int lane) { return first[lane * run.stride]; });
}

}  // namespace foveal::detail
