"""Text, JSON and CSV files, and the one way in which a file that cannot be read or written is reported."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn a failure to read `path` as `what` (such as "a NIfTI image") into an error that names the file.

    Format libraries raise almost any exception on a damaged file. Their messages may quote its header, and so a
    patient's details, and are not passed on.
    """
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_file():
            raise InputError(f"{path} is not a file.")
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"There is not enough memory to read {path}.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or "it is truncated, damaged or of another format"
        raise InputError(f"Cannot read {path} as {what}: {cause}.") from error


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a failure to write in a folder into an error that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror or error}.") from error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file before the message of an `InputError` from code that does not know the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark, with every line end as a newline."""
    with reading(path, "text"):
        limits.TEXT_BYTES.check(path.stat().st_size, path)
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            text = None
    if text is None or "\0" in text:
        raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").')
    return text


def read_json(path: str | Path) -> Any:
    """The content of a JSON file."""
    text = read_text(Path(path))
    # The parser recurses, so the depth is checked before it runs.
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        limits.NESTING.check(depth, path)
        if depth < 0:
            break
    try:
        # Scanner text reaches sidecars with raw tabs and line ends in it.
        return json.loads(text, strict=False)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON. NumPy values and paths are allowed; numbers that are not finite become null."""
    path.write_text(json.dumps(json_ready(content), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def json_ready(value: Any) -> Any:
    """`value` in the types that JSON has, with None for numbers that are not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table in which no text can run as a spreadsheet formula. Numbers that are not finite are left empty."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for row in (header, *rows):
            writer.writerow(map(_cell, row))


def _cell(value: Any) -> Any:
    plain = json_ready(value)
    if isinstance(plain, str):
        return f"'{plain}" if plain.startswith(_FORMULA_STARTS) else plain
    # A float32 prints its own shortest digits; widened, it would print seventeen.
    return value if plain is not None else None
