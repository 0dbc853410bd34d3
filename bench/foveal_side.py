"""Calls the variants of variants.cpp on NumPy arrays."""

import ctypes
import os
import weakref
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.rows import Case, Contender, aligned

Extents = ctypes.POINTER(ctypes.c_int64)


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", Extents),
        ("strides", Extents),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.environ["FOVEAL_BENCH_LIBRARY"])
    loaded.foveal_prepare.restype = ctypes.c_void_p
    loaded.foveal_run.restype = None
    loaded.multiply_add.restype = ctypes.c_double
    loaded.read_all.restype = ctypes.c_float
    return loaded


def describe(array: NDArray[Any]) -> Array:
    extents = ctypes.c_int64 * array.ndim
    strides = (stride // array.itemsize for stride in array.strides)
    return Array(array.ctypes.data, array.ndim, extents(*array.shape), extents(*strides))


def inputs(case: Case) -> tuple[list[NDArray[Any]], dict[str, NDArray[Any]]]:
    """Those given by position, and the named ones."""
    variant = case.row.variant
    if variant == "layer":
        maps = zip("qkvo", case.weights, case.biases, strict=True)
        return [case.x], {f"{kind}{to}": a for to, w, b in maps for kind, a in (("w", w), ("b", b))}
    named = {"alibi": "slopes", "documents": "doc", "table": "table", "bias": "bias"}.get(variant)
    return [case.q, case.k, case.v], {named: getattr(case, named)} if named else {}


def foveal(case: Case, *, as_lambda: bool = False, exact: bool = False) -> Contender | None:
    """The fused kernel, or with `exact` the reference. None if the variant has no lambda twin."""
    tensors, named = inputs(case)
    given = [*tensors, *named.values()]
    out: NDArray[Any] = np.empty(given[0].shape) if exact else aligned(given[0])
    arrays = (Array * (len(given) + 1))(*map(describe, (out, *given)))
    name = case.row.variant + (" lambda" if as_lambda else "")
    job = ctypes.c_void_p(
        library().foveal_prepare(name.encode(), arrays, ctypes.c_size_t(len(arrays)), exact)
    )
    if not job:
        return None
    run = partial(library().foveal_run, job)
    weakref.finalize(run, lambda *_borrowed: library().foveal_release(job), out, given)

    def result() -> NDArray[Any]:
        run()
        return out

    return Contender("Foveal, as lambdas" if as_lambda else "Foveal", run, result)
