"""The slices in one DICOM file (classic, enhanced or tiled), each with its own header."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import get_decoder, iter_pixels

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.arrays import check_size
from spinplan.io.scanner import dicom_diffusion, headers
from spinplan.io.scanner.dicom_fields import acquisition_order, frame_fields, frame_values, receiver_gain, rescale
from spinplan.io.scanner.dicom_header import FrameHeader, frame_headers
from spinplan.io.scanner.dicom_tiles import Tiling, find_tiling, tile_positions
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Piece, Pixels, Storage
from spinplan.io.text import reading

_MR_IMAGE_CLASSES = (pydicom.uid.MRImageStorage, pydicom.uid.EnhancedMRImageStorage)
#: Larger elements, which are the pixels, stay on disk while the header is read.
_LARGEST_HEADER_ELEMENT = "256 KB"


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. The attributes that are not listed are as in `Volume`.

    Attributes:
        shape: Its columns and rows.
        position: The LPS millimetres (3,) of its first pixel.
        steps: The LPS millimetres to the next column, row and slice, in the columns of a (3, 3) matrix.
        direction: The diffusion gradient's (3,), in the LPS frame.
    """

    piece: Piece
    shape: tuple[int, int]
    position: np.ndarray
    steps: np.ndarray
    fields: headers.Fields
    values: dict[str, float]
    instance: tuple[float, ...]
    direction: np.ndarray | None
    notes: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        """Its file."""
        return self.piece.pixels.path


@dataclass(frozen=True, eq=False)
class FaultyFile:
    """A file whose slices cannot be read, for the reason in `fault`, though its header says which series it is of."""

    path: Path
    fields: headers.Fields
    values: dict[str, float]
    fault: str


def read_frames(path: Path, keys: HeaderKeys) -> list[Frame] | FaultyFile:
    """The slices of an MR image; none for any other object, such as a report, a directory or a screenshot."""
    with reading(path, "DICOM"):
        dataset = pydicom.dcmread(path, defer_size=_LARGEST_HEADER_ELEMENT, force=True)
    try:
        with reading(path, "DICOM"):
            return _frames(dataset, path, keys) if _is_mr_image(dataset, path) else []
    except InputError as error:
        # The instance number follows the elements that name the series, so a truncated file that has it has them.
        if "InstanceNumber" not in dataset:
            raise
        with reading(path, "DICOM"):
            header = frame_headers(dataset)[0]
            fields = frame_fields(header)
            return FaultyFile(path, fields, frame_values(header, headers.vendor(fields), keys, path), str(error))


def _sop_class(dataset: pydicom.Dataset) -> str | None:
    return dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")


def _is_mr_image(dataset: pydicom.Dataset, path: Path) -> bool:
    if "PixelData" in dataset:
        return dataset.get("Modality", "MR") == "MR" and dataset.get("SamplesPerPixel", 1) == 1
    kind = _sop_class(dataset)
    # The file may even end within the name of its class.
    if kind is None or any(image_class.startswith(kind) for image_class in _MR_IMAGE_CLASSES):
        raise InputError(f"{path} is truncated: it ends before its pixels. Copy it again.")
    return False


