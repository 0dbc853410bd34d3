// Tensors and calls as a C program makes them. Nothing here includes Foveal's C++.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <layer.h>
#include <variant.h>

namespace arguments {

using extents = std::vector<std::int64_t>;

class tensor {
 public:
  // Holds next() in row-major order. A gap leaves room between the elements.
  template <class T>
  static tensor of(const extents& shape, const std::function<double()>& next, int gap = 0) {
    tensor made;
    made.shape_ = made.strides_ = shape;
    std::int64_t size = 1 + gap;
    for (auto axis = shape.size(); axis-- > 0; size *= shape[axis]) made.strides_[axis] = size;
    const auto storage = std::make_shared<T[]>(size + 1);
    for (std::int64_t at = 0; at < size; at += 1 + gap) storage[at + 1] = static_cast<T>(next());
    made.storage_ = storage;
    made.dtype_ = {std::same_as<T, bool>    ? kDLBool
                   : std::floating_point<T> ? kDLFloat
                   : std::is_signed_v<T>    ? kDLInt
                                            : kDLUInt,
                   8 * sizeof(T), 1};
    made.values = [=] {
      std::vector<double> found;
      for (std::int64_t at = 0; at < size; at += 1 + gap) found.push_back(storage[at + 1]);
      return found;
    };
    return made;
  }

  template <class T>
  static tensor filled(const extents& shape, double value) {
    return of<T>(shape, [=] { return value; });
  }

  // The elements start one past the pointer, to exercise byte_offset.
  DLTensor view() {
    return {storage_.get(),  {kDLCPU, 0},   static_cast<int>(shape_.size()),
            dtype_,          shape_.data(), strides_.data(),
            dtype_.bits / 8U};
  }

  std::function<std::vector<double>()> values;

 private:
  std::shared_ptr<void> storage_;
  DLDataType dtype_{};
  extents shape_, strides_;
};

using function = foveal_status (*)(const foveal_call*, foveal_message*);

struct call {
  std::vector<DLTensor> tensors;
  std::vector<foveal_argument> named;
  foveal_call options{};

  DLTensor keep(const tensor& given) {
    return kept_.emplace_back(std::make_shared<tensor>(given))->view();
  }
  void add(const tensor& given) { tensors.push_back(keep(given)); }

  void set(const char* name, const tensor& given) {
    std::erase_if(named, [&](const foveal_argument& old) { return std::string(old.name) == name; });
    named.push_back({name, keep(given)});
  }

  // The message, which is empty exactly if the status is FOVEAL_OK.
  std::string run(function entry, const DLTensor* output) {
    options.tensors = tensors.data(), options.tensor_count = tensors.size();
    options.named = named.data(), options.named_count = named.size();
    options.output = output;
    foveal_message message{"unset"};
    status = entry(&options, &message);
    return (status == FOVEAL_OK) == (message.text[0] == '\0') ? message.text : "inconsistent";
  }

  std::string run(function entry, tensor& output) {
    const DLTensor view = output.view();
    return run(entry, &view);
  }

  foveal_status status = FOVEAL_FAILED;

 private:
  std::vector<std::shared_ptr<tensor>> kept_;
};

// Two keys of one head with equal scores, whose values are 2 and 4.
inline call simplest_call() {
  call made;
  made.add(tensor::filled<float>({2, 2}, 0));
  made.add(tensor::filled<float>({2, 2}, 0));
  made.add(tensor::of<float>({2, 1}, [value = 0]() mutable { return value += 2; }));
  made.set("base", tensor::filled<int>({}, 100));
  made.set("slopes", tensor::filled<float>({1}, 0));
  made.set("doc", tensor::filled<int>({2}, 0));
  made.set("live", tensor::filled<bool>({}, 1));
  made.set("bias", tensor::filled<float>({}, 0));
  return made;
}

}  // namespace arguments
