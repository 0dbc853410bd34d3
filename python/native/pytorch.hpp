// PyTorch's tensors, without importing PyTorch for those who do not use it.
#pragma once

#include <nanobind/nanobind.h>

#include "foveal/export/abi.h"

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
      loaded = new pytorch;
    }
    return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(loaded->type_.ptr()))
               ? loaded
               : nullptr;
  }

  // Whether the tensor is more than its memory.
  bool is_special(nb::handle tensor) const {
    return (tensor.attr(requires_grad_).is(Py_True) && grad_enabled_().is(Py_True)) ||
           tensor.attr(is_neg_)().is(Py_True);
  }

  // Through DLPack's table of C functions, as Tensor.__dlpack__ takes several microseconds.
  bool describe(nb::handle tensor, DLTensor& described) const {
    if (exchange_ == nullptr) return false;
    const bool done = exchange_->dltensor_from_py_object_no_sync(tensor.ptr(), &described) == 0;
    if (!done) PyErr_Clear();
    return done;
  }

  bool has_exchange() const { return exchange_ != nullptr; }

  nb::object adopt(DLManagedTensorVersioned* owned) const {
    void* made = nullptr;
    if (exchange_->managed_tensor_to_py_object_no_sync(owned, &made) != 0) throw nb::python_error();
    return nb::steal(static_cast<PyObject*>(made));
  }

  nb::object from_numpy(nb::handle array) const { return from_numpy_(array); }

  // Lets autograd notice that a tensor it saved has changed.
  void mark_written(nb::handle tensor) const { increment_version_(tensor); }

 private:
  static nb::handle kept(const char* module, const char* name) {
    return nb::object(nb::module_::import_(module).attr(name)).release();
  }

  // Null for an older PyTorch.
  static const DLPackExchangeAPI* exchange_of(nb::handle type) {
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
    const auto* const table =
        static_cast<const DLPackExchangeAPI*>(nb::borrow<nb::capsule>(capsule).data());
    const bool fits = table->header.version.major == DLPACK_MAJOR_VERSION;
    return fits && table->dltensor_from_py_object_no_sync != nullptr ? table : nullptr;
  }

  nb::handle type_ = kept("torch", "Tensor");
  const DLPackExchangeAPI* exchange_ = exchange_of(type_);
  nb::handle from_numpy_ = kept("torch", "from_numpy");
  nb::handle grad_enabled_ = kept("torch", "is_grad_enabled");
  nb::handle increment_version_ = kept("torch.autograd.graph", "increment_version");
  nb::handle requires_grad_ = PyUnicode_InternFromString("requires_grad");
  nb::handle is_neg_ = PyUnicode_InternFromString("is_neg");
};

}  // namespace native
