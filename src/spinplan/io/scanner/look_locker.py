"""The inversion times of a Look-Locker series, such as MOLLI, whose headers keep them in another field."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.sequence import echo_kinds, is_called_look_locker
from spinplan.io.scanner.volumes import Volume

if TYPE_CHECKING:
    from spinplan.io.scanner.dicom_frames import Frame


#: The fields that may hold the times, best first, as a note names them. Each is in ms, in dcm2niix's sidecars too.
_PLACES = {
    "PhilipsInversionDelay": "Philips's private element (2005,1572)",
    "TriggerTime": "TriggerTime",
    "TriggerDelayTime": "TriggerDelayTime",
}
#: Inversion times span more than this factor. Trigger times that only follow the heartbeat do not.
_LEAST_SPAN = 2


def with_inversion_times[Image: (Volume, "Frame")](
    series: Sequence[Image], one_slice: Sequence[Image], keys: HeaderKeys
) -> list[Image]:
    """A series' images, with the inversion times from another field where that field certainly holds them.

    `one_slice` is the images at one position, since other sequences keep the time of each slice in the same fields.
    """
    place = _place_of_times(one_slice, keys)
    if place is None:
        return list(series)
    note = f"Took the inversion times from {_PLACES[place]}."
    return [_with_time(image, headers.number(image.fields.get(place)), note) for image in series]


def _with_time[Image: (Volume, "Frame")](image: Image, time: float | None, note: str) -> Image:
    if time is None:
        return image
    return replace(image, values=image.values | {"InversionTime": time}, notes=(*image.notes, note))


def _place_of_times[Image: (Volume, "Frame")](images: Sequence[Image], keys: HeaderKeys) -> str | None:
    stated = {image.values.get("InversionTime") for image in images}
    if "InversionTime" in keys.tags or len(stated) > 1:
        return None
    fields = images[0].fields
    asked_for = "InversionTime" in keys.used
    inverted = any(stated) or _has_inversion(fields)
    if not is_called_look_locker(fields) and not (asked_for and inverted and "gradient-echo" in echo_kinds(fields)):
        return None
    for place in _PLACES:
        numbers = [headers.number(image.fields.get(place)) for image in images]
        times = [time for time in numbers if time is not None]
        # Philips keeps the clock of a dynamic series in the same fields, and that starts at zero.
        if len(times) == len(images) and min(times) > 0 and max(times) > _LEAST_SPAN * min(times):
            return place
    return None


def _has_inversion(fields: headers.Fields) -> bool:
    codes = headers.words(fields.get("ScanningSequence")) + headers.words(fields.get("ScanOptions"))
    return "IR" in codes or fields.get("InversionRecovery") == "YES" or bool(fields.get("PhilipsInversionDelay"))
