// A call from C. What the compiler checks of a call from C++ is checked here at run time.
#pragma once

#include <cstring>
#include <optional>

#include "foveal/export/foreign_tensor.hpp"
#include "foveal/run/pipeline.hpp"

namespace foveal::detail {

class foreign_call {
 public:
  FOVEAL_NOINLINE foreign_call(const foveal_call* given, const foveal_description& signature)
      : given_(checked(given)), signature_(signature) {
    check_tensor_count();
    check_dtypes();
    check_names();
    wishes_.max_threads = given_.max_threads;
    if (given_.parallel_for != nullptr) wishes_.executor = host_threads{&given_};
  }

  DLDataType dtype() const { return given_.tensors[0].dtype; }

  // The last one given stands for those left out.
  foreign_tensor tensor(std::size_t number) const {
    const std::size_t at = std::min(number, given_.tensor_count - 1);
    return {given_.tensors[at], signature_.tensor_names[at]};
  }

  FOVEAL_NOINLINE foreign_tensor named(const char* name) const { return {find(name)->tensor, name}; }

  FOVEAL_NOINLINE void set_options(call_state& call) const {
    check_schedule(*(call.wishes = &wishes_));
    for (const bool query : {true, false}) {
      const char* const name = offset_names[query];
      if (find(name) == nullptr) continue;
      (query ? call.starts.query : call.starts.key) =
          call.offset_list(named(name).as<int>(call.space), name);
    }
  }

  // The `allocate` that hands the last step the caller's output, or asks the caller for one.
  template <class T>
  auto destination(call_state& call) const {
    std::optional<decltype(write_into(tensor_view<T>(), call))> into;
    if (given_.output != nullptr) {
      const foreign_tensor output(*given_.output, "the output");
      if (!output.holds<T>()) output.refuse_dtype(dtype_name(dtype_of<T>));
      into.emplace(write_into(output.in_place<T>(), call));
    }
    return [this, into](const dimensions& shape) {
      return into ? (*into)(shape) : tensor_view(static_cast<T*>(allocate(dtype_of<T>, shape)), shape);
    };
  }

 private:
  static constexpr const char* offset_names[] = {"key_offset", "query_offset"};

  struct host_threads {
    const foveal_call* call;

    void operator()(int count, const std::function<void(int)>& work) const {
      using job = const std::function<void(int)>;
      call->parallel_for(call->context, count,
                         [](void* erased, int number) { (*static_cast<job*>(erased))(number); },
                         const_cast<std::function<void(int)>*>(&work));
    }
  };

  static const foveal_call& checked(const foveal_call* call) {
    if (call == nullptr) refuse({"the call is null; expected a foveal_call"});
    if ((call->tensor_count > 0 && call->tensors == nullptr) ||
        (call->named_count > 0 && call->named == nullptr)) {
      refuse({"the call's tensors or named is null; expected as many entries as its count says"});
    }
    if (call->output == nullptr && call->allocate == nullptr) {
      refuse({"the call's output is null; expected a tensor, or an allocate function"});
    }
    return *call;
  }

  void check_tensor_count() const {
    const std::size_t count = given_.tensor_count;
    if (count < signature_.least_tensors) {
      refuse({"the call lacks ", signature_.tensor_names[count], "; expected ",
              signature_.least_tensors, " tensors by position, not ", count});
    }
    if (count > signature_.most_tensors) {
      refuse({"the call has ", count, " tensors by position; expected at most ",
              signature_.most_tensors, ", and the rest by name"});
    }
  }

  void check_dtypes() const {
    if (!same(dtype(), dtype_of<float>) && !same(dtype(), dtype_of<double>)) {
      tensor(0).refuse_dtype("float32 or float64");
    }
    for (std::size_t number = 1; number < given_.tensor_count; ++number) {
      if (same(given_.tensors[number].dtype, dtype())) continue;
      tensor(number).refuse_dtype(sentence({dtype_name(dtype()), ", that of ", signature_.tensor_names[0]}));
    }
  }

  void check_names() const {
    for (const foveal_argument& argument : std::span(given_.named, given_.named_count)) {
      if (argument.name == nullptr) refuse({"a named argument has a null name"});
      if (!is_known(argument.name)) refuse_name(argument.name);
      if (find(argument.name) != &argument) refuse({"the call gives ", argument.name, " twice"});
    }
    for (const foveal_input& input : inputs()) {
      if (find(input.name) == nullptr) refuse({"the call lacks the named input ", input.name});
    }
  }

  bool is_known(const char* name) const {
    bool known = false;
    for (const foveal_input& input : inputs()) known = known || std::strcmp(input.name, name) == 0;
    for (const char* offset : offset_names) known = known || std::strcmp(offset, name) == 0;
    return known;
  }

  [[noreturn]] FOVEAL_COLD void refuse_name(const char* name) const {
    std::string known;
    for (const foveal_input& input : inputs()) known += sentence({input.name, ", "});
    refuse({"the kernel has no input named ", name, "; expected ", known, "query_offset or key_offset"});
  }

  FOVEAL_NOINLINE const foveal_argument* find(const char* name) const {
    for (const foveal_argument& argument : std::span(given_.named, given_.named_count)) {
      if (std::strcmp(argument.name, name) == 0) return &argument;
    }
    return nullptr;
  }

  FOVEAL_NOINLINE void* allocate(DLDataType dtype, const dimensions& shape) const {
    const bool empty = element_count(shape, "the output") == 0;
    std::array<std::int64_t, dimensions::max_rank> extents{};
    std::copy(shape.begin(), shape.end(), extents.begin());
    void* const room = given_.allocate(given_.context, dtype, shape.rank(), extents.data());
    if (room == nullptr && !empty) throw std::bad_alloc();
    return room;
  }

  std::span<const foveal_input> inputs() const { return {signature_.inputs, signature_.input_count}; }

  const foveal_call& given_;
  const foveal_description& signature_;
  schedule wishes_;
};

// The keywords of a foreign call that computes in T.
template <class T>
struct foreign_keywords {
  struct named_tensor : foreign_tensor {
    using value_type = T;  // What projection weights are read as.
  };

  const foreign_call& given;

  void set_options(call_state& call) const { given.set_options(call); }

  template <fixed_string Name, kind Kind>
  named_tensor operator[](named_input<Name, Kind>) const {
    return {given.named(Name.letters)};
  }
};

}  // namespace foveal::detail
