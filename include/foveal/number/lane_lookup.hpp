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

// Indices that went through abs or clamp are still regular nearly everywhere.
template <class T>
FOVEAL_INLINE lane_integers<T> with_regularity_found(const lane_integers<T>& at) {
  if (at.regular) return at;
  using word = typename lane_integers<T>::word;
  const auto first = static_cast<int>(to_array(at.each)[0]);
  const auto from_first = at.wrapping(op::subtract{}, at.each, batch<word>(first));
  if (xsimd::all(from_first == lane_numbers<word>())) return {at.each, first, 1, true};
  if (xsimd::all(from_first == -lane_numbers<word>())) return {at.each, first, -1, true};
  return {at.each, first, 0, xsimd::all(from_first == batch<word>(0))};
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
    const index last = at.first + index{at.step} * (lane_count<T> - 1);
    const auto extent = static_cast<std::size_t>(source.shape[axis]);
    exists = exists && at.regular && std::size_t(at.first) < extent && std::size_t(last) < extent;
    if (!exists) return;
    offset += at.first * source.strides[axis];
    stride += at.step * source.strides[axis];
  }
};

template <class Lane, class Element, class... Word>
FOVEAL_INLINE batch<Lane> gather(const table<Element>& source, batch<Word>... indices) {
  using word = xsimd::as_integer_t<Lane>;
  const std::array<std::array<word, lane_count<word>>, sizeof...(Word)> at{to_array(indices)...};
  std::array<Lane, lane_count<Lane>> found;
  for (int lane = 0; lane < lane_count<Lane>; ++lane) {
    index offset = 0;
    FOVEAL_UNROLL
    for (int axis = 0; axis < int{sizeof...(Word)}; ++axis) {
      offset += offset_along(source, axis, at[axis][lane]);
    }
    found[lane] = source.data[offset];
  }
  return load(found.data());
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
  (run.follow(source, axis++, with_regularity_found(indices)), ...);
  if (!run.exists) [[unlikely]] {
    return gather<Lane>(source, indices.each...);
  }
  const Element* first = source.data + run.offset;
  if (run.stride == 1) return by_lane<Lane>([&](int lane) { return first[lane]; });
  if (run.stride == -1) return by_lane<Lane>([&](int lane) { return first[-lane]; });
  if (run.stride == 0) return batch<Lane>(static_cast<Lane>(*first));
  return by_lane<Lane>([&](int lane) { return first[lane * run.stride]; });
}

}  // namespace foveal::detail
