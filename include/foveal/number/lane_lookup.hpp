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
    exists =
        exists && at.is_even() && std::size_t(at.first) < extent && std::size_t(at.last()) < extent;
    if (!exists) return;
    offset += at.first * source.strides[axis];
    stride += at.step * source.strides[axis];
  }
};

// The offsets along one axis, as a function of the lane.
template <class T>
FOVEAL_INLINE auto offsets_along(const table_layout& source, int axis, const lane_integers<T>& at) {
  using integers = lane_integers<T>;
  const auto last = static_cast<int>(std::min<index>(source.shape[axis] - 1, greatest_integer));
  const auto capped =
      integer_lanes::on_each<T>(op::minimum{}, at.each, integers::uniform(last).each);
  const auto inside = integer_lanes::on_each<T>(op::maximum{}, capped, integers::uniform(0).each);
  return [lanes = to_array(inside), stride = source.strides[axis], uniform = at.is_uniform(),
          common = offset_along(source, axis, at.first)](int lane) {
    return uniform ? common : lanes[lane] * stride;
  };
}

template <class Lane, class Element, class... Offset>
FOVEAL_INLINE twin_of<Lane> gather(const Element* data, const Offset&... offset) {
  const auto half = [&](int first) {
    return by_lane<Lane>([&](int lane) { return data[(offset(first + lane) + ...)]; });
  };
  return {half(0), half(lane_count<Lane>)};
}

template <class Element, class... Index>
FOVEAL_INLINE Element look_up_uniform(const table<Element>& source, const Index&... indices) {
  index offset = 0;
  [[maybe_unused]] int axis = 0;
  ((offset += offset_along(source, axis++, indices.first)), ...);
  return source.data[offset];
}

template <class Lane, class Element, class... Index>
FOVEAL_INLINE twin_of<Lane> look_up_each(const table<Element>& source, const Index&... indices) {
  strided_run run;
  int axis = 0;
  (run.follow(source, axis++, indices), ...);
  if (run.exists) [[likely]] {
    const Element* first = source.data + run.offset;
    if (run.stride == 1) return load_twin<Lane>(first);
    if (run.stride == 0) return doubled(batch<Lane>(static_cast<Lane>(*first)));
    if (run.stride == -1) {
      const auto [low, high] = load_twin<Lane>(first - (panel_width<Lane> - 1));
      return {shuffled<backwards>(high, high), shuffled<backwards>(low, low)};
    }
  }
  return [&]<int... Axis>(std::integer_sequence<int, Axis...>) {
    return gather<Lane>(source.data, offsets_along(source, Axis, indices)...);
  }(std::make_integer_sequence<int, sizeof...(Index)>{});
}

}  // namespace foveal::detail
