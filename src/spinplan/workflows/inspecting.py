"""`inspect`: what is recognised in scanner files, before any fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.signatures import takes_fields_of
from spinplan.base.text import Block, TextTable, labelled, number, schedule, to_html
from spinplan.declaration.model import Model
from spinplan.imaging.noise_map.air import find_air
from spinplan.imaging.noise_map.survey import Survey
from spinplan.imaging.noise_map.tiles import Tiles
from spinplan.io.scanner.series import Series, list_series
from spinplan.models import MODELS
from spinplan.noise import Gaussian, Rician
from spinplan.workflows.series_options import SeriesOptions
from spinplan.workflows.series_reading import own_images, read_files

if TYPE_CHECKING:
    from spinplan.workflows.model_source import ModelOrPlan

#: A header with up to so many values is shown whole.
_LONGEST_HEADER = 64


@dataclass(frozen=True)
class Inspection:
    """What some files hold.

    Attributes:
        candidates: What the headers say of each series. Its "description" is the scanner's free text.
        series: The one that a fit would read; None if there are several to choose from.
        sigma: The noise level by each method that needs no model; None where one cannot tell.
        choice: Where there are several, the message that lists them.
    """

    candidates: Sequence[Mapping[str, object]]
    series: Series | None
    sigma: Mapping[str, float | None]
    choice: str = ""

    def _repr_html_(self) -> str:
        return to_html(self.blocks())

    def summary(self) -> dict[str, Any]:
        """The facts, ready for JSON. The scanner's free text can name a patient, so it is left out."""
        candidates = [{key: each[key] for key in each if key != "description"} for each in self.candidates]
        if self.series is None:
            return {"candidates": candidates, "notes": ["There are several candidates. Choose with `series`."]}
        found = {"header": self.series.header, "sigma": self.sigma, "notes": list(self.series.notes)}
        return {"candidates": candidates, **self.series.description, **found}

    def blocks(self) -> list[Block]:
        """The same as a table."""
        if self.series is None:
            return [self.choice]
        rows = [[key.replace("_", " "), _text(value)] for key, value in self.series.description.items() if value]
        for key, values in self.series.header.items():
            shown = values[:1] if np.ptp(values) == 0 else values
            rows.append([labelled(key, self.series.units[key]), schedule(shown, _LONGEST_HEADER)])
        rows += [[f"sigma by {method}", number(sigma)] for method, sigma in self.sigma.items()]
        return [TextTable("Recognised", ["what", "found"], rows)]


@dataclass(frozen=True)
class InspectRequest(SeriesOptions):
    """The arguments of `inspect`.

    Attributes:
        data: Files or folders, as for `read`.
        model: Read them as for this model or plan.
    """

    data: str | Path | Sequence[str | Path]
    _: KW_ONLY
    model: "ModelOrPlan | None" = None  # noqa: UP037 (a signature would look the name up)


@takes_fields_of(InspectRequest)
def inspect(request: InspectRequest) -> Inspection:
    """The series, times, components, scaling and noise that are recognised in files."""
    model = None if request.model is None else _model(request.model)
    named = [request.data] if isinstance(request.data, str | Path) else request.data
    paths = [own_images(str(path)) for path in named]
    candidates = list_series(paths)
    try:
        series, has_channels = _read(model, paths, request)
    except InputError as error:
        if len(candidates) < 2 or "`series`" not in str(error) or request.series:
            raise
        return Inspection(candidates, None, {}, str(error))
    return Inspection(candidates, series, _noise_levels(series, has_channels))


def _model(source: ModelOrPlan) -> Model:
    if isinstance(source, str) and source in MODELS:
        return MODELS[source]
    from spinplan.workflows.model_source import ModelSource  # This loads JAX and all of planning.

    return ModelSource(source).model


def _read(model: Model | None, paths: Sequence[str], options: SeriesOptions) -> tuple[Series, bool]:
    """The series, and whether it has the model's channels. The files of one channel can be inspected alone."""
    if model and model.channels:
        channels = model.channels[: len(paths)] if len(paths) > 1 else model.default_channels
        with suppress(InputError):
            series = read_files(model, paths, options, channels=len(channels))
            return replace(series, description={**series.description, "channels": list(channels)}), True
    return read_files(model, paths, options), False


def _noise_levels(series: Series, has_channels: bool) -> dict[str, float | None]:
    is_signed = series.description["components"] == ["real"]
    images = series.data if has_channels else series.data[..., None, :]
    tiles = Tiles.of(images)
    sampled = images[tuple(tiles.places)]
    sampled = sampled if is_signed else abs(sampled)
    air = None if is_signed else find_air(sampled)
    survey = Survey.of(sampled, tiles, Gaussian() if is_signed else Rician(coils=air and air.coils))
    found = {"background": survey.measure(None, tissue=False), "mppca": survey.measure(None, air=False)}
    return {method: None if each is None else float(each.sigma[0]) for method, each in found.items()}


def _text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
