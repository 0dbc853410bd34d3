"""Arrays as users hold them give the same result as clean ones."""

import gc
import pickle
import subprocess
import sys
import tracemalloc

import foveal
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def field_of_records(a):
    records = np.zeros(a.shape, [("flag", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


def negated_lazily(a):
    return torch.complex(torch.tensor(a), -torch.tensor(a)).conj().imag


IN_PLACE = {
    "fortran": np.asfortranarray,
    "length before head": lambda a: np.ascontiguousarray(a.swapaxes(1, 2)).swapaxes(1, 2),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "every other": lambda a: np.repeat(a, 2, -1)[..., 1::2],
    "read-only": read_only,
    "tensor": torch.tensor,
    "tensor transposed": lambda a: torch.tensor(a).mT.contiguous().mT,
    "tensor sliced": lambda a: torch.tensor(np.repeat(a, 2, -1))[..., 1::2],
}
REPAIRED = {
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "field of records": field_of_records,
    "negated lazily": negated_lazily,
}


@pytest.mark.parametrize("layout", [*IN_PLACE, *REPAIRED])
def test_layouts(layout, causal, qkv):
    laid_out = [(IN_PLACE | REPAIRED)[layout](a) for a in qkv]
    found = causal(*laid_out)
    assert type(found) is type(laid_out[0])
    assert_allclose(found, causal(*qkv), rtol=0, atol=1e-6)


@pytest.mark.parametrize("layout", [name for name in IN_PLACE if name != "read-only"])
def test_nothing_is_copied(layout, causal, normal):
    x = normal(1, 2, 8, 8)
    same_memory = IN_PLACE[layout](x)
    with pytest.raises(foveal.InputError, match="output overlaps v"):
        causal(x, x, same_memory, out=same_memory)


def test_broadcast_and_mapped_arrays(causal, normal, tmp_path):
    x = normal(2, 3, 5, 8)
    np.save(tmp_path / "x.npy", x)
    k = np.broadcast_to(x[:1], x.shape)
    expected = causal(x, k.copy(), k.copy())
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_array_equal(causal(mapped, k, torch.tensor(x[:1]).expand(x.shape)), expected)


@pytest.mark.parametrize("family", [np.asarray, torch.as_tensor, np.ndarray.tolist])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(("doc", dtype) for dtype in ("i1", "u1", "i2", "u2", "u4", "i8", "u8")),
        *(("live", dtype) for dtype in ("bool", "u1", "i4", "i8")),
        ("slopes", "f8"),
    ],
)
def test_storage_of_named_inputs(name, dtype, family, variant, qkv, named):
    stored = {**named, name: family(named[name].astype(dtype))}
    assert_array_equal(variant(*qkv, **stored), variant(*qkv, **named))


@pytest.mark.parametrize("size", [np.int64(20), np.array(20), torch.tensor(20), np.uint8(20)])
def test_numbers(size, variant, qkv, named):
    assert_array_equal(variant(*qkv, **{**named, "size": size}), variant(*qkv, **named))


def test_an_expanded_mask_is_converted_once(normal):
    q, k = normal(1, 8), normal(3, 8)
    huge = np.broadcast_to(np.int64(1), (1 << 20, 1 << 20, 1, 3))
    with pytest.raises(foveal.InputError, match=r"mask has shape \[1048576, 1048576, 1, 3\]"):
        foveal.attention(q, k, k, mask=huge)


@pytest.mark.parametrize("family", [np.asarray, torch.as_tensor])
def test_out(family, causal, qkv):
    whole = np.full((2, 40, 4, 48), 7, np.float32)
    out = family(whole.swapaxes(1, 2)[..., ::2])
    assert causal(*qkv, out=out) is out
    assert_array_equal(out, causal(*qkv))
    assert (whole[..., 1::2] == 7).all()


def test_autograd_notices_an_overwritten_tensor(normal):
    x, saved = normal(3, 4), torch.ones(3, 4)
    loss = (torch.ones(3, 4, requires_grad=True) * saved).sum()
    foveal.attention(x, x, x, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_without_grad(mode, causal, qkv):
    parameters = [torch.nn.Parameter(torch.tensor(a)) for a in qkv]
    with mode():
        assert_array_equal(causal(*parameters), causal(*qkv))
        assert_array_equal(causal(*parameters, out=torch.empty(2, 4, 40, 24)), causal(*qkv))


@pytest.mark.parametrize("family", [np.array, torch.tensor])
def test_results_own_their_memory_and_inputs_are_let_go(family, causal, normal):
    x = family(normal(5, 8))
    references = sys.getrefcount(x)
    first = causal(x, x, x)
    expected = np.asarray(first).copy()
    tracemalloc.start()
    for _ in range(1000):
        causal(x + 1, x, x)[0] = 0
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    foveal.release_scratch()
    assert_array_equal(first, expected)
    assert sys.getrefcount(x) == references
    assert kept < 8000


def test_a_plain_subclass(causal, qkv):
    class Tagged(torch.Tensor):
        pass

    assert_array_equal(causal(*(torch.tensor(a).as_subclass(Tagged) for a in qkv)), causal(*qkv))


def test_pickling(causal, qkv):
    copy = pickle.loads(pickle.dumps(causal))
    assert repr(copy) == "foveal.compile('weight(causal) | aggregate()')"
    assert_array_equal(copy(*qkv), causal(*qkv))


def test_a_pytorch_with_no_exchange_table():
    program = """
import torch, foveal
if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    torch.Tensor.__dlpack_c_exchange_api__ = None
x = torch.nn.Parameter(torch.ones(2, 1))
with torch.no_grad():
    print(foveal.attention(x, x, x * 3))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["tensor([[3.],", "[3.]])"]
