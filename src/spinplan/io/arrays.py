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
#: A damaged header's size is cut to this before it is shown, since it may be too large for a float.
_LARGEST_SHOWN = 10**30


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The file that `file` or `file.mat:variable` names, and the variable."""
    match = re.fullmatch(r"(.*\.mat):([^/\\]*)", str(source), re.IGNORECASE)
    path, variable = match.groups() if match else (str(source), None)
    # The shell leaves a tilde alone after `NAME=` or a comma.
    file = Path(path).expanduser() if path.startswith("~/") else Path(path)
    return file, variable or None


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
    limits.SAMPLES.check(min(samples, _LARGEST_SHOWN), source)
    if samples * item_bytes > room:
        raise InputError(f"{source} is truncated: it is too small for the {shape_text(shape)} values that it declares.")


def shape_text(shape: Sequence[int]) -> str:
    """A shape as messages give it."""
    return " × ".join(map(str, shape)) or "1"


def _read_numpy(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array"), path.open("rb") as file:
        layout = np.lib.format
        version, _ = layout.read_magic(file)
        read_header = layout.read_array_header_1_0 if version == 1 else layout.read_array_header_2_0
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
        if fields:
            shape, kind = _declared_field(path, name, fields) or (np.shape(value), "double")
        if not _MATLAB_NUMBERS.fullmatch(kind):
            raise InputError(f"{source} is a MATLAB {kind}, not an array of numbers.")
        array = np.asarray(value)
        dtype = floating_type(array.dtype, source)
        if not array.size:
            raise InputError(f"{source} is empty.")
        if kind == "double":  # Version 5 stores whole-numbered doubles in the smallest integer type.
            dtype = np.result_type(dtype, np.float64)
        if fields and len(shape) == 2 and 1 in shape:  # MATLAB has no other way to hold a list.
            shape = array.shape
        # The reader drops axes of length one, which would shift the numbers that `axis` takes.
        return array.astype(dtype, copy=False).reshape(shape)


def _declared_field(path: Path, name: str, fields: Sequence[str]) -> tuple[tuple[int, ...], str] | None:
    """The shape and MATLAB class of a struct's numeric field; None for any other, as in an array of structs."""
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):  # Version 7.3, which holds the axes in reverse order.
        with h5py.File(path) as file:
            stored = file.get("/".join([name, *fields]))
            kind = "" if stored is None else stored.attrs.get("MATLAB_class", b"").decode()
            return (stored.shape[::-1], kind) if _MATLAB_NUMBERS.fullmatch(kind) else None
    value = scipy.io.loadmat(path, variable_names=[name], mat_dtype=True)[name]
    for field in fields:
        if value.size != 1 or not value.dtype.names:
            return None
        value = value[field].item()
    kind = {"float64": "double", "float32": "single", "bool": "logical"}.get(value.dtype.name, value.dtype.name)
    return (value.shape, kind) if _MATLAB_NUMBERS.fullmatch(kind) else None


def _only_array(path: Path, declared: dict[str, tuple[tuple[int, ...], str]]) -> str:
    arrays = [name for name, (_, kind) in declared.items() if _MATLAB_NUMBERS.fullmatch(kind)]
    if len(arrays) == 1:
        return arrays[0]
    listing = ", ".join(f"{name} ({shape_text(shape)} {kind})" for name, (shape, kind) in declared.items())
    raise InputError(f"Name the variable to read, as {path}:NAME. The file holds: {listing or 'nothing'}.")
