"""`compare`: maps against a reference and against one another."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spinplan.analysis.scores import (
    RegionStatistics,
    Regression,
    Repeatability,
    Scores,
    error_map,
    error_scores,
    region_table,
    regress,
    rms_cv,
)
from spinplan.analysis.tables import comparison_blocks
from spinplan.base.errors import InputError, choose
from spinplan.base.text import to_html
from spinplan.base.units import factor

REFERENCE = "reference"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Maps of one quantity on one grid, by label, NaN outside the mask, with what follows from them.

    Attributes:
        error, error_maps: Each map's scores and relative error against the reference; empty without one.
        repeatability: Between the maps, where there are several and they are repeats of one scan.
        regions: A table for each map, the reference included; empty without labels.
        rates, regression: Each region's rate, from its median, and the line of rate on concentration.
    """

    name: str
    unit: str
    maps: Mapping[str, np.ndarray]
    reference: np.ndarray | None
    error: Mapping[str, Scores]
    error_maps: Mapping[str, np.ndarray]
    repeatability: Repeatability | None
    regions: Mapping[str, Sequence[RegionStatistics]]
    concentrations: Mapping[int, float]
    rates: Mapping[str, np.ndarray]
    rate_unit: str
    regression: Mapping[str, Regression]
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.maps)}>"

    def _repr_html_(self) -> str:
        return to_html(comparison_blocks(self.summary()))

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {
            "name": self.name,
            "unit": self.unit,
            "error": {label: asdict(scores) for label, scores in self.error.items()},
            "repeatability": self.repeatability and asdict(self.repeatability),
            "regions": {label: [asdict(region) for region in regions] for label, regions in self.regions.items()},
            "rate_unit": self.rate_unit,
            "regression": {label: asdict(line) for label, line in self.regression.items()},
            "notes": list(self.notes),
        }


def compare(
    maps: Mapping[str, Any],
    *,
    reference: Any = None,
    mask: Any = None,
    labels: Any = None,
    names: Mapping[int, str] | None = None,
    concentrations: Mapping[int, float] | None = None,
    name: str = "value",
    unit: str = "",
) -> Comparison:
    """Score `maps` of one quantity against a `reference`, one another, and the `concentrations` of labelled regions.

    For the regression, a map whose `unit` is a time becomes a rate in 1/s.
    """
    arrays = {
        label: np.asarray(values, float)
        for label, values in {**maps, **({} if reference is None else {REFERENCE: reference})}.items()
    }
    shapes = {np.shape(x) for x in (*arrays.values(), mask, labels) if x is not None}
    if len(shapes) != 1:
        raise InputError(f"The maps, mask and labels must share one grid; their shapes are {sorted(shapes)}.")
    if len(arrays) < 2 and labels is None:
        raise InputError("One map alone has nothing to be compared with. Give --reference, a second map or --labels.")
    if concentrations and labels is None:
        raise InputError("Concentrations belong to labelled regions. Give --labels.")
    if mask is not None:
        arrays = {label: np.where(np.asarray(mask) > 0, values, np.nan) for label, values in arrays.items()}
        labels = None if labels is None else np.where(np.asarray(mask) > 0, labels, 0)
    truth, estimates = arrays.get(REFERENCE), {label: arrays[label] for label in maps}
    regions = {} if labels is None else {label: region_table(values, labels, names) for label, values in arrays.items()}

    is_time, rates = unit in ("ms", "s"), {}
    for label, table in regions.items() if concentrations else ():
        medians = {str(region.label): region.median for region in table}
        values = np.array(
            [choose(medians, str(number), "label with a concentration:") for number in concentrations or ()]
        )
        rates[label] = 1 / (values * factor(unit, "s")) if is_time else values
    return Comparison(
        name=name,
        unit=unit,
        maps=estimates,
        reference=truth,
        error={} if truth is None else {label: error_scores(values, truth) for label, values in estimates.items()},
        error_maps={} if truth is None else {label: error_map(values, truth) for label, values in estimates.items()},
        repeatability=rms_cv(list(estimates.values()), labels) if len(estimates) > 1 else None,
        regions=regions,
        concentrations=concentrations or {},
        rates=rates,
        rate_unit="1/s" if is_time else unit,
        regression={label: regress(values, list((concentrations or {}).values())) for label, values in rates.items()},
    )
