"""An input function that each voxel brings with it, as its first channel."""

from dataclasses import replace

import numpy as np

from spinplan.declaration.model import INPUT
from spinplan.fitting.input_function.source import InputSource, ResolvedInput
from spinplan.fitting.problem import FitProblem


class MeasuredInput(InputSource):
    """The fit takes the curve as exact, and its noise is then added to the errors."""

    def posed(self, problem: FitProblem) -> FitProblem:
        stand_in = np.ones(problem.scan.count)  # for the starts, which all voxels share
        return replace(problem, known={**problem.known, INPUT: stand_in}, varying=(*problem.varying, INPUT))

    def resolve(self, problem: FitProblem) -> ResolvedInput:
        return ResolvedInput(problem, uncertainty={INPUT: problem.sigma[0]})
