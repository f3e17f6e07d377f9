"""The result of a fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import to_html
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict
from spinplan.core.status import Status
from spinplan.declaration.model import INPUT
from spinplan.fitting.input_function.first_step import InputEstimate
from spinplan.fitting.network import Network
from spinplan.fitting.tables import maps_blocks
from spinplan.noise import Noise


@dataclass(frozen=True, eq=False, repr=False)
class Maps(Mapping[str, np.ndarray]):
    """Float32 maps by parameter name, as in `maps["T1rho"]`. All are NaN where `status` is not 0.

    Attributes:
        sd: The standard error of each map.
        status: A `Status` code for each voxel.
        targets: The parameters of interest.
        noise: The noise model that was used, with its sigma where the data could show it.
        noise_source: Where sigma came from.
        snr: |S0| / sigma, for a model that has an amplitude in the units of the data.
        known: The values and maps that were taken as known, those from a first step included.
        residuals: The mean residual of each sample in bright voxels, as a fraction of the signal.
        input: The result of the first step, where there was one.
        network: The trained network, where one was used.
        notes: What a reader of the maps should know.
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
    known: Mapping[str, Any]
    bounds: Mapping[str, tuple[float, float]]
    residuals: np.ndarray | None
    input: InputEstimate | None
    network: Network | None
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.estimates:
            raise KeyError(f"{name!r} is not among the maps: {', '.join(self)}")
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def __repr__(self) -> str:
        return f"<Maps of {', '.join(self)}: {np.sum(self.status == 0):,} of {self.status.size:,} voxels are good>"

    def _repr_html_(self) -> str:
        return to_html([*maps_blocks(self.summary()), *self.notes])

    @property
    def sigma(self) -> list[float] | None:
        """One sigma for each channel; None where it is not known."""
        return None if self.noise.sigma is None else self.noise.sigmas(self.scan.channels).tolist()

    def unit(self, name: str) -> str:
        """The unit of a map."""
        return self.scan.model.parameters[name].unit if name in self.scan.model.parameters else ""

    def curves(self, where: Any, first_channel: np.ndarray | None = None) -> np.ndarray:
        """The fitted signals (voxels, channels, measurements) of the voxels that `where` indexes in a map.

        A model that reads its input from the data needs those voxels' real `first_channel` (voxels, frames).
        """
        model = self.scan.model
        values = {name: v if name == INPUT or not np.ndim(v) else np.ravel(v[where]) for name, v in self.known.items()}
        values |= {name: np.ravel(self[name][where]) for name in self if name in model.parameters}
        if model.measures_input:
            if first_channel is None:
                raise InputError(f"The curves of {model.name} need the first channel of the data.")
            values[INPUT] = first_channel
        return predict(self.scan, values)

    def summary(self) -> dict[str, Any]:
        """The facts of the fit, ready for JSON."""
        good = self.status == Status.OK
        counts = np.bincount(self.status.ravel("K"), minlength=len(Status))
        summary = {
            "model": self.scan.model.name,
            "settings": self.scan.listed(),
            "targets": list(self.targets),
            "estimator": self.estimator,
            "noise": self.noise.name,
            "sigma": self.sigma,
            "noise_source": self.noise_source,
            "voxels": {code.label: int(counts[code]) for code in Status if counts[code] or code is Status.OK},
            "maps": {name: self._described(name, good) for name in self},
            "known": {name: "map" if np.ndim(v) else float(v) for name, v in self.known.items() if name != INPUT},
            "residuals": None if self.residuals is None else self.residuals.tolist(),
            "notes": list(self.notes),
        }
        if self.input is not None:
            estimated = self.input.sd
            summary["first_step"] = {
                "voxels": self.input.region.voxels,
                "residual": self.input.residual,
                "values": {name: self.input.values[name].tolist() for name in estimated},
                "sd": {name: sd.tolist() for name, sd in estimated.items()},
            }
        return summary

    def _described(self, name: str, good: np.ndarray) -> dict[str, Any]:
        if not good.any():
            return {"unit": self.unit(name), "median": None, "quartiles": None, "median_sd": None}
        low, median, high = np.quantile(self[name].T[good.T], [0.25, 0.5, 0.75]).tolist()
        sd = float(np.median(self.sd[name].T[good.T]))
        return {
            "unit": self.unit(name),
            "median": median,
            "quartiles": [low, high],
            "median_sd": sd if sd >= 0 else None,
        }
