"""What a command prints. Results go to standard output; progress and messages to standard error."""

import json as jsonlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from spinplan.base import progress
from spinplan.base.arguments import as_options
from spinplan.base.notes import headed
from spinplan.cli.quoting import quoted

if TYPE_CHECKING:
    from spinplan.base.text import Block


#: Seconds of silence before a line of progress: on a terminal, before the first line in a log, and between those.
_QUIET_ON_TERMINAL, _QUIET_AT_FIRST, _QUIET_IN_LOG = 0.5, 1.0, 5.0
#: The seconds for which the clock sleeps at least.
_LEAST_TICK = 0.05
#: The width of tables that go to a file, where nothing should wrap.
_FILE_WIDTH = 200


def show(summary: Mapping[str, Any], blocks: Iterable[Block], *, json: bool) -> None:
    """Print the summary's notes, then either the summary as JSON or `blocks`: sentences and tables."""
    from rich import box, console, table  # These two are slow to load, and --help needs neither.

    from spinplan.io.text import json_ready

    if isinstance(line := progress.listener.get(), _ProgressLine):
        line.close()
    if "notes" in summary:
        summary = {**summary, "notes": [as_options(note) for note in summary["notes"]]}
    for note in summary.get("notes", ()):
        say(headed(note))
    if json:
        print(jsonlib.dumps(json_ready(summary), indent=2))
        return
    width = None if sys.stdout.isatty() else _FILE_WIDTH
    screen = console.Console(markup=False, highlight=False, emoji=False, width=width)
    for block in blocks:
        if isinstance(block, str):
            screen.print(as_options(block), soft_wrap=True)
            continue
        grid = table.Table(*block.header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in block.rows:
            grid.add_row(*row)
        screen.print(f"\n{block.title}", grid, "", sep="\n")


def say(message: str) -> None:
    """Print a message on standard error, over any line of progress."""
    print(_erase() + as_options(message), file=sys.stderr)


def complain(message: str) -> None:
    """Report why a command stops."""
    say(f"Error: {message}")


@contextmanager
def running(arguments: Sequence[str]) -> Iterator[None]:
    """Show the progress and the news of the library's work, and let its reports quote the command."""
    with ExitStack() as stack:
        line = _ProgressLine()
        _set(stack, progress.listener, line)
        _set(stack, progress.audience, say)
        _set(stack, progress.command, partial(quoted, arguments))
        stack.callback(line.close)
        yield


class _ProgressLine:
    """On a terminal, one line that is overwritten; in a log, a line now and then.

    Work that has only begun may compile for long without a step, so a clock shows it until the line is closed.
    """

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._due = self._started + (_QUIET_ON_TERMINAL if self._on_terminal else _QUIET_AT_FIRST)
        self._closed = threading.Event()
        self._clock: threading.Thread | None = None

    def __call__(self, label: str, done: int, total: int | None) -> None:
        if total or done:
            self._show(f"{label}: {done / total:.0%}" if total else f"{label}: step {done}")
        elif self._clock is None:
            self._clock = threading.Thread(target=self._tick, args=(label,), daemon=True)
            self._clock.start()

    def close(self) -> None:
        """Stop the clock, so that nothing is printed over what follows."""
        self._closed.set()
        if self._clock is not None:
            self._clock.join()
        print(_erase(), end="", file=sys.stderr, flush=True)

    def _tick(self, label: str) -> None:
        while not self._closed.wait(max(self._due - time.monotonic(), _LEAST_TICK)):
            self._show(f"{label}: {time.monotonic() - self._started:.0f} s")

    def _show(self, text: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (_QUIET_ON_TERMINAL if self._on_terminal else _QUIET_IN_LOG)
        print(f"{_erase()}{text}", end="" if self._on_terminal else "\n", file=sys.stderr, flush=True)


def _set[T](stack: ExitStack, variable: ContextVar[T], value: T) -> None:
    stack.callback(variable.reset, variable.set(value))


def _erase() -> str:
    return "\r\x1b[K" if sys.stderr.isatty() else ""
