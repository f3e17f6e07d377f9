"""A DICOM frame's b-value and diffusion direction, from the standard's elements or each vendor's own.

The places and frames of reference are those of dcm2niix's notes on each vendor.
"""

import re
from collections.abc import Sequence

import numpy as np

from spinplan.io.scanner import headers
from spinplan.io.scanner.dicom_header import FrameHeader
from spinplan.io.scanner.directions import shell_b_value

_SIEMENS_B_VALUE = 0x0019100C
_SIEMENS_DIRECTION = 0x0019100E
#: As in "*ep_b1000#3", which is all that the oldest scanners give.
_SIEMENS_B_IN_NAME = re.compile(r"ep_b(\d+)")
_PHILIPS_B_VALUE = 0x20011003
_PHILIPS_DIRECTION = (0x200510B0, 0x200510B1, 0x200510B2)
_GE_B_VALUE = 0x00431039
#: GE may add this to its private b-value as a flag.
_GE_B_VALUE_FLAG = 1e9
_GE_DIRECTION = (0x001910BB, 0x001910BC, 0x001910BD)
_GE_TENSOR_DIRECTIONS = 0x001910E0
_GE_IMAGE_KIND = 0x00431030
_GE_TENSOR_IMAGE = 16
#: The b-value that was played, which may be several percent from the one that was asked for.
_UIH_B_VALUE = 0x00651009
_UIH_DIRECTION = 0x00651037
#: Canon's classic files have "b=1500(0.445,0.000,0.895)" as the image's comment.
_CANON_COMMENT = re.compile(r"b=(?P<b>[\d.]+)(\((?P<direction>[^)]*)\))?")
_SAGITTAL, _CORONAL = 0, 1  # The patient's axis that the slice normal is nearest to.


def b_value(header: FrameHeader, vendor: str | None) -> float | None:
    """The b-value in s/mm², or None if the frame has none."""
    if vendor == "UIH" and (played := header.number(_UIH_B_VALUE, "<d")) is not None:
        return played
    stated = header.number("DiffusionBValue")
    if stated is None:
        stated = _private_b_value(header, vendor)
    return _ge_shell(header, stated) if vendor == "GE" and stated else stated


def _ge_shell(header: FrameHeader, largest: float) -> float:
    """GE gives every image of a tensor series the largest b-value, and its shell by the length of its vector."""
    vector = _ge_vector(header)
    if vector is None:
        return largest
    # Outside a tensor series, an image with no vector is a trace image at the stated b-value.
    is_tensor = header.number(_GE_TENSOR_DIRECTIONS) or header.number(_GE_IMAGE_KIND, "<h") == _GE_TENSOR_IMAGE
    if is_tensor and not vector.any():
        return 0.0
    return shell_b_value(largest, vector)


def _private_b_value(header: FrameHeader, vendor: str | None) -> float | None:
    if vendor == "Siemens":
        return _siemens_b_value(header)
    if vendor == "Philips":
        return header.number(_PHILIPS_B_VALUE, "<f")
    if vendor == "GE" and (flagged := header.number(_GE_B_VALUE)) is not None:
        return flagged % _GE_B_VALUE_FLAG
    if vendor == "Canon" and (comment := _canon_comment(header)):
        return headers.number(comment["b"])
    return None


def _siemens_b_value(header: FrameHeader) -> float | None:
    if (private := header.number(_SIEMENS_B_VALUE)) is not None:
        return private
    in_name = _SIEMENS_B_IN_NAME.search(str(header.get("SequenceName")))
    is_diffusion = in_name or "DIFFUSION" in headers.words(header.get("ImageType"))
    # The CSA header is slow to parse, so it is opened only for diffusion images.
    if is_diffusion and (in_csa := header.csa_numbers("B_value")):
        return in_csa[0]
    return float(in_name[1]) if in_name else None


def direction(header: FrameHeader, vendor: str | None, axes: np.ndarray, tag: str | None) -> np.ndarray | None:
    """The gradient's direction (3,) in the patient's LPS frame, or None if the frame gives none.

    `axes` (3, 3) has the unit vectors along the row, down the column and along the slice normal in its columns.
    `tag` is the element that the user named for it.
    """
    if tag is not None:
        return _vector(header.numbers(tag, "<3d"))
    if header.get("DiffusionDirectionality") == "ISOTROPIC":  # A mean over directions, whatever vector it carries.
        return np.zeros(3)
    standard = _vector(header.with_items("DiffusionGradientDirectionSequence").numbers(headers.DIRECTION))
    if standard is not None:
        return standard
    if vendor == "Siemens":
        private = _vector(header.numbers(_SIEMENS_DIRECTION, "<3d"))
        return _vector(header.csa_numbers("DiffusionGradientDirection")) if private is None else private
    if vendor == "Philips":
        return _vector([header.number(tag, "<f") for tag in _PHILIPS_DIRECTION])
    if vendor == "UIH" and (along_axes := _vector(header.numbers(_UIH_DIRECTION, "<3d"))) is not None:
        return axes @ along_axes
    if vendor == "GE" and (encoded := _ge_vector(header)) is not None:
        return _from_encoding_axes(encoded, header, axes)
    if vendor == "Canon" and (encoded := _canon_vector(header)) is not None:
        return _from_encoding_axes(encoded, header, axes)
    return None


def _ge_vector(header: FrameHeader) -> np.ndarray | None:
    """Along the frequency, phase and slice axes."""
    return _vector([header.number(tag) for tag in _GE_DIRECTION])


def _canon_comment(header: FrameHeader) -> re.Match[str] | None:
    return _CANON_COMMENT.match(str(header.get("ImageComments")))


def _canon_vector(header: FrameHeader) -> np.ndarray | None:
    """Along the frequency, phase and slice axes. The comment has the phase first."""
    comment = _canon_comment(header)
    if not comment or not comment["direction"]:
        return None
    vector = _vector([headers.number(part) for part in comment["direction"].split(",")])
    return None if vector is None else vector[[1, 0, 2]]


def _from_encoding_axes(vector: np.ndarray, header: FrameHeader, axes: np.ndarray) -> np.ndarray:
    """A vector along the frequency, phase and slice axes in the patient's frame. The signs depend on the plane."""
    plane = np.abs(axes[:, 2]).argmax()
    frequency, phase, through = -vector if plane == _SAGITTAL else vector
    if plane == _CORONAL:
        phase = -phase
    if header.get("InPlanePhaseEncodingDirection") == "ROW":
        return axes @ (-phase, frequency, through)
    return axes @ (-frequency, -phase, through)


def _vector(numbers: Sequence[float | None]) -> np.ndarray | None:
    return np.array(numbers) if len(numbers) == 3 and None not in numbers else None
