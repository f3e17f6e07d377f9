"""Runs the kernel over any number of voxels, in bounded memory and with one compiled shape."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtri

from spinplan.base.engine import on_accelerator, padded, resident
from spinplan.base.progress import track
from spinplan.base.threads import in_parallel
from spinplan.core.status import Status
from spinplan.fitting.kernel.block import STARTS, Checks, Effort, Estimates, Method, fit_block
from spinplan.fitting.kernel.equations import Equations
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import NOISE_MAP, Voxels
from spinplan.noise import Complex
from spinplan.numerics.trust_region import Patience

# Each pass gathers the voxels that the one before left unfinished, and gives them longer and more starts.
_PASSES = ((Patience(15, 0.03), 1), (Patience(25, 0.03), 2), (Patience(40, 0.05), STARTS), (Patience(200, 0.0), STARTS))
#: This many voxels get every start, to see whether the rest need them.
_PROBED = 2048


@dataclass(frozen=True)
class Fitter:
    """A problem, and the method that is ready to solve it. `source` is what could prepare it again at no cost."""

    problem: FitProblem
    method: Method
    folded: bool
    source: object = None

    def __call__(self, voxels: Voxels, *, screen: bool = False) -> Estimates:
        """Fit every voxel. With `screen`, those that plainly hold nothing to fit get their status and no more."""
        if not self.method.restarts or len(voxels) <= 3 * _PROBED:
            return self._in_passes(voxels, screen, thorough=self.method.restarts)
        probe = voxels.take(voxels.sample(16 * _PROBED, voxels.mask))
        probe = probe.take(probe.sample(_PROBED, self._screened(probe, None) == Status.OK))
        quick, thorough = (self._in_passes(probe, False, thorough) for thorough in (False, True))
        moved = (abs(quick.values - thorough.values) > 0.1 * thorough.sd).any(axis=0) & (thorough.status == Status.OK)
        return self._in_passes(voxels, screen, thorough=moved.sum() > 2e-3 * len(probe))

    def _in_passes(self, voxels: Voxels, screen: bool, thorough: bool) -> Estimates:
        problem, count = self.problem, len(voxels)
        shared = resident((Equations.of(problem, self.folded), self.method, Checks.of(problem)))
        shape = _block_shape(problem.scan.channels * problem.scan.count)
        size = shape[0] * shape[1]
        results = Estimates.blank(np, len(problem.free), (count,))

        def run(effort: Effort, which: slice | np.ndarray) -> None:
            block = voxels.take(which)
            if screen and isinstance(which, slice):
                status = self._screened(block, None if voxels.mask is None else voxels.mask[which])
                if status.any():
                    results.status[which] = status
                    block, which = block.take(status == 0), which.start + np.flatnonzero(status == 0)
            if len(block):
                maps = {name: padded(values, size).reshape(shape) for name, values in block.maps.items()}
                rows = self.rows(padded(block.data, size)).reshape(*shape, *block.data.shape[1:], -1)
                found = fit_block(*shared, effort, rows, maps, -(-len(block) // shape[1]))
                for whole, part in zip(results, found, strict=True):
                    whole[..., which] = part[..., : len(block)]

        jobs: list[slice | np.ndarray] = [slice(first, first + size) for first in range(0, count, size)]
        for patience, starts in _PASSES[2 if thorough else 0 :]:
            effort = Effort(patience, starts, bool(thorough))
            for _ in track(in_parallel(partial(run, effort), jobs), "Fitting", len(jobs)):
                pass
            left = np.flatnonzero(results.unfinished)
            share = int(np.clip(len(left) // 8 // shape[1], 1, shape[0])) * shape[1]
            jobs = [left[first : first + share] for first in range(0, len(left), share)]
        return results

    def rows(self, data: np.ndarray) -> np.ndarray:
        """`data` as compiled code takes it: contiguous floats, with a last axis for the parts of a sample."""
        data = Voxels(data).seen_by(self.problem.noise).data
        dtype = complex if self.problem.noise is Complex else float
        return np.ascontiguousarray(data, dtype)[..., None].view(float)

    def _screened(self, block: Voxels, mask: np.ndarray | None) -> np.ndarray:
        problem = self.problem
        energy = block.energy() / (block.maps[NOISE_MAP][:, None] if NOISE_MAP in block.maps else problem.sigma) ** 2
        whole = energy.sum(axis=1)
        draws = problem.scan.count * (2 if problem.magnitude else problem.noise.draws)
        status = np.zeros(len(block), np.uint8)
        if problem.scan.channels > 1:  # what the first channel does not feed, the model cannot explain
            status[energy[:, 0] < chdtri(draws, 1e-6)] = Status.NOT_IDENTIFIABLE
        status[whole < chdtri(draws * problem.scan.channels, 1e-3)] = Status.NO_SIGNAL
        status[~np.isfinite(whole + sum(block.maps.values()))] = Status.INVALID_DATA
        if mask is not None:
            status[~mask] = Status.OUTSIDE_MASK
        return status


def _block_shape(samples: int) -> tuple[int, int]:
    """Chunks in a block, and voxels in a chunk. A chunk stays in a core's cache, or fills an accelerator."""
    if on_accelerator():
        return 1, max(2**21 // samples, 1024)
    # Not powers of two: rows that far apart share cache sets, which costs up to 40%.
    voxels = 520 if samples <= 16 else 264 if samples <= 128 else 40
    return int(np.clip(2**18 // (samples * voxels), 2, 32)), voxels
