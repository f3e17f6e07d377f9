"""Which of two models each voxel's data supports, by the ratio of their likelihoods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import chdtri

from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.base.text import Block, TextTable, percent, to_html
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.fitting.voxels import Voxels

#: The probability that noise makes a voxel of the simpler model support the richer one.
FALSE_CHOICE = 0.01
#: The codes of a map of choices.
NEITHER, FIRST, SECOND, EITHER = range(4)
#: Voxels in one step, which bounds the memory that it takes.
_BLOCK = 65_536


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelChoice:
    """Two models, and which of them each voxel supports.

    Attributes:
        models: Their names.
        choice: 1 for the first and 2 for the second; 3 where two equally rich ones fit equally well; 0 for no estimate.
            A voxel supports the simpler model unless the richer fits better than noise allows in 99% of voxels.
        evidence: Twice the log of the second's likelihood over the first's; NaN unless both gave an estimate.
        labels: The numbered regions, if any.
        names: The name of each of those.
        notes: What a reader should know.
        affine: From voxel indices to RAS millimetres; None for a bare array.
        files: The files that were read, which saving never overwrites.
    """

    models: tuple[str, str]
    choice: np.ndarray
    evidence: np.ndarray
    labels: np.ndarray | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    affine: np.ndarray | None = None
    files: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<ModelChoice: {self.headline}>"

    def _repr_html_(self) -> str:
        return to_html([*self.blocks(), *self.notes])

    @property
    def codes(self) -> dict[int, str]:
        """What each value of `choice` stands for."""
        return {NEITHER: "no estimate", FIRST: self.models[0], SECOND: self.models[1], EITHER: "either"}

    @property
    def headline(self) -> str:
        """The result in a sentence."""
        counts = self._counts(self.choice)
        if not (total := sum(counts.values())):
            return "Neither model gave an estimate in any voxel."
        first, second = (f"{percent(counts[name] / total)} support {name}" for name in self.models)
        return f"Of {total:,} fitted voxels, {first} and {second}."

    def summary(self) -> dict[str, Any]:
        """The number of voxels that support each model, in the image and in each region, ready for JSON."""
        numbers = [] if self.labels is None else np.unique(self.labels[self.labels > 0]).astype(int).tolist()
        regions = [
            {"label": x, "name": self.names.get(x, str(x)), "voxels": self._counts(self.choice[self.labels == x])}
            for x in numbers
        ]
        notes = [as_options(note) for note in self.notes]
        return {"models": list(self.models), "voxels": self._counts(self.choice), "regions": regions, "notes": notes}

    def blocks(self) -> list[Block]:
        """The same as a table."""
        summary = self.summary()
        places = [{"name": "image", "voxels": summary["voxels"]}, *summary["regions"]]
        rows = [[place["name"], *(f"{count:,}" for count in place["voxels"].values())] for place in places]
        return [TextTable("Voxels that support each model", ["region", *summary["voxels"]], rows), self.headline]

    def _counts(self, choices: np.ndarray) -> dict[str, int]:
        counts = np.bincount(np.ravel(choices), minlength=len(self.codes))
        return {name: int(counts[code]) for code, name in self.codes.items() if code != NEITHER}


def choose_by_voxel(first: Maps, second: Maps, data: np.ndarray) -> ModelChoice:
    """The choice between two fits of `data` under the same noise."""
    if first.sigma is None:
        raise InputError("The data cannot show its noise level, so no model can be chosen. Give `sigma`.")
    evidence = _deviance(first, second, data) - _deviance(second, first, data)
    extra = len(second.bounds) - len(first.bounds)
    margin = chdtri(max(abs(extra), 1), FALSE_CHOICE)
    has_first, has_second = first.status == Status.OK, second.status == Status.OK
    simpler = FIRST if extra > 0 else SECOND
    by_default = simpler if extra else EITHER
    choice = np.select(
        [evidence > margin, evidence < -margin, has_first & has_second, has_first, has_second],
        [SECOND, FIRST, by_default, FIRST, SECOND],
        NEITHER,
    )
    models = (first.scan.model.name, second.scan.model.name)
    return ModelChoice(models=models, choice=choice.astype(np.uint8), evidence=evidence.astype(np.float32))


def _deviance(maps: Maps, other: Maps, data: np.ndarray) -> np.ndarray:
    """−2 log likelihood of each voxel, up to a constant that the model does not change; NaN without an estimate.

    It counts the samples that the `other` fit kept too.
    """
    scan, grid = maps.scan, maps.status.shape
    deviance = np.full(grid, np.nan)
    good = np.flatnonzero(maps.status == Status.OK)
    is_signed = maps.noise.keeps_phase or (maps.noise.keeps_sign and bool(np.nanmin(data.real) < 0))
    for start in range(0, len(good), _BLOCK):
        where = np.unravel_index(good[start : start + _BLOCK], grid) if grid else True
        shape = (-1, scan.channels, scan.count)
        kept = maps.is_kept(where) & other.is_kept(where)
        sigma = maps.sigma_at(where)
        measured = Voxels(np.where(kept, np.asarray(data)[where].reshape(shape), 0) / sigma).seen_by(maps.noise)
        curves = np.where(kept, maps.curves(where), 0) / sigma
        signal = np.moveaxis(curves if is_signed else abs(curves), 0, -1)
        deviance[where] = maps.noise.compare(signal, measured.parts()).cost
    return deviance
