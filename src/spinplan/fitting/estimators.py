"""The estimators by name, behind one interface."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import chdtri

from spinplan.base.errors import choose
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.dictionary import build_dictionary
from spinplan.fitting.kernel.likelihood import MaximumLikelihood
from spinplan.fitting.network import NetworkTraining
from spinplan.fitting.problem import FitProblem

#: A fit gets further starts if noise leaves so large a sum of squares with only this probability.
_POOR_FIT = 0.005


class Estimator(Protocol):
    """Turns a problem into something that fits voxels."""

    @property
    def name(self) -> str:
        """The name in options and summaries."""

    @property
    def description(self) -> str:
        """The method, as a sentence names it."""

    @property
    def learns(self) -> bool:
        """Whether it learns from simulations of the tissue and the noise."""

    @property
    def first_step(self) -> bool | None:
        """Whether it follows a first step that estimates the input function; None if it can with or without."""

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        """Do whatever all voxels share, such as choosing starts or training."""


@dataclass(frozen=True)
class Likelihood:
    """Maximum likelihood under the noise model, which is least squares unless the data has a noise floor."""

    name: str
    description: str
    first_step: bool
    learns: ClassVar[bool] = False

    def prepare(self, problem: FitProblem, seed: int = 0) -> Fitter:
        dictionary = build_dictionary(problem)
        poor_misfit = chdtri(max(problem.freedom, 1), _POOR_FIT)
        losing = np.reshape([end.loses for end in problem.ends], (-1, 2))
        method = MaximumLikelihood(dictionary, poor_misfit, losing)
        return Fitter(problem, method, dictionary.folded)


NLS = Likelihood("nls", "maximum likelihood", first_step=False)
TWO_STEP = Likelihood(
    "two-step",
    "maximum likelihood in two steps (the input function from a region's mean, then each voxel)",
    first_step=True,
)
ESTIMATORS: dict[str, Estimator] = {estimator.name: estimator for estimator in (NLS, NetworkTraining(), TWO_STEP)}


def find_estimator(estimator: str | Path | Estimator | None, input_unknown: bool = False) -> Estimator:
    """An estimator by name, or the one given. The default depends on whether an input function has to be estimated."""
    if estimator is None:
        return TWO_STEP if input_unknown else NLS
    return choose(ESTIMATORS, str(estimator), "estimator") if isinstance(estimator, str | Path) else estimator
