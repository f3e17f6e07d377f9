"""The options of a fit, which `fit`, `compare` and `batch` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from spinplan.base.units import convertible, factor
from spinplan.cli import options, parsing
from spinplan.cli.acquisition import Acquisition
from spinplan.cli.options import Many, option
from spinplan.cli.subject import Subject
from spinplan.declaration.model import INPUT
from spinplan.io.nifti import is_nifti, read_sidecar
from spinplan.io.results.maps import load_region
from spinplan.io.tables.numbers import source_files
from spinplan.noise import Level


@Parameter(name="*", group="Fit")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    """What to estimate, in which voxels, and how."""

    mask: options.Mask = None
    known: options.Known = ()
    bounds: options.Bounds = ()
    target: options.Target = ()
    estimator: options.Estimator = None
    noise: options.NoiseName = None
    sigma: options.Sigma = None
    snr: options.Snr = None
    noise_roi: Annotated[str | None, option("An image of voxels without signal, to take sigma from.")] = None
    noise_from: Annotated[str | None, option("How to estimate sigma: residuals, background, mppca or neighbours.")] = (
        None
    )
    noise_map: Annotated[str | None, option("An image of each voxel's sigma. That of `recon` is found by itself.")] = (
        None
    )
    input: options.InputRole = None
    input_roi: Annotated[str | None, option("An image of the voxels that give the input function.")] = None
    joint: Annotated[Many, option("The maps folder of another experiment, to share the first step with.")] = ()
    threshold: Annotated[Many, option("NAME=VALUE: leave out voxels where a map is below this (kTRANS=0.02).")] = ()
    seed: options.Seed = 0

    def arguments(self, subject: Subject, acquisition: Acquisition) -> dict[str, Any]:
        """The keyword arguments of `spinplan.fit`, with every image read onto the data's grid."""
        kind, level = parsing.noise(self.noise, self.snr, self.sigma)
        stated = level or self.noise_roi or self.noise_from
        images = {key: acquisition.image(getattr(self, key)) for key in ("mask", "noise_roi", "input_roi")}
        if self.estimator and self.estimator.endswith(".json"):
            acquisition.files.append(Path(self.estimator))
        return {
            **images,
            "known": {
                name: _known(name, text, acquisition) for name, text in parsing.pairs(self.known, "--known").items()
            },
            "bounds": parsing.bounds(self.bounds),
            "target": parsing.targets(self.target),
            "estimator": subject.estimator(self.estimator),
            "noise": (kind or Level)(**level),
            "noise_from": self.noise_from,
            "noise_map": acquisition.image(self.noise_map or (None if stated else _own_noise_map(acquisition))),
            "input": self.input,
            "joint": [load_region(folder, acquisition.scan.model) for folder in self.joint],
            "threshold": {
                n: parsing.number(x, f"--threshold {n}")
                for n, x in parsing.pairs(self.threshold, "--threshold").items()
            },
            "seed": self.seed,
        }


def _known(name: str, text: str, acquisition: Acquisition) -> Any:
    if name == INPUT:
        acquisition.files.extend(source_files(text))
        return parsing.input_function(text)
    unit = acquisition.scan.model.parameter(name).unit
    if parsing.is_typed(text):
        return parsing.number(text, f"--known {name}") * factor(acquisition.units.get(name, unit), unit)
    stated = read_sidecar(Path(text)).get("Units") if is_nifti(Path(text)) and Path(text).is_file() else None
    return np.asarray(acquisition.image(text)) * factor(
        acquisition.units.get(name) or (stated if convertible(stated, unit) else unit), unit
    )


def _own_noise_map(acquisition: Acquisition) -> str | None:
    """The noise map that the data's sidecars name. Measurements that were reconstructed apart have no common one."""
    named = [(file, read_sidecar(file).get("NoiseMap")) for file in filter(is_nifti, acquisition.files)]
    found = {file.with_name(Path(name).name) for file, name in named if isinstance(name, str)}
    return str(next(iter(found))) if len(found) == 1 and next(iter(found)).is_file() else None
