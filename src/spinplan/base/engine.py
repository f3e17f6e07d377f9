"""How spinplan calls JAX: compiled, in float64, and without changing the caller's own JAX settings.

JAX takes longer to import than all else that a command needs. The `jax`, `jnp` and `Array` of this module load it on
first use, and the models and all below them take those, so a model can be declared, listed and looked up without it.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np


class _LoadedOnUse(ModuleType):
    """Stands for the module of its name. Unlike `importlib.util.LazyLoader`, it is safe in threads."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


class _LikeJaxArray(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, jax.Array)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    from jax import Array
else:
    jax, jnp = _LoadedOnUse("jax"), _LoadedOnUse("jax.numpy")

    class Array(metaclass=_LikeJaxArray):
        """`jax.Array`, for annotations."""


#: The metadata of a dataclass field that shapes the compiled code, so that a change of it compiles again.
STATIC = {"static": True}

#: Each model and schedule length compiles a variant of about 10 MB. A function forgets them all on reaching so many.
_MOST_VARIANTS = 48
_ONE_AT_A_TIME = threading.Lock()
#: XLA uses half of a processor's 512-bit vectors unless it is told to use all, which makes fits a quarter faster.
_VECTOR_BITS = 512
#: XLA's pass that spreads one loop over the cores.
_SPREADING = "cpu-parallel-task-assigner"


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
_BEFORE_USE: list[Callable[[], None]] = []
_PREPARING = threading.Lock()


def before_use(action: Callable[[], None]) -> None:
    """Do something that needs JAX, such as registering a tree, once: just before spinplan next computes with it."""
    _BEFORE_USE.append(action)


@contextmanager
def _computing() -> Iterator[None]:
    _FORKS.check()
    with _PREPARING:
        while _BEFORE_USE:
            _BEFORE_USE.pop()()
    with jax.enable_x64(True):
        yield


def compiled(
    function: Callable[..., Any], *static_arguments: int, exclusive: bool = False, one_core: bool = False
) -> Callable[..., Any]:
    """`function`, compiled for float64. It takes trees of NumPy or JAX arrays, and returns NumPy arrays.

    Args:
        function: Anything that `jax.jit` takes.
        static_arguments: The positions of the arguments that are compiled in.
        exclusive: No two exclusive functions run at once. Any that may call LAPACK needs this: a batched call waits
            on XLA's pool of threads from inside that pool, so two of them can wait on each other for ever.
        one_core: Each call keeps to one core, as suits a caller that makes one on each.
    """
    variants = 0
    options = {
        "xla_cpu_prefer_vector_width": _VECTOR_BITS,
        "xla_cpu_multi_thread_eigen": not one_core,
        "xla_disable_hlo_passes": _SPREADING if one_core else "",
    }

    @wraps(function)
    def traced(*arguments: Any) -> Any:
        nonlocal variants
        variants += 1
        return function(*arguments)

    @cache
    def jitted() -> Any:
        return jax.jit(traced, static_argnums=static_arguments, compiler_options=options)

    turn = _ONE_AT_A_TIME if exclusive else nullcontext()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal variants
        with turn, _computing():
            if variants >= _MOST_VARIANTS:
                variants = 0
                jitted().clear_cache()
            return jax.tree.map(np.asarray, jitted()(*arguments))

    return call


def in_float64[T](function: Callable[[], T]) -> T:
    """The result of `function`, which may use `jax.numpy` without being compiled."""
    with _computing():
        return function()


def stored[T](tree: T) -> T:
    """`tree`, computed once and kept. The compiler would otherwise repeat that work in each loop that uses it."""
    return jax.tree.map(jax.lax.optimization_barrier, tree)


def resident[T](tree: T) -> T:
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


def in_batches[T](function: Callable[[T], np.ndarray], rows: T, size: int) -> np.ndarray:
    """Apply a compiled `function` to a tree of equally long arrays, `size` rows at a time."""
    count = len(jax.tree.leaves(rows)[0])

    def batch(first: int) -> np.ndarray:
        part = jax.tree.map(lambda leaf: padded(leaf[first : first + size], size), rows)
        return function(part)[: count - first]

    return np.concatenate([batch(first) for first in range(0, count, size)])
