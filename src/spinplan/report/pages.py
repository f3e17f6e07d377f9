"""Each kind of result as one HTML page that needs no other file and no network.

Every function returns the page as a string. `command` is the command line to quote under the methods.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spinplan.analysis.comparison import Comparison
from spinplan.analysis.tables import comparison_blocks
from spinplan.base.errors import InputError
from spinplan.base.text import TextTable, number, percent
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.fitting.tables import maps_blocks
from spinplan.planning.curves import NUDGE, DesignCurves
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan
from spinplan.planning.sweeps import Sweep
from spinplan.planning.tables import assumptions_table, evaluation_details, plan_details, sweep_tables
from spinplan.report import figures, methods
from spinplan.report.anatomy import Anatomy, Unmatched
from spinplan.report.charts import labelled
from spinplan.report.document import Section, render
from spinplan.report.layers import compared, comparison_views, fit_views
from spinplan.report.layout import Layout
from spinplan.report.traces import Traces
from spinplan.report.viewer import Viewer

_TIMINGS = {
    "redesigned": "The bound, averaged over the prior, with each schedule made afresh for fewer or more measurements.",
    "repeated": "The bound in typical tissue, if the whole scan is run one to four times.",
    "stopped": "The bound in typical tissue, if the scan is stopped early.",
}


def design_page(plan: Plan, *, command: str | None = None) -> str:
    """A plan, with the evidence for it."""
    summary = plan.summary()
    headline, blocks = plan.headline, plan_details(summary)
    sections = [*_evidence(DesignCurves.of(plan), blocks), _assumptions(summary)]
    title = f"Design for {plan.scan.model.name}"
    return render(title, str(headline), summary["notes"], sections, methods.design_methods(plan), command)


def evaluation_page(
    evaluation: Evaluation,
    *,
    label: str = "given",
    others: Mapping[str, Evaluation] | None = None,
    sweeps: Sequence[Sweep] = (),
    command: str | None = None,
) -> str:
    """The precision of the scan called `label`, beside `others` and over any `sweeps`."""
    summary = evaluation.summary() | {
        "label": label,
        "alternatives": {name: other.figures() for name, other in (others or {}).items()},
    }
    blocks = evaluation_details(summary)
    sections = _evidence(DesignCurves.of(evaluation, label, others), blocks)
    for sweep in sweeps:
        tables = sweep_tables(summary | {"sweeps": {sweep.name: sweep.summary()}}, sweep.name)
        sections.append(Section(f"Error against {sweep.name}", figure=figures.sweep(sweep), blocks=tables))
    sections.append(_assumptions(summary))
    results = [
        f"{name} to {percent(evaluation.relative_sd.get(name))}"
        + (f" ({evaluation.estimator}: {percent(error.mnae)} mean relative error)" if error else "")
        for name in summary["targets"]
        for error in [evaluation.error.get(name)]
    ]
    headline = f"At best, this scan measures {', '.join(results)}: the mean standard deviation over the prior."
    title = f"Evaluation for {evaluation.scan.model.name}"
    return render(title, headline, evaluation.notes, sections, methods.evaluation_methods(evaluation), command)


def fit_page(
    maps: Maps,
    data: Any,
    *,
    affine: np.ndarray | None = None,
    summary: Mapping[str, Any] | None = None,
    anatomy: np.ndarray | None = None,
    anatomy_affine: np.ndarray | None = None,
    command: str | None = None,
) -> str:
    """The maps of a fit, in a viewer that shows the `data` and curve of a clicked voxel.

    Args:
        data: What was fitted, (..., K) or (..., channels, frames).
        affine: From voxel indices to RAS millimetres.
        summary: `maps.summary()`, with any further "notes", "data", "motion" and "regions".
        anatomy, anatomy_affine: An image to lay the maps over. Unless both affines are given, it is taken to have
            the field of view of the maps, and one slice or as many as they have.
    """
    if np.shape(data) != (*maps.status.shape, *maps.scan.shape):
        raise InputError(
            f"The data has shape {np.shape(data)}, but the fit was of {maps.status.shape + maps.scan.shape}."
        )
    summary, layout = summary or maps.summary(), Layout.of(maps.status.shape, affine)
    notes, under = list(summary["notes"]), None
    try:
        under = None if anatomy is None else Anatomy.under(layout, affine, anatomy, anatomy_affine)
    except Unmatched as reason:
        notes.append(f"The anatomy is left out: {reason}.")
    readings = {labelled(n, maps.unit(n)): (maps[n], maps.sd[n]) for n in dict.fromkeys([*maps.targets, *maps])}
    fitted = (maps.status != Status.OUTSIDE_MASK) & (maps.status != Status.NO_SIGNAL)
    viewer = Viewer(layout, fit_views(maps), readings, fitted, Traces.of(maps, data), under)
    good = summary["voxels"][Status.OK.label]
    sections = [
        Section("Maps", "Click a voxel, or use the arrow keys, to see its data and its fitted curve.", viewer=viewer),
        Section("Values", figure=figures.histograms(maps) if good else None, blocks=maps_blocks(summary)),
    ]
    if maps.residuals is not None:
        caption = "The mean over bright voxels, in percent of the signal. A tall bar marks a measurement that misfits."
        sections.append(Section("Residuals", caption, figures.residuals(maps)))
    sections.append(Section("Data", blocks=_data_tables(maps, summary)))
    medians = ", ".join(f"{n} {number(summary['maps'][n]['median'])} {maps.unit(n)}".rstrip() for n in maps.targets)
    headline = (
        f"Median {medians}, over {good:,} good voxel{'s' * (good > 1)}." if good else "No voxel gave an estimate."
    )
    title = f"Fit of {maps.scan.model.name}"
    return render(title, headline, notes, sections, methods.fit_methods(maps, summary), command)


def comparison_page(comparison: Comparison, *, affine: np.ndarray | None = None, command: str | None = None) -> str:
    """Maps beside their reference or one another. `affine` takes voxel indices to RAS millimetres."""
    images = compared(comparison)
    present = np.any([np.isfinite(values) for values in images.values()], axis=0)
    readings = {labelled(label, comparison.unit): (values, None) for label, values in images.items()}
    viewer = Viewer(Layout.of(present.shape, affine), comparison_views(comparison), readings, present)
    sections = [
        Section("Maps", "Click a voxel, or use the arrow keys, to see its values.", viewer=viewer),
        Section("Values", figure=figures.histograms(comparison), blocks=comparison_blocks(comparison.summary())),
    ]
    headline = f"{comparison.name} in {', '.join(comparison.maps)}."
    if comparison.repeatability:
        headline = f"{comparison.name} varies by {percent(comparison.repeatability.voxelwise)} between the maps."
    if comparison.error:
        errors = ", ".join(f"{percent(scores.mnae)} for {label}" for label, scores in comparison.error.items())
        headline = f"Mean relative error of {comparison.name} against the reference: {errors}."
        caption = "One dot a voxel, for up to 4,000 of them. The line is perfect agreement."
        sections.append(Section("Agreement", caption, figures.agreement(comparison)))
    if comparison.regression:
        sections.append(Section("Rate against concentration", figure=figures.regression(comparison)))
    title = f"Comparison of {comparison.name}"
    return render(title, headline, comparison.notes, sections, methods.comparison_methods(comparison), command)


def _evidence(evidence: DesignCurves, blocks: Sequence[str | TextTable]) -> list[Section]:
    timing = evidence.against_time()
    across = "The Cramér-Rao bound on the standard deviation (SD), with the other parameters at their typical values."
    shaded = any(name in evidence.assumptions.ranges for name in evidence.assumptions.roles.targets)
    moved = (
        f"The bound when one quantity goes to the ends of its range, or {NUDGE:.0%} from its one assumed value. "
        "It leaves out the bias from fitting with a wrong fixed value."
    )
    return [
        Section("Schedule", "Dots are measurements, on the noise-free signal.", figures.schedule(evidence), blocks),
        Section(
            "Error across tissue", across + " The prior is shaded." * shaded, figures.error_across_tissue(evidence)
        ),
        Section("Precision against scan time", _TIMINGS[timing.kind], figures.precision_against_time(timing)),
        Section("Sensitivity to the assumptions", moved, figures.sensitivity(evidence)),
    ]


def _assumptions(summary: Mapping[str, Any]) -> Section:
    return Section("Assumptions", blocks=[replace(assumptions_table(summary), title="")])


def _data_tables(maps: Maps, summary: Mapping[str, Any]) -> list[TextTable]:
    def text(value: Any) -> str:
        return ", ".join(map(text, value)) if isinstance(value, list | tuple) else str(value)

    facts = [[key.replace("_", " "), text(x)] for key, x in summary.get("data", {}).items() if x not in (None, "", [])]
    declared = maps.scan.model.settings
    facts += [
        [labelled(name, declared[name].unit), methods.setting_text(x, 64)] for name, x in summary["settings"].items()
    ]
    tables = [TextTable("What was fitted", ["quantity", "value"], facts)]
    if motions := summary.get("motion"):
        rows = [
            [str(index), *(", ".join(f"{x:.2f}" for x in m[key]) for key in ("translation_mm", "rotation_deg"))]
            if m["measured"]
            else [str(index), "not measured", "not measured"]
            for index, m in enumerate(motions, 1)
        ]
        tables.append(TextTable("Motion that was corrected", ["measurement", "shift (mm)", "rotation (°)"], rows))
    return tables
