"""A DICOM frame's b-value and diffusion direction, from the standard's elements or each vendor's own."""

from collections.abc import Sequence

import numpy as np

from spinplan.io.scanner import headers
from spinplan.io.scanner.dicom_header import FrameHeader

#: Each vendor's private b-value, and how it is packed where it is not text.
_PRIVATE_B_VALUE = {"Siemens": (0x0019100C, None), "GE": (0x00431039, None), "Philips": (0x20011003, "<f")}
#: GE may add this to its private b-value as a flag.
_GE_B_VALUE_FLAG = 1e9
_SIEMENS_DIRECTION = 0x0019100E
_PHILIPS_DIRECTION = (0x200510B0, 0x200510B1, 0x200510B2)
_GE_DIRECTION = (0x001910BB, 0x001910BC, 0x001910BD)


def b_value(header: FrameHeader, vendor: str | None) -> float | None:
    """The b-value in s/mm², or None if the frame has none."""
    standard = header.number("DiffusionBValue")
    if standard is not None or vendor not in _PRIVATE_B_VALUE:
        return standard
    private = header.number(*_PRIVATE_B_VALUE[vendor])
    return None if private is None else private % _GE_B_VALUE_FLAG


def direction(header: FrameHeader, vendor: str | None, axes: np.ndarray, tag: str | None) -> np.ndarray | None:
    """The gradient's direction (3,) in the patient's LPS frame, or None if the frame gives none.

    `axes` (3, 3) has the unit vectors along the row, down the column and along the slice normal in its columns.
    `tag` is the element that the user named for it.
    """
    if tag is not None:
        return _vector(header.numbers(tag, "<3d"))
    if (standard := _standard_direction(header)) is not None:
        return standard
    if vendor == "Siemens":
        return _vector(header.numbers(_SIEMENS_DIRECTION, "<3d"))
    if vendor == "Philips":
        return _vector([header.number(tag, "<f") for tag in _PHILIPS_DIRECTION])
    if vendor == "GE":
        return _ge_direction(header, axes)
    return None


def _standard_direction(header: FrameHeader) -> np.ndarray | None:
    nested = header.get("DiffusionGradientDirectionSequence") or []
    return _vector(FrameHeader([*nested, *header.layers]).numbers(headers.DIRECTION))


def _ge_direction(header: FrameHeader, axes: np.ndarray) -> np.ndarray | None:
    """GE gives the direction along the frequency, phase and slice axes."""
    logical = _vector([header.number(tag) for tag in _GE_DIRECTION])
    if logical is None:
        return None
    frequency, phase, through = logical
    if header.get("InPlanePhaseEncodingDirection") == "ROW":
        return axes @ (-phase, frequency, through)
    return axes @ (-frequency, -phase, through)


def _vector(numbers: Sequence[float | None]) -> np.ndarray | None:
    return np.array(numbers) if len(numbers) == 3 and None not in numbers else None
