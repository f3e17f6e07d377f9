"""Figures 2 to 5: the schedules, and the signals that they give."""

from collections.abc import Sequence

import numpy as np

import spinplan as sp
from spinplan.declaration.model import INPUT
from spinplan.papers.figures import PaperFigure, Plot, PlottedCurve, Style
from spinplan.papers.flip_angles.experiment import FISHER, TIME_AXIS, TIMES, TR, all_scans, own_plan, paper_scans
from spinplan.papers.study import Findings, FindingsTable, column


def schedules() -> Findings:
    """The authors' schedule, its four rivals and spinplan's design, each with its bound on kPL."""
    return Findings({"schedules": _bounds()}, _figures())


def by_metabolite(values: np.ndarray, suffix: str = "", style: Style = "line") -> list[PlottedCurve]:
    """A curve for each row of `values` (metabolites, frames), always in that metabolite's colour.

    The label of each is the metabolite's name, followed by `suffix`.
    """
    names = paper_scans()[FISHER].model.channels
    return [PlottedCurve(name + suffix, TIMES, values[index], style, colour=index) for index, name in enumerate(names)]


def _bounds() -> FindingsTable:
    rows = [
        {
            "schedule": name,
            "objective": own_plan().rescored(scan).objective,
            "sd_input_free": sp.evaluate(scan, input="free").sd["kPL"],
            "sd_input_known": sp.evaluate(scan, input="known").sd["kPL"],
        }
        for name, scan in all_scans().items()
    ]
    columns = {
        "schedule": column("schedule", str),
        "objective": column("objective", "{:.4f}".format),
        "kPL SD (1/s), input unknown": column("sd_input_free"),
        "input known": column("sd_input_known"),
    }
    return FindingsTable(f"The bound on kPL for each schedule ({FISHER} is the authors')", rows, columns)


def _figures() -> dict[str, PaperFigure]:
    scans = paper_scans()
    constant, authors = scans["constant"], scans[FISHER]
    both_designs = [*_angles(authors, ", the authors'"), *_angles(own_plan().scan, ", spinplan's", "dashed")]
    optimised = _flip_plot("The angles that give the most information about kPL", both_designs)
    rivals = [_flip_plot(name, _angles(scan)) for name, scan in scans.items() if name != FISHER]
    with_input = [_input_plot(constant), *_trajectories(constant)]
    return {
        "figure2": PaperFigure("Figure 2: a constant flip angle of 15°", with_input, columns=3),
        "figure3": PaperFigure("Figure 3: the optimised schedule", [optimised]),
        "figure4": PaperFigure("Figure 4: the authors' optimised schedule", _trajectories(authors)),
        "figure5": PaperFigure("Figure 5: the schedules that it is compared with", rivals),
    }


def _input_plot(scan: sp.Scan) -> Plot:
    inflow = scan.model.with_input(own_plan().assumptions.typical, scan.arrays)[INPUT]
    # Each value of the input drives the frame after it.
    return Plot("Input function", TIME_AXIS, "input (a.u.)", [PlottedCurve("input", TIMES + TR, inflow, colour=2)])


def _angles(scan: sp.Scan, suffix: str = "", style: Style = "line") -> list[PlottedCurve]:
    """The flip angles of each metabolite, or one curve in a third colour if they are the same."""
    pyruvate, lactate = scan.settings["flip"]
    if np.allclose(pyruvate, lactate):
        return [PlottedCurve("both", TIMES, pyruvate, style, colour=2)]
    return by_metabolite(scan.settings["flip"], suffix, style)


def _flip_plot(title: str, curves: Sequence[PlottedCurve]) -> Plot:
    if len(curves) == 1:
        title += ", both metabolites"
    return Plot(title, TIME_AXIS, "flip angle (deg)", curves, limits=(-3, 93))


def _trajectories(scan: sp.Scan) -> list[Plot]:
    signal = sp.simulate(scan, {})
    noisy = sp.simulate(scan, {}, noise=scan.model.noise)
    magnetisation = signal / np.sin(np.radians(scan.settings["flip"]))
    observed = [*by_metabolite(signal), *by_metabolite(noisy, " with noise", "points")]
    return [
        Plot("Before each pulse", TIME_AXIS, "magnetisation (a.u.)", by_metabolite(magnetisation)),
        Plot("Observed", TIME_AXIS, "signal (a.u.)", observed),
    ]
