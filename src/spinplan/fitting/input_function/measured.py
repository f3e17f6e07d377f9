"""An input function that each voxel brings with it, as its first channel."""

from dataclasses import dataclass, replace

import numpy as np

from spinplan.base.text import joined
from spinplan.declaration.model import INPUT
from spinplan.fitting.input_function.source import InputSource, ResolvedInput, Revision
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxel_sample import VoxelSample

#: A first frame shows a channel already filled if its mean power is this many standard errors above the fit's.
_CLEARLY_ABOVE = 5


@dataclass(frozen=True)
class MeasuredInput(InputSource):
    """`told` names the parameters whose values the caller gave."""

    told: tuple[str, ...] = ()

    def posed(self, problem: FitProblem) -> FitProblem:
        stand_in = np.ones(problem.scan.count)  # for the starts, which all voxels share
        return replace(problem, known={**problem.known, INPUT: stand_in}, varying=(*problem.varying, INPUT))

    def revision(self, sample: VoxelSample, problem: FitProblem) -> Revision | None:
        """Where the scan began after a channel had filled, the problem with that starting level estimated."""
        late = self._already_present(sample, problem)
        if not late:
            return None
        note = f"The first frame already shows product, so {joined(late)} was estimated, not taken as 0."
        return Revision(sample.problem.freeing(late), note)

    def resolve(self, problem: FitProblem) -> ResolvedInput:
        return ResolvedInput(problem, uncertainty={INPUT: problem.sigma[0]})

    def _already_present(self, sample: VoxelSample, problem: FitProblem) -> list[str]:
        model = problem.model
        assert model.input is not None
        open_to_doubt = set(model.parameters) - {*self.told, *problem.free}
        held = {name: channel for name, channel in model.input.initial.items() if name in open_to_doubt}
        if not held or not len(sample.tissue):
            return []
        if sample.tissue.kept is not None and not sample.tissue.kept[..., 0].any():
            return list(held)  # Without the first frame, nothing shows that they were empty.
        fitted = sample.fit(problem)
        variance, draws = problem.sigma**2, problem.draws
        expected = fitted.signal[:, 0] ** 2
        power = ((fitted.data[:, :, 0] ** 2).sum(axis=0) - expected) / variance[:, None]
        error = np.sqrt((2 * draws + 4 * expected.mean(axis=1) / variance) / power.shape[1])
        # Twice the power of noise allows for a sigma that is a little off, and for a phase correction that biased it.
        is_filled = power.mean(axis=1) - draws > draws + _CLEARLY_ABOVE * error
        return [name for name, channel in held.items() if is_filled[model.channels.index(channel)]]
