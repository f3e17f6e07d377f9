"""`spinplan inspect`."""

from typing import Annotated

from spinplan.cli import options
from spinplan.cli.console import show
from spinplan.cli.groups import SeriesGroup
from spinplan.cli.options import option
from spinplan.io.user_models import model_file
from spinplan.models import MODELS
from spinplan.workflows import inspecting


def inspect(
    *data: Annotated[str, option("What fit would read. A MODEL may come first, to read it as for that model.")],
    reading: SeriesGroup = SeriesGroup(),
    json: options.Json = False,
) -> None:
    """Show the series, times, components, scaling and noise that are recognised, before any fit."""
    model = None
    if len(data) > 1 and (data[0] in MODELS or model_file(data[0]) or data[0].endswith("plan.json")):
        model, data = data[0], data[1:]
    result = inspecting.inspect(data, model=model, **reading.arguments())
    show(result.summary(), result.blocks(), json=json)
