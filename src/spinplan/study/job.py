"""What a study asks of its caller: the fit of one series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from spinplan.fitting.maps import Maps
from spinplan.study.dataset import BidsSeries


@dataclass(frozen=True)
class Fitted:
    """Maps on their grid, with the table of regions of each target and what a reader should know."""

    maps: Maps
    affine: np.ndarray | None
    regions: Mapping[str, Sequence[Mapping[str, Any]]]
    facts: Mapping[str, Any]
    notes: Sequence[str]


class Job(Protocol):
    """The fit that every series gets. It is pickled for the workers, so it holds names and no models."""

    def choices(self, series: BidsSeries) -> tuple[str, list[Path]]:
        """The options for this series as text, and the files that they name. A change of either calls for a refit."""

    def __call__(self, series: BidsSeries) -> Fitted:
        """Fit one series."""
