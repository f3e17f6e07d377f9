"""Mapping in one tab: the data that is opened, its fit, and a region in it."""

import hashlib
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from spinplan.analysis.tables import regions_table
from spinplan.app import charts
from spinplan.app.calls import Call, Spelt
from spinplan.app.desk import Desk
from spinplan.app.examples import EXAMPLES
from spinplan.app.folder import OWN, check_inside, inside, values_or_files
from spinplan.app.jobs import blaming
from spinplan.app.planning import PilotRegion
from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.base.text import Block, counted, labelled
from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.io.images import write_image
from spinplan.io.outputs import output_folder
from spinplan.models import is_built_in
from spinplan.report.layers import targets_first
from spinplan.report.layout import Layout
from spinplan.report.pages import fit_headline
from spinplan.report.viewer import Viewer
from spinplan.workflows.model_source import ModelSource
from spinplan.workflows.saving import save

#: The images and tables that may go with the data, each under its option of `fit`.
COMPANIONS = ("mask", "labels", "names", "anatomy")
#: The viewers that some tab still shows, by the key under which its page asks for their slices.
VIEWERS: WeakValueDictionary[str, Viewer] = WeakValueDictionary()
_REGION_FILE, _REGION_NAME = "region.nii.gz", "chosen region"
#: How a message names an option of one setting: the option, the setting and a value.
_SETTING_OPTION = re.compile(r'`(settings|tag|units)=\{"(\w+)": "?([^`"]+)"?\}`')


@dataclass(frozen=True)
class MapChoices:
    """What the user has typed, by the name of each control.

    Those are "data" (and "data 2" and so on for further channels), "plan", "series", the `COMPANIONS`, and for each
    setting "settings NAME", "tag NAME" and "units NAME".
    """

    model: str
    typed: Mapping[str, str] = field(default_factory=dict)

    def text(self, control: str) -> str:
        """What one control holds."""
        return self.typed.get(control, "").strip()

    def opens_as(self, other: MapChoices) -> bool:
        """Whether both name the same images, to be read for the same model."""
        same_texts = all(self.text(control) == other.text(control) for control in ("data", "series"))
        same_lists = all(self.by_setting(option) == other.by_setting(option) for option in ("data", "tag"))
        return self.model == other.model and same_texts and same_lists

    def by_setting(self, option: str) -> dict[str, str]:
        """What is typed for each setting under one option."""
        controls = (control for control in self.typed if control.startswith(f"{option} ") and self.text(control))
        return {control.partition(" ")[2]: self.text(control) for control in controls}


class Found(NamedTuple):
    """What was recognised in some data, the calls that gave it, and the choices that it answers."""

    blocks: list[Block]
    calls: list[Call]
    choices: MapChoices


class Shown(NamedTuple):
    """A viewer, under its key in `VIEWERS`."""

    key: str
    viewer: Viewer

    @classmethod
    def of(cls, viewer: Viewer) -> Shown:
        """Put a viewer on offer, for as long as it is held."""
        key = secrets.token_hex(8)
        VIEWERS[key] = viewer
        return cls(key, viewer)


class FinishedFit(NamedTuple):
    """A fit: its maps and their viewer, what to say of them, its call, and the name of the model that was asked for."""

    maps: Maps
    shown: Shown
    headline: str
    notes: list[str]
    blocks: list[Block]
    call: Call
    model: str


class Region(NamedTuple):
    """Some voxels of a fit: their mask and its file, a viewer that outlines them, their tables and mean curves."""

    mask: np.ndarray
    file: str
    shown: Shown
    blocks: list[Block]
    charts: list[dict[str, Any]]
    call: Call

    @property
    def has_estimates(self) -> bool:
        """Whether any of its voxels has a good fit, and so a curve."""
        return bool(self.charts)


