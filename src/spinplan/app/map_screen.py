"""The Map screen."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from nicegui import ui
from nicegui.events import GenericEventArguments

from spinplan.app.browsing import Browser
from spinplan.app.elements import (
    Blocks,
    Charts,
    EquivalentCode,
    Faults,
    Progress,
    ViewerElement,
    button,
    column,
    heading,
    marked,
    model_list,
    text_field,
)
from spinplan.app.examples import EXAMPLES
from spinplan.app.mapping import FinishedFit, MapChoices, MapDesk, setting_label
from spinplan.app.planning import PilotRegion

_FILES = {
    "plan": "A plan that gives the settings",
    "mask": "Mask",
    "labels": "Labels",
    "names": "Names of the labels",
    "anatomy": "Anatomy",
}


class MapScreen:
    """What to fit on one side, and on the other its maps. `to_plan` is given a region as the pilot."""

    def __init__(self, desk: MapDesk, to_plan: Callable[[PilotRegion], Awaitable[None]]) -> None:
        self._desk, self._faults, self._browser = desk, Faults(), Browser()
        #: The choices that the fields hold, and the key of the viewer on the screen.
        self._in_fields: MapChoices | None = None
        self._source: str | None = None
        with column("sides"):
            with column("controls-side"):
                self._add_controls()
            with column("results-side"):
                self._progress = Progress(desk, "map progress", cancellable=True)
                self._welcome = ui.label("Open a folder of DICOM or NIfTI files, or start with an example.")
                with marked(column("answer"), "maps") as self._result:
                    self._headline = marked(ui.label().classes("headline"), "map headline")
                    self._outdated = ui.label(
                        "The choices have changed since this fit. Fit again to follow them."
                    ).classes("note")
                    self._notes = Blocks("map notes")
                    self._viewer_place = column()
                    self._add_region(to_plan)
                    heading("Values")
                    self._blocks = Blocks("map tables")
                self._found = Blocks("found")
                self._reproduction = EquivalentCode("map")

    def show(self) -> None:
        """Bring the screen up to date with the desk."""
        desk = self._desk
        found, fitted, region = desk.found, desk.fitted, desk.region
        if desk.choices is not self._in_fields:
            self._add_fields()
        self._progress.show()
        self._welcome.visible = not (found or fitted or desk.job)
        self._found.show(found.blocks if found else ())
        self._result.visible = self._save.enabled = fitted is not None
        self._result.props["aria-busy"] = "true" if desk.job else "false"
        self._news.text = desk.news
        self._show_viewer(fitted)
        if fitted:
            self._outdated.visible = desk.choices != desk.fitted_choices
            self._headline.text = fitted.headline
            self._notes.show((), fitted.notes)
            self._blocks.show(fitted.blocks)
        self._region_tables.show(region.blocks if region else ())
        self._region_charts.show(region.charts if region else ())
        self._clear.enabled = region is not None
        self._pilot.enabled = region is not None and region.has_estimates
        self._reproduction.show([*(found.calls if found else ()), *(each.call for each in (fitted, region) if each)])
        self._faults.show([desk.fault], "data")

    def _add_controls(self) -> None:
        desk = self._desk
        heading("Examples")
        with column("buttons"):
            for name in EXAMPLES:
                button(name, partial(desk.example, name))
        heading("Data")
        self._model = model_list(desk, desk.choices.model, self._choose_model)
        self._fields = column("stack")
        with column("buttons"):
            button("Open", lambda: desk.open())
            button("Fit", desk.fit, main=True)
        heading("Save")
        text_field("Folder for the maps", desk.folder, partial(setattr, desk, "folder"))
        with column("buttons"):
            self._save = button("Save the maps", desk.save)
        self._faults.place("folder")
        self._news = marked(ui.label(), "map news")

    def _add_fields(self) -> None:
        """The fields for the data and for each setting that the model declares."""
        desk, model = self._desk, self._desk.model
        self._in_fields = desk.choices
        self._model.value = desk.choices.model
        with self._fields.clear():
            self._add_path("data", "Folder or file" + (f" of {model.channels[0]}, or of all" if model.channels else ""))
            with ui.expansion("Settings that the files do not state").props("dense"):
                for number, channel in enumerate(model.channels[1:], 2):
                    self._add_path(f"data {number}", f"Folder or file of {channel}")
                self._add_field("series", "Series", "a number or a description")
                self._faults.place("series")
                for name, setting in model.settings.items():
                    if not setting.choices:
                        self._add_setting("settings", name, "numbers, or a file")
                        with column("pair"):
                            self._add_setting("tag", name, setting.header or "such as EchoTime")
                            self._add_setting("units", name, setting.unit)
                        self._faults.place(f"settings {name}")
            with ui.expansion("A plan, a mask, labels, anatomy").props("dense"):
                for control, label in _FILES.items():
                    self._add_path(control, label)

    def _add_field(self, control: str, label: str, hint: str = "") -> ui.input:
        def typed(text: str) -> None:
            choices = self._desk.choices
            self._in_fields = self._desk.choices = replace(choices, typed={**choices.typed, control: text})
            self.show()

        return text_field(label, self._desk.choices.typed.get(control, ""), typed, hint)

    def _add_setting(self, option: str, name: str, hint: str) -> None:
        self._add_field(f"{option} {name}", setting_label(self._desk.model, option, name), hint)

    def _add_path(self, control: str, label: str) -> None:
        with column("path"):
            field = self._add_field(control, label)
            browse = button("…", lambda: self._browser.ask(field.set_value))
            browse.props["aria-label"] = f"Browse for {control}"
        self._faults.place(control)

    def _add_region(self, to_plan: Callable[[PilotRegion], Awaitable[None]]) -> None:
        desk = self._desk
        heading("Region")
        ui.label("Press “Draw a region” and drag around it. Further outlines, in any slice, add to it.").classes("hint")
        with column("buttons"):
            self._labels = ui.dropdown_button("Take a label", auto_close=True).props(
                "no-caps dense outline padding='2px 12px'"
            )
            self._clear = button("Clear the region", desk.clear_region)
            self._pilot = button("Plan with this region as the pilot", lambda: to_plan(desk.as_pilot()), main=True)
        self._faults.place("region")
        self._region_tables = Blocks("region tables")
        self._region_charts = Charts("region charts")

    def _show_viewer(self, fitted: FinishedFit | None) -> None:
        shown = fitted and (self._desk.region or fitted).shown
        source = shown.key if shown else None
        if source == self._source:
            return
        self._source = source
        self._viewer_place.clear()
        if not (fitted and source):
            return

        def drawn(event: GenericEventArguments) -> Awaitable[None]:
            return self._desk.draw(*event.args)

        with self._viewer_place:
            ViewerElement(source, fitted.shown.key).on("drawn", drawn)
        names = fitted.shown.viewer.names
        self._labels.visible = bool(names)
        with self._labels.clear():
            for label, name in names.items():
                ui.item(name, on_click=partial(self._desk.take_label, label))

    def _choose_model(self, name: str) -> None:
        """Another model has other settings and channels, but may well be meant for the same files."""
        desk = self._desk
        if name != desk.choices.model:
            desk.choices = MapChoices(
                name, {control: text for control, text in desk.choices.typed.items() if " " not in control}
            )
            self.show()
