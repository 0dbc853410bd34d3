// The one pool that all kernels run on. PyTorch's wheels load the same libgomp, and so share it.
#pragma once

#include <algorithm>
#include <atomic>
#include <thread>

#include <omp.h>

#include "pytorch.hpp"

namespace native::threads {

inline constexpr int most = 1024;
inline std::atomic<int> chosen = 0;

// After a fork, libgomp would have the surviving thread wait forever for a team that is gone.
inline std::atomic<bool> forked = false;

// With the GIL held. Forked workers already run side by side, so each takes one thread.
inline int count() {
  if (const int wish = chosen; wish > 0) return wish;
  if (const pytorch* const torch = pytorch::loaded()) torch->set_up_this_thread();
  return forked ? 1 : std::min(omp_get_max_threads(), most);
}

inline void parallel_for(void*, int workers, void (*work)(void*, int), void* job) {
  const auto run_team = [=] {
#pragma omp parallel for num_threads(workers) schedule(static, 1)
    for (int number = 0; number < workers; ++number) work(job, number);
  };
  if (forked) {
    std::thread(run_team).join();  // A new thread gets a new team.
  } else {
    run_team();
  }
}

}  // namespace native::threads
