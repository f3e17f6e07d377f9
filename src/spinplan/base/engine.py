"""How spinplan calls JAX: compiled, in float64, and without changing the caller's own JAX settings."""

import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")

Array = jax.Array

#: The metadata of a dataclass field that shapes the compiled code, so that a change of it compiles again.
STATIC = {"static": True}

#: Each model and schedule length compiles a variant of about 10 MB. A function forgets them all on reaching so many.
_MOST_VARIANTS = 48
_ONE_AT_A_TIME = threading.Lock()
#: XLA uses half of a processor's 512-bit vectors unless it is told to use all, which makes fits a quarter faster.
_COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


class _ForkGuard:
    """A forked process gets none of the threads that JAX has started, and would wait on them for ever."""

    def __init__(self) -> None:
        self._has_started = False
        self._is_orphaned = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self._is_orphaned = self._has_started

    def check(self) -> None:
        """Call this before any use of JAX."""
        if self._is_orphaned:
            raise RuntimeError(
                "spinplan cannot compute in a process that was forked after it had started JAX. Use threads, or "
                'start the processes with multiprocessing.get_context("spawn").'
            )
        self._has_started = True


_FORKS = _ForkGuard()


def compiled(function: Callable[..., Any], *static_arguments: int, exclusive: bool = False) -> Callable[..., Any]:
    """`function`, compiled for float64. It takes trees of NumPy or JAX arrays, and returns NumPy arrays.

    Args:
        function: Anything that `jax.jit` takes.
        static_arguments: The positions of the arguments that are compiled in.
        exclusive: No two exclusive functions run at once. Any that may call LAPACK needs this: a batched call waits
            on XLA's pool of threads from inside that pool, so two of them can wait on each other for ever.
    """
    variants = 0

    @wraps(function)
    def traced(*arguments: Any) -> Any:
        nonlocal variants
        variants += 1
        return function(*arguments)

    jitted = jax.jit(traced, static_argnums=static_arguments, compiler_options=_COMPILER_OPTIONS)
    turn = _ONE_AT_A_TIME if exclusive else nullcontext()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal variants
        _FORKS.check()
        if variants >= _MOST_VARIANTS:
            variants = 0
            jitted.clear_cache()  # type: ignore[attr-defined]
        with turn, jax.enable_x64(True):
            return jax.tree.map(np.asarray, jitted(*arguments))

    return call


def in_float64(function: Callable[[], T]) -> T:
    """The result of `function`, which may use `jax.numpy` without being compiled."""
    _FORKS.check()
    with jax.enable_x64(True):
        return function()


def resident(tree: T) -> T:
    """`tree` with its arrays on the device, for arguments that many calls share."""
    return in_float64(lambda: jax.device_put(tree))


def on_accelerator() -> bool:
    """Whether JAX computes on a GPU or the like."""
    return jax.default_backend() != "cpu"


def padded(rows: np.ndarray, length: int) -> np.ndarray:
    """`rows` lengthened with copies of the last, so that one compiled shape serves any number of rows."""
    if len(rows) == length:
        return rows
    return np.concatenate([rows, np.broadcast_to(rows[-1], (length - len(rows), *rows.shape[1:]))])


def in_batches(function: Callable[[T], np.ndarray], rows: T, size: int) -> np.ndarray:
    """Apply a compiled `function` to a tree of equally long arrays, `size` rows at a time."""
    count = len(jax.tree.leaves(rows)[0])

    def batch(first: int) -> np.ndarray:
        part = jax.tree.map(lambda leaf: padded(leaf[first : first + size], size), rows)
        return function(part)[: count - first]

    return np.concatenate([batch(first) for first in range(0, count, size)])
