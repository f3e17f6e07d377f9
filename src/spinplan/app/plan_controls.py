"""The controls of the Plan screen. They follow from the model's declaration, so a user's model has them too."""

import math
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui
from nicegui.events import GenericEventArguments, ValueChangeEventArguments

from spinplan.app.elements import Faults, Strip, button, column, heading, marked, text_field
from spinplan.app.planning import PRESENT, Answer, PlanDesk
from spinplan.app.sliders import Number, Slider, number_field
from spinplan.base.errors import InputError
from spinplan.base.text import labelled
from spinplan.core.roles import assign_roles
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.planning.ranges import extent
from spinplan.planning.search.candidate_grid import CandidateGrid
from spinplan.planning.search.strategies import space_of

#: A slider reaches from this fraction of the usual value to this multiple of it.
_BELOW, _ABOVE = 0.2, 3
#: More dots than this on a strip hide one another.
_MOST_DOTS = 32


class PlanControls:
    """The controls for the model and the pilot that a desk has now. They are built again when either changes."""

    def __init__(self, desk: PlanDesk, faults: Faults) -> None:
        self._desk, self._faults, self._model = desk, faults, desk.model
        self._budget: Slider | None = None
        self._present: dict[str, tuple[ui.input, Strip]] = {}
        settings = {name: each for name, each in self._model.settings.items() if _is_one_number(each)}
        varied = [name for name, each in settings.items() if each.default is None and each.typical is None]
        parameters = self._model.parameters
        targets = assign_roles(self._model, None, (), None).targets
        main = [
            name for name, each in parameters.items() if name in targets or not isinstance(each.expected, int | float)
        ]

        pilot = desk.choices.pilot
        heading("Tissue and noise")
        if pilot:
            marked(ui.label(f"Those of the pilot: {pilot.description}."), "pilot")
            faults.place("pilot")
            button("Remove the pilot", lambda: desk.choose(replace(desk.choices, pilot=None), "model"))
        else:
            for name in main:
                self._add_prior(name, parameters[name])
            self._add_noise()
        heading("Length")
        self._add_count()
        self._budget_place = column()
        if self._model.smoothing:
            ui.checkbox("Search from several starts", value=desk.choices.thorough, on_change=self._set_thorough).props(
                "dense"
            )
        heading("The present protocol")
        for name in varied:
            self._add_present(name, settings[name])
        faults.place(PRESENT)
        with ui.expansion("The scanner's settings").props("dense"):
            for name, setting in settings.items():
                (self._add_range if name in varied else self._add_fixed)(name, setting)
        if not pilot and (others := [name for name in parameters if name not in main]):
            with ui.expansion("Other assumptions").props("dense"):
                for name in others:
                    self._add_prior(name, parameters[name])

    def show(self, answer: Answer) -> None:
        """Follow an answer: its length, whichever way that was chosen, and its values on the strips."""
        plan, length = answer.plan, answer.choices.length
        if "count" not in length:
            self._count.show(plan.scan.count)
        seconds = plan.scored.duration
        if seconds and not self._budget and isinstance(space_of(plan.problem), CandidateGrid):
            each = seconds / plan.scan.count
            with self._budget_place:
                ends = each, each * self._most_count
                self._budget = Slider(
                    "budget", "time budget (s)", (length.get("budget"),), ends, partial(self._length, "budget")
                )
                self._faults.place("budget")
        if seconds and self._budget and "budget" not in length:
            self._budget.show(math.ceil(seconds))
        for name, (_, strip) in self._present.items():
            if name in plan.problem.vary:
                values = plan.scan.settings[name]
                low, high = map(float, extent(plan.problem.vary[name]))
                strip.props.update(low=low, high=high, designed=values.tolist() if values.ndim == 1 else [])

    def _set(self, group: str, name: str, value: object, control: str | None = None) -> Awaitable[None]:
        choices = self._desk.choices
        changes: dict[str, Any] = {group: {**getattr(choices, group), name: value}}
        return self._desk.choose(replace(choices, **changes), control or name)

    def _set_thorough(self, event: ValueChangeEventArguments) -> Awaitable[None]:
        return self._desk.choose(replace(self._desk.choices, thorough=event.value), "count")

    def _length(self, name: str, value: Number) -> Awaitable[None]:
        return self._desk.choose(replace(self._desk.choices, length={name: value}), name)

    def _add_prior(self, name: str, parameter: Parameter) -> None:
        usual = (None,) if parameter.expected is None else np.ravel(parameter.expected).tolist()
        values = self._desk.choices.prior.get(name, (usual[0], usual[-1]))
        label = labelled(name, parameter.unit)
        Slider(name, label, values, _ends(parameter), lambda *ends: self._set("prior", name, ends))
        self._faults.place(name)

    def _add_noise(self) -> None:
        noise = self._model.noise
        name, label, usual = ("snr", "SNR", noise.snr) if noise.snr else ("sigma", "noise (sigma)", noise.sigma)
        usual = float(f"{np.mean(usual or 1):.5g}")
        value = self._desk.choices.noise.get(name, usual)
        Slider(name, label, (value,), (_BELOW * usual, _ABOVE * usual), partial(self._set, "noise", name))
        self._faults.place(name)

    def _add_count(self) -> None:
        usual = self._model.count or len(self._model.parameters) + 1
        self._most_count = _ABOVE * usual + 1
        label, value = "frames" if self._model.input else "measurements", self._desk.choices.length.get("count", usual)
        self._count = Slider("count", label, (value,), (1, self._most_count), partial(self._length, "count"), step=1)
        self._faults.place("count")

    def _add_range(self, name: str, setting: Setting) -> None:
        values = self._desk.choices.vary.get(name, (*(setting.limits or (None, None)), setting.step))
        label = labelled(name, setting.unit)

        def changed() -> Awaitable[None]:
            return self._set("vary", name, tuple(field.value for field in fields))

        with column("quantity"):
            ui.label(f"{label}: from, to, step").classes("whole")
            parts = zip(("from", "to", "step"), values, strict=True)
            fields = [number_field(f"{label} {part}", value, changed) for part, value in parts]
        self._faults.place(name)

    def _add_fixed(self, name: str, setting: Setting) -> None:
        usual = setting.default if setting.typical is None or callable(setting.typical) else setting.typical
        value = self._desk.choices.settings.get(name, usual if usual is not None and math.isfinite(usual) else None)
        with column("quantity"):
            ui.label(label := labelled(name, setting.unit))
            field: ui.number = number_field(label, value, lambda: self._set("settings", name, field.value))
        self._faults.place(name)

    def _add_present(self, name: str, setting: Setting) -> None:
        def typed(text: str) -> Awaitable[None]:
            strip.props["present"] = _dots(text)
            return self._set(PRESENT, name, text, PRESENT)

        def moved(event: GenericEventArguments) -> None:
            field.value = ", ".join(f"{float(value):.6g}" for value in event.args)

        text = self._desk.choices.present.get(name, "")
        hint = "one for each channel, or a file" if setting.per == "sample" else "numbers with commas between"
        field = text_field(f"Present {labelled(name, setting.unit)}", text, typed, hint)
        strip = marked(Strip(), f"strip {name}").on("moved", moved, throttle=0.05)
        low, high = setting.limits or (0, 1)
        strip.props.update(name=name, low=low, high=high, step=setting.step or 0, designed=[], present=_dots(text))
        self._present[name] = field, strip


def _is_one_number(setting: Setting) -> bool:
    return setting.size == 1 and not setting.choices and setting.per != "table"


def _ends(parameter: Parameter) -> tuple[float, float]:
    """The ends of a parameter's slider: well around its usual values, and within its bounds."""
    floor, ceiling = parameter.bounds
    usual = np.ravel(parameter.expected or 0)
    low, high = usual.min(), usual.max()
    if low == high == 0:
        return (floor if math.isfinite(floor) else min(-1, ceiling - 1)), (
            ceiling if math.isfinite(ceiling) else max(1, floor + 1)
        )
    return max(floor, min(_BELOW * low, _ABOVE * low)), min(ceiling, max(_ABOVE * high, _BELOW * high))


def _dots(text: str) -> list[float] | None:
    """The typed numbers, if they are a short list; None if they cannot be dragged."""
    if not text.strip():
        return []
    with suppress(InputError):
        if "\0" not in text and not source_files(text):
            values = read_numbers(text)
            return values.tolist() if values.ndim == 1 and values.size <= _MOST_DOTS else None
    return None
