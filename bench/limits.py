"""The machine's limits, from many short runs on all threads."""

import ctypes
import statistics
import time
from collections.abc import Callable

import numpy as np

from bench.foveal_side import library
from bench.rows import aligned


def rates(work: Callable[[], float], runs: int) -> list[float]:
    found = []
    for _ in range(runs):
        start = time.perf_counter()
        amount = work()
        found.append(amount / (time.perf_counter() - start))
    return found


def flops_per_second() -> float:
    arguments = ctypes.c_size_t(5_000_000), ctypes.c_float(1e-3), ctypes.byref(ctypes.c_float())
    return max(rates(lambda: library().multiply_add(*arguments), 100))


def bytes_per_second(size: int) -> float:
    """Reading `size` bytes again and again, so with whatever help the caches give at that size."""
    data = aligned(np.ones(size // 4, np.float32))

    def read() -> float:
        library().read_all(ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.size))
        return data.nbytes

    return statistics.median(rates(read, 41))
