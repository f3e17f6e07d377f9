"""MODEL, the first argument of most verbs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.declaration.model import Model
from spinplan.fitting.estimators import Estimator, find_estimator
from spinplan.io.results.networks import load_network
from spinplan.io.results.plans import holds_design, load_plan, load_scan
from spinplan.io.results.records import ScanRecord, read_record
from spinplan.io.user_models import load_model, model_file
from spinplan.models import MODELS
from spinplan.planning.plan import Plan

SIMULATED_SCAN = "scan.json"


@dataclass(frozen=True)
class Subject:
    """A built-in name, `file.py:function`, or a plan, with the `--model` that a plan of a user's model needs."""

    source: str
    user_model: str | None = None

    @cached_property
    def plan_file(self) -> Path | None:
        """The plan that is named, as a file or as the folder that holds it."""
        path = Path(self.source)
        if (
            self.source not in MODELS
            and not model_file(self.source)
            and (path.suffix or "/" in self.source or path.is_dir())
        ):
            return path / "plan.json" if path.is_dir() else path
        if self.user_model:
            raise InputError("--model goes with a plan. Without one, give the model as the first argument.")
        return None

    @cached_property
    def scan(self) -> Scan | None:
        """The plan's scan."""
        return load_scan(self.plan_file, self._user_model) if self.plan_file else None

    @cached_property
    def plan(self) -> Plan | None:
        """The whole plan; None if the file holds only a scan."""
        return load_plan(self.plan_file, self._user_model) if self.plan_file and holds_design(self.plan_file) else None

    def designed(self) -> Plan:
        """The whole plan, for a verb that cannot do without."""
        if self.plan is None:
            raise InputError(
                f"{self.source} is not a designed plan. Make one with: spinplan design MODEL -o plan "
                "(--include NAME=VALUES keeps measurements of your own)."
            )
        return self.plan

    def with_scan_of(self, sources: Sequence[str]) -> "Subject":
        """Without a plan: the scan that `simulate` left in the data's folder, if it is one of this model."""
        if self.plan_file or len(sources) != 1 or not (file := Path(sources[0], SIMULATED_SCAN)).is_file():
            return self
        if read_record(file, ScanRecord, "a scan").model != self.model.name:
            return self
        return Subject(str(file), self.source if model_file(self.source) else None)

    @cached_property
    def model(self) -> Model:
        """The model."""
        return self.scan.model if self.scan else load_model(self.source)

    @property
    def files(self) -> list[Path]:
        """The files that this reads."""
        return [*([self.plan_file] if self.plan_file else []), *model_file(self.user_model or self.source)]

    def channels(self, names: str | None) -> tuple[str, ...] | None:
        """The channels that --channels or the plan names."""
        planned = self.scan.model.channels if self.scan else None
        return tuple(name.strip() for name in names.split(",")) if names else planned

    def scanned(self, names: str | None) -> Model:
        """The model with those channels, or else its usual ones."""
        return self.model.with_channels(self.channels(names) or self.model.default_channels)

    def with_settings(self, settings: dict[str, Any], units: dict[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
        """Settings and their units, with the plan's for those that are not given."""
        planned = {n: x for n, x in self.scan.settings.items() if n not in settings} if self.scan else {}
        return planned | settings, units | {name: self.model.settings[name].unit for name in planned}

    def estimator(self, name: str | None) -> Estimator | None:
        """--estimator: a name, or a saved network."""
        if name is None or not name.endswith(".json"):
            return None if name is None else find_estimator(name)
        return load_network(
            name, load_model(self.user_model or self.source) if model_file(self.user_model or self.source) else None
        )

    @property
    def _user_model(self) -> Model | None:
        return load_model(self.user_model) if self.user_model else None
