"""The slices in one DICOM file (classic, enhanced or mosaic), each with its own header."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import get_decoder, iter_pixels

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.arrays import check_size
from spinplan.io.scanner import dicom_diffusion, headers
from spinplan.io.scanner.dicom_header import FrameHeader, frame_headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Piece, Pixels
from spinplan.io.text import reading

_PHILIPS_SCALE_SLOPE = 0x2005100E
_PHILIPS_RESCALE_INTERCEPT, _PHILIPS_RESCALE_SLOPE = 0x20051409, 0x2005140A
_GE_COMPONENT, _GE_GAINS = 0x0043102F, (0x0019108A, 0x0019108B)
_SIEMENS_TILES, _SIEMENS_PROTOCOL = 0x0019100A, (0x00291020, 0x00211019, 0x00291120)
_SIEMENS_GAINS = re.compile(rb"(sRXSPEC\.lGain|dOverallImageScale\w*Factor)\s*=\s*([-+.\w]+)")
_COPIED = (
    "Manufacturer SeriesNumber SeriesDescription SeriesInstanceUID StudyInstanceUID SOPInstanceUID "
    "ScanningSequence MRAcquisitionType ComplexImageComponent ImageType"
)
_MR_IMAGE_CLASSES = (pydicom.uid.MRImageStorage, pydicom.uid.EnhancedMRImageStorage)


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. `steps` (3 × 3) holds the LPS millimetres to the next column, row and slice in its columns."""

    piece: Piece
    shape: tuple[int, int]
    position: np.ndarray
    steps: np.ndarray
    fields: dict[str, Any]
    values: dict[str, float]
    instance: tuple[float, ...]
    rescaled: bool
    direction: np.ndarray | None


def read_frames(path: Path, keys: HeaderKeys) -> list[Frame]:
    """The slices of an MR image; none for any other object, such as a report, a directory or a screenshot."""
    with reading(path, "DICOM"):
        dataset = pydicom.dcmread(path, defer_size="256 KB", force=True)
        kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if "PixelData" not in dataset:
            if kind is None or any(image.startswith(kind) for image in _MR_IMAGE_CLASSES):
                raise InputError(f"{path} is truncated: it ends before its pixels. Copy it again.")
            return []
        if dataset.get("Modality", "MR") != "MR" or dataset.get("SamplesPerPixel", 1) != 1:
            return []
        count = int(dataset.get("NumberOfFrames") or 1)
        compressed = _transfer_syntax(dataset).is_compressed or _transfer_syntax(dataset).is_deflated
        item_bytes = 0 if compressed else dataset.BitsAllocated // 8
        check_size((count, dataset.Rows, dataset.Columns), item_bytes, path.stat().st_size, path)
        limits.VOXELS.check(dataset.Rows * dataset.Columns, path)

        described = frame_headers(dataset)
        if any(header.get("ImageOrientationPatient") is None for header in described):
            if kind in _MR_IMAGE_CLASSES:
                raise InputError(f"{path} gives no slice orientation. Export it again with its geometry.")
            return []
        if len(described) != count:
            raise InputError(f"{path} holds {count} frames, but describes {len(described)}. Export it again.")
        rescales = [_rescale(header) for header in described]
        tiles, normal = _mosaic(dataset, path)
        pixels = Pixels(path, np.dtype(np.float32), partial(_read_slices, path, rescales, tiles))
        gain = _receiver_gain(described[0])
        frames = [_frame(header, pixels, index, gain, keys) for index, header in enumerate(described)]
        return _split_mosaic(frames[0], tiles, normal) if tiles > 1 else frames


def _transfer_syntax(dataset: pydicom.Dataset) -> pydicom.uid.UID:
    # Old files have no preamble, and use the standard's default.
    return dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value


def _rescale(header: FrameHeader) -> tuple[float, float]:
    slope, intercept = header.number("RescaleSlope"), header.number("RescaleIntercept")
    if slope is None and header.get(_PHILIPS_SCALE_SLOPE) is not None:
        slope, intercept = header.number(_PHILIPS_RESCALE_SLOPE), header.number(_PHILIPS_RESCALE_INTERCEPT)
    return slope or 1.0, intercept or 0.0


def _receiver_gain(header: FrameHeader) -> Any:
    """The settings that scale the signal by an amount which the header does not give."""
    vendor = headers.vendor({"Manufacturer": header.get("Manufacturer")})
    if vendor == "GE":
        gains = [header.number(tag, "<h") for tag in _GE_GAINS]
        return None if None in gains else gains
    protocols = [value for value in map(header.get, _SIEMENS_PROTOCOL) if isinstance(value, bytes)]
    return sorted({setting for text in protocols for setting in _SIEMENS_GAINS.findall(text)}) if protocols else None


