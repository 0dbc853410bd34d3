"""ggml: flash_attn_ext on the CPU backend."""

import ctypes
import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

import ggml
import numpy as np
from numpy.typing import NDArray

from bench.rows import CAP, Case, Contender, Floats


def contenders(case: Case, threads: int) -> Iterator[Contender]:
    row = case.row
    if row.variant == "layer":
        return
    arrays: list[NDArray[Any]] = [case.q, case.k, case.v]
    if case.causal or case.needs_dense_bias():
        arrays.append(case.dense_bias().astype(np.float16))
    room = sum(array.nbytes for array in arrays) + case.q.nbytes + (1 << 24)
    context = ggml.ggml_init(ggml.ggml_init_params(room, None, False))

    def tensor(array: NDArray[Any]) -> Any:
        kind = ggml.GGML_TYPE_F16 if array.dtype == np.float16 else ggml.GGML_TYPE_F32
        made = ggml.ggml_new_tensor_4d(context, kind, *reversed(array.shape))
        ctypes.memmove(ggml.ggml_get_data(made), array.ctypes.data, array.nbytes)
        return made

    q, k, v, mask, *_ = *map(tensor, arrays), None
    cap = CAP if row.variant == "softcap" else 0.0
    out = ggml.ggml_flash_attn_ext(context, q, k, v, mask, row.dim**-0.5, 0.0, cap)
    graph = ggml.ggml_new_graph(context)
    ggml.ggml_build_forward_expand(graph, out)
    backend = ggml.ggml_backend_cpu_init()
    ggml.ggml_backend_cpu_set_n_threads(backend, threads)
    run = partial(ggml.ggml_backend_graph_compute, backend, graph)
    weakref.finalize(run, ggml.ggml_free, context)
    weakref.finalize(run, ggml.ggml_backend_free, backend)

    def result() -> Floats:
        run()
        data = ctypes.cast(ggml.ggml_get_data(out), ctypes.POINTER(ctypes.c_float))
        by_token = np.ctypeslib.as_array(data, (row.batch, row.queries, row.heads, row.dim))
        return by_token.swapaxes(1, 2)

    yield Contender("ggml", run, result)
