"""Runs the kernel over any number of voxels, in bounded memory and with one compiled shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from scipy.special import chdtri

from spinplan.base.engine import on_accelerator, padded, resident
from spinplan.base.progress import track
from spinplan.base.threads import core_count, in_parallel
from spinplan.core.status import Status
from spinplan.fitting.kernel.block import STARTS, Checks, Effort, Estimates, Method, fit_block
from spinplan.fitting.kernel.equations import Equations
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.numerics.trust_region import Patience

#: Each pass gathers the voxels that the one before left unfinished, and gives them longer and more starts.
_QUICK_PASSES = (Effort(Patience(15, 0.15), 1, False), Effort(Patience(25, 0.03), 2, False))
_EVERY_START = (Effort(Patience(40, 0.05), STARTS, True), Effort(Patience(200, 0.0), STARTS, True))
_AS_NEEDED = (*_QUICK_PASSES, *(effort._replace(thorough=False) for effort in _EVERY_START))
#: So many voxels get every start, to see whether the rest need them. They are chosen among 16 times as many.
_PROBED, _CONSIDERED = 2048, 16 * 2048
#: The rest do need them if over this share of the probe moves by over this share of a standard error.
_MOVED_SHARE, _MOVED_ERRORS = 2e-3, 0.1
#: A voxel is not even fitted if noise alone has so much energy with this probability.
_PLAINLY_NOISE = 1e-3
#: A channel is dark unless noise alone has so much energy with this probability or less.
_SURELY_LIT = 1e-6
#: A later pass is cut into about so many jobs for each core, since its chunks take very different times.
_JOBS_A_CORE = 3


@dataclass(frozen=True)
class Fitter:
    """A problem, and the method that is ready to solve it.

    Attributes:
        folded: The data is the size of a signal that changes sign.
        source: What could prepare it again at no cost, such as a trained network.
    """

    problem: FitProblem
    method: Method
    folded: bool
    source: object = None

    def __call__(self, voxels: Voxels, *, screen: bool = False) -> Estimates:
        """Fit every voxel. With `screen`, those that plainly hold nothing to fit get their status and no more."""
        return self._in_passes(voxels, screen, _EVERY_START if self._needs_every_start(voxels) else _AS_NEEDED)

    def roughly(self, voxels: Voxels) -> Estimates:
        """Fit every voxel, without the further starts that cost most. It is enough to judge residuals by."""
        return self._in_passes(voxels, screen=False, passes=_QUICK_PASSES)

    def _needs_every_start(self, voxels: Voxels) -> bool:
        if not self.method.restarts:
            return False
        if len(voxels) <= 3 * _PROBED:  # The probe would cost as much as it saves.
            return True
        probe = voxels.take(voxels.sample(_CONSIDERED, voxels.mask))
        probe = probe.take(probe.sample(_PROBED, self._screened(probe) == Status.OK))
        quick = self._in_passes(probe, screen=False, passes=_AS_NEEDED)
        thorough = self._in_passes(probe, screen=False, passes=_EVERY_START)
        moved = (abs(quick.values - thorough.values) > _MOVED_ERRORS * thorough.sd).any(axis=0)
        is_ambiguous = (thorough.status == Status.AMBIGUOUS) & (quick.status == Status.OK)
        return bool((moved & (thorough.status == Status.OK) | is_ambiguous).sum() > _MOVED_SHARE * len(probe))

    def _in_passes(self, voxels: Voxels, screen: bool, passes: Sequence[Effort]) -> Estimates:
        problem = self.problem
        shared = resident((Equations.of(problem, self.folded), self.method, Checks.of(problem)))
        chunks, width = _block_shape(problem.scan.channels * problem.scan.count)
        results = Estimates.blank(np, len(problem.estimated), (len(voxels),))

        def in_chunks(rows: np.ndarray) -> np.ndarray:
            return padded(rows, chunks * width).reshape(chunks, width, *rows.shape[1:])

        def run(effort: Effort, which: slice | np.ndarray) -> None:
            block = voxels.take(which)
            if screen and isinstance(which, slice) and (status := self._screened(block)).any():
                results.status[which] = status
                block = block.take(status == Status.OK)
                which = which.start + np.flatnonzero(status == Status.OK)
            if len(block):
                rows = jax.tree.map(in_chunks, block.rows(problem.noise))
                found = fit_block(*shared, effort, rows, math.ceil(len(block) / width))
                results.put(which, found.take(slice(len(block))))

        def job_size(count: int, jobs: int) -> int:
            return min(max(math.ceil(count / jobs / width), 1), chunks) * width

        size = job_size(len(voxels), core_count())
        jobs: list[slice | np.ndarray] = [slice(first, first + size) for first in range(0, len(voxels), size)]
        for effort in passes:
            list(track(in_parallel(partial(run, effort), jobs), "Fitting", len(jobs)))
            left = np.flatnonzero(results.unfinished)
            size = job_size(len(left), _JOBS_A_CORE * core_count())
            jobs = [left[first : first + size] for first in range(0, len(left), size)]
        return results

    def _screened(self, block: Voxels) -> np.ndarray:
        """The status of each voxel that is not worth fitting, and OK for the others."""
        problem = self.problem
        energy = block.energy() / block.sigmas(problem.sigma) ** 2
        whole = energy.sum(axis=1)
        draws = problem.draws * np.arange(problem.scan.count + 1)  # by the number of samples that are kept
        kept = -1 if block.kept is None else block.kept.sum(axis=2).max(axis=1)
        status = np.zeros(len(block), np.uint8)
        if problem.needs_first_channel:
            is_dark = energy < chdtri(draws, _SURELY_LIT)[kept, None]
            status[is_dark[:, 0]] = Status.NOT_IDENTIFIABLE
            status[is_dark.all(axis=1)] = Status.NO_SIGNAL
        status[whole < chdtri(draws * problem.scan.channels, _PLAINLY_NOISE)[kept]] = Status.NO_SIGNAL
        status[~block.is_finite(whole)] = Status.INVALID_DATA
        if block.mask is not None:
            status[~block.mask] = Status.OUTSIDE_MASK
        return status


def _block_shape(samples: int) -> tuple[int, int]:
    """Chunks in a block, and voxels in a chunk. A chunk stays in a core's cache, or fills an accelerator."""
    if on_accelerator():
        return 1, max(2**21 // samples, 1024)
    # By the most samples that each suits. Not powers of two: rows that far apart share cache sets, which costs 40%.
    widths = {16: 520, 128: 264, math.inf: 40}
    width = next(width for most, width in widths.items() if samples <= most)
    return int(np.clip(2**19 // (samples * width), 2, 64)), width
