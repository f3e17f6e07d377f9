"""`spinplan inspect`."""

from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.base.text import TextTable, number, schedule
from spinplan.cli import options
from spinplan.cli.acquisition import own_data
from spinplan.cli.console import show
from spinplan.cli.header_settings import header_keys, header_tags
from spinplan.cli.options import option
from spinplan.cli.subject import Subject
from spinplan.imaging.background import background_sigma
from spinplan.imaging.mppca import mppca_sigma
from spinplan.io.scanner import headers
from spinplan.io.scanner.series import Series, list_series, read_series
from spinplan.io.user_models import model_file
from spinplan.models import MODELS


def inspect(
    *data: Annotated[str, option("What `fit` would read. A MODEL may come first, to read it as for that model.")],
    axis: options.Axis = None,
    series: options.SeriesChoice = (),
    tag: options.Tag = (),
    ignore: options.Ignore = (),
    json: options.Json = False,
) -> None:
    """Show the series, times, components, scaling and noise that are recognised, before any fit."""
    model = (
        Subject(data[0]).model
        if len(data) > 1 and (data[0] in MODELS or model_file(data[0]) or data[0].endswith("plan.json"))
        else None
    )
    sources = [own_data(source) for source in data[bool(model) :]]
    keys = [setting.header for setting in model.settings.values() if setting.header] if model else []
    # The scanner's free text can name a patient, so it is shown on the terminal only to tell series apart.
    found = list_series(sources)
    summary: dict[str, Any] = {
        "candidates": [{k: v for k, v in entry.items() if k != "description"} for entry in found]
    }
    blocks: list[str | TextTable] = []
    tags, ignored = header_tags(model, tag), header_keys(model, ignore, "--ignore")
    try:
        read = read_series(sources, keys=keys, axis=axis, series=series, tags=tags, ignored=ignored)
    except InputError as error:
        if len(found) < 2 or "--series" not in as_options(str(error)) or series:
            raise
        summary["notes"] = ["There are several candidates. Choose with --series."]
        blocks.append(str(error))
    else:
        summary |= {**read.description, "header": read.header, "sigma": _noise(read), "notes": list(read.notes)}
        rows = [[key.replace("_", " "), _text(value)] for key, value in read.description.items() if value]
        rows += [
            [f"{key} ({headers.UNITS[key]})", schedule(x[:1] if np.ptp(x) == 0 else x, most=64)]
            for key, x in read.header.items()
        ]
        rows += [[f"sigma by {method}", number(sigma)] for method, sigma in summary["sigma"].items()]
        blocks.append(TextTable("Recognised", ["what", "found"], rows))
    show(summary, blocks, json=json)


def _noise(series: Series) -> dict[str, float | None]:
    """The noise level by the methods that need no model; None where one cannot tell."""
    rows = series.data.reshape(-1, 1, series.data.shape[-1], order="A")
    rows = rows[:: len(rows) // 50_000 + 1]
    rows = rows[np.isfinite(rows).all(axis=(1, 2)) & rows.any(axis=(1, 2))]
    background = background_sigma(rows, 1 if series.description["components"] == ["real"] else 2) if len(rows) else None
    found = {"background": None if background is None else float(background[0]), "mppca": None}
    with suppress(InputError):
        found["mppca"] = mppca_sigma(series.data)
    return found


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
