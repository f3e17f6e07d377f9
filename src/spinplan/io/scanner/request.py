"""What is asked of a series reader, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys


@dataclass(frozen=True, eq=False)
class Series:
    """The K measurements of one experiment. `notes`, `description` and `hints` hold no text from a header or name.

    Attributes:
        data: (..., K) or (..., channels, K), real or complex.
        affine: Takes voxel indices to RAS millimetres.
        header: K values for each key that the files give; (K, 3) for `DiffusionGradientOrientation`, as in a `.bvec`.
        notes: The choices that were made, in sentences.
        files: Every file that was used.
        description: The format, vendor, series numbers, components, scaling, size and kind of sequence, for JSON.
        units: The unit of each entry of `header`.
        stored_units: The unit in which the files' own numbers were taken to be.
        fixed_units: The keys read from a standard DICOM element, whose unit a user cannot overrule.
        saturated: True, in the shape of `data`, where a magnitude was clipped. None if none was.
        hints: For a key that was asked for and is missing, the field that seems to hold it, as `tags` would name it.
    """

    data: np.ndarray
    affine: np.ndarray | None
    header: dict[str, np.ndarray]
    notes: tuple[str, ...]
    files: tuple[Path, ...]
    description: dict[str, Any]
    units: dict[str, str] = field(default_factory=dict)
    stored_units: dict[str, str] = field(default_factory=dict)
    fixed_units: frozenset[str] = frozenset()
    saturated: np.ndarray | None = None
    hints: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The arguments of `read_series`. `pulsed` allows a schedule with several pulses a frame."""

    keys: HeaderKeys
    count: int | None
    channels: int | None
    axis: int | None
    series: Sequence[str]
    ignored: Sequence[str]
    sidecars: Mapping[Path, headers.Fields]
    components: Mapping[str, str | int]
    pulsed: bool
    paired: bool
