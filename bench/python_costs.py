"""Measures foveal.compile, what a Python call adds, and sharing a process with PyTorch."""

import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial

import foveal
import numpy as np
import torch

from bench.foveal_side import foveal as header_only
from bench.foveal_side import library
from bench.rows import Case, Row
from bench.timing import calls_for, paired_seconds

CAUSAL = "weight(causal) | aggregate()"
README = """weight(softcap(30),
  modify([](auto score, auto at, auto slope) {
    return score - slope(at.head) * abs(at.query - at.key);
  }, input<"slopes">),
  causal && mask([](auto at, auto doc) { return doc(at.query) == doc(at.key); }, input<"doc", int>))
  | aggregate()"""


def compile_times(name: str, source: str) -> None:
    cold, cached = [], []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as os.environ["FOVEAL_CACHE_DIR"]:
            cold.append(timeit.timeit(partial(foveal.compile, source), number=1))
            cached.append(timeit.timeit(partial(foveal.compile, source), number=1))
    del os.environ["FOVEAL_CACHE_DIR"]
    print(
        f"Compiling {name}: {statistics.median(cold):.1f} s cold, "
        f"{statistics.median(cached) * 1e3:.0f} ms from the cache"
    )


def call_overheads() -> None:
    """On one pair, less the same call in C++."""
    case = Case(Row("", "causal", 1, 1, 1, 1, 1, 8))
    in_cpp = header_only(case)
    assert in_cpp is not None
    causal, readme = foveal.compile(CAUSAL), foveal.compile(README)
    calls: dict[str, Callable[[], object]] = {"C++": in_cpp.run, "ctypes": library().foveal_nothing}
    for family, convert in ("NumPy", np.asarray), ("PyTorch", torch.from_numpy):
        x, slopes, doc = map(convert, (case.q, case.slopes, case.doc.astype(np.int64)))
        calls[f"{family}, causal"] = partial(causal, x, x, x)
        calls[f"{family}, two named inputs"] = partial(readme, x, x, x, slopes=slopes, doc=doc)
        calls[f"{family}, attention()"] = partial(foveal.attention, x, x, x, causal=True)
    repeats = {name: partial(timeit.timeit, call, number=1000) for name, call in calls.items()}
    micros = {name: statistics.median(t) * 1e3 for name, t in paired_seconds(repeats, 6).items()}
    kernel = micros.pop("C++") - micros.pop("ctypes")
    print(f"A call on one pair takes {kernel:.1f} µs in C++. Python adds, in µs:")
    print(*(f"  {name}: {total - kernel:.1f}" for name, total in micros.items()), sep="\n")


def beside_pytorch() -> None:
    """With two pools, each would spin through the other's turn."""
    x, weights = torch.randn(1, 8, 256, 64), torch.randn(64, 256)
    theirs, ours = partial(torch.matmul, x, weights), partial(foveal.attention, x, x, x)
    ratios = []
    for _ in range(20):
        apart = sum(statistics.median(calls_for(0.1, call)) for call in (theirs, ours))
        ratios.append(statistics.median(calls_for(0.1, lambda: (theirs(), ours()))) / apart)
    print(
        f"Alternating with torch.matmul takes {statistics.median(ratios):.2f} times the two apart"
    )


compile_times("the causal kernel", CAUSAL)
compile_times("the README's variant", README)
call_overheads()
beside_pytorch()
