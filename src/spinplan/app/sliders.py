"""A quantity as a slider with its numbers beside it. A number may be typed that lies beyond the slider's ends."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from nicegui import ui

from spinplan.app.elements import column, marked

#: A slider has at least so many steps, and at most ten times as many.
_STEPS = 50
#: The significant digits of a slider's value, which drop the error of adding up its steps.
_DIGITS = 10

Number = float | None


def number_field(label: str, value: Number, on_change: Callable[[], Any]) -> ui.number:
    """A number with a label that only a screen reader and a tooltip show."""
    field = ui.number(value=value, on_change=on_change).props("dense outlined step=any")
    field.props.update({"aria-label": label, "title": label})
    return field


class Slider:
    """One value, or with two `values` a range. `on_change` is given them whenever the user changes one."""

    def __init__(
        self,
        name: str,
        label: str,
        values: tuple[Number, ...],
        ends: tuple[float, float],
        on_change: Callable[..., Any],
        step: float | None = None,
    ) -> None:
        self._on_change, self._is_quiet = on_change, False
        self._places: tuple[Any, ...] = ()
        step = step or 10 ** math.floor(math.log10((ends[1] - ends[0]) / _STEPS))
        low, high = _tidy(math.ceil(ends[0] / step) * step), _tidy(math.floor(ends[1] / step) * step)
        with marked(column("quantity"), name) as self.box:
            ui.label(label)
            names = [f"{label} from", f"{label} to"] if len(values) > 1 else [label]
            self._fields = [number_field(each, None, self._typed) for each in names]
            kind = ui.range if len(values) > 1 else ui.slider
            self._slider = kind(min=low, max=high, step=step, on_change=self._slid).props("dense")
        self.show(*values)

    def show(self, *values: Number) -> None:
        """Take these values, without that counting as a change."""
        with self._quietly():
            self._fill(values)
            self._place(values)

    def _typed(self) -> Any:
        if self._is_quiet:
            return None
        values = tuple(field.value for field in self._fields)
        with self._quietly():
            self._place(values)
        return self._on_change(*values)

    def _slid(self) -> Any:
        if self._is_quiet:
            return None
        slid = self._slider.value
        places = (slid["min"], slid["max"]) if isinstance(slid, dict) else (slid,)
        # The end that did not move keeps its number, which may lie between the steps or beyond them.
        half_step = self._slider.props["step"] / 2
        values = tuple(
            field.value if before is not None and abs(place - before) < half_step else _tidy(place)
            for field, place, before in zip(self._fields, places, self._places, strict=True)
        )
        with self._quietly():
            self._fill(values)
        self._places = places
        return self._on_change(*values)

    def _fill(self, values: tuple[Number, ...]) -> None:
        for field, value in zip(self._fields, values, strict=True):
            field.value = value

    def _place(self, values: tuple[Number, ...]) -> None:
        low, high = self._slider.props["min"], self._slider.props["max"]
        self._places = tuple(None if each is None else min(max(each, low), high) for each in values)
        if None not in self._places:
            ordered = sorted(self._places)
            self._slider.value = dict(zip(("min", "max"), ordered, strict=True)) if len(ordered) > 1 else ordered[0]

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        self._is_quiet = True
        try:
            yield
        finally:
            self._is_quiet = False


def _tidy(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
