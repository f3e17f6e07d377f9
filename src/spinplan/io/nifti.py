"""NIfTI files and their JSON sidecars."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import nibabel
import numpy as np
from isal import igzip

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.arrays import MOST_COMPRESSION, check_size, floating_type
from spinplan.io.text import read_json, reading

_SUFFIX = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
#: The millimetres in a metre and a micrometre, by the header's codes for those units.
_MILLIMETRES = {1: 1e3, 3: 1e-3}
#: The low three bits of `xyzt_units` hold the unit of space.
_SPACE_UNIT_BITS = 0b111
#: Values are converted this many at a time, so that the stored ones need no array of the image's size.
_BLOCK = 2**20
#: The types that are written as others. Few viewers open 64-bit integers, and the format has no booleans.
_WRITTEN_AS = {"bool": "uint8", "int64": "int32", "uint64": "uint32", "float16": "float32"}


@dataclass(frozen=True, eq=False)
class Nifti:
    """A checked NIfTI header. Values are `stored × slope + intercept`; `affine` is None if it gives no geometry."""

    path: Path
    shape: tuple[int, ...]
    affine: np.ndarray | None
    stored: np.dtype
    offset: int
    slope: float
    intercept: float

    @property
    def dtype(self) -> np.dtype:
        """The type of the values that are read."""
        return floating_type(self.stored, self.path)

    @property
    def holds_integers(self) -> bool:
        """Whether the stored values are integers."""
        return self.stored.kind in "iu"

    def read(self) -> np.ndarray:
        """The whole image."""
        (image,) = self.pieces(self.shape)
        return image

    def pieces(self, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """The image in consecutive pieces that span its leading axes, such as volumes, in one pass over the file."""
        size = math.prod(shape)
        scaled = (self.slope, self.intercept) != (1, 0)
        with reading(self.path, "a NIfTI image"), _opened(self.path, "rb") as file:
            file.seek(self.offset)
            for remaining in reversed(range(math.prod(self.shape) // size)):
                values = np.empty(size, self.dtype)
                for start in range(0, size, _BLOCK):
                    block = values[start : start + _BLOCK]
                    stored = np.frombuffer(file.read(block.size * self.stored.itemsize), self.stored, block.size)
                    block[:] = stored * np.float64(self.slope) + self.intercept if scaled else stored
                if not remaining:
                    file.read(1)  # Gzip checks its checksum only on reaching the end.
                yield values.reshape(shape, order="F")


def is_nifti(path: Path) -> bool:
    """Whether the name is that of a NIfTI file."""
    return bool(_SUFFIX.search(path.name))


def beside(path: Path, suffix: str) -> Path:
    """The file that accompanies a NIfTI, such as its `.json` sidecar."""
    return path.with_name(_SUFFIX.sub("", path.name) + suffix)


def open_nifti(path: Path) -> Nifti:
    """Read and check the header, and nothing else."""
    with reading(path, "a NIfTI image"):
        image: Any = nibabel.load(path, mmap=False)
        proxy = image.dataobj
        room = path.stat().st_size
        if path.suffix.lower() == ".gz":
            room *= MOST_COMPRESSION
        floating_type(proxy.dtype, path)  # Refuses colours and other records.
        check_size(proxy.shape, proxy.dtype.itemsize, room - proxy.offset, path)
        limits.VOXELS.check(math.prod(proxy.shape[:3]), path)
        affine = _affine(image, path)
        return Nifti(path, proxy.shape, affine, proxy.dtype, proxy.offset, float(proxy.slope), float(proxy.inter))


def _affine(image: nibabel.Nifti1Image, path: Path) -> np.ndarray | None:
    """From voxel indices to RAS millimetres, or None if the header has only its defaults."""
    header = image.header
    has_voxel_size = set(header.get_zooms()[:3]) != {1}
    if not (header["sform_code"] or header["qform_code"] or has_voxel_size):
        return None
    affine = np.array(image.affine)
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{path} has no valid geometry: its affine cannot be inverted. Export it again.")
    return affine


def read_sidecar(path: Path) -> dict[str, Any]:
    """The sidecar of the NIfTI at `path`, or nothing if it has none."""
    sidecar = beside(path, ".json")
    content = read_json(sidecar) if sidecar.exists() else {}
    if not isinstance(content, dict):
        raise InputError(f'{sidecar} must hold a JSON object, such as {{"EchoTime": 0.01}}.')
    return content


def write_nifti(path: Path, data: np.ndarray, affine: np.ndarray | None) -> None:
    """Write with a fresh header, as NIfTI-2 where an axis is too long for NIfTI-1."""
    data = np.atleast_1d(data)
    dtype = _WRITTEN_AS.get(data.dtype.name, data.dtype)
    version = nibabel.Nifti2Image if max(data.shape) > np.iinfo(np.int16).max else nibabel.Nifti1Image
    image = version(data.astype(dtype, copy=False), affine)
    if affine is not None:
        image.set_sform(affine, "scanner")
        image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    with _opened(path, "wb") as file:
        image.to_stream(file)


def _opened(path: Path, mode: Literal["rb", "wb"]) -> Any:
    """ISA-L's gzip is several times faster than zlib's. It gets no time, so equal images give equal files."""
    if path.suffix.lower() != ".gz":
        return path.open(mode)
    return igzip.IGzipFile(path, mode, compresslevel=1, mtime=0)
