"""Figures 2 to 5: the schedules, and the signals that they give."""

from collections.abc import Sequence

import numpy as np

import spinplan as sp
from spinplan.declaration.model import INPUT
from spinplan.papers.charts import Chart, Curve, Plot
from spinplan.papers.flip_angles.experiment import FISHER, TIME_AXIS, TIMES, TR, all_scans, own_plan, paper_scans
from spinplan.papers.study import Findings, FindingsTable, column


def schedules() -> Findings:
    """The authors' schedule, its four rivals and spinplan's design, each with its bound on kPL."""
    scans, plan = all_scans(), own_plan()
    rows = [
        {
            "schedule": name,
            "objective": plan.rescored(scan).objective,
            **{f"sd_input_{role}": sp.evaluate(scan, input=role).sd["kPL"] for role in ("free", "known")},
        }
        for name, scan in scans.items()
    ]
    columns = {
        "schedule": column("schedule", str),
        "objective": column("objective", "{:.4f}".format),
        "kPL SD (1/s), input unknown": column("sd_input_free"),
        "input known": column("sd_input_known"),
    }
    sheet = FindingsTable(f"The bound on kPL for each schedule ({FISHER} is the authors')", rows, columns)

    constant = scans["constant"]
    inflow = Curve("input", TIMES + TR, constant.model.with_input(plan.assumptions.typical, constant.arrays)[INPUT])
    optimised = [*_angles(scans[FISHER], ", the authors'"), *_angles(plan.scan, ", spinplan's", "dashed")]
    rivals = [_flip_plot(name, _angles(scan)) for name, scan in paper_scans().items() if name != FISHER]
    charts = {
        "figure2": Chart(
            "Figure 2: a constant flip angle of 15°",
            [Plot("Input function", TIME_AXIS, "input (a.u.)", [inflow]), *_trajectories(constant)],
            columns=3,
        ),
        "figure3": Chart(
            "Figure 3: the optimised schedule",
            [_flip_plot("The angles that give the most information about kPL", optimised)],
        ),
        "figure4": Chart("Figure 4: the authors' optimised schedule", _trajectories(scans[FISHER])),
        "figure5": Chart("Figure 5: the schedules that it is compared with", rivals),
    }
    return Findings({"schedules": sheet}, charts)


def by_metabolite(values: np.ndarray, suffix: str = "", style: str = "line") -> list[Curve]:
    """A curve for pyruvate and one for lactate, each always in its own colour."""
    names = paper_scans()[FISHER].model.channels
    return [Curve(name + suffix, TIMES, values[index], style, colour=index) for index, name in enumerate(names)]


def _angles(scan: sp.Scan, suffix: str = "", style: str = "line") -> list[Curve]:
    flip = scan.settings["flip"]
    if np.allclose(*flip):
        return [Curve("both", TIMES, flip[0], style, colour=2)]
    return by_metabolite(flip, suffix, style)


def _flip_plot(title: str, curves: Sequence[Curve]) -> Plot:
    return Plot(
        title + ", both metabolites" * (len(curves) == 1), TIME_AXIS, "flip angle (deg)", curves, limits=(-3, 93)
    )


def _trajectories(scan: sp.Scan) -> list[Plot]:
    signal, noisy = sp.simulate(scan, {}), sp.simulate(scan, {}, noise=scan.model.noise)
    magnetisation = signal / np.sin(np.radians(scan.settings["flip"]))
    observed = [*by_metabolite(signal), *by_metabolite(noisy, " with noise", "points")]
    return [
        Plot("Before each pulse", TIME_AXIS, "magnetisation (a.u.)", by_metabolite(magnetisation)),
        Plot("Observed", TIME_AXIS, "signal (a.u.)", observed),
    ]
