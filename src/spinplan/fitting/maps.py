"""The result of a fit."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.analysis.backdrop import Backdrop
from spinplan.analysis.regions import RegionRow, region_rows
from spinplan.analysis.scores import RegionStatistics
from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.base.text import Block, labelled, to_html
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict
from spinplan.core.status import Status
from spinplan.declaration.model import INPUT, SLICE
from spinplan.declaration.quantities import Values
from spinplan.fitting.input_function.first_step import InputEstimate
from spinplan.fitting.means import MeanFitter
from spinplan.fitting.network import Network
from spinplan.fitting.problem import Bounds
from spinplan.fitting.region_fits import region_statistics
from spinplan.fitting.tables import curve_tables, maps_blocks
from spinplan.noise import Level, Noise

#: Anything that indexes a map: a voxel's indices, a boolean image, or slices.
Where = Any

#: The files and the report are made side by side, and both want the summary. One waits for the other to compute it.
_SUMMARISING = threading.Lock()


@dataclass(frozen=True)
class OnBound:
    """The voxels that ended on one bound.

    Attributes:
        parameter: Whose bound it is.
        side: "lower" or "upper".
        value: The bound, in the parameter's unit.
        lost: The voxels that are "at bound" for it.
        kept: Those that kept their estimate, since the bound is physical or the parameter is no target.
    """

    parameter: str
    side: str
    value: float
    lost: int
    kept: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Maps(Mapping[str, np.ndarray]):
    """Float32 maps by name, as in `maps["T1rho"]`, on the grid of the data. All are NaN where `status` is not 0.

    `maps["sigma"]` and `maps["misfit"]` give the `noise_map` and the `misfit`.

    Attributes:
        estimates: The maps of the estimated parameters, of derived quantities and of model-free statistics.
        sd: The standard error of each map.
        status: A `Status` code for each voxel.
        scan: The model and the settings.
        targets: The quantities of interest.
        estimator: The name of the estimator.
        noise: The noise model that was used, with its typical sigma in tissue where the data could show it.
        noise_source: Where sigma came from.
        noise_map: The sigma of the first channel in every voxel, whatever its status; None where it is not known.
        misfit: How far each voxel lies from its curve beyond noise, as an RMS in units of sigma.
        snr: |S0| / sigma, for a model that has an amplitude in the units of the data.
        known: The values and maps that were taken as known, those from a first step included.
        bounds: The limits of each estimated parameter.
        on_bounds: How many voxels ended on each of those.
        pooled: Each voxel has borrowed from its neighbours.
        excluded: The measurements, counted from 1, that were left out.
        residuals: The mean residual of each sample in good voxels, as a fraction of the signal.
        input: The result of the first step, where there was one.
        network: The trained network, where one was used.
        notes: What a reader of the maps should know.
        data: What was fitted, without a copy. Maps that were loaded from a folder have none.
        means: Fits the mean signal of regions of that data.
        affine: From voxel indices to RAS millimetres; None for a bare array.
        anatomy: An image to lay the maps over in figures.
        labels: The numbered regions on the grid, for figures to outline.
        region_statistics: For each map, its statistics under each label. `regions` gives them as one table.
        facts: How the data was read and corrected, ready for JSON.
        files: The files that were read, which saving never overwrites.
    """

    estimates: Mapping[str, np.ndarray]
    sd: Mapping[str, np.ndarray]
    status: np.ndarray
    scan: Scan
    targets: tuple[str, ...]
    estimator: str
    noise: Noise
    noise_source: str
    snr: np.ndarray | None
    known: Values
    bounds: Bounds
    excluded: tuple[int, ...]
    residuals: np.ndarray | None
    input: InputEstimate | None
    network: Network | None
    notes: tuple[str, ...]
    noise_map: np.ndarray | None = None
    misfit: np.ndarray | None = None
    on_bounds: tuple[OnBound, ...] = ()
    pooled: bool = False
    data: np.ndarray | None = None
    means: MeanFitter | None = None
    affine: np.ndarray | None = None
    anatomy: Backdrop | None = None
    labels: np.ndarray | None = None
    region_statistics: Mapping[str, Sequence[RegionStatistics]] = field(default_factory=dict)
    facts: Mapping[str, object] = field(default_factory=dict)
    files: tuple[Path, ...] = ()

    def __getitem__(self, name: str) -> np.ndarray:
        found = {"sigma": self.noise_map, "misfit": self.misfit, **self.estimates}.get(name)
        if found is None:
            raise KeyError(f"{name!r} is not among the maps: {', '.join(self)}")
        return found

    def __contains__(self, name: object) -> bool:
        return name in self.estimates

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def __repr__(self) -> str:
        good = np.sum(self.status == Status.OK)
        return f"<Maps of {', '.join(self)}: {good:,} of {self.status.size:,} voxels are good>"

    def _repr_html_(self) -> str:
        return to_html([*self.blocks(), *self.notes])

    @property
    def failure(self) -> str | None:
        """Where no voxel gave an estimate, what became of them."""
        if (self.status == Status.OK).any():
            return None
        fates = [f"{count:,} {label}" for label, count in self._fates().items() if count]
        return f"No voxel gave an estimate: {', '.join(fates)}."

    @property
    def sigma(self) -> list[float] | None:
        """One sigma for each channel; None where it is not known."""
        return None if self.noise.sigma is None else self.noise.sigmas(self.scan.channels).tolist()

    def sigma_at(self, where: Where) -> np.ndarray:
        """The sigma (voxels or 1, channels, 1) of the voxels that `where` indexes in a map. It must be known."""
        by_channel = np.reshape(np.asarray(self.sigma), (1, -1, 1))
        if self.noise_map is None:
            return by_channel
        return np.asarray(by_channel / by_channel[0, 0] * np.reshape(self.noise_map[where], (-1, 1, 1)))

    @property
    def is_excluded(self) -> np.ndarray:
        """For each measurement, whether it was left out of every voxel."""
        return np.isin(np.arange(1, self.scan.count + 1), self.excluded)

    @property
    def regions(self) -> list[RegionRow]:
        """The rows of `regions.csv`, one for each map and label. `pandas.DataFrame(maps.regions)` takes them."""
        return region_rows(self.region_statistics, {name: self.unit(name) for name in self})

    @property
    def curve_fits(self) -> list[dict[str, object]]:
        """Where the data was a table of curves, the rows of `fits.csv`: a curve's name, status, values and errors."""
        names = self.facts.get("curves")
        rows: list[dict[str, object]] = []
        for index, curve in enumerate(names if isinstance(names, list) else ()):
            rows.append({"curve": curve, "status": Status(self.status[index]).label})
            for name in self:
                rows[-1][labelled(name, self.unit(name))] = self[name][index]
                rows[-1][labelled(f"{name}_sd", self.unit(name))] = self.sd[name][index]
        return rows

    def is_kept(self, where: tuple[np.ndarray, ...] | bool) -> np.ndarray:
        """Which samples (voxels, channels, measurements) were fitted, of the voxels with these indices."""
        assert self.means is not None, "Maps that were loaded do not know."
        voxels = self.means.voxels
        flat = np.ravel_multi_index(where, voxels.grid, order=voxels.order) if isinstance(where, tuple) else [0]
        kept = np.tile(~self.is_excluded, (np.size(flat), self.scan.channels, 1))
        if voxels.kept is not None:
            is_whole_scan = voxels.kept.shape[2] == self.scan.count
            kept[..., slice(None) if is_whole_scan else ~self.is_excluded] = voxels.kept[flat]
        return kept

    def noise_options(self, where: Where = ...) -> dict[str, Any]:
        """The options that give another fit of the voxels at `where` the noise of this one."""
        noise = replace(self.noise, coils=self.noise.coils or 1) if self.noise.has_floor else self.noise
        others = {"noise_roi": None, "noise_from": None}
        if self.noise_map is None or self.scan.channels > 1:
            return {"noise": noise, "noise_map": None, **others}
        return {"noise": noise.at(Level()), "noise_map": self.noise_map[where], **others}

    def with_regions(self, labels: np.ndarray, names: Mapping[int, str] | None = None) -> Maps:
        """These maps with the table of the numbered regions in `labels`, an array on their grid."""
        targets_first = {name: self[name] for name in (*self.targets, *self)}
        statistics = region_statistics(targets_first, self.means, labels, names)
        return replace(self, labels=labels, region_statistics=statistics)

    def unit(self, name: str) -> str:
        """The unit of a map."""
        return self.scan.model.units.get(name, "")

    def curves(self, where: Where, first_channel: np.ndarray | None = None) -> np.ndarray:
        """The fitted signals (voxels, channels, measurements) of the voxels that `where` indexes in a map.

        A model that reads its input from the data needs those voxels' real `first_channel` (voxels, frames).
        """
        model = self.scan.model
        images = {name: self[name] for name in self if name in model.parameters}
        images |= {name: values for name, values in self.known.items() if name != INPUT and np.ndim(values)}
        if (slices := self.scan.slice_numbers(self.status.shape)) is not None:
            images[SLICE] = slices
        values = {**self.known, **{name: np.ravel(image[where]) for name, image in images.items()}}
        if model.measures_input:
            if first_channel is None:
                raise InputError(f"The curves of {model.name} need the first channel of the data.")
            values[INPUT] = first_channel
        return predict(self.scan, values)

    def summary(self) -> dict[str, Any]:
        """The facts of the fit, as `summary.json` holds them."""
        with _SUMMARISING:
            return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        """Its quantiles take a second for a large image, and the files, the report and the terminal all want it."""
        good = self.status == Status.OK
        known = {name: value for name, value in self.known.items() if name != INPUT}
        summary = {
            "model": self.scan.model.name,
            "channels": list(self.scan.model.channels),
            "count": self.scan.count,
            "settings": self.scan.listed(),
            "excluded": list(self.excluded),
            "targets": list(self.targets),
            "estimator": self.estimator,
            "noise": self.noise.name,
            "sigma": self.sigma,
            "coils": self.noise.coils,
            "noise_source": self.noise_source,
            "pooled": self.pooled,
            "voxels": self._fates(),
            "on_bounds": list(map(asdict, self.on_bounds)),
            "median_misfit": None if self.misfit is None else _median(self.misfit, good),
            "maps": {name: self._spread(name, good) for name in self},
            "known": {name: "map" if np.ndim(value) else float(value) for name, value in known.items()},
            "bounds": dict(self.bounds),
            "residuals": None if self.residuals is None else self.residuals.tolist(),
            "notes": [as_options(note) for note in self.notes],
            **self.facts,
        }
        if self.input is not None:
            summary["first_step"] = {
                "voxels": self.input.region.voxels,
                "residual": self.input.residual,
                "values": {name: self.input.values[name].tolist() for name in self.input.sd},
                "sd": {name: sd.tolist() for name, sd in self.input.sd.items()},
            }
        if self.region_statistics:
            summary["regions"] = {
                name: [row.summary() for row in rows] for name, rows in self.region_statistics.items()
            }
        return summary

    def blocks(self) -> list[Block]:
        """The same as sentences and tables."""
        return [*maps_blocks(self._summary), *curve_tables(self.curve_fits)]

    def _fates(self) -> dict[str, int]:
        """The number of good voxels, and of those with each other status that occurs."""
        counts = {code: np.count_nonzero(self.status == np.uint8(code)) for code in Status}
        return {code.label: int(counts[code]) for code in Status if counts[code] or code is Status.OK}

    def _spread(self, name: str, good: np.ndarray) -> dict[str, object]:
        if not good.any():
            return {"unit": self.unit(name), "median": None, "quartiles": None, "median_sd": None}
        low, median, high = _quantiles(self[name], good, (0.25, 0.5, 0.75))
        median_sd = _median(self.sd[name], good)
        return {"unit": self.unit(name), "median": median, "quartiles": [low, high], "median_sd": median_sd}


def _median(values: np.ndarray, good: np.ndarray) -> float | None:
    median = _quantiles(values, good, (0.5,))[0] if good.any() else np.nan
    return None if np.isnan(median) else median


def _quantiles(values: np.ndarray, good: np.ndarray, shares: tuple[float, ...]) -> list[float]:
    """`np.quantile` of the `good` values. NumPy's vectorised sort takes half the time of its selection."""
    ordered = values.T[good.T]  # Transposed, a NIfTI's arrays are read in the order of their memory.
    ordered.sort()
    if np.isnan(ordered[-1]):
        return [np.nan] * len(shares)
    places = [divmod(share * (len(ordered) - 1), 1) for share in shares]
    return [float(np.quantile(ordered[int(below) :][:2], [beyond])[0]) for below, beyond in places]
