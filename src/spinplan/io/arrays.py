"""Arrays in NumPy and MATLAB files."""

import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError, choose
from spinplan.io.text import reading

#: Deflate, which gzip and both MATLAB formats use, cannot shrink data by more than this factor.
MOST_COMPRESSION = 1032

_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The file that `file` or `file.mat:variable` names, and the variable."""
    match = re.fullmatch(r"(.*\.mat):([^/\\]*)", str(source), re.IGNORECASE)
    path, variable = match.groups() if match else (str(source), None)
    # The shell leaves a tilde alone after `NAME=` or a comma.
    return Path(path).expanduser() if path.startswith("~/") else Path(path), variable or None


def is_array_file(path: Path) -> bool:
    """Whether the name is that of a NumPy or MATLAB file."""
    return path.suffix.lower() in (".npy", ".mat")


def read_array(source: str | Path) -> np.ndarray:
    """The real or complex floating-point array in `file.npy`, `file.mat:variable` or `file.mat:struct.field`."""
    path, variable = split_source(source)
    return _read_matlab(path, variable) if path.suffix.lower() == ".mat" else _read_numpy(path)


def floating_type(stored: np.dtype, source: object) -> np.dtype:
    """The smallest floating-point type, of single precision or more, that holds the stored values exactly."""
    if stored.kind not in "biufc":
        raise InputError(f"{source} does not hold plain numbers. Save it as an array of real or complex numbers.")
    return np.result_type(stored, np.float32).newbyteorder("=")


def check_size(shape: Sequence[int], item_bytes: int, room: int, source: object) -> None:
    """Refuse a header whose array is empty, over the limit, or larger than the `room` bytes its file can hold."""
    if min(shape, default=1) < 1:
        raise InputError(f"{source} is empty.")
    samples = math.prod(map(int, shape))
    limits.SAMPLES.check(min(samples, 10**30), source)
    if samples * item_bytes > room:
        raise InputError(f"{source} is truncated: it is too small for the {shape_text(shape)} values that it declares.")


def shape_text(shape: Sequence[int]) -> str:
    """A shape as messages give it."""
    return " × ".join(map(str, shape)) or "1"


def _read_numpy(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array"), path.open("rb") as file:
        layout = np.lib.format
        read_header = layout.read_array_header_1_0 if layout.read_magic(file)[0] == 1 else layout.read_array_header_2_0
        shape, _, stored = read_header(file)
        dtype = floating_type(stored, path)
        check_size(shape, stored.itemsize, path.stat().st_size - file.tell(), path)
        file.seek(0)
        return np.load(file, allow_pickle=False).astype(dtype, copy=False)


def _read_matlab(path: Path, variable: str | None) -> np.ndarray:
    import pymatreader

    with reading(path, "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        declared = {name: (shape, kind) for name, shape, kind in pymatreader.whosmat(path)}
        name, *fields = (variable or _only_array(path, declared)).split(".")
        shape, kind = choose(declared, name, f"variable in {path},")
        source = f"{path}:{variable or name}"
        check_size(shape, 1, path.stat().st_size * MOST_COMPRESSION, source)
        value: Any = pymatreader.read_mat(path, variable_names=[name])[name]
        for field in fields:
            value = choose(value if isinstance(value, dict) else {}, field, f"field in {path}:{name},")
        if isinstance(value, dict):
            raise InputError(f"{source} is a struct. Name one of its fields, as {source}.FIELD: {', '.join(value)}.")
        if not fields and not _MATLAB_NUMBERS.fullmatch(kind):
            raise InputError(f"{source} is a MATLAB {kind}, not an array of numbers.")
        array = np.asarray(value)
        dtype = floating_type(array.dtype, source)
        if not array.size:
            raise InputError(f"{source} is empty.")
        if kind == "double":  # Version 5 stores whole-numbered doubles in the smallest integer type.
            dtype = np.result_type(dtype, np.float64)
        # The reader drops axes of length one, which would shift the numbers that `axis` takes.
        return array.astype(dtype, copy=False).reshape(array.shape if fields else shape)


def _only_array(path: Path, declared: dict[str, tuple[tuple[int, ...], str]]) -> str:
    arrays = [name for name, (_, kind) in declared.items() if _MATLAB_NUMBERS.fullmatch(kind)]
    if len(arrays) == 1:
        return arrays[0]
    listing = ", ".join(f"{name} ({shape_text(shape)} {kind})" for name, (shape, kind) in declared.items())
    raise InputError(f"Name the variable to read, as {path}:NAME. The file holds: {listing or 'nothing'}.")
