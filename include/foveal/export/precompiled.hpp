// The functions that no lambda changes. The Python package holds them compiled, so that
// foveal.compile is left with little more than the lambdas.
#pragma once

#include "foveal/export/exported.hpp"

// Defined empty by the one file that compiles them.
#ifndef FOVEAL_ELSEWHERE
#define FOVEAL_ELSEWHERE extern
#endif

#define FOVEAL_FOR_PRECISION(T)                                                                   \
  FOVEAL_ELSEWHERE template void run_scheduled(const fused_problem<T, softmax_monoid>&,           \
                                               const schedule&);                                  \
  FOVEAL_ELSEWHERE template void run_scheduled(const projection_problem<T, T>&, const schedule&); \
  FOVEAL_ELSEWHERE template geometry head_views<T>::shape(offsets) const;                         \
  FOVEAL_ELSEWHERE template class angle_table<T>;                                                 \
  FOVEAL_ELSEWHERE template class foreign_call<T>;

#define FOVEAL_FOR_ELEMENT(T)                                                                      \
  FOVEAL_ELSEWHERE template tensor_view<const T> borrow_foreign(const DLTensor&, std::string_view, \
                                                                call_state&);

namespace foveal::detail {

FOVEAL_FOR_PRECISION(float)
FOVEAL_FOR_PRECISION(double)
FOVEAL_FOR_ELEMENT(bool)
FOVEAL_FOR_ELEMENT(int)
FOVEAL_FOR_ELEMENT(float)
FOVEAL_FOR_ELEMENT(double)

}  // namespace foveal::detail
