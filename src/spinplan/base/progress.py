"""Progress of long work. The library announces it; whoever calls decides whether to show it."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

#: Called with a label, the steps done and the steps in all (None where that is not known).
listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("listener", default=None)


def track(steps: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps`, and tell the listener of each. Work nested inside a step stays silent."""
    tell = listener.get()
    if tell is None:
        yield from steps
        return
    listener.set(None)
    try:
        tell(label, 0, total)
        for done, step in enumerate(steps, 1):
            yield step
            tell(label, done, total)
    finally:
        listener.set(tell)
