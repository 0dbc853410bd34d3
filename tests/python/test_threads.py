"""The GIL, the thread count, forks, and the pool that is shared with PyTorch."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import foveal
import numpy as np
import pytest

PRELUDE = """
import os, numpy
x = numpy.ones((4, 256, 64), numpy.float32)
def threads(): return len(os.listdir("/proc/self/task"))
"""


def output_of(program):
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PRELUDE + program]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).split()


def test_the_gil_is_released():
    x, out = np.ones((8, 2048, 64), np.float32), np.zeros((8, 2048, 64), np.float32)
    ends = out[::7, 0, 0]
    worker = threading.Thread(
        target=lambda: [foveal.attention(x, x, x * n, out=out) for n in range(20)]
    )
    worker.start()
    half_written = False
    while worker.is_alive() and not half_written:
        first, last = ends.tolist()
        half_written = abs(first - last) > 0.5
    worker.join()
    assert half_written


def test_calls_from_several_threads(causal, normal):
    inputs = [normal(2, length, 32) for length in range(60, 124)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(lambda x: causal(x, x, x), inputs), strict=True):
            np.testing.assert_array_equal(found, causal(x, x, x))


def test_the_thread_count_is_settable():
    assert output_of("""
import foveal
for count in 1, None, 5:
    foveal.set_num_threads(count)
    foveal.attention(x, x, x)
    print(foveal.get_num_threads(), threads())
""") == ["1", "1", "2", "2", "5", "5"]
    with pytest.raises(foveal.InputError, match="thread count is 0"):
        foveal.set_num_threads(0)


@pytest.mark.usefixtures("causal")
@pytest.mark.parametrize("imports", ["torch, foveal", "foveal, torch"])
def test_pytorchs_threads_are_reused(imports):
    assert output_of(f"""
import {imports}
kernel = foveal.compile("weight(causal) | aggregate()")
torch.set_num_threads(3)
torch.ones(1 << 20).exp()
before = threads()
foveal.attention(x, x, x), kernel(x, x, x)
print(foveal.get_num_threads(), threads() - before)
""") == ["3", "0"]


def test_a_new_thread_follows_pytorchs_count():
    program = """
import foveal, threading, torch
torch.set_num_threads(1)
threading.Thread(target=lambda: print(foveal.get_num_threads())).start()
"""
    assert output_of(program) == ["1"]


@pytest.mark.parametrize("parent", ["work(None)", "import torch; torch.ones(1 << 20).exp()"])
def test_a_forked_worker(parent):
    program = f"""
import multiprocessing
def work(count):
    import foveal
    foveal.set_num_threads(count)
    return foveal.get_num_threads() * round(foveal.attention(x, x, x).mean())
{parent}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(work, [None, 2]))
"""
    assert output_of(program) == ["1", "2"]
