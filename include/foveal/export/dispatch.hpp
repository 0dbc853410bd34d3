// Picks one of a kernel's builds for this processor. It is compiled for the oldest of them, and
// uses no inline function that a wider build could supply in its place.
#pragma once

#include <cstdlib>
#include <cstring>

#include "foveal/export/status.hpp"

namespace foveal::detail {
namespace {  // NOLINT(misc-anonymous-namespace-in-header,misc-definitions-in-headers)

using initializer = void (*)();

struct kernel_build {
  const char* instruction_set;
  bool runs_here;
  const foveal_kernel* functions;
  // The constructors of its globals hold its instructions too, so only the chosen build's are run.
  const initializer* first_initializer;
  const initializer* end_initializer;
};

class dispatcher {
 public:
  // The widest build comes first.
  template <std::size_t Count>
  explicit dispatcher(const kernel_build (&builds)[Count]) {
    const char* const wish = std::getenv("FOVEAL_INSTRUCTION_SET");
    const bool wished = wish != nullptr && *wish != '\0';
    for (const kernel_build& build : builds) {
      if (!build.runs_here || (wished && std::strcmp(wish, build.instruction_set) != 0)) continue;
      chosen_ = build;
      status_ = status_of(&failure_, [&] {
        for (const auto* at = build.first_initializer; at != build.end_initializer; ++at) (*at)();
      });
      return;
    }
    append("foveal: ", wished ? "FOVEAL_INSTRUCTION_SET is " : "no build fits this processor");
    append(wished ? wish : "", "; the kernel was built for");
    for (const kernel_build& build : builds) {
      append(&build == builds ? " " : ", ", build.instruction_set);
      append(build.runs_here ? "" : " (which this processor lacks)", "");
    }
  }

  template <class Function, class Argument>
  foveal_status call(Function foveal_kernel::* function, Argument argument,
                     foveal_message* message) const {
    if (status_ == FOVEAL_OK) return (chosen_.functions->*function)(argument, message);
    if (message != nullptr) *message = failure_;
    return status_;
  }

  foveal_status describe(foveal_description* description, foveal_message* message) const {
    const foveal_status status = call(&foveal_kernel::describe, description, message);
    if (status == FOVEAL_OK) description->instruction_set = chosen_.instruction_set;
    return status;
  }

  void release_scratch() const {
    if (status_ == FOVEAL_OK) chosen_.functions->release_scratch();
  }

 private:
  void append(const char* first, const char* second) {
    const std::size_t used = std::strlen(failure_.text);
    std::snprintf(failure_.text + used, sizeof failure_.text - used, "%s%s", first, second);
  }

  kernel_build chosen_{};
  foveal_status status_ = FOVEAL_FAILED;
  foveal_message failure_{};
};

}  // namespace
}  // namespace foveal::detail