class MapDesk(Desk):
    """`found`, `fitted` and `region` each follow from the one before, and are None until they have been made."""

    def __init__(self, models: Mapping[str, Spelt]) -> None:
        super().__init__(models)
        self.choices = MapChoices(next(iter(models)))
        self.found: Found | None = None
        self.fitted: FinishedFit | None = None
        self.region: Region | None = None
        self.folder = "maps"
        self.news = ""
        #: The choices that `fitted` answers.
        self.fitted_choices: MapChoices | None = None

    @property
    def model(self) -> Model:
        """The chosen model, with all the channels that it can have."""
        model: Model = self.models[self.choices.model].value
        return model

    async def example(self, name: str) -> None:
        """Simulate one of the `EXAMPLES`, open it and fit it."""
        example = EXAMPLES[name]

        def work() -> Call:
            inside(example.folder)
            example.call.run()
            return example.call

        def keep(_: Call) -> None:
            self.choices = MapChoices(example.model, example.typed)

        if await self.perform("Simulating", work, keep, "data") and await self.open(example.call):
            await self.fit()

    async def open(self, *before: Call) -> bool:
        """Find what the data holds. The calls `before` made it."""
        choices = self.choices
        self.found = self.fitted = self.region = None

        def work() -> Found:
            reading = _reading(choices)
            options = {"model": self.models[choices.model], "series": reading["series"], "tag": reading["tag"]}
            call = Call("inspect", [_data(choices)], options, "found")
            found = call.run()
            check_inside(found.series.files if found.series else ())
            notes = found.series.notes if found.series else ()
            blocks = [as_options(block) if isinstance(block, str) else block for block in (*found.blocks(), *notes)]
            return Found(blocks, [*before, call], choices)

        return await self.perform("Reading", work, lambda found: setattr(self, "found", found), "data")

    async def fit(self) -> None:
        """Fit the data, in place of any earlier fit."""
        choices = self.fitted_choices = self.choices
        self.fitted = self.region = None
        self.news = ""
        if self.found and not self.found.choices.opens_as(choices):
            self.found = None
        await self.perform("Fitting", lambda: self._fitted(choices), lambda fit: setattr(self, "fitted", fit), "data")

    async def save(self) -> None:
        """Write the maps and their report into `folder`."""
        if (fitted := self.fitted) is None:
            return
        typed = self.folder

        def work() -> str:
            save(fitted.maps, folder := inside(typed))
            return folder

        def keep(folder: str) -> None:
            self.news = f"Saved the maps and report.html in {folder}."
            self.fitted = fitted._replace(call=replace(fitted.call, options={**fitted.call.options, "output": folder}))

        await self.perform("Saving", work, keep, "folder")

    async def draw(self, index: int, corners: list[list[float]]) -> None:
        """Add to the region the voxels of a slice that lie within a polygon, whose corners are (column, row)."""
        earlier = self.region.mask if self.region else False
        await self._choose_region(lambda viewer: viewer.layout.enclosed(index, corners) | earlier)

    async def take_label(self, label: int) -> None:
        """Make one of the fit's labels the region."""
        await self._choose_region(lambda viewer: np.asarray(viewer.labels == label))

    def clear_region(self) -> None:
        """Forget the region. Its file stays."""
        self.region = self.fault = None
        self.watcher()

    def as_pilot(self) -> PilotRegion:
        """The region as the tissue of a plan."""
        assert self.fitted and self.region
        options, scan = self.fitted.call.options, self.fitted.maps.scan
        model_or_plan, data = self.fitted.call.arguments
        settings = scan.listed() if isinstance(model_or_plan, _PlanFile) else options["settings"]
        sources = Spelt.words_of(data)
        reading = {name: options[name] for name in ("series", "tag", "units")}
        is_usual = scan.model.channels == scan.model.default_channels
        pilot = {
            "pilot": sources,
            "mask": self.region.file,
            "pilot_settings": settings,
            "channels": None if is_usual else list(scan.model.channels),
            **reading,
        }
        description = f"{counted(int(self.region.mask.sum()), 'voxel')} of {', '.join(sources.words)}"
        return PilotRegion(self.fitted.model, description, pilot)

    def worded(self, message: str) -> str:
        def as_field(named: re.Match[str]) -> str:
            option, name, value = named.groups()
            if name not in self.model.settings:
                return named[0]
            return f"{value.replace('VALUES', 'its values')} under “{setting_label(self.model, option, name)}”"

        return super().worded(_SETTING_OPTION.sub(as_field, message))

    def blame(self, message: str) -> str | None:
        for control in ("series", "plan", *COMPANIONS):
            text = self.choices.text(control)
            if f"`{control}`" in message or (control != "series" and text and Path(text).name in message):
                return control
        named = _SETTING_OPTION.search(message)
        return f"settings {named[2]}" if named and named[2] in self.model.settings else None

    def _fitted(self, choices: MapChoices) -> FinishedFit:
        first = model = self.models[choices.model]
        name, options = choices.model, _reading(choices)
        if choices.text("plan"):
            with blaming("plan"):
                file = inside(choices.text("plan"))
                first = _PlanFile.text(Path(file), file if "/" in file else f"./{file}")
                options["user_model"] = own = None if is_built_in(model.value) else model
                name = name if own else ModelSource(Path(file)).model.name
        for control in filter(choices.text, COMPANIONS):
            with blaming(control):
                options[control] = inside(choices.text(control))
        call = Call("fit", [first, _data(choices)], {**options, "output": "maps"}, "maps")
        maps: Maps = call.run(output=None)
        check_inside(maps.files)
        viewer = Viewer.of_fit(maps, Layout.of(maps.status.shape, maps.affine))
        notes = [as_options(note) for note in (*maps.notes, *viewer.notes)]
        return FinishedFit(maps, Shown.of(viewer), maps.failure or fit_headline(maps), notes, maps.blocks(), call, name)

    async def _choose_region(self, mask_of: Callable[[Viewer], np.ndarray]) -> None:
        if fitted := self.fitted:
            await self.perform(
                "Measuring",
                lambda: _region(fitted, mask_of(fitted.shown.viewer)),
                lambda region: setattr(self, "region", region),
                "region",
            )


