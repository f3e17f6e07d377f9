"""The volume: one component of one measurement, known by its header alone, whatever its format."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.io.images import same_grid
from spinplan.io.scanner import headers


@dataclass(frozen=True, eq=False)
class Pixels:
    """A file's pixels. `read` yields its volumes or slices in order, with the header's linear rescale applied."""

    path: Path
    dtype: np.dtype
    read: Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Storage:
    """How a file holds values: as `stored × slope + intercept`, with integers up to `ceiling`, or None for floats."""

    slope: float = 1.0
    intercept: float = 0.0
    ceiling: int | None = None


@dataclass(frozen=True)
class Piece:
    """The `index`-th array that a file yields, how it is stored, and what the vendor's scaling multiplies it by."""

    pixels: Pixels
    index: int
    storage: Storage = Storage()
    factor: float = 1.0


@dataclass(frozen=True, eq=False)
class Volume:
    """An image that has not been read yet.

    `study`, `series` and `title` may identify a patient, and must reach no output.

    Attributes:
        format: "DICOM" or "NIfTI".
        pieces: One for each slice in DICOM, and one in all in NIfTI.
        shape: In voxels. It is empty for a DICOM series in which no geometry could be read.
        affine: Takes voxel indices to RAS millimetres.
        fields: The header, in a sidecar's terms.
        values: The settings that the header gives, in the units of `HeaderKeys.unit`.
        component: As `headers.component` gives it, or "complex".
        is_map: Whether the scanner computed it from measurements.
        study: Equal for the volumes of one study.
        series: Equal for the volumes of one series.
        title: The series' description, or else its file name.
        instance: Sorts the volumes of a DICOM series in the order in which they were acquired.
        scaling: What the pieces' factors do, in words.
        fault: Raised only if the volume is chosen, so that a flaw in another series does not stop the work.
        direction: The diffusion gradient's (3,): as in its `.bvec` for NIfTI, and in the RAS frame for DICOM.
        notes: What was inferred beyond the header's plain meaning, to be said if the volume is used.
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
    fault: str | None = None
    direction: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @property
    def paths(self) -> list[Path]:
        """The file of each piece."""
        return [piece.pixels.path for piece in self.pieces]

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
        """Sorts by series number, then by order of acquisition or file name."""
        name = natural_key(headers.COMPONENT_IN_NAME.sub("", str(self.path)))
        return (self.number or 0, self.instance, name, self.pieces[0].index)

    @property
    def has_offset(self) -> bool:
        """Whether the file adds an intercept to its stored values, as it does to hold signed ones."""
        return self.pieces[0].storage.intercept != 0

    @property
    def takes_scaling(self) -> bool:
        """Whether the pieces' factors apply. Philips DICOM phase is in milliradians, whatever its scale slope."""
        return not (self.format == "DICOM" and self.component == "phase")

    def shares_grid(self, other: Volume) -> bool:
        """Whether the two have the same voxels in the same place."""
        return self.shape == other.shape and same_grid(self.shape, self.affine, other.affine)


#: One volume, or the two that make a complex one. The first speaks for both.
Measurement = tuple[Volume, ...]


def leading_volumes(measurements: Iterable[Measurement]) -> list[Volume]:
    """The first volume of each measurement."""
    return [measurement[0] for measurement in measurements]


def all_volumes(measurements: Iterable[Measurement]) -> list[Volume]:
    """Every volume of the measurements."""
    return [volume for measurement in measurements for volume in measurement]


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with equal keys together. Groups and their items keep the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def natural_key(text: object) -> list[str | int]:
    """Sorts e2 before e10."""
    parts = re.split(r"([0-9]+)", str(text))  # Text and digits in turn.
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(parts)]


def distinct(volumes: Iterable[Volume], key: str) -> list[float]:
    """The values that the volumes have for a header key, in rising order."""
    return sorted({volume.values[key] for volume in volumes if key in volume.values})


def most_varied(volumes: Iterable[Volume]) -> str:
    """The built-in setting that takes the most values among the measured volumes."""
    measured = [volume for volume in volumes if not volume.is_map]
    return max(headers.SETTINGS, key=lambda key: len(distinct(measured, key)))


def series_numbers(volumes: Iterable[Volume]) -> list[int]:
    """The series numbers, each once, in the volumes' order."""
    return list(dict.fromkeys(volume.number for volume in volumes if volume.number is not None))


def numbered(volumes: Iterable[Volume], choice: str) -> list[Volume]:
    """The volumes whose series number is `choice`, as in "5", or lies in it, as in "5-8"."""
    ends = [float(end) for end in re.split("[-:]", choice)]
    return [volume for volume in volumes if volume.number is not None and ends[0] <= volume.number <= ends[-1]]


def is_number_list(choice: str) -> bool:
    """Whether the text is series numbers or ranges with commas between, as in "5,7-8"."""
    return bool(re.fullmatch(r"[0-9]+([-:][0-9]+)?(, ?[0-9]+([-:][0-9]+)?)*", choice))


def listed(values: Sequence[float], most: int = 20) -> str:
    """Numbers as messages give them."""
    shown = ", ".join(f"{value:.8g}" for value in values[:most])
    return f"{shown}, …" if len(values) > most else shown
