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
    """Measurements as (..., K) or (..., channels, K), real or complex.

    Attributes:
        affine: Takes voxel indices to RAS millimetres.
        header: K values for each key that the files give; (K, 3) for `DiffusionGradientOrientation`, as in a `.bvec`.
        notes: What was done. Like `description`, they hold no text from any header or file name.
        units: The unit of each entry of `header`.
        stored_units: The unit in which the files' own numbers were taken to be.
        fixed_units: The keys read from a standard DICOM element, whose unit a user cannot overrule.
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
    pulsed: bool