def _frame(header: FrameHeader, pixels: Pixels, index: int, gain: Any, keys: HeaderKeys) -> Frame:
    fields = {name: value for name in _COPIED.split() if (value := header.get(name)) is not None}
    fields |= {"ImageType": headers.words(fields.get("ImageType")), "ReceiverGain": gain}
    fields["Units"] = str(header.get("RescaleType"))
    vendor = headers.vendor(fields)
    slope, intercept = _rescale(header)
    if vendor in ("Philips", None) and (scale := header.number(_PHILIPS_SCALE_SLOPE, "<f")):
        fields |= {"PhilipsRescaleSlope": slope, "PhilipsScaleSlope": scale}
    if vendor == "GE" and (code := header.number(_GE_COMPONENT, "<h")) in range(4):
        fields["ComplexImageComponent"] = ("MAGNITUDE", "PHASE", "REAL", "IMAGINARY")[int(code or 0)]
    # Philips phase is in milliradians on display, whatever the scale slope.
    factor = None if headers.component(fields) == "phase" else headers.philips_factor(fields)

    values = {key: header.number(key) for key in keys.settings}
    values["DiffusionBValue"] = dicom_diffusion.b_value(header, vendor)
    for key in values.keys() & keys.tags.keys():
        values[key] = headers.number(headers.tagged_value(keys.tags[key], pixels.path, header.get))

    across, down = np.array(header.get("ImageOrientationPatient"), float).reshape(2, 3)
    row_spacing, column_spacing = map(float, header.get("PixelSpacing"))
    slice_spacing = abs(header.number("SpacingBetweenSlices") or header.number("SliceThickness") or 1)
    steps = np.column_stack([across * column_spacing, down * row_spacing, np.cross(across, down) * slice_spacing])
    position = np.array(header.get("ImagePositionPatient"), float).reshape(3)
    if not np.isfinite(position).all() or not 0 < abs(np.linalg.det(steps)) < np.inf:
        raise InputError(f"{pixels.path} gives no valid slice geometry. Export it again.")
    axes = steps / np.linalg.norm(steps, axis=0)
    return Frame(
        piece=Piece(pixels, index, factor or 1.0),
        shape=(header.get("Columns"), header.get("Rows")),
        position=position,
        steps=steps,
        fields=fields,
        values={key: round(value, 6) for key, value in values.items() if value is not None},
        instance=(header.number("TemporalPositionIndex") or 0, header.number("InstanceNumber") or 0, index),
        rescaled=intercept != 0,
        direction=dicom_diffusion.direction(header, vendor, axes, keys.tags.get(headers.DIRECTION)),
    )


def _mosaic(dataset: pydicom.Dataset, path: Path) -> tuple[int, np.ndarray | None]:
    """The number of slices tiled in the image, and the direction in which they follow each other."""
    if "MOSAIC" not in headers.words(dataset.get("ImageType")):
        return 1, None
    from nibabel.nicom import csareader

    private = csareader.get_csa_header(dataset)
    tiles = (private and csareader.get_n_mosaic(private)) or FrameHeader([dataset]).number(_SIEMENS_TILES, "<H")
    if not tiles or not 0 < tiles <= min(dataset.Rows * dataset.Columns, 2**16):
        raise InputError(f"{path} is a mosaic that does not give its number of slices. Export it with private tags.")
    return int(tiles), csareader.get_slice_normal(private) if private else None


def _tiles_across(tiles: int) -> int:
    return math.ceil(math.sqrt(tiles))


def _split_mosaic(mosaic: Frame, tiles: int, normal: np.ndarray | None) -> list[Frame]:
    columns, rows = (size // _tiles_across(tiles) for size in mosaic.shape)
    # The header places the whole mosaic as if it were one large slice with the first slice's centre.
    first = mosaic.position + mosaic.steps[:, :2] @ np.subtract(mosaic.shape, (columns, rows)) / 2
    step = mosaic.steps[:, 2] * (1 if normal is None else np.sign(normal @ mosaic.steps[:, 2]))
    return [
        replace(mosaic, piece=replace(mosaic.piece, index=tile), shape=(columns, rows), position=first + tile * step)
        for tile in range(tiles)
    ]


def _read_slices(path: Path, rescales: Sequence[tuple[float, float]], tiles: int) -> Iterator[np.ndarray]:
    """Each slice as (columns, rows), with the last row first."""
    with reading(path, "DICOM"):
        dataset = pydicom.dcmread(path, force=True)
        syntax = _transfer_syntax(dataset)
        if not get_decoder(syntax).is_available:
            raise InputError(f"{path} is compressed as {syntax.name}, which cannot be read. Export it uncompressed.")
        for stored, (slope, intercept) in zip(iter_pixels(dataset), rescales, strict=True):
            across = _tiles_across(tiles)
            rows, columns = (size // across for size in stored.shape)
            for tile in range(tiles):
                top, left = tile // across * rows, tile % across * columns
                yield stored[top : top + rows, left : left + columns][::-1].T * slope + intercept