class _PlanFile(Spelt):
    """A saved plan. It is given as a `Path`, which no verb takes for a file of code."""


def setting_label(model: Model, option: str, name: str) -> str:
    """The label of the field for one setting under "settings", "tag" or "units"."""
    labels = {"settings": labelled(name, model.units[name]), "tag": f"Header of {name}", "units": f"Unit of {name}"}
    return labels[option]


def _data(choices: MapChoices) -> str | list[str]:
    """The data's path, or that of each channel."""
    paths = []
    for control in ("data", *(f"data {number}" for number in sorted(choices.by_setting("data")))):
        with blaming(control):
            paths.append(inside(choices.text(control)))
    return paths if len(paths) > 1 else paths[0]


def _reading(choices: MapChoices) -> dict[str, object]:
    """The options that say how to read the data."""
    settings = {}
    for name, text in choices.by_setting("settings").items():
        with blaming(f"settings {name}"):
            settings[name] = values_or_files(text)
    named = {option: choices.by_setting(option) for option in ("tag", "units")}
    return {"settings": settings, **named, "series": choices.text("series")}


def _region(fitted: FinishedFit, mask: np.ndarray) -> Region:
    maps, viewer = fitted.maps, fitted.shown.viewer
    if not mask.any():
        raise InputError("That outline holds no voxel's centre. Draw a larger one.")
    # It is saved, so that a command can be given it. Its name follows from its content, so no tab replaces another's.
    digest = hashlib.sha256(np.packbits(mask).tobytes() + repr((mask.shape, maps.affine)).encode()).hexdigest()
    folder = Path(inside(f"{OWN}/region-{digest[:8]}"))
    with output_folder(folder, kind="region") as staging:
        write_image(staging / _REGION_FILE, mask.astype(np.uint8), maps.affine)
    file = str(folder / _REGION_FILE)

    number = max(viewer.names, default=0) + 1
    labels = np.where(mask, number, 0 if viewer.labels is None else viewer.labels).astype(np.int32)
    outlined = replace(viewer, labels=labels, names={**viewer.names, number: _REGION_NAME})
    rows = maps.with_regions(mask.astype(np.uint8), {1: _REGION_NAME}).region_statistics
    blocks: list[Block] = [
        regions_table(labelled(name, maps.unit(name)), [row.summary() for row in rows[name]])
        for name in targets_first(maps)
        if name in rows
    ]
    call = replace(fitted.call, options={**fitted.call.options, "labels": file, "names": None, "output": None})
    assert viewer.traces
    curves = charts.mean_charts(viewer.traces, mask)
    if not curves:
        blocks = [f"The region has {counted(int(mask.sum()), 'voxel')}, and none of them has an estimate."]
    return Region(mask, file, Shown.of(outlined), blocks, curves, replace(call, variable="region"))
