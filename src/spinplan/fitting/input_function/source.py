"""The hook through which an input function enters a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from spinplan.fitting.input_function.first_step import InputEstimate
from spinplan.fitting.problem import FitProblem


@dataclass(frozen=True)
class ResolvedInput:
    """A problem whose input function, if it has one, is settled.

    Attributes:
        estimate: What a first step found.
        uncertainty: For each value that the fit takes as exact but is not, R such that the joint covariance is R Rᵀ.
        notes: What a reader of the maps should know.
    """

    problem: FitProblem
    estimate: InputEstimate | None = None
    uncertainty: Mapping[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class InputSource:
    """Where a fit gets its input function from. This one serves a model that has none, or whose input is known."""

    has_first_step: ClassVar[bool] = False

    def posed(self, problem: FitProblem) -> FitProblem:
        """`problem` with what this source always adds to it."""
        return problem

    def resolve(self, problem: FitProblem) -> ResolvedInput:
        """Settle the input function. `problem` has its noise filled in."""
        return ResolvedInput(problem)
