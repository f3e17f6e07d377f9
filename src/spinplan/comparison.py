"""`compare`: maps against a reference and against one another, and short scans against a long one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from spinplan.display import comparison_blocks, to_html
from spinplan.errors import InputError, choose
from spinplan.fitting.fit import fit
from spinplan.imaging.comparison import (
    Region,
    Regression,
    Repeatability,
    Scores,
    error_map,
    error_scores,
    region_table,
    regress,
    rms_cv,
)
from spinplan.progress import track
from spinplan.scan import Scan
from spinplan.units import factor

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
    regions: Mapping[str, Sequence[Region]]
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


def compare_subsets(
    scan: Scan,
    data: Any,
    subsets: Mapping[str, Sequence[int] | np.ndarray],
    *,
    fitting: Mapping[str, Any] | None = None,
    **options: Any,
) -> Comparison:
    """Score fits of some measurements, by index, against the fit of all (Zibetti and others, Tables 2 and 3).

    `fitting` holds arguments of `fit`, and `options` those of `compare`. Every subset is given the noise that the
    whole scan shows, since a few measurements show it poorly.
    """
    arguments: dict[str, Any] = {"mask": options.get("mask"), **(fitting or {})}
    whole = fit(scan, data, **{key: value for key, value in arguments.items() if key != "estimator"})
    if arguments.get("noise_map") is None:
        arguments |= {"noise": whole.noise, "noise_roi": None, "noise_from": None}
    name = whole.targets[0]
    maps = {
        label: fit(scan.select(indices), np.asarray(data)[..., list(indices)], **arguments)[name]
        for label, indices in track(subsets.items(), "Fitting subsets", len(subsets))
    }
    result = compare(maps, reference=whole[name], name=name, unit=whole.unit(name), **options)
    return replace(result, repeatability=None, notes=whole.notes)  # subsets of one scan are not repeats of it


def subset_of(scan: Scan, wanted: Mapping[str, Any]) -> np.ndarray:
    """The indices of the measurements that have the `wanted` settings. Each measurement can be used once."""
    columns = np.broadcast_arrays(*(np.ravel(values) for values in wanted.values()))
    have = np.array([scan.arrays[name] for name in wanted])
    chosen: list[int] = []
    for values in np.transpose(columns):
        matches = [
            i for i in np.flatnonzero(np.isclose(have.T, values, rtol=2e-3, atol=0).all(axis=1)) if i not in chosen
        ]
        if not matches:
            asked = ", ".join(f"{name} = {value:g}" for name, value in zip(wanted, values, strict=True))
            raise InputError(
                f"The data has no unused measurement with {asked}; it has {', '.join(f'{x:g}' for x in have[0])}. "
                "Design on those values, with --vary NAME=LIST --no-repeats."
            )
        chosen.append(int(matches[0]))
    return np.array(chosen)


def spaced_subset(scan: Scan, count: int, logarithmic: bool) -> np.ndarray:
    """The indices of `count` measurements nearest to even, or geometric, spacing of the setting that varies."""
    values = max(
        (x for name, x in scan.arrays.items() if scan.model.settings[name].per == "measurement"),
        key=lambda x: len(set(x)),
    )
    if not 1 < count <= len(values):
        raise InputError(f"A subset has from 2 to {len(values)} measurements; got {count}.")
    positions = np.log(np.maximum(values, values[values > 0].min() / 2)) if logarithmic else values
    chosen: list[int] = []
    for wanted in np.linspace(positions.min(), positions.max(), count):
        chosen.append(next(int(i) for i in np.argsort(abs(positions - wanted), kind="stable") if i not in chosen))
    return np.array(chosen)
