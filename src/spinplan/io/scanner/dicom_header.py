"""The elements that describe one frame of a DICOM file, wherever in the file they lie."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.multival import MultiValue

from spinplan.io.scanner import headers

#: What enhanced DICOM calls the elements that it holds for each frame.
_ENHANCED_NAMES = {"EchoTime": "EffectiveEchoTime", "InversionTime": "InversionTimes", "ImageType": "FrameType"}


@dataclass(frozen=True)
class FrameHeader:
    """A frame's elements, in layers from its own to the whole file's. The first layer that has an element gives it."""

    layers: Sequence[pydicom.Dataset]

    def get(self, name: str | int) -> Any:
        """The value of a keyword, a tag, or a tag written as gggg,eeee; None if it is absent or empty."""
        for tag in _tags(name):
            for layer in self.layers:
                if tag in layer and not layer[tag].is_empty:
                    return layer[tag].value
        return None

    def numbers(self, name: str | int, packed: str | None = None) -> list[float | None]:
        """The element's numbers. A private element whose type was lost is bytes: text, or `packed` as in `struct`."""
        value = self.get(name)
        if isinstance(value, bytes):
            if packed is not None and len(value) == struct.calcsize(packed):
                value = struct.unpack(packed, value)
            else:
                value = value.split(b"\\")
        items = value if isinstance(value, MultiValue | list | tuple) else [value]
        return [headers.number(item) for item in items]

    def number(self, name: str | int, packed: str | None = None) -> float | None:
        """The first of `numbers`."""
        return self.numbers(name, packed)[0]


def frame_headers(dataset: pydicom.Dataset) -> list[FrameHeader]:
    """One header for each frame that the file describes. A classic file describes one."""
    shared = []
    for groups in dataset.get("SharedFunctionalGroupsSequence", ()):
        shared += _layers(groups)
    own = [_layers(groups) for groups in dataset.get("PerFrameFunctionalGroupsSequence", ())]
    return [FrameHeader([*layers, *shared, dataset]) for layers in own or [[]]]


def _layers(groups: pydicom.Dataset) -> list[pydicom.Dataset]:
    """The contents of functional groups. The standard's groups take precedence over a vendor's private copy."""
    sequences = [element for element in groups if element.VR == "SQ" and element.value]
    sequences.sort(key=lambda element: element.tag.is_private)
    return [element.value[0] for element in sequences]


@cache
def _tags(name: str | int) -> tuple[int, ...]:
    """The tags at which to look, in order."""
    if isinstance(name, int):
        return (name,)
    if match := headers.DICOM_TAG.fullmatch(name):
        return (int(match["group"] + match["element"], 16),)
    keywords = [_ENHANCED_NAMES[name], name] if name in _ENHANCED_NAMES else [name]
    return tuple(tag for tag in map(tag_for_keyword, keywords) if tag)
