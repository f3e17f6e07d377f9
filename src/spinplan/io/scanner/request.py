"""What is asked of a series reader, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.io.scanner import headers


@dataclass(frozen=True, eq=False)
class Series:
    """Measurements as (..., K) or (..., channels, K), real or complex.

    `affine` takes voxel indices to RAS millimetres. `header` holds K values for each key that the files give, in
    `headers.UNITS`. `notes` and `description` say what was done, and hold no text from any header or file name.
    """

    data: np.ndarray
    affine: np.ndarray | None
    header: dict[str, np.ndarray]
    notes: tuple[str, ...]
    files: tuple[Path, ...]
    description: dict[str, Any]


@dataclass(frozen=True)
class Request:
    """The arguments of `read_series`. `pulsed` allows a schedule with several pulses a frame."""

    keys: Sequence[str]
    count: int | None
    channels: int | None
    axis: int | None
    series: Sequence[str]
    tags: Mapping[str, str]
    ignored: Sequence[str]
    sidecars: Mapping[Path, headers.Fields]
    pulsed: bool
