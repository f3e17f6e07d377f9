"""The running command as a report quotes it. It names no folder, since folders are often named for patients."""

import itertools
import os
import re
import shlex
from collections.abc import Sequence

#: A slash in these options is no path.
_WITHOUT_PATHS = ("--duration", "--unit", "--tag")
#: The folders before a file's name, at the start of an argument or after = or a comma.
_FOLDERS = re.compile(r"(^|[=,])(?:[^=,]*[/\\])(?=[^/\\=,]+[/\\]?(?:$|,))")


def quoted(arguments: Sequence[str]) -> str:
    """The command, with FOLDER for each folder and files by their names alone."""
    rest = (_without_folders(word, before) for before, word in itertools.pairwise(arguments))
    return shlex.join(["spinplan", *arguments[:1], *rest])


def _without_folders(argument: str, before: str) -> str:
    from spinplan.models import MODELS  # This loads JAX, which --help does not need.

    joined = re.match(r"(--[\w-]+)=(.*)", argument, re.DOTALL)
    option, value = joined.groups() if joined else (before, argument)
    if option in _WITHOUT_PATHS:
        return argument
    is_folder = value not in MODELS and os.path.isdir(value)  # noqa: PTH112 (Path.is_dir raises on a long name)
    if is_folder or option in ("-o", "--output"):
        return f"{option}=FOLDER" if joined else "FOLDER"
    return _FOLDERS.sub(r"\1", argument)
