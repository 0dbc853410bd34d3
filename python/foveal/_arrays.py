"""Arguments that cannot be borrowed as they are. Ordinary arrays never come here."""

import sys
from typing import Any, NoReturn, TypeVar

import numpy as np

from foveal._errors import InputError

Array = TypeVar("Array")
"""A NumPy array or a PyTorch tensor."""


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def repaired(name: str, value: Any) -> Any:
    """A copy of a list, or of an array that is byte-swapped, unaligned or lazily negated."""
    try:
        if is_tensor(value):
            return value.clone()
        array = np.asarray(value)
        return np.array(array, array.dtype.newbyteorder("="))
    except (TypeError, ValueError, RuntimeError) as cause:
        raise InputError(f"foveal: {name} cannot be read as an array: {cause}") from cause


def refuse(name: str, value: Any, written: bool) -> NoReturn:
    raise InputError(f"foveal: {name} {fault(value, written)}")


def fault(value: Any, written: bool) -> str:
    if is_tensor(value):
        if not value.is_cpu:
            return f"is on device {value.device}; expected the CPU"
        if value.requires_grad and sys.modules["torch"].is_grad_enabled():
            return "requires grad, and kernels have no backward pass; call under torch.no_grad()"
        return f"is a {value.layout} tensor of {value.dtype}; expected a plain, dense one"
    if written:
        return (
            f"({type(value).__name__}) cannot be written in place; expected a plain, writable array"
        )
    if value.dtype == object and value.ndim == 0:
        return f"is of type {type(value.item()).__name__}; expected an array, a tensor or a number"
    return f"has dtype {value.dtype}; expected floats, integers or booleans"
