// A Python value as a DLPack tensor, for the length of one call.
#pragma once

#include <cstdint>

#include <nanobind/ndarray.h>

#include "foveal/export/dtype.hpp"
#include "pytorch.hpp"

namespace native {

enum class access : bool { read, write };

// It must stay where it is once it holds a value.
class borrowed {
 public:
  DLTensor borrow(nb::handle value, const char* name, access wanted = access::read) {
    if (wanted == access::read) {
      if (PyBool_Check(value.ptr())) return scalar(number_.truth = value.is(Py_True));
      if (PyFloat_Check(value.ptr())) return scalar(number_.real = PyFloat_AS_DOUBLE(value.ptr()));
      if (nb::try_cast(value, number_.integer, false)) return scalar(number_.integer);
    }
    if (!hold(value, wanted)) {
      // Python repairs what it can, and words the error for the rest.
      const nb::module_ arrays = nb::module_::import_("foveal._arrays");
      if (wanted == access::write || !hold(arrays.attr("repaired")(name, value), wanted)) {
        arrays.attr("refuse")(name, value, wanted == access::write);
      }
    }
    const auto dtype = array_.dtype();
    return {const_cast<void*>(array_.data()),
            {kDLCPU, 0},
            static_cast<int>(array_.ndim()),
            {dtype.code, dtype.bits, dtype.lanes},
            const_cast<std::int64_t*>(array_.shape_ptr()),
            const_cast<std::int64_t*>(array_.stride_ptr()),
            0};
  }

 private:
  template <class T>
  static DLTensor scalar(T& number) {
    return {&number, {kDLCPU, 0}, 0, foveal::detail::dtype_of<T>, nullptr, nullptr, 0};
  }

  bool hold(nb::handle value, access wanted) {
    const pytorch* const torch = pytorch::owner_of(value);
    const nb::object source = torch != nullptr ? torch->capsule_of(value) : nb::borrow(value);
    if (source.is_none()) return false;
    if (nb::ndarray<> writable; wanted == access::write) {
      if (!nb::try_cast(source, writable, false)) return false;
      array_ = nb::ndarray<nb::ro>(writable);
    } else if (!nb::try_cast(source, array_, false)) {
      return false;
    }
    const auto address = reinterpret_cast<std::uintptr_t>(array_.data());
    const bool aligned = array_.size() == 0 || (address & (array_.itemsize() - 1) & 7) == 0;
    return array_.device_type() == kDLCPU && aligned;
  }

  nb::ndarray<nb::ro> array_;
  union {
    bool truth;
    int integer;
    double real;
  } number_{};
};

}  // namespace native
