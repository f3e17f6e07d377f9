"""What a header says about an image. DICOM headers are put in a sidecar's terms, so both are read here alike."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError

#: A header's values by their sidecar keys. They come from JSON or DICOM, and may be of any type.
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
#: Facts about the whole scan, with their units. They never tell measurements apart.
CONSTANTS = {"MagneticFieldStrength": "T", "RefocusingFlipAngle": "deg"}
#: The key of the diffusion gradient's direction, which has three numbers for each measurement.
DIRECTION = "DiffusionGradientOrientation"
#: The unit of every key that is read without being asked for.
UNITS = SETTINGS | CONSTANTS | {DIRECTION: ""}

#: A DICOM tag as users write it: gggg,eeee.
DICOM_TAG = re.compile(r"\(?(?P<group>[0-9a-f]{4}), ?(?P<element>[0-9a-f]{4})\)?", re.IGNORECASE)
#: How BIDS and dcm2niix mark a component in a file name.
COMPONENT_IN_NAME = re.compile(
    r"[_-](?:part-)?(mag|magnitude|ph|phase|real|imag|imaginary)(?=_|\.nii|\d+\.nii)", re.IGNORECASE
)
#: A real image to which a Philips scanner has given the sign of the magnetization. It has no imaginary part.
CORRECTED_REAL = "corrected real"

# In order of precedence, because converters add MAGNITUDE to the codes of an image that they do not recognise.
_COMPONENT_CODES = {
    "phase": {"P", "PHASE"},
    "imaginary": {"I", "IMAGINARY"},
    CORRECTED_REAL: {"CR"},
    "real": {"R", "REAL"},
    "magnitude": {"M", "MAGNITUDE"},
}
_VENDORS = {
    "SIEMENS": "Siemens",
    "GE": "GE",
    "GEMS": "GE",
    "PHILIPS": "Philips",
    "UIH": "UIH",
    "CANON": "Canon",
    "TOSHIBA": "Canon",
}
#: The first two values of `ImageType`, which say nothing of what the image shows.
_ORIGIN_CODES = {"ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY"}
_MAP_UNITS = {"s", "ms", "hz", "1/s", "mm2/s"}
_MAP_CODE = re.compile(r"\w*MAP|E?ADC|FA|PROJECTION|MIP|SCREEN")
_MAP_NAME = re.compile(r"_([A-Z][A-Za-z0-9]*map|fieldmap(hz)?|ADC|mask|dseg)\.nii")
_PHILIPS_QUANTITY = re.compile(r"[TRB][012]|RHO")
_FILTERS = {
    "DERIVED",
    *("ND", "DIS2D", "DIS3D"),  # Without and with distortion correction.
    *("NORM", "MOCO"),  # Intensity normalisation and motion correction.
    *("DRG", "DRB", "DRS"),  # Siemens's learned reconstructions.
    *("WATER", "FAT", "W", "F", "IP", "OP"),  # Dixon images.
}


def number(value: Any) -> float | None:
    """A header's value as a finite number, or None."""
    try:
        result = float(value.decode("ascii").strip("\0") if isinstance(value, bytes) else value)
    except TypeError, ValueError, OverflowError:
        return None
    return result if math.isfinite(result) else None


def text(value: object) -> str:
    """A header's value as text. A private element whose type was lost is bytes."""
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def words(value: object) -> list[str]:
    """The words of a coded field, in capitals, whether it is a list or one string."""
    return re.findall(r"[A-Z0-9]+", text(value or "").upper())


def is_private_tag(key: str) -> bool:
    """Whether the key is a DICOM tag of a vendor's own, which are those of the odd groups."""
    match = DICOM_TAG.fullmatch(key)
    return match is not None and int(match["group"], 16) % 2 == 1


def vendor(fields: Fields) -> str | None:
    """Siemens, GE, Philips, UIH, Canon (which Toshiba became), or None."""
    for word in words(fields.get("Manufacturer")):
        if word in _VENDORS:
            return _VENDORS[word]
    return "Philips" if "PhilipsScaleSlope" in fields else None


def image_codes(fields: Fields) -> list[str]:
    """The codes that say what the image shows. Siemens XA keeps them in `ImageTypeText`, not in `ImageType`."""
    private = [code for code in words(fields.get("ImageTypeText")) if code not in _ORIGIN_CODES]
    standard = words(fields.get("ImageType"))[2:]
    return standard + [code for code in private if code not in standard]


def component(fields: Fields, name: str = "") -> str:
    """Magnitude, phase, real, imaginary or corrected real, from the file's `name` or else the header.

    An image with no mark is a magnitude.
    """
    named = None
    if marks := list(COMPONENT_IN_NAME.finditer(name)):
        mark = marks[-1]
        named = next(part for part in _COMPONENT_CODES if part.startswith(mark[1].lower()))
        # Elsewhere in a name, the word may be part of the protocol's title, so the header comes first.
        if "part-" in mark[0] or name.startswith(".nii", mark.end()):
            return named
    for codes in (words(fields.get("ComplexImageComponent")), image_codes(fields)):
        for part, spellings in _COMPONENT_CODES.items():
            if spellings.intersection(codes):
                return part
    if named:
        return named
    return "phase" if fields.get("Units") == "rad" else "magnitude"


def is_map(fields: Fields, name: str = "") -> bool:
    """Whether the image is a map or picture computed from measurements, and no measurement itself."""
    if str(fields.get("Units")).lower() in _MAP_UNITS:
        return True
    if "ImageType" not in fields:  # Only then, because protocols are often named after the map that they are for.
        return bool(_MAP_NAME.search(name)) and "EchoTime" not in fields
    if component(fields, name) == "phase":  # Philips calls plain phase a "PHASE MAP".
        return False
    codes = image_codes(fields)
    # Philips repeats the quantity where a measured image repeats its component: T2_SE\T2\SE against M_SE\M\SE.
    if codes and _PHILIPS_QUANTITY.fullmatch(codes[0]) and codes[0] in codes[1:]:
        return True
    return any(_MAP_CODE.fullmatch(code) for code in codes)


def filters(fields: Fields) -> frozenset[str]:
    """The marks that tell several reconstructions of one acquisition apart."""
    return frozenset(_FILTERS.intersection([*words(fields.get("ImageType")), *image_codes(fields)]))


def philips_factor(fields: Fields) -> float | None:
    """What turns Philips display values, `stored × RS + RI`, into values that can be compared between series.

    That is 1 / (RS × SS), with the rescale slope RS and the scale slope SS; None if either is missing.
    """
    rescale = number(fields.get("PhilipsRescaleSlope"))
    scale = number(fields.get("PhilipsScaleSlope"))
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
    match = expression.search(text(value))
    return match[1].replace(",", ".") if match and match[1] else None
