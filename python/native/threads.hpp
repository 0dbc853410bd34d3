// The one pool that all kernels run on. PyTorch's wheels load the same libgomp, so it is theirs
// too.
#pragma once

#include <algorithm>
#include <atomic>

#include <omp.h>
#include <pthread.h>

namespace native::threads {

inline constexpr int most = 1024;
inline std::atomic<int> chosen = 0;

// libgomp waits forever for threads that a fork has left behind.
inline bool forked = false;
inline void watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

inline int count() {
  const int wish = chosen;
  return forked ? 1 : std::min(wish > 0 ? wish : omp_get_max_threads(), most);
}

inline void parallel_for(void*, int workers, void (*work)(void*, int), void* job) {
#pragma omp parallel for num_threads(workers) schedule(static, 1)
  for (int number = 0; number < workers; ++number) work(job, number);
}

}  // namespace native::threads
