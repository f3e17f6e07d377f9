"""What spinplan's own JSON files have in common: a format number, a scan, and checked reading."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from spinplan import __version__
from spinplan.base.errors import InputError
from spinplan.core.scan import Scan, trusted_scan
from spinplan.core.settings import stated_count
from spinplan.declaration.model import Model
from spinplan.io.text import read_json
from spinplan.models import MODELS, find_model, is_built_in

FORMAT = 1
#: The newest format. Only a plan whose cost has a bias needs it.
BIASED_PLAN_FORMAT = 2
Numbers = float | list[float] | list[list[float]] | list[list[list[float]]]


class FileRecord(BaseModel):
    """A part of a file. Keys that it does not know are ignored."""

    model_config = ConfigDict(defer_build=True)


class ScanRecord(FileRecord):
    """The head of every file. Settings are in the model's units; `units` repeats them for the reader."""

    format: Literal[1, 2]
    spinplan: str = ""
    model: str
    built_in: bool = True
    channels: list[str] = []
    count: int | None = None
    settings: dict[str, Numbers | str]
    units: dict[str, str] = {}

    def scan(self, model: Model | None) -> Scan:
        """The scan. A user's model must be handed in, because opening a file never runs code."""
        if model is None and not (self.built_in and self.model in MODELS):
            raise InputError(
                f"This file is for the model {self.model!r}, which is not built in. Name it as `user_model`: "
                "the decorated function, or file.py:function. sp.load_plan and its like take it second."
            )
        model = find_model(model or self.model)
        if model.name != self.model:
            raise InputError(f"This file is for the model {self.model!r}, not {model.name!r}.")
        for name, unit in self.units.items():
            if name in self.settings and unit != model.setting(name).unit:
                raise InputError(
                    f"This file has {name} in {unit!r}, but {model.name} takes it in {model.settings[name].unit}."
                )
        return trusted_scan(model.with_channels(self.channels), self.settings, self.count)


def scan_fields(scan: Scan) -> dict[str, object]:
    """The fields of a `ScanRecord`."""
    settings = scan.listed()
    # A list gives the count itself, and then a reader may edit the list alone.
    constant = stated_count(scan.model, settings) is None
    return {
        "format": FORMAT,
        "spinplan": __version__,
        "model": scan.model.name,
        "built_in": is_built_in(scan.model),
        "channels": list(scan.model.channels),
        "count": scan.count if constant else None,
        "settings": settings,
        "units": {name: scan.model.settings[name].unit for name in settings},
    }


def limits_of(bounds: Mapping[str, tuple[float | None, float | None]]) -> dict[str, tuple[float, float]]:
    """Bounds as a file holds them, with null for a side that has none."""
    return {
        name: (-math.inf if low is None else low, math.inf if high is None else high)
        for name, (low, high) in bounds.items()
    }


def read_record[R: ScanRecord](path: str | Path, kind: type[R], what: str) -> R:
    """The content of a file, or an error that names the first key at fault."""
    content = read_json(path)
    if isinstance(content, dict) and isinstance(found := content.get("format"), int) and found > BIASED_PLAN_FORMAT:
        raise InputError(
            f"{path} has format {found}, from a newer spinplan. This one reads up to {BIASED_PLAN_FORMAT}; upgrade it."
        )
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(str(part) for part in fault["loc"][:2]) or "its top level"
        raise InputError(f"{path} is not {what}: {where}: {fault['msg']}.") from error
