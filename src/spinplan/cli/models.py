"""`spinplan models`."""

from dataclasses import asdict
from typing import Annotated

import numpy as np

from spinplan.base.text import Block, TextTable, number
from spinplan.cli import options
from spinplan.cli.console import show
from spinplan.cli.options import option
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.io.user_models import load_model
from spinplan.models import MODELS


def models(
    *names: Annotated[str, option("Built-in models or file.py:function. By default, every built-in one.")],
    json: options.Json = False,
) -> None:
    """List the signal models with their equations, units and defaults."""
    chosen = [load_model(name) for name in names] or list(MODELS.values())
    blocks: list[Block] = []
    for model in chosen:
        rows = [[name, p.unit, _role(p), _range(p.expected), _range(p.bounds)] for name, p in model.parameters.items()]
        rows += [[name, s.unit, f"setting, one a {s.per}", _usual(s), ""] for name, s in model.settings.items()]
        rows += [[name, each.unit, "derived", "", ""] for name, each in model.derived.items()]
        title = f"{model.name}: {model.description}".replace("\n\n", "\n")
        blocks.append(TextTable(title, ["name", "unit", "role", "default", "bounds"], rows))
    show({model.name: _summary(model) for model in chosen}, blocks, json=json)


def _summary(model: Model) -> dict[str, object]:
    return {
        "description": model.description,
        "parameters": {name: asdict(parameter) for name, parameter in model.parameters.items()},
        "settings": {
            name: {k: v for k, v in asdict(s).items() if k != "prepare"} for name, s in model.settings.items()
        },
        "derived": {name: {"unit": each.unit, "target": each.target} for name, each in model.derived.items()},
        "channels": model.channels,
        "count": model.count,
        "noise": {"model": model.noise.name, **asdict(model.noise)},
        "duration": model.duration,
        "schedules": list(model.schedules),
    }


def _role(parameter: Parameter) -> str:
    role = "target"
    if parameter.default is not None:
        role = "known"
    elif parameter.amplitude:
        role = "amplitude"
    elif parameter.nuisance:
        role = "nuisance"
    return f"{role}, with {parameter.channel}" if parameter.channel else role


def _range(values: float | tuple[float, float] | None) -> str:
    return "" if values is None or np.isinf(values).all() else " to ".join(f"{x:.5g}" for x in np.ravel(values))


def _usual(setting: Setting) -> str:
    if setting.choices and setting.default is not None:
        return setting.choices[int(setting.default)]
    if setting.limits:
        return _range(setting.limits) + (f" in steps of {number(setting.step)}" if setting.step else "")
    if setting.default is not None:
        return f"{setting.default:g}"
    if callable(setting.typical):
        return "spread evenly in a design"
    return f"{_range(setting.typical)} in a design" if setting.typical else ""
