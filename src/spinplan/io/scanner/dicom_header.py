"""The elements that describe one frame of a DICOM file, wherever in the file they lie."""

import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.multival import MultiValue
from pydicom.values import convert_SQ

from spinplan.io.scanner import headers

#: What enhanced DICOM calls the elements that it holds for each frame.
_ENHANCED_NAMES = {
    "EchoTime": "EffectiveEchoTime",
    "InversionTime": "InversionTimes",
    "TriggerTime": "NominalCardiacTriggerDelayTime",
    "ImageType": "FrameType",
}
#: The tag (FFFE,E000), with which each item of a sequence starts.
_ITEM = b"\xfe\xff\x00\xe0"


@dataclass(frozen=True)
class FrameHeader:
    """A frame's elements, in layers from its own to the whole file's. The first layer that has an element gives it."""

    layers: Sequence[pydicom.Dataset]

    def get(self, name: str | int) -> Any:
        """The value of a keyword, a tag, or a tag written as gggg,eeee; None if it is absent or empty."""
        for tag in _tags(name):
            for layer, tags in self._layers_and_tags:
                if tag in tags and not layer[tag].is_empty:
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

    def items(self, name: str | int) -> Sequence[pydicom.Dataset]:
        """The items of a sequence, or none."""
        return _items(self.get(name))

    def with_items(self, name: str | int) -> FrameHeader:
        """This header with the items of one of its sequences as further layers."""
        return FrameHeader([*self.layers, *self.items(name)])

    def csa_numbers(self, name: str) -> list[float]:
        """The numbers of an entry in Siemens's CSA image header, or none."""
        return [float(item) for item in self._csa_entries.get(name, {}).get("items", ())]

    @cached_property
    def _layers_and_tags(self) -> list[tuple[pydicom.Dataset, Container[object]]]:
        # A dataset's own test for a tag is several times slower than that of its keys, and most lookups miss.
        return [(layer, layer.keys()) for layer in self.layers]

    @cached_property
    def _csa_entries(self) -> dict[str, Any]:
        from nibabel.nicom import csareader

        try:
            csa = csareader.get_csa_header(self.layers[-1])
        except csareader.CSAError, AssertionError, TypeError, ValueError, struct.error:
            return {}  # Anonymisers overwrite it, which is as if they had removed it.
        return csa["tags"] if csa else {}


def frame_headers(dataset: pydicom.Dataset) -> list[FrameHeader]:
    """One header for each frame that the file describes. A classic file describes one."""
    shared = []
    for groups in dataset.get("SharedFunctionalGroupsSequence", ()):
        shared += _layers(groups)
    own = [_layers(groups) for groups in dataset.get("PerFrameFunctionalGroupsSequence", ())]
    return [FrameHeader([*layers, *shared, dataset]) for layers in own or [[]]]


def _layers(groups: pydicom.Dataset) -> list[pydicom.Dataset]:
    """The contents of functional groups. The standard's groups take precedence over a vendor's private copy."""
    elements = sorted(groups, key=lambda element: element.tag.is_private)
    return [items[0] for element in elements if (items := _items(element.value))]


def _items(value: object) -> Sequence[pydicom.Dataset]:
    """A private sequence whose type was lost is bytes, which the standard has in implicit little-endian form."""
    if isinstance(value, bytes) and value.startswith(_ITEM):
        return convert_SQ(value, is_implicit_VR=True, is_little_endian=True)
    return value if isinstance(value, pydicom.Sequence) else []


@cache
def _tags(name: str | int) -> tuple[int, ...]:
    """The tags at which to look, in order."""
    if isinstance(name, int):
        return (name,)
    if match := headers.DICOM_TAG.fullmatch(name):
        return (int(match["group"] + match["element"], 16),)
    keywords = [_ENHANCED_NAMES[name], name] if name in _ENHANCED_NAMES else [name]
    return tuple(tag for tag in map(tag_for_keyword, keywords) if tag)
