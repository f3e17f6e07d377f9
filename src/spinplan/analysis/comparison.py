"""Maps against a reference, against one another, and against the concentrations of their regions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spinplan.analysis.backdrop import Backdrop
from spinplan.analysis.scores import (
    RegionStatistics,
    Regression,
    Repeatability,
    Scores,
    error_map,
    error_scores,
    region_scores,
    region_table,
    regress,
    rms_cv,
)
from spinplan.analysis.tables import comparison_blocks
from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError, choose
from spinplan.base.text import to_html
from spinplan.base.units import convertible, factor

REFERENCE = "reference"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Maps of one quantity on one grid, with what follows from them.

    Attributes:
        name: The quantity.
        unit: Its unit.
        maps: By label, NaN outside the mask.
        reference: The map that they are scored against, if any.
        error: Each map's scores against the reference; empty without one.
        error_maps: Each map's relative error in every voxel.
        repeatability: Between the maps, where there are several and they are repeats of one scan.
        regions: A table for each map, the reference included; empty without labels.
        region_errors: For each map, its scores by label number; empty without labels and a reference.
        labels: The numbered regions, if any.
        concentrations: By label number.
        rates: For each map, the rate of each region with a concentration, from its median.
        rate_unit: Their unit.
        regression: For each map, the line of rate on concentration.
        notes: What a reader should know.
        affine: From voxel indices to RAS millimetres; None for bare arrays.
        anatomy: An image to lay the maps over in figures.
        facts: How the data was read and aligned, ready for JSON.
        files: The files that were read, which saving never overwrites.
    """

    name: str
    unit: str
    maps: Mapping[str, np.ndarray]
    reference: np.ndarray | None
    error: Mapping[str, Scores]
    error_maps: Mapping[str, np.ndarray]
    repeatability: Repeatability | None
    regions: Mapping[str, Sequence[RegionStatistics]]
    region_errors: Mapping[str, Mapping[int, Scores]]
    labels: np.ndarray | None
    concentrations: Mapping[int, float]
    rates: Mapping[str, np.ndarray]
    rate_unit: str
    regression: Mapping[str, Regression]
    notes: tuple[str, ...] = ()
    affine: np.ndarray | None = None
    anatomy: Backdrop | None = None
    facts: Mapping[str, object] = field(default_factory=dict)
    files: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.maps)}>"

    def _repr_html_(self) -> str:
        return to_html(comparison_blocks(self.summary()))

    def summary(self) -> dict[str, Any]:
        """The figures, as `summary.json` holds them."""
        return {
            "name": self.name,
            "unit": self.unit,
            "error": {label: asdict(scores) for label, scores in self.error.items()},
            "repeatability": None if self.repeatability is None else asdict(self.repeatability),
            "regions": {label: [region.summary() for region in regions] for label, regions in self.regions.items()},
            "region_errors": {label: self._region_error_rows(label) for label in self.region_errors},
            "rate_unit": self.rate_unit,
            "regression": {label: asdict(line) for label, line in self.regression.items()},
            "notes": [as_options(note) for note in self.notes],
            **self.facts,
        }

    def _region_error_rows(self, label: str) -> list[dict[str, Any]]:
        scores = self.region_errors[label]
        return [{"label": each.label, "name": each.name, **asdict(scores[each.label])} for each in self.regions[label]]


def compare_arrays(
    maps: Mapping[str, ArrayLike],
    *,
    reference: ArrayLike | None,
    mask: np.ndarray | None,
    labels: np.ndarray | None,
    names: Mapping[int, str] | None,
    concentrations: Mapping[int, float] | None,
    name: str,
    unit: str,
) -> Comparison:
    """Compare arrays that share a grid. `spinplan.compare` describes the arguments."""
    given = dict(maps) if reference is None else {**maps, REFERENCE: reference}
    arrays = {label: np.asarray(values, float) for label, values in given.items()}
    _check(arrays, mask, labels, concentrations)
    if mask is not None:
        arrays = {label: np.where(mask, values, np.nan) for label, values in arrays.items()}
        labels = None if labels is None else np.where(mask, labels, 0)
    estimates = {label: arrays[label] for label in maps}
    truth = None if reference is None else arrays[REFERENCE]
    regions = {} if labels is None else {label: region_table(values, labels, names) for label, values in arrays.items()}
    region_errors = {}
    if labels is not None and truth is not None:
        region_errors = {label: region_scores(values, truth, labels) for label, values in estimates.items()}
    concentrations = concentrations or {}
    rates = {label: _rates(table, concentrations, unit) for label, table in regions.items() if concentrations}
    return Comparison(
        name=name,
        unit=unit,
        maps=estimates,
        reference=truth,
        error={} if truth is None else {label: error_scores(values, truth) for label, values in estimates.items()},
        error_maps={} if truth is None else {label: error_map(values, truth) for label, values in estimates.items()},
        repeatability=rms_cv(list(estimates.values()), labels) if len(estimates) > 1 else None,
        regions=regions,
        region_errors=region_errors,
        labels=labels,
        concentrations=concentrations,
        rates=rates,
        rate_unit="1/s" if convertible(unit, "s") else unit,
        regression={label: regress(values, list(concentrations.values())) for label, values in rates.items()},
    )


def _check(
    arrays: Mapping[str, np.ndarray], mask: np.ndarray | None, labels: np.ndarray | None, concentrations: object
) -> None:
    shapes = {image.shape for image in (*arrays.values(), mask, labels) if image is not None}
    if len(shapes) != 1:
        raise InputError(f"The maps, mask and labels must share one grid; their shapes are {sorted(shapes)}.")
    if len(arrays) == 1 and labels is None:
        raise InputError("One map alone has nothing to be compared with. Give `reference`, a second map or `labels`.")
    if concentrations and labels is None:
        raise InputError("Concentrations belong to labelled regions. Give `labels`.")


def _rates(regions: Sequence[RegionStatistics], concentrations: Mapping[int, float], unit: str) -> np.ndarray:
    """The median of each region that has a concentration; for a time, one over it in 1/s."""
    medians = {str(region.label): region.median for region in regions}
    values = np.array([choose(medians, str(label), "label with a concentration:") for label in concentrations])
    return 1 / (values * factor(unit, "s")) if convertible(unit, "s") else values
