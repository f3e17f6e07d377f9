"""The parts that both screens are built from. Text from users and files reaches a page only as text."""

from collections.abc import Callable, Sequence
from typing import Any

from nicegui import ui

from spinplan.app.calls import Call
from spinplan.app.charts import Chart
from spinplan.app.desk import Desk
from spinplan.app.jobs import Fault
from spinplan.base.text import Block
from spinplan.report.document import blocks_html

#: The seconds between looks at a job's progress.
_PROGRESS_INTERVAL = 0.25


def marked(element: ui.element, name: str) -> Any:
    """The element, under a name by which a style or a test can find it."""
    element.props["data-part"] = name
    return element


def column(classes: str = "") -> ui.element:
    """A plain box. `app.css` has its classes."""
    return ui.element("div").classes(classes)


def heading(text: str) -> ui.label:
    """The title of a group."""
    return ui.label(text).classes("heading").props("role=heading aria-level=2")


def button(text: str, action: Callable[..., Any], main: bool = False) -> ui.button:
    """A button. The `main` one of a group is filled."""
    return ui.button(text, on_click=action).props(
        "no-caps dense padding='2px 12px' " + ("unelevated" if main else "outline")
    )


def text_field(label: str, value: str, on_change: Callable[[str], Any], hint: str = "") -> ui.input:
    """A line to type in."""
    field = ui.input(label, value=value, placeholder=hint, on_change=lambda event: on_change(event.value or ""))
    return field.props("dense outlined stack-label spellcheck=false")


def model_list(desk: Desk, chosen: str, on_change: Callable[[str], Any]) -> ui.select:
    """The models on offer. A page sends only a place in this list."""
    choice = ui.select(list(desk.models), label="Model", value=chosen, on_change=lambda event: on_change(event.value))
    return choice.props("dense outlined options-dense behavior=menu")


class Faults:
    """A place under each control for what is wrong with it."""

    def __init__(self) -> None:
        self._places: dict[str, ui.label] = {}

    def place(self, control: str) -> None:
        """Make the place of a control here."""
        self._places[control] = marked(ui.label().classes("fault").props("role=alert"), f"fault {control}")

    def show(self, faults: Sequence[Fault | None], fallback: str) -> None:
        """Show these and no others. One whose control is not on the screen goes to the `fallback`."""
        self._places = {control: place for control, place in self._places.items() if not place.is_deleted}
        texts = {
            fault.control if fault.control in self._places else fallback: fault.message for fault in faults if fault
        }
        for control, place in self._places.items():
            place.text = texts.get(control, "")
            for above in place.ancestors() if place.text else ():
                if isinstance(above, ui.expansion):
                    above.open()


class Blocks(ui.html):
    """Sentences and tables, in the look of the reports."""

    def __init__(self, name: str) -> None:
        super().__init__("", sanitize=False)  # The template escapes them.
        marked(self, name)

    def show(self, blocks: Sequence[Block], notes: Sequence[str] = ()) -> None:
        """Show these, after any `notes`."""
        self.content = blocks_html(blocks, notes)


class Charts:
    """Some pictures side by side."""

    def __init__(self, name: str) -> None:
        self._box = marked(column("charts"), name)
        self._charts: list[ui.echart] = []

    def show(self, charts: Sequence[Chart]) -> None:
        """Show these. The pictures are kept where they can be, which is quicker and does not flicker."""
        if len(charts) != len(self._charts):
            with self._box.clear():
                self._charts = [ui.echart(options, renderer="svg") for options in charts]
        for chart, options in zip(self._charts, charts, strict=True):
            if chart.options != options:
                chart.props["options"] = options


class EquivalentCode:
    """The command and the Python for what a screen shows."""

    def __init__(self, name: str) -> None:
        with column("reproduction") as self._box:
            heading("The same by the command")
            self._command = marked(ui.label().classes("code"), f"{name} command")
            heading("In Python")
            self._python = marked(ui.label().classes("code"), f"{name} python")

    def show(self, calls: Sequence[Call]) -> None:
        """Show these calls, in order."""
        self._box.visible = bool(calls)
        self._command.text = "\n".join(call.command for call in calls)
        self._python.text = "\n".join(["import spinplan as sp", "", *(call.python for call in calls)])


class Progress:
    """How far the job of a desk is, and with `cancellable` a button that ends it."""

    def __init__(self, desk: Desk, name: str, cancellable: bool) -> None:
        self._desk = desk
        with marked(column("progress"), name) as self._box:
            self._label = ui.label()
            self._bar = ui.linear_progress(show_value=False).props("instant-feedback")
            if cancellable:
                button("Cancel", desk.cancel)
        ui.timer(_PROGRESS_INTERVAL, self.show)

    def show(self) -> None:
        """Bring it up to date."""
        job = self._desk.job
        self._box.classes(**{"remove" if job else "add": "idle"})
        if job:
            self._label.text = job.label if job.share is None else f"{job.label}: {job.share:.0%}"
            self._bar.value = job.share or 0
            self._bar.props(**{"add" if job.share is None else "remove": "indeterminate"})


class ViewerElement(ui.element, component="static/viewer_element.js"):
    """The viewer of the reports, asking the server for each slice and voxel.

    `source` is its key in `VIEWERS`. Viewers with the same `memory` share their slice, zoom and limits. It emits
    "drawn" with a slice and the corners of an outline.
    """

    def __init__(self, source: str, memory: str) -> None:
        super().__init__()
        self.props.update(source=source, memory=memory)


class Strip(ui.element, component="static/strip.js"):
    """The values of one setting as dots on a line: the design's, and the present ones, which can be dragged.

    It emits "moved" with all the present values.
    """
