// A call's result: allocated while the GIL is released, and then handed to NumPy or PyTorch.
#pragma once

#include <array>
#include <cstdlib>
#include <memory>

#include <nanobind/ndarray.h>
#include <sys/mman.h>

#include "foveal/core/dimensions.hpp"
#include "foveal/export/abi.h"
#include "pytorch.hpp"

namespace native {

class new_array {
 public:
  static void* allocate(void* context, DLDataType dtype, int ndim, const std::int64_t* shape) {
    auto& made = *static_cast<new_array*>(context);
    made.dtype_ = {dtype.code, dtype.bits, dtype.lanes};
    made.rank_ = ndim;
    std::size_t bytes = dtype.bits / 8;
    for (int axis = 0; axis < ndim; ++axis) bytes *= made.shape_[axis] = shape[axis];

    // glibc reuses a freed block only for a plain malloc, so the alignment is done here.
    std::size_t room = bytes + alignment;
    made.memory_.reset(std::malloc(room));
    made.data_ = made.memory_.get();
    if (made.data_ == nullptr) return nullptr;
    if (bytes >= huge) ask_for_huge_pages(made.data_, bytes);
    return std::align(alignment, bytes, made.data_, room);
  }

  // A tensor if `torch` is given.
  nb::object release(const pytorch* torch) {
    const nb::capsule owner(memory_.release(), [](void* memory) noexcept { std::free(memory); });
    if (torch == nullptr) return nb::cast(array<nb::numpy>(owner));
    return torch->tensor_from(nb::cast(array<>(owner)));
  }

 private:
  static constexpr std::size_t alignment = 64, page = 64 << 10, huge = 4 << 20;

  // As NumPy does. First touching small pages takes longer than some kernels.
  static void ask_for_huge_pages(void* data, std::size_t bytes) {
    if (std::align(page, page, data, bytes)) madvise(data, bytes, MADV_HUGEPAGE);
  }

  template <class... Framework>
  nb::ndarray<Framework...> array(nb::handle owner) const {
    return {data_, rank_, shape_.data(), owner, nullptr, dtype_, kDLCPU};
  }

  struct free_memory {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::unique_ptr<void, free_memory> memory_;
  void* data_ = nullptr;
  nb::dlpack::dtype dtype_;
  std::size_t rank_ = 0;
  std::array<std::size_t, foveal::dimensions::max_rank> shape_{};
};

}  // namespace native