def _frames(dataset: pydicom.Dataset, path: Path, keys: HeaderKeys) -> list[Frame]:
    count = int(dataset.get("NumberOfFrames") or 1)
    _check_size(dataset, count, path)
    described = frame_headers(dataset)
    if any(header.get("ImageOrientationPatient") is None for header in described):
        if _sop_class(dataset) in _MR_IMAGE_CLASSES:
            raise InputError(f"{path} gives no slice orientation. Export it again with its geometry.")
        return []
    if len(described) != count:
        raise InputError(f"{path} holds {count} frames, but describes {len(described)}. Export it again.")

    storages = [Storage(*rescale(header), _ceiling(dataset)) for header in described]
    tiling = find_tiling(described[0], path)
    pixels = Pixels(path, np.dtype(np.float32), partial(_read_slices, path, storages, tiling))
    shape = tiling.tile_shape(dataset.Columns, dataset.Rows)
    gain = receiver_gain(described[0])
    frames: list[Frame] = []
    for index, (header, storage) in enumerate(zip(described, storages, strict=True)):
        fields = frame_fields(header) | {"ReceiverGain": gain}
        vendor = headers.vendor(fields)
        values = frame_values(header, vendor, keys, path)
        factor = headers.philips_factor(fields) or 1.0
        instance = (*acquisition_order(header, vendor), index)
        steps, positions = _geometry(header, tiling, path)
        direction = _direction(header, vendor, values.get("DiffusionBValue"), steps, keys)
        for position in positions:
            piece = Piece(pixels, len(frames), storage, factor)
            frames.append(Frame(piece, shape, position, steps, fields, values, instance, direction))
    return frames


def _direction(
    header: FrameHeader, vendor: str | None, b_value: float | None, steps: np.ndarray, keys: HeaderKeys
) -> np.ndarray | None:
    """The frame's diffusion direction. Without weighting, the elements hold defaults or other sequences' settings."""
    weighted = headers.DIRECTION in keys.used if b_value is None else b_value > 0
    if not weighted:
        return None
    axes = steps / np.linalg.norm(steps, axis=0)
    return dicom_diffusion.direction(header, vendor, axes, keys.tags.get(headers.DIRECTION))


def _check_size(dataset: pydicom.Dataset, count: int, path: Path) -> None:
    syntax = _transfer_syntax(dataset)
    item_bytes = 0 if syntax.is_compressed or syntax.is_deflated else dataset.BitsAllocated // 8
    check_size((count, dataset.Rows, dataset.Columns), item_bytes, path.stat().st_size, path)
    limits.VOXELS.check(dataset.Rows * dataset.Columns, path)


def _ceiling(dataset: pydicom.Dataset) -> int:
    """The largest integer that the file can store."""
    bits = dataset.get("BitsStored") or dataset.BitsAllocated
    signed = dataset.get("PixelRepresentation") == 1
    return 2 ** (bits - 1) - 1 if signed else 2**bits - 1


def _geometry(header: FrameHeader, tiling: Tiling, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The `steps` (3, 3) and the `position` (tiles, 3) of each slice in the frame."""
    across, down = np.array(header.get("ImageOrientationPatient"), float).reshape(2, 3)
    row_spacing, column_spacing = map(float, header.get("PixelSpacing"))
    slice_spacing = abs(header.number("SpacingBetweenSlices") or header.number("SliceThickness") or 1)
    steps = np.column_stack([across * column_spacing, down * row_spacing, np.cross(across, down) * slice_spacing])
    positions = tile_positions(header, tiling, steps)
    if not np.isfinite(positions).all() or not 0 < abs(np.linalg.det(steps)) < np.inf:
        raise InputError(f"{path} gives no valid slice geometry. Export it again.")
    return steps, positions


def _transfer_syntax(dataset: pydicom.Dataset) -> pydicom.uid.UID:
    # Old files have no preamble, and use the standard's default.
    return dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value


def _read_slices(path: Path, storages: Sequence[Storage], tiling: Tiling) -> Iterator[np.ndarray]:
    """Each slice as (columns, rows), with the last row first."""
    with reading(path, "DICOM"):
        dataset = pydicom.dcmread(path, force=True)
        syntax = _transfer_syntax(dataset)
        if not get_decoder(syntax).is_available:
            raise InputError(f"{path} is compressed as {syntax.name}, which cannot be read. Export it uncompressed.")
        for stored, storage in zip(iter_pixels(dataset), storages, strict=True):
            is_scaled = (storage.slope, storage.intercept) != (1, 0)
            values = stored * storage.slope + storage.intercept if is_scaled else stored
            for tile in tiling.split(values):
                yield tile[::-1].T
