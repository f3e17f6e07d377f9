"""A folder of fitted maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spinplan import __version__
from spinplan.base.errors import InputError, choose
from spinplan.base.threads import in_parallel
from spinplan.core.status import Status
from spinplan.declaration.model import INPUT, Model
from spinplan.fitting.input_function.first_step import InputRegion
from spinplan.fitting.maps import Maps
from spinplan.io.images import write_image
from spinplan.io.outputs import write_csv, write_json
from spinplan.io.results.networks import write_network
from spinplan.io.results.records import ScanRecord, read_record, scan_fields
from spinplan.io.text import read_json
from spinplan.noise import NOISES, Noise

STATUS_SIDECAR = {
    "Description": "Why a voxel has no estimate",
    "Units": "code",
    "Codes": {int(code): code.label for code in Status},
}


class _Region(ScanRecord):
    mean: list[list[float]]
    voxels: int
    noise: str
    sigma: list[float]
    known: dict[str, float]


@dataclass(frozen=True)
class SavedFit:
    """The maps in a folder that `fit` wrote, by name; its targets; and its noise."""

    files: Mapping[str, Path]
    targets: Sequence[str]
    noise: Noise


def write_maps(folder: Path, maps: Maps, affine: np.ndarray | None) -> None:
    """Write each map, its standard error, the status and the SNR, with sidecars; and what else the fit made."""
    common = {"Model": maps.scan.model.name, "Estimator": maps.estimator, "Software": f"spinplan {__version__}"}
    images: dict[str, tuple[np.ndarray, Mapping[str, Any]]] = {}
    for name in maps:
        images[name] = maps[name], {"Description": name, "Units": maps.unit(name)}
        images[f"{name}_sd"] = maps.sd[name], {"Description": f"Standard error of {name}", "Units": maps.unit(name)}
    if maps.snr is not None:
        images["snr"] = maps.snr, {"Description": "|S0| / sigma", "Units": ""}
    images["status"] = maps.status, STATUS_SIDECAR
    list(
        in_parallel(
            lambda name: write_image(folder / f"{name}.nii.gz", images[name][0], affine, {**images[name][1], **common}),
            images,
        )
    )
    if maps.network is not None:
        write_network(folder / "network.json", maps.network)
    if maps.input is not None:
        region = maps.input.region
        own = {"mean": region.mean, "voxels": region.voxels, "noise": region.noise.name, "sigma": region.noise.sigma}
        write_json(folder / "region.json", {**scan_fields(region.scan), **own, "known": region.known})
        rows = zip(range(1, maps.scan.count + 1), maps.input.values[INPUT], maps.input.sd[INPUT], strict=True)
        write_csv(folder / "input.csv", ["frame", "input", "sd"], rows)


def write_regions(path: Path, regions: Mapping[str, Sequence[Mapping[str, Any]]], units: Mapping[str, str]) -> None:
    """Write region tables, by map, as one CSV file."""
    keys = ["label", "name", "voxels", "valid", "mean", "sd", "median"]
    rows = [
        [name, units[name], *(row[key] for key in keys), *row["quartiles"]] for name in regions for row in regions[name]
    ]
    write_csv(path, ["map", "unit", *keys, "lower_quartile", "upper_quartile"], rows)


def load_region(folder: str | Path, model: Model | None = None) -> InputRegion:
    """The region of a two-step fit's first step, for a joint one."""
    record = read_record(Path(folder, "region.json"), _Region, "the region of a two-step fit")
    scan = record.scan(model)
    if [len(row) for row in record.mean] != [scan.count] * scan.channels or record.voxels < 1:
        raise InputError(f"{Path(folder, 'region.json')} is damaged: its data does not fit its scan.")
    noise = choose(NOISES, record.noise, "noise model")(sigma=record.sigma)
    return InputRegion(scan, np.array(record.mean), record.voxels, noise, record.known)


def saved_fit(folder: Path) -> SavedFit:
    """What a folder of maps holds."""
    summary = read_json(folder / "summary.json")
    try:
        files = {name: folder / f"{Path(name).name}.nii.gz" for name in summary["maps"]}
        return SavedFit(files, list(summary["targets"]), NOISES[summary["noise"]](sigma=summary["sigma"]))
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a folder that spinplan fit wrote.") from error
