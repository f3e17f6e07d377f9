"""`region.json` and `input.csv`: the first step of a two-step fit."""

from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.declaration.model import INPUT, Model
from spinplan.fitting.input_function.first_step import InputEstimate, InputRegion
from spinplan.io.results.records import ScanRecord, read_record, scan_fields
from spinplan.io.text import write_csv, write_json
from spinplan.noise import named_noise

REGION_FILE = "region.json"


class _InputRegionRecord(ScanRecord):
    """A null in `mean` is a sample that was left out."""

    mean: list[list[float | None]]
    voxels: int
    noise: str
    sigma: list[float]
    coils: float | None = None
    known: dict[str, float]


def write_first_step(folder: Path, estimate: InputEstimate) -> None:
    """Write the region, for a later joint fit, and the input function with its errors."""
    region = estimate.region
    own = {"mean": region.mean, "voxels": region.voxels, "known": region.known}
    noise = {"noise": region.noise.name, "sigma": region.noise.sigma, "coils": region.noise.coils}
    write_json(folder / REGION_FILE, {**scan_fields(region.scan), **own, **noise})
    frames = range(1, region.scan.count + 1)
    rows = zip(frames, estimate.values[INPUT], estimate.sd[INPUT], strict=True)
    write_csv(folder / "input.csv", ["frame", "input", "sd"], rows)


def load_region(folder: str | Path, model: Model | None = None) -> InputRegion:
    """The region of a two-step fit's first step, from its folder of maps."""
    path = Path(folder, REGION_FILE)
    record = read_record(path, _InputRegionRecord, "the region of a two-step fit")
    scan = record.scan(model)
    if [len(row) for row in record.mean] != [scan.count] * scan.channels or record.voxels < 1:
        raise InputError(f"{path} is damaged: its data does not fit its scan.")
    noise = named_noise(record.noise, record.sigma, coils=record.coils)
    return InputRegion(scan, np.array(record.mean, float), record.voxels, noise, record.known)
