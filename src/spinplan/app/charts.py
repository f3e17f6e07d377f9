"""Curves as the options of ECharts, which draws them in the page far sooner than a figure could be sent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.text import labelled
from spinplan.core.abscissa import abscissa
from spinplan.core.status import Status
from spinplan.planning.curves import DesignCurves
from spinplan.report.charts import colour
from spinplan.report.design_figures import CHANNEL_SHADES, TISSUE_SHADES
from spinplan.report.traces import Traces

Chart = dict[str, Any]

#: An axis of errors ends at this multiple of the design's largest. A schedule beyond that is ruled out anyway.
_HIGHEST_ERROR = 4


def design_charts(curves: DesignCurves) -> list[Chart]:
    """The samples on the signal, each setting that is not its abscissa, and each target's error across tissue."""
    scan = curves.scan
    model, (main, _, across) = scan.model, abscissa(scan)
    charts = [_signals(curves)]
    varied = curves.plan.problem.vary if curves.plan else ()
    for name in (name for name in model.scheduled_settings if name in varied and name != main):
        channels = model.channels if name in model.sampled_settings and model.channels else ("",)
        for row, channel in enumerate(channels):
            lines = []
            for label, each in curves.scans.items():
                values = each.arrays[name][row].ravel() if name in model.sampled_settings else each.arrays[name]
                lines.append(_line(label, np.arange(1, len(values) + 1), values, _colour(curves, label)))
            quantity = labelled(f"{channel} {name}".lstrip(), model.units[name])
            charts.append(_chart("frame" if model.input else "measurement", quantity, lines))
    for target, by_schedule in curves.across_tissue.items():
        lines = [_line(label, x, 100 * y, _colour(curves, label)) for label, (x, y) in by_schedule.items()]
        if prior := curves.assumptions.ranges.get(target):
            area = [[{"xAxis": float(end)} for end in prior.support]]
            lines[0]["markArea"] = {"silent": True, "itemStyle": {"color": "#0b5cad12"}, "data": area}
        chart = _chart(labelled(target, model.units[target]), f"SD of {target} (%)", lines)
        errors = 100 * np.array([y for _, y in by_schedule.values()])
        highest = _HIGHEST_ERROR * errors[0].max()
        if np.isfinite(highest) and (errors > highest).any():
            chart["yAxis"]["max"] = float(f"{highest:.1g}")
        charts.append(chart)
    charts[0]["xAxis"]["name"] = across
    return charts


def mean_charts(traces: Traces, mask: np.ndarray) -> list[Chart]:
    """For each channel, the mean data and the mean fitted curve of a mask's good voxels. None, if it has none."""
    voxels = np.flatnonzero(mask & (traces.maps.status == Status.OK))
    if not len(voxels):
        return []
    traces = traces.for_voxels(voxels)
    scan, (x, drawn) = traces.maps.scan, traces.positions
    charts = []
    for index, (channel, data, fit) in enumerate(
        zip(scan.model.channels or ["signal"], *traces.mean(voxels), strict=True)
    ):
        fitted = (
            _line("mean fit", drawn, fit, colour(index))
            if traces.is_curve
            else _dots("mean fit", drawn, fit, TISSUE_SHADES[0])
        )
        charts.append(_chart(abscissa(scan).label, channel, [_dots("mean data", x, data, colour(index)), fitted]))
    return charts


def _signals(curves: DesignCurves) -> Chart:
    scan = curves.scan
    x = abscissa(scan).values
    lines: list[Chart] = []
    for tissue, (samples, curve) in curves.signals.items():
        for channel, y in zip(scan.model.channels or [tissue], samples, strict=True):
            shades = CHANNEL_SHADES if scan.model.channels else TISSUE_SHADES
            shade = shades[len(lines) // 2 % len(shades)]
            across, signal = curve or (x, y)
            lines += [
                _line(channel, across, signal, shade),
                _dots("", x, y, shade if scan.model.channels else colour(0)),
            ]
    return _chart("", "signal", lines)


def _colour(curves: DesignCurves, label: str) -> str:
    """The design and the present protocol keep their colours, whatever else is shown."""
    order = list(dict.fromkeys([next(iter(curves.scans)), "present", *curves.scans]))
    return colour(order.index(label))


def _chart(x: str, y: str, series: Sequence[Chart]) -> Chart:
    return {
        "animation": False,
        "grid": {"left": 62, "right": 18, "top": 48, "bottom": 44},
        "legend": {"top": 0, "itemWidth": 16, "data": [each["name"] for each in series if each["name"]]},
        "xAxis": {"name": x, "nameLocation": "middle", "nameGap": 26, "scale": True, "splitLine": {"show": False}},
        "yAxis": {"name": y, "nameLocation": "middle", "nameGap": 46},
        "series": list(series),
    }


def _line(name: str, x: ArrayLike, y: ArrayLike, shade: str) -> Chart:
    return {"type": "line", "name": name, "data": _points(x, y), "color": shade, "symbol": "none"}


def _dots(name: str, x: ArrayLike, y: ArrayLike, shade: str) -> Chart:
    return {"type": "scatter", "name": name, "data": _points(x, y), "color": shade, "symbolSize": 7, "z": 3}


def _points(x: ArrayLike, y: ArrayLike) -> list[list[float | None]]:
    """From left to right. A value that is not finite leaves a gap."""
    pairs = sorted(zip(np.ravel(x).tolist(), np.ravel(y).tolist(), strict=True))
    return [[across, value if np.isfinite(value) else None] for across, value in pairs]
