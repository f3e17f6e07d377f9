"""A DICOM frame's header in a sidecar's terms, with what each vendor keeps in private elements."""

import re
from pathlib import Path
from typing import Any

from spinplan.io.scanner import dicom_diffusion, headers
from spinplan.io.scanner.dicom_header import FrameHeader
from spinplan.io.scanner.keys import HeaderKeys

#: The elements that have the same name in a sidecar.
_COPIED = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SeriesNumber", "SeriesDescription", "ProtocolName"),
    *("Manufacturer", "MagneticFieldStrength", "ComplexImageComponent", "MRAcquisitionType", "TriggerTime"),
    *("ScanningSequence", "SequenceVariant", "ScanOptions", "SequenceName", "PulseSequenceName", "EchoTrainLength"),
    *("EchoPulseSequence", "SteadyStatePulseSequence", "InversionRecovery"),
    *("SpectrallySelectedSuppression", "SpectrallySelectedExcitation"),
)
#: Settings are rounded to this many decimals, so that single-precision elements of equal settings are equal.
_DECIMALS = 6

_PHILIPS_SCALE_SLOPE = 0x2005100E
_PHILIPS_RESCALE_INTERCEPT = 0x20051409
_PHILIPS_RESCALE_SLOPE = 0x2005140A
_PHILIPS_IMAGE_TYPE = 0x20051011
_PHILIPS_INVERSION_DELAY = 0x20051572
#: The order of diffusion images, then the numbers of the b-value, the gradient and the cardiac phase.
_PHILIPS_COUNTERS = (0x20051596, 0x20051412, 0x20051413, 0x20011008)

_GE_COMPONENT = 0x0043102F
_GE_COMPONENTS = {0.0: "MAGNITUDE", 1.0: "PHASE", 2.0: "REAL", 3.0: "IMAGINARY"}
_GE_GAINS = (0x0019108A, 0x0019108B)
_GE_SEQUENCE_NAME = 0x0019109C
_GE_RUN_NUMBER = 0x001910A2

_SIEMENS_FRAME_GROUP = 0x002111FE
_SIEMENS_IMAGE_TYPE = 0x00211175
_SIEMENS_PROTOCOLS = (0x00291020, 0x00211019, 0x00291120)
_SIEMENS_GAINS = re.compile(rb"(sRXSPEC\.lGain|dOverallImageScale\w*Factor)\s*=\s*([-+.\w]+)")


def frame_fields(header: FrameHeader) -> dict[str, Any]:
    """The fields that say what the frame shows and how it was acquired."""
    fields = {name: header.get(name) for name in _COPIED}
    fields["ImageType"] = headers.words(header.get("ImageType"))
    fields["EchoNumber"] = header.number("EchoNumbers")
    fields["InstanceNumber"] = header.number("InstanceNumber")
    fields["Units"] = header.get("RescaleType")
    vendor = headers.vendor(fields)
    if vendor in ("Philips", None):  # Anonymisers may remove the manufacturer and leave its elements.
        fields |= _philips_fields(header)
    elif vendor == "GE":
        fields |= _ge_fields(header)
    elif vendor == "Siemens":
        fields["ImageTypeText"] = headers.words(header.with_items(_SIEMENS_FRAME_GROUP).get(_SIEMENS_IMAGE_TYPE))
    return {name: value for name, value in fields.items() if value is not None}


def _philips_fields(header: FrameHeader) -> dict[str, Any]:
    fields: dict[str, Any] = {"PhilipsInversionDelay": header.number(_PHILIPS_INVERSION_DELAY, "<f")}
    if scale := header.number(_PHILIPS_SCALE_SLOPE, "<f"):
        fields["PhilipsScaleSlope"] = scale
        fields["PhilipsRescaleSlope"], _ = rescale(header)
    if headers.words(header.get(_PHILIPS_IMAGE_TYPE)) == ["CR"]:  # The standard has no code for corrected real.
        fields["ComplexImageComponent"] = "CR"
    return fields


def _ge_fields(header: FrameHeader) -> dict[str, Any]:
    fields = {}
    code = header.number(_GE_COMPONENT, "<h")
    if code in _GE_COMPONENTS:
        fields["ComplexImageComponent"] = _GE_COMPONENTS[code]
    if name := header.get(_GE_SEQUENCE_NAME):
        fields["PulseSequenceName"] = name
    return fields


def frame_values(header: FrameHeader, vendor: str | None, keys: HeaderKeys, path: Path) -> dict[str, float]:
    """The settings that the frame gives, with times in ms."""
    values = {key: header.number(key) for key in keys.settings}
    values["DiffusionBValue"] = dicom_diffusion.b_value(header, vendor)
    for key in values.keys() & keys.tags.keys():
        values[key] = headers.number(headers.tagged_value(keys.tags[key], path, header.get))
    return {key: round(value, _DECIMALS) for key, value in values.items() if value is not None}


def rescale(header: FrameHeader) -> tuple[float, float]:
    """The slope and intercept that turn the frame's stored integers into display values."""
    slope, intercept = header.number("RescaleSlope"), header.number("RescaleIntercept")
    if slope is None and header.get(_PHILIPS_SCALE_SLOPE) is not None:
        slope, intercept = header.number(_PHILIPS_RESCALE_SLOPE), header.number(_PHILIPS_RESCALE_INTERCEPT)
    return slope or 1.0, intercept or 0.0


def receiver_gain(header: FrameHeader) -> list[object]:
    """The settings that scale the signal by an amount which the header does not give. Empty if it has none."""
    if headers.vendor({"Manufacturer": header.get("Manufacturer")}) == "GE":
        gains: list[object] = [header.number(tag, "<h") for tag in _GE_GAINS]
        return [] if None in gains else gains
    settings = set()
    for protocol in map(header.get, _SIEMENS_PROTOCOLS):
        if isinstance(protocol, bytes):
            settings.update(_SIEMENS_GAINS.findall(protocol))
    return sorted(settings)


def acquisition_order(header: FrameHeader, vendor: str | None) -> tuple[float, ...]:
    """Sorts the images of one series in the order in which they were acquired."""
    counters = [header.number("TemporalPositionIndex") or header.number("TemporalPositionIdentifier")]
    if vendor == "Philips":  # Its instance numbers are often shuffled, so they come last.
        counters += [header.number(tag) for tag in _PHILIPS_COUNTERS]
        counters.append(header.number("EchoNumbers"))
    counters.append(header.number("InstanceNumber"))
    # Instance numbers need not be unique: GE's multi-echo EPI gives one to all its echoes.
    counters.append(header.number(_GE_RUN_NUMBER, "<i") if vendor == "GE" else header.number("AcquisitionNumber"))
    return tuple(counter or 0 for counter in counters)
