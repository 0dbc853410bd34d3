// PyTorch's tensors, without importing PyTorch for those who do not use it.
#pragma once

#include <nanobind/nanobind.h>

namespace native {

namespace nb = nanobind;

// Its handles are never released, as statics outlive the interpreter.
class pytorch {
 public:
  // Null unless the value is a tensor.
  static const pytorch* owner_of(nb::handle value) {
    static const pytorch* loaded = nullptr;
    static const nb::handle name = nb::str("torch").release();
    if (loaded == nullptr) {
      const nb::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), name.ptr());
      if (!torch || !nb::hasattr(torch, "Tensor")) return nullptr;
      loaded = new pytorch(torch);
    }
    return PyObject_TypeCheck(value.ptr(), loaded->type_) ? loaded : nullptr;
  }

  // None for a tensor that is more than its memory. Tensor.__dlpack__ takes several microseconds.
  nb::object capsule_of(nb::handle tensor) const try {
    const bool plain = !(tensor.attr(requires_grad_).is(Py_True) && grad_enabled_().is(Py_True)) &&
                       !tensor.attr(is_neg_)().is(Py_True);
    return plain ? to_dlpack_(tensor) : nb::none();
  } catch (const nb::python_error&) {
    return nb::none();
  }

  nb::object tensor_from(nb::handle capsule) const { return from_dlpack_(capsule); }

  // Lets autograd notice that a tensor it saved has changed.
  void mark_written(nb::handle tensor) const { increment_version_(tensor); }

 private:
  static nb::handle kept(const char* module, const char* name) {
    return nb::object(nb::module_::import_(module).attr(name)).release();
  }

  explicit pytorch(nb::handle torch)
      : type_(reinterpret_cast<PyTypeObject*>(nb::getattr(torch, "Tensor").release().ptr())) {}

  PyTypeObject* type_;
  nb::handle to_dlpack_ = kept("torch.utils.dlpack", "to_dlpack");
  nb::handle from_dlpack_ = kept("torch.utils.dlpack", "from_dlpack");
  nb::handle grad_enabled_ = kept("torch", "is_grad_enabled");
  nb::handle increment_version_ = kept("torch.autograd.graph", "increment_version");
  nb::handle requires_grad_ = PyUnicode_InternFromString("requires_grad");
  nb::handle is_neg_ = PyUnicode_InternFromString("is_neg");
};

}  // namespace native
