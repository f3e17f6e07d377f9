"""A folder of fitted maps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from spinplan import __version__
from spinplan.analysis.regions import RegionRow
from spinplan.analysis.scores import RegionStatistics
from spinplan.base.errors import InputError
from spinplan.base.threads import in_parallel
from spinplan.core.scan import Scan
from spinplan.core.status import Status
from spinplan.declaration.model import INPUT, Model
from spinplan.fitting.input_function.first_step import InputEstimate
from spinplan.fitting.maps import Maps, OnBound
from spinplan.io.images import read_image, write_image
from spinplan.io.results.input_regions import load_region, write_first_step
from spinplan.io.results.networks import load_network, write_network
from spinplan.io.results.records import FileRecord, Numbers, ScanRecord, limits_of
from spinplan.io.text import read_json, write_csv, write_json
from spinplan.models import MODELS
from spinplan.noise import Noise, named_noise

STATUS_SIDECAR = {
    "Description": "Why a voxel has no estimate",
    "Units": "code",
    "Codes": {int(code): code.label for code in Status},
}
_QUALITY_SIDECARS = {
    "snr": {"Description": "|S0| / sigma", "Units": ""},
    "sigma": {"Description": "Standard deviation of the noise in one real channel of one coil", "Units": "a.u."},
    "misfit": {"Description": "RMS distance from the fitted curve beyond noise, over sigma", "Units": ""},
}
#: The keys of a summary that tell how the data was read.
_FACTS = ("data", "motion", "curves", "decision", "spectrum", "first_channel")


class _FirstStep(FileRecord):
    residual: float
    values: dict[str, float | list[float]]
    sd: dict[str, float | list[float]]


class _RegionRecord(FileRecord):
    """A null figure is one that the region has too few good voxels for."""

    label: int
    name: str
    voxels: int
    valid: int
    mean: float | None
    sd: float | None
    median: float | None
    quartiles: tuple[float | None, float | None]
    median_range: tuple[float | None, float | None] = (None, None)
    mean_signal: float | None = None
    mean_signal_sd: float | None = None

    def statistics(self) -> RegionStatistics:
        mean, sd, median, low, high = np.array([self.mean, self.sd, self.median, *self.quartiles], float).tolist()
        least, most, *fit = np.array([*self.median_range, self.mean_signal, self.mean_signal_sd], float).tolist()
        counts = self.voxels, self.valid
        return RegionStatistics(self.label, self.name, *counts, mean, sd, median, (low, high), (least, most), *fit)


class SavedFit(FileRecord):
    """The summary in a folder that `fit` wrote. It can be read without the model."""

    model: str
    channels: list[str] | None = None
    count: int | None = None
    settings: dict[str, Numbers | str]
    excluded: tuple[int, ...] = ()
    targets: tuple[str, ...]
    estimator: str
    noise: str
    sigma: list[float] | None
    coils: float | None = None
    noise_source: str
    pooled: bool = False
    on_bounds: tuple[OnBound, ...] = ()
    maps: dict[str, object]
    known: dict[str, float | Literal["map"]]
    bounds: dict[str, tuple[float | None, float | None]] | None = None
    residuals: list[float | None] | list[list[float | None]] | None
    notes: tuple[str, ...]
    first_step: _FirstStep | None = None
    regions: dict[str, list[_RegionRecord]] = {}  # noqa: RUF012

    @classmethod
    def of(cls, folder: Path) -> SavedFit:
        """The summary of a folder."""
        try:
            return cls.model_validate(read_json(folder / "summary.json"))
        except ValidationError as error:
            raise InputError(f"{folder} is not a folder that spinplan fit wrote.") from error

    def files(self, folder: Path) -> dict[str, Path]:
        """The file of each map."""
        return {name: folder / f"{Path(name).name}.nii.gz" for name in self.maps}

    def noise_model(self) -> Noise:
        """The noise that the fit used."""
        return named_noise(self.noise, self.sigma, coils=self.coils)


def write_maps(folder: Path, maps: Maps) -> None:
    """Write every image with its sidecar, the summary, and whatever else the fit made."""
    common = {"Model": maps.scan.model.name, "Estimator": maps.estimator, "Software": f"spinplan {__version__}"}
    images: dict[str, tuple[np.ndarray, Mapping[str, object]]] = {}
    for name in maps:
        images[name] = maps[name], {"Description": name, "Units": maps.unit(name)}
        images[f"{name}_sd"] = maps.sd[name], {"Description": f"Standard error of {name}", "Units": maps.unit(name)}
    for name, values in (("snr", maps.snr), ("sigma", maps.noise_map), ("misfit", maps.misfit)):
        if values is not None and name not in images:
            images[name] = values, _QUALITY_SIDECARS[name]
    images["status"] = maps.status, STATUS_SIDECAR

    def write(name: str) -> None:
        values, sidecar = images[name]
        write_image(folder / f"{name}.nii.gz", values, maps.affine, {**sidecar, **common})

    list(in_parallel(write, images))
    write_json(folder / "summary.json", maps.summary())
    if maps.network is not None:
        write_network(folder / "network.json", maps.network)
    if maps.input is not None:
        write_first_step(folder, maps.input)
    if maps.region_statistics:
        write_regions(folder / "regions.csv", maps.regions)
    if fits := maps.curve_fits:
        write_csv(folder / "fits.csv", list(fits[0]), [list(row.values()) for row in fits])


def write_regions(path: Path, rows: Sequence[RegionRow]) -> None:
    """Write a table of regions as CSV."""
    write_csv(path, list(RegionRow.__annotations__), [list(row.values()) for row in rows])


def load_maps(folder: str | Path, model: Model | None = None) -> Maps:
    """The maps in a folder that `fit` wrote, with their errors, status, geometry and regions.

    Those of a user's model need that `model`. The data is not stored, nor any map that the fit was given as known,
    which is NaN in `known`.
    """
    folder = Path(folder)
    saved, summary = SavedFit.of(folder), read_json(folder / "summary.json")
    if model is not None:
        model = next((richer for richer in model.richer_models if richer.name == saved.model), model)
    scan, status = _scan(saved, model), read_image(folder / "status.nii.gz")

    def image(name: str) -> np.ndarray:
        return read_image(folder / f"{Path(name).name}.nii.gz").data

    def optional(name: str) -> np.ndarray | None:
        return image(name) if (folder / f"{name}.nii.gz").is_file() else None

    known = {name: np.full(status.data.shape, np.nan) if x == "map" else x for name, x in saved.known.items()}
    first_step = saved.first_step and _input_estimate(saved.first_step, folder, model)
    declared = {name: each.bounds for name, each in scan.model.parameters.items() if name in saved.maps}
    return Maps(
        estimates={name: image(name) for name in saved.maps},
        sd={name: image(f"{name}_sd") for name in saved.maps},
        status=status.data.astype(np.uint8),
        scan=scan,
        targets=saved.targets,
        estimator=saved.estimator,
        noise=saved.noise_model(),
        noise_source=saved.noise_source,
        noise_map=optional("sigma"),
        misfit=optional("misfit"),
        snr=optional("snr"),
        on_bounds=saved.on_bounds,
        pooled=saved.pooled,
        known=known | ({INPUT: first_step.values[INPUT]} if first_step else {}),
        bounds=declared if saved.bounds is None else limits_of(saved.bounds),
        excluded=saved.excluded,
        residuals=None if saved.residuals is None else np.array(saved.residuals, float),
        input=first_step or None,
        network=load_network(folder / "network.json", model) if (folder / "network.json").is_file() else None,
        notes=saved.notes,
        affine=status.affine,
        region_statistics={name: [row.statistics() for row in rows] for name, rows in saved.regions.items()},
        facts={key: summary[key] for key in _FACTS if key in summary},
    )


def _scan(saved: SavedFit, model: Model | None) -> Scan:
    """Format 1 states neither the channels nor the count, but its maps and residuals show them."""
    channels = saved.channels
    if channels is None and (declared := model or MODELS.get(saved.model)):
        shown = {each.channel for name, each in declared.parameters.items() if name in {*saved.maps, *saved.known}}
        channels = [name for name in declared.channels if name in {*declared.default_channels, *shown}]
    count = saved.count or (None if saved.residuals is None else np.array(saved.residuals).shape[-1])
    record = ScanRecord(format=1, model=saved.model, channels=channels or [], count=count, settings=saved.settings)
    return record.scan(model)


def _input_estimate(saved: _FirstStep, folder: Path, model: Model | None) -> InputEstimate:
    region = load_region(folder, model)
    values = {name: np.asarray(value) for name, value in {**region.known, **saved.values}.items()}
    return InputEstimate(region, values, {name: np.asarray(sd) for name, sd in saved.sd.items()}, saved.residual)
