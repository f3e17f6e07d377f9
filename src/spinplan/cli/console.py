"""What a command prints. Results go to standard output; progress and messages to standard error."""

import itertools
import json as jsonlib
import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from spinplan.base.arguments import as_options
from spinplan.base.progress import listener

#: Seconds of silence before a line of progress, on a terminal and in a log.
_QUIET = {True: 0.5, False: 5.0}
_arguments: ContextVar[Sequence[str]] = ContextVar("arguments", default=())


def show(summary: Mapping[str, Any], lines: Iterable[Any], *, json: bool) -> None:
    """Print the summary's notes, then either the summary as JSON or `lines`: sentences and tables."""
    from rich import box, console, table

    from spinplan.io.outputs import json_ready

    if "notes" in summary:
        summary = {**summary, "notes": [as_options(note) for note in summary["notes"]]}
    for note in summary.get("notes", ()):
        say(f"Note: {note}")
    if json:
        print(jsonlib.dumps(json_ready(summary), indent=2))
        return
    screen = console.Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    for line in lines:
        if isinstance(line, str):
            screen.print(as_options(line), soft_wrap=True)
            continue
        grid = table.Table(*line.header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in line.rows:
            grid.add_row(*row)
        screen.print(f"\n{line.title}", grid, "", sep="\n")


def say(message: str) -> None:
    """Print a message on standard error, over any line of progress."""
    print(_erase() + as_options(message), file=sys.stderr)


def complain(message: str) -> None:
    """Report why a command stops."""
    say(f"Error: {message}")


def command_line() -> str:
    """The running command, for a report. It names no folder, since folders are often named for patients."""
    words = ["spinplan", *_arguments.get()]
    return shlex.join([*words[:2], *(_unplaced(word, before) for before, word in itertools.pairwise(words[1:]))])


def _unplaced(argument: str, before: str) -> str:
    from spinplan.models import MODELS

    option, value = argument.split("=", 1) if re.match(r"--[\w-]+=", argument) else ("", argument)
    if (option or before) in ("--duration", "--unit", "--tag"):  # A slash in these is no path.
        return argument
    is_folder = value not in MODELS and os.path.isdir(value)  # noqa: PTH112 (Path.is_dir raises on a long name)
    if is_folder or (option or before) in ("-o", "--output"):
        return f"{option}=FOLDER" if option else "FOLDER"
    return re.sub(r"(^|[=,])(?:[^=,]*[/\\])(?=[^/\\=,]+[/\\]?(?:$|,))", r"\1", argument)


@contextmanager
def running(arguments: Sequence[str]) -> Iterator[None]:
    """Remember the command, and show the progress of its long steps."""
    last = time.monotonic()

    def tell(label: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET[sys.stderr.isatty()]:
            last = time.monotonic()
            amount = f"{done / total:.0%}" if total else f"step {done}"
            print(f"{_erase()}{label}: {amount}", end="" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)

    tokens = _arguments.set(arguments), listener.set(tell)
    try:
        yield
    finally:
        print(_erase(), end="", file=sys.stderr)
        _arguments.reset(tokens[0])
        listener.reset(tokens[1])


def _erase() -> str:
    return "\r\x1b[K" * sys.stderr.isatty()
