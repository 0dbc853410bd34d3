// Turns exceptions into a status and a message, so that none crosses the C boundary.
#pragma once

#include <cstdio>
#include <new>
#include <stdexcept>

#include "foveal/export/abi.h"

namespace foveal::detail {

// Inlined, so that the dispatcher shares no code with files built for other instruction sets.
[[gnu::always_inline]] inline foveal_status status_of(foveal_message* message, const auto& work) {
  const auto report = [=](foveal_status status, const char* text) {
    if (message != nullptr) std::snprintf(message->text, sizeof message->text, "%s", text);
    return status;
  };
  try {
    work();
    if (message != nullptr) message->text[0] = '\0';
    return FOVEAL_OK;
  } catch (const std::invalid_argument& failure) {
    return report(FOVEAL_BAD_INPUT, failure.what());
  } catch (const std::bad_alloc&) {
    return report(FOVEAL_OUT_OF_MEMORY, "foveal: there is not enough memory for this call");
  } catch (const std::exception& failure) {
    return report(FOVEAL_FAILED, failure.what());
  } catch (...) {
    return report(FOVEAL_FAILED, "foveal: the kernel's own code threw an exception");
  }
}

}  // namespace foveal::detail
