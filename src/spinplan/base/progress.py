"""The progress of long work, and news that cannot wait for its end. Whoever calls decides whether to show them."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

#: Called with a label, the steps done and the steps in all (None where that is not known).
listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("listener", default=None)
#: Called with each message of `announce`.
audience: ContextVar[Callable[[str], None] | None] = ContextVar("audience", default=None)
#: Gives the text of the running command.
command: ContextVar[Callable[[], str] | None] = ContextVar("command", default=None)


def track[T](steps: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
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


def begin(label: str) -> None:
    """Tell the listener that work has begun whose length is not known."""
    if tell := listener.get():
        tell(label, 0, None)


def announce(message: str) -> None:
    """Pass a message to the audience, if there is one."""
    if tell := audience.get():
        tell(message)


def quoted_command() -> str | None:
    """The command that is running, for a report to quote; None in Python."""
    quote = command.get()
    return None if quote is None else quote()
