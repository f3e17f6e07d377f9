"""The Plan screen."""

from collections.abc import Awaitable
from functools import partial

from nicegui import ui

from spinplan.app.elements import (
    Blocks,
    Charts,
    EquivalentCode,
    Faults,
    Progress,
    button,
    column,
    heading,
    marked,
    model_list,
    text_field,
)
from spinplan.app.jobs import Fault
from spinplan.app.plan_controls import PlanControls
from spinplan.app.planning import PRESENT, Answer, PlanChoices, PlanDesk


class PlanScreen:
    """Controls on one side, and on the other the design that follows from them."""

    def __init__(self, desk: PlanDesk) -> None:
        self._desk, self._faults = desk, Faults()
        self._built_for: object = None
        self._shown: Answer | None = None
        with column("sides"):
            with column("controls-side"):
                self._model = model_list(desk, desk.choices.model, self._choose_model)
                self._faults.place("model")
                self._controls_place = column("stack")
                heading("Save")
                text_field("Folder for the plan", desk.folder, partial(setattr, desk, "folder"))
                with column("buttons"):
                    self._saves = {
                        kind: button(f"Save the {kind}", partial(desk.save, kind))
                        for kind in ("plan", "schedule", "sequence")
                    }
                self._faults.place("folder")
                self._news = Blocks("plan news")
            with column("results-side"):
                self._progress = Progress(desk, "plan progress", cancellable=False)
                self._nothing = ui.label("There is no design until the fault beside the controls is mended.")
                with marked(column("answer"), "answer") as self._answer:
                    self._headline = marked(ui.label().classes("headline"), "plan headline")
                    self._verdict = marked(ui.label(), "verdict")
                    self._charts = Charts("plan charts")
                    self._blocks = Blocks("plan tables")
                    self._reproduction = EquivalentCode("plan")

    def show(self) -> None:
        """Bring the screen up to date with the desk. An answer to earlier choices is faded, or gone if these fail."""
        desk = self._desk
        answer, is_current = desk.answer, desk.is_current
        if self._built_for != (desk.choices.model, desk.choices.pilot):
            self._built_for, self._shown = (desk.choices.model, desk.choices.pilot), None
            self._model.value = desk.choices.model
            with self._controls_place.clear():
                self._controls = PlanControls(desk, self._faults)
        has_failed = desk.fault is not None and not is_current
        self._nothing.visible = has_failed
        self._answer.visible = answer is not None and not has_failed and answer.choices.model == desk.choices.model
        self._answer.props["aria-busy"] = "false" if is_current else "true"
        for kind, each in self._saves.items():
            each.enabled = is_current and not desk.job
            each.visible = kind != "sequence" or bool(desk.model.played_by)
        self._news.show(desk.news)
        self._progress.show()
        present_fault = None
        if answer and is_current:
            self._show_answer(answer)
            present_fault = Fault(PRESENT, answer.present_fault) if answer.present_fault else None
        self._faults.show([present_fault, desk.fault], "model")

    def _show_answer(self, answer: Answer) -> None:
        self._reproduction.show([*answer.calls, *self._desk.saved])
        if answer is self._shown:
            return
        self._shown = answer
        self._headline.text, self._verdict.text = answer.plan.headline, answer.verdict
        self._charts.show(answer.charts)
        self._blocks.show(answer.blocks, answer.notes)
        self._controls.show(answer)

    def _choose_model(self, name: str) -> Awaitable[None] | None:
        return None if name == self._desk.choices.model else self._desk.choose(PlanChoices(name), "model")
