"""How spinplan calls JAX: compiled, in float64, and without changing the caller's own JAX settings."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")
R = TypeVar("R")

Array = jax.Array

#: The metadata of a dataclass field that shapes the compiled code, so that a change of it compiles again.
STATIC = {"static": True}


def compiled(function: Callable[..., Any], *static_arguments: int) -> Callable[..., Any]:
    """`function`, compiled for float64. It takes NumPy or JAX arrays and returns NumPy arrays."""
    jitted = jax.jit(function, static_argnums=static_arguments)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, jitted(*arguments))

    return call


def resident(tree: T) -> T:
    """`tree` with its arrays on the device, for arguments that many calls share."""
    with jax.enable_x64(True):
        return jax.device_put(tree)


def on_accelerator() -> bool:
    """Whether JAX computes on a GPU or the like."""
    return jax.default_backend() != "cpu"


def padded(rows: np.ndarray, length: int) -> np.ndarray:
    """`rows` lengthened with copies of the last, so that one compiled shape serves any number of rows."""
    if len(rows) == length:
        return rows
    return np.concatenate([rows, np.broadcast_to(rows[-1], (length - len(rows), *rows.shape[1:]))])


def in_batches(function: Callable[[Any], np.ndarray], rows: Any, size: int) -> np.ndarray:
    """Apply a compiled `function` to a tree of equally long arrays, `size` rows at a time."""
    count = len(jax.tree.leaves(rows)[0])

    def batch(first: int) -> np.ndarray:
        return function(jax.tree.map(lambda leaf: padded(leaf[first : first + size], size), rows))[: count - first]

    return np.concatenate([batch(first) for first in range(0, count, size)])
