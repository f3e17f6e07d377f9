"""The volume: one component of one measurement, known by its header alone, whatever its format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.io.scanner import headers


@dataclass(frozen=True, eq=False)
class Pixels:
    """A file's pixels. `read` yields its volumes or slices in order, with the header's linear rescale applied."""

    path: Path
    dtype: np.dtype
    read: Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Piece:
    """The `index`-th array that a file yields, and what the vendor's scaling multiplies it by."""

    pixels: Pixels
    index: int
    factor: float = 1.0


@dataclass(frozen=True, eq=False)
class Volume:
    """An image that has not been read yet: one piece, or one piece a slice.

    `fields` is its header in a sidecar's terms, and `values` its acquisition values in `headers.UNITS`. `study` and
    `series` only tell groups apart; like `title`, they may identify a patient and must reach no output. A `fault`
    is raised only if the volume is chosen, so that a flaw in another series does not stop the work.
    `direction` is the diffusion gradient's: as in its `.bvec` for NIfTI, and in the patient's RAS frame for DICOM.
    """

    format: str
    pieces: tuple[Piece, ...]
    shape: tuple[int, ...]
    affine: np.ndarray | None
    fields: headers.Fields
    values: dict[str, float]
    component: str
    is_map: bool
    study: str
    series: str
    title: str
    instance: tuple[float, ...] = ()
    scaling: str | None = None
    rescaled: bool = False
    fault: str | None = None
    direction: np.ndarray | None = None

    @property
    def path(self) -> Path:
        """The first of its files."""
        return self.pieces[0].pixels.path

    @property
    def number(self) -> int | None:
        """The series number."""
        value = headers.number(self.fields.get("SeriesNumber"))
        return None if value is None else int(value)

    @property
    def name(self) -> str:
        """The volume as errors name it."""
        return str(self.path) if self.number is None else f"series {self.number} ({self.path})"

    @property
    def order(self) -> tuple[object, ...]:
        """Sorts by series number, then by instance number or file name."""
        name = natural_key(headers.COMPONENT_IN_NAME.sub("", str(self.path)))
        return (self.number or 0, self.instance, name, self.pieces[0].index)


def natural_key(text: object) -> list[str | int]:
    """Sorts e2 before e10."""
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(re.split(r"([0-9]+)", str(text)))]


def distinct(volumes: Iterable[Volume], key: str | None) -> list[float]:
    """The values that the volumes have for a header key, in rising order."""
    return sorted({volume.values[key] for volume in volumes if key in volume.values})


def series_numbers(volumes: Iterable[Volume]) -> list[int]:
    """The series numbers, each once, in the volumes' order."""
    return list(dict.fromkeys(volume.number for volume in volumes if volume.number is not None))


def listed(values: Sequence[float], most: int = 20) -> str:
    """Numbers as messages give them."""
    return ", ".join(f"{value:.8g}" for value in values[:most]) + (", …" if len(values) > most else "")
