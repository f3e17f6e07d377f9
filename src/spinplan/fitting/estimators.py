"""The estimators by name, behind one interface."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from scipy.special import chdtri

from spinplan.base.errors import choose
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.dictionary import build_dictionary
from spinplan.fitting.kernel.likelihood import MaximumLikelihood
from spinplan.fitting.network import NetworkTraining
from spinplan.fitting.problem import FitProblem


class Estimator(Protocol):
    """Turns a problem into something that fits voxels."""

    @property
    def name(self) -> str:
        """The name in options and summaries."""

    @property
    def learns(self) -> bool:
        """Whether it learns from simulations, and so works with or without a first step."""

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        """Do whatever all voxels share, such as choosing starts or training."""


@dataclass(frozen=True)
class Likelihood:
    """Maximum likelihood under the noise model, which is least squares unless the noise is Rician."""

    name: str
    learns: ClassVar[bool] = False

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        dictionary = build_dictionary(problem)
        return Fitter(problem, MaximumLikelihood(dictionary, chdtri(max(problem.freedom, 1), 0.005)), dictionary.folded)


NLS = Likelihood("nls")
#: The same, after a first step that estimates the input function.
TWO_STEP = Likelihood("two-step")
ESTIMATORS: dict[str, Estimator] = {estimator.name: estimator for estimator in (NLS, NetworkTraining(), TWO_STEP)}


def find_estimator(estimator: str | Estimator | None, input_unknown: bool = False) -> Estimator:
    """An estimator by name, or the one given. The default depends on whether an input function has to be estimated."""
    estimator = estimator or (TWO_STEP if input_unknown else NLS)
    return choose(ESTIMATORS, estimator, "estimator") if isinstance(estimator, str) else estimator
