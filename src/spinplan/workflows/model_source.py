"""The first argument of most verbs: a model, or something that has one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.declaration.model import Model
from spinplan.fitting.estimators import Estimator, find_estimator
from spinplan.io.results.networks import load_network
from spinplan.io.results.plans import holds_design, load_plan, load_scan, plan_file
from spinplan.io.user_models import load_model, model_file
from spinplan.models import MODELS, is_built_in
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan

#: A built-in name, a decorated function, file.py:function, a scan, a plan or its file or folder, or an evaluation.
ModelOrPlan = str | Path | Model | Scan | Plan | Evaluation


@dataclass(frozen=True, kw_only=True)
class UserModelOption:
    """How a saved plan gets a model that is not built in.

    Attributes:
        user_model: The decorated function, or file.py:function, for a saved plan of your own model. Opening a plan
            never runs code.
    """

    user_model: str | Model | None = None


@dataclass(frozen=True)
class ModelSource:
    """What the caller named, opened only as far as a verb needs it."""

    source: ModelOrPlan
    user_model: str | Model | None = None
    #: The model of the tissue, for a saved plan whose own is not built in.
    truth: str | Model | Path | None = None

    @cached_property
    def plan_file(self) -> Path | None:
        """The saved plan that is named."""
        source = self.source
        if isinstance(source, str | Path) and source not in MODELS and not model_file(source):
            path = Path(source)
            if isinstance(source, Path) or path.suffix or "/" in source or path.is_dir():
                return plan_file(path)
        if self.user_model:
            raise InputError("`user_model` goes with a saved plan. Without one, give the model as the first argument.")
        return None

    @cached_property
    def scan(self) -> Scan | None:
        """The scan, unless only a model was named."""
        if self.plan_file:
            return load_scan(self.plan_file, self._user_model)
        if isinstance(self.source, Plan | Evaluation):
            return self.source.scan
        return self.source if isinstance(self.source, Scan) else None

    @cached_property
    def plan(self) -> Plan | None:
        """The whole plan, where there is more than a scan."""
        if self.plan_file and holds_design(self.plan_file):
            truth = None if self.truth is None else load_model(self.truth)
            return load_plan(self.plan_file, self._user_model, truth)
        return self.source if isinstance(self.source, Plan) else None

    @cached_property
    def model(self) -> Model:
        """The model, with the channels of the scan if there is one."""
        if self.scan:
            return self.scan.model
        if not isinstance(self.source, str) and not callable(self.source):
            raise InputError(
                'The first argument must be a model, a plan or a Scan, such as sp.Scan("t1rho", tsl=[1, 47, 48]).'
            )
        return load_model(self.source)

    @property
    def assumptions(self) -> Assumptions | None:
        """Those of a plan or an evaluation."""
        if isinstance(self.source, Evaluation):
            return self.source.assumptions
        return self.plan.assumptions if self.plan else None

    @property
    def files(self) -> list[Path]:
        """The files that this reads."""
        return [file for file in (self.plan_file, model_file(self.user_model or self.source)) if file]

    def designed(self) -> Plan:
        """The whole plan, for a verb that cannot do without."""
        if self.plan is None:
            raise InputError(
                f"{self.source} is not a designed plan. Make one with spinplan design; "
                '`include={"NAME": VALUES}` keeps measurements of your own.'
            )
        return self.plan

    def channels(self, named: Sequence[str] | None) -> tuple[str, ...] | None:
        """The channels that the caller or the plan names."""
        if named:
            return tuple(named)
        return self.scan.model.channels if self.scan else None

    def scanned(self, channels: Sequence[str] | None) -> Model:
        """The model with those channels, or else its usual ones."""
        return self.model.with_channels(self.channels(channels))

    def estimator(self, given: str | Path | Estimator | None) -> Estimator | None:
        """An estimator by name, from the file of a trained network, or as it is."""
        if is_network_file(given):
            return load_network(str(given), None if is_built_in(self.model) else self.model)
        return None if given is None else find_estimator(given)

    @property
    def _user_model(self) -> Model | None:
        return load_model(self.user_model) if self.user_model else None


def is_network_file(estimator: object) -> bool:
    """Whether an estimator is named by its file."""
    return isinstance(estimator, str | Path) and str(estimator).endswith(".json")
