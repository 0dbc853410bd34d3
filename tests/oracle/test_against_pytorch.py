"""Fused and reference against PyTorch and transformers in float64."""

import numpy as np
import pytest
import torch
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.gptj import modeling_gptj
from transformers.models.llama import modeling_llama

from bench.foveal_side import foveal
from bench.rows import CAP, ROWS, Case, Row

SHAPES = [(2, 4, 2, 300, 300, 64), (1, 3, 3, 45, 333, 22), (2, 6, 1, 2, 700, 128)]
ADDITIVE = ["plain", "causal", "window", "alibi", "documents", "table", "bias"]


def tensor(array, dtype=torch.float64):
    return torch.from_numpy(array).to(dtype)


def rotated(x, variant, first):
    dim = x.shape[-1]
    frequencies = 10000.0 ** (-torch.arange(0, dim, 2, dtype=torch.float64) / dim)
    angles = torch.outer(torch.arange(first, first + x.shape[2]), frequencies)[None]
    if variant == "rope pairs":
        turned = modeling_gptj.apply_rotary_pos_emb(x.transpose(1, 2), angles.sin(), angles.cos())
        return turned.transpose(1, 2)
    angles = torch.cat([angles, angles], -1)
    return modeling_llama.apply_rotary_pos_emb(x, x, angles.cos(), angles.sin())[0]


def layer(case):
    row = case.row
    module = torch.nn.MultiheadAttention(row.heads * row.dim, row.heads, batch_first=True).double()
    module.load_state_dict(
        {
            "in_proj_weight": tensor(np.concatenate(case.weights[:3], 1).T),
            "in_proj_bias": tensor(np.concatenate(case.biases[:3])),
            "out_proj.weight": tensor(case.weights[3].T),
            "out_proj.bias": tensor(case.biases[3]),
        }
    )
    x = tensor(case.x)
    return module(x, x, x, attn_mask=torch.from_numpy(~case.live()))[0]


@torch.no_grad()
def oracle(case, dtype=torch.float64):
    row = case.row
    if row.variant == "layer":
        return layer(case).numpy()
    q, k, v, bias = (tensor(a, dtype) for a in (case.q, case.k, case.v, case.dense_bias()))
    if row.variant.startswith("rope"):
        q, k = rotated(q, row.variant, row.keys - row.queries), rotated(k, row.variant, 0)
    if row.variant == "softcap":

        def capped(score, _batch, _head, i, j):
            return CAP * torch.tanh(score / CAP) + bias[0, 0, i, j]

        return flex_attention(q, k, v, capped, enable_gqa=True).numpy()
    return scaled_dot_product_attention(q, k, v, bias, enable_gqa=True).numpy()


def check_both(case):
    expected = oracle(case)
    # The dense ALiBi bias that PyTorch is given has been rounded to float32.
    exactness = 1e-6 if case.row.variant == "alibi" else 1e-12
    np.testing.assert_allclose(foveal(case, exact=True).result(), expected, rtol=0, atol=exactness)
    np.testing.assert_allclose(foveal(case).result(), expected, rtol=0, atol=2e-5)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("variant", [*ADDITIVE, "softcap", "rope halves", "rope pairs"])
def test_variant(variant, shape):
    check_both(Case(Row("", variant, *shape), spread=3))


def test_layer():
    check_both(Case(Row("", "layer", 2, 3, 3, 100, 100, 64)))


@pytest.mark.parametrize("spread", [0.1, 1, 10])
@pytest.mark.parametrize(
    "row", [row for row in ROWS if row.variant in ADDITIVE], ids=lambda row: row.name
)
def test_error_is_at_most_twice_that_of_sdpa(row, spread):
    one_group = row.heads // row.key_heads * 2
    case = Case(Row("", row.variant, 1, one_group, 2, row.queries, row.keys, row.dim), 0, spread)
    exact = oracle(case)
    ours = np.linalg.norm(foveal(case).result() - exact)
    theirs = np.linalg.norm(oracle(case, torch.float32) - exact)
    print(f"{row.name} at spread {spread}: {ours / theirs:.2f} times the error of SDPA")
    assert ours <= 2 * theirs
