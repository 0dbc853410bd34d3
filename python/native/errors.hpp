// Raises a kernel's status as a Python exception.
#pragma once

#include <nanobind/nanobind.h>

#include "foveal/export/abi.h"

namespace native {

namespace nb = nanobind;

inline void check(foveal_status status, const foveal_message& message) {
  if (status == FOVEAL_OK) return;
  const nb::object type =
      status == FOVEAL_BAD_INPUT
          ? nb::module_::import_("foveal._errors").attr("InputError")
          : nb::borrow(status == FOVEAL_OUT_OF_MEMORY ? PyExc_MemoryError : PyExc_RuntimeError);
  PyErr_Format(type.ptr(), "%s", message.text);
  throw nb::python_error();
}

}  // namespace native
