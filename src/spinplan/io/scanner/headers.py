"""What a header says about an image. DICOM headers are put in a sidecar's terms, so both are read here alike."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError

Fields = Mapping[str, Any]

#: The settings that are always read, with their units. A model may ask for any other key.
SETTINGS = {
    "SpinLockTime": "ms",
    "InversionTime": "ms",
    "EchoTime": "ms",
    "DiffusionBValue": "s/mm²",
    "FlipAngle": "deg",
    "RepetitionTime": "ms",
}
#: The key of the diffusion gradient's direction, which has three numbers for each measurement.
DIRECTION = "DiffusionGradientOrientation"
#: The unit of every key that is read without being asked for.
UNITS = SETTINGS | {DIRECTION: ""}
#: A DICOM tag as users write it: gggg,eeee.
DICOM_TAG = re.compile(r"\(?(?P<group>[0-9a-f]{4}), ?(?P<element>[0-9a-f]{4})\)?", re.IGNORECASE)

_COMPONENTS = {
    "phase": {"P", "PHASE"},
    "imaginary": {"I", "IMAGINARY"},
    "real": {"R", "REAL"},
    "magnitude": {"M", "MAGNITUDE"},
}
#: How BIDS and dcm2niix mark a component in a file name.
COMPONENT_IN_NAME = re.compile(
    r"[_-](?:part-)?(mag|magnitude|ph|phase|real|imag|imaginary)(?=_|\.nii|\d+\.nii)", re.IGNORECASE
)
_MAP_WORD = re.compile(r"\w*MAP|E?ADC|FA|PROJECTION|MIP|SCREEN")
_MAP_NAME = re.compile(r"_([A-Z][A-Za-z0-9]*map|fieldmap(hz)?|ADC|mask|dseg)\.nii")
_FILTERS = {"DERIVED", "ND", "NORM", "DIS2D", "DIS3D", "MOCO", "WATER", "FAT", "W", "F", "IP", "OP"}


def number(value: Any) -> float | None:
    """A header's value as a finite number, or None."""
    try:
        result = float(value.decode("ascii").strip("\0") if isinstance(value, bytes) else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def is_private_tag(key: str) -> bool:
    """Whether the key is a DICOM tag of a vendor's own, which are those of the odd groups."""
    match = DICOM_TAG.fullmatch(key)
    return match is not None and int(match["group"], 16) % 2 == 1


def words(value: Any) -> list[str]:
    """The words of a coded field, in capitals, whether it is a list or one string."""
    return re.findall(r"[A-Z0-9]+", str(value or "").upper())


def vendor(fields: Fields) -> str | None:
    """Siemens, GE, Philips, or None."""
    name = words(fields.get("Manufacturer"))
    known = {"SIEMENS": "Siemens", "GE": "GE", "GEMS": "GE", "PHILIPS": "Philips"}
    return next((known[word] for word in name if word in known), "Philips" if "PhilipsScaleSlope" in fields else None)


def component(fields: Fields, name: str = "") -> str:
    """Magnitude, phase, real or imaginary, from the file's `name` or else the header. Unmarked means magnitude."""
    marks = list(COMPONENT_IN_NAME.finditer(name))
    named = next(part for part in _COMPONENTS if part.startswith(marks[-1][1].lower())) if marks else None
    # Elsewhere in a name, the word may be part of the protocol's title.
    if named and ("part-" in marks[-1][0] or name.startswith(".nii", marks[-1].end())):
        return named
    for codes in (words(fields.get("ComplexImageComponent")), words(fields.get("ImageType"))[2:]):
        for part, spellings in _COMPONENTS.items():
            if spellings.intersection(codes):
                return part
    return named or ("phase" if fields.get("Units") == "rad" else "magnitude")


def is_map(fields: Fields, name: str = "") -> bool:
    """Whether the image is a map or picture computed from measurements, and no measurement itself."""
    if str(fields.get("Units")).lower() in ("s", "ms", "hz", "1/s", "mm2/s"):
        return True
    if "ImageType" not in fields:  # Only then, because protocols are often named after the map that they are for.
        return bool(_MAP_NAME.search(name)) and "EchoTime" not in fields
    kind = words(fields.get("ImageType"))[2:]
    if component(fields, name) == "phase":  # Philips calls plain phase a "PHASE MAP".
        return False
    # Philips repeats the quantity where a measured image repeats its component: T2_SE\T2\SE against M_SE\M\SE.
    quantity = bool(kind) and bool(re.fullmatch(r"[TRB][012]|RHO", kind[0])) and kind[0] in kind[1:]
    return quantity or any(map(_MAP_WORD.fullmatch, kind))


def filters(fields: Fields) -> frozenset[str]:
    """The marks that tell several reconstructions of one acquisition apart."""
    return frozenset(_FILTERS.intersection(words(fields.get("ImageType"))))


def philips_factor(fields: Fields) -> float | None:
    """What turns Philips display values, `stored × RS + RI`, into values that can be compared between series.

    That is 1 / (RS × SS), with the rescale slope RS and the scale slope SS; None if either is missing.
    """
    rescale, scale = (number(fields.get(f"Philips{name}Slope")) for name in ("Rescale", "Scale"))
    return 1 / rescale / scale if rescale and scale else None


def tagged_value(where: str, path: Path, look_up: Callable[[str], Any]) -> Any:
    """The value at `FIELD` or `FIELD:regex`, or None. `look_up` gives a header's field; `filename` is the path's."""
    field, _, pattern = where.partition(":")
    value = path.name if field == "filename" else look_up(field)
    if not pattern or value is None:
        return value
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"The pattern in {where!r} is not a regular expression: {error}.") from error
    if expression.groups != 1:
        raise InputError(f"The pattern in {where!r} needs one group around the number, as in TSL(\\d+).")
    match = expression.search(value.decode("latin-1") if isinstance(value, bytes) else str(value))
    return match[1].replace(",", ".") if match and match[1] else None
