"""Each kind of result as one HTML page that needs no other file and no network.

Every function returns the page as a string. `command` is the command line to quote under the methods.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spinplan.analysis.comparison import Comparison
from spinplan.analysis.scores import RegionStatistics
from spinplan.analysis.tables import comparison_blocks
from spinplan.base.arguments import as_options
from spinplan.base.text import LONGEST_LIST, Block, TextTable, counted, joined, labelled, number, percent, with_unit
from spinplan.core.measurement_table import measurement_tables
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.planning.curves import NUDGE, DesignCurves
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan
from spinplan.planning.tables import assumptions_table, evaluation_details, plan_details, sweep_tables
from spinplan.report import figures, methods
from spinplan.report.document import Section, render
from spinplan.report.embedding import LONGEST_SIDE
from spinplan.report.layers import compared
from spinplan.report.layout import Layout
from spinplan.report.map_figures import with_geometry
from spinplan.report.spectrum import spectrum
from spinplan.report.viewer import Viewer

_TIMINGS = {
    "redesigned": "The bound, averaged over the prior, with each schedule made afresh for fewer or more measurements.",
    "repeated": "The bound in typical tissue, if the whole scan is run one to four times.",
    "stopped": "The bound in typical tissue, if the scan is stopped early.",
}
#: A headline names up to so many regions. Of more, it names the lowest and the highest.
_MOST_NAMED = 4


def design_page(plan: Plan, *, command: str | None = None) -> str:
    """A plan, with the curves that show why it is good."""
    summary = plan.summary()
    sections = [*_design_sections(DesignCurves.of(plan), plan_details(summary)), _assumptions(summary)]
    title = f"Design for {plan.scan.model.name}"
    return render(title, plan.headline, summary["notes"], sections, methods.design_methods(plan), command)


def evaluation_page(evaluation: Evaluation, *, command: str | None = None) -> str:
    """The precision of a scan, beside its alternatives and over any sweeps."""
    summary = evaluation.summary()
    sections = _design_sections(DesignCurves.of(evaluation), evaluation_details(summary))
    for sweep in evaluation.sweeps:
        tables = sweep_tables(summary, sweep.name)
        sections.append(Section(f"Error against {sweep.name}", figure=figures.sweep(sweep), blocks=tables))
    sections.append(_assumptions(summary))
    results = ", ".join(_precision(evaluation, name) for name in summary["targets"])
    headline = f"At best, this scan measures {results}: the mean standard deviation over the prior."
    title = f"Evaluation for {evaluation.scan.model.name}"
    return render(title, headline, evaluation.notes, sections, methods.evaluation_methods(evaluation), command)


def fit_page(
    maps: Maps,
    data: ArrayLike | None = None,
    *,
    affine: np.ndarray | None = None,
    anatomy: np.ndarray | None = None,
    anatomy_affine: np.ndarray | None = None,
    title: str | None = None,
    command: str | None = None,
) -> str:
    """The maps of a fit, in a viewer that shows the data and curve of a clicked voxel.

    Args:
        maps: The result of `fit` or `load_maps`. The other arguments stand in for what it holds.
        data: What was fitted, (..., K) or (..., channels, frames). Without any, voxels have no curves.
        affine: From voxel indices to RAS millimetres.
        anatomy: An image to lay the maps over. Unless both affines are known, it is taken to have the field of view
            of the maps, and as many slices.
        anatomy_affine: That of the anatomy.
        title: What was scanned, to stand above the headline.
        command: The command line to quote.
    """
    summary = maps.summary()
    maps = with_geometry(maps, affine, anatomy, anatomy_affine)
    viewer = Viewer.of_fit(maps, Layout.of(maps.status.shape, maps.affine).within(LONGEST_SIDE), data)
    notes = [*summary["notes"], *map(as_options, viewer.notes)]

    good = summary["voxels"][Status.OK.label]
    sections = [
        Section("Maps", "Click a voxel, or use the arrow keys, to see its data and its fitted curve.", viewer=viewer),
        Section("Values", figure=figures.histograms(maps) if good else None, blocks=maps.blocks()),
    ]
    if maps.residuals is not None:
        caption = "The mean over bright voxels, in percent of the signal. A tall bar marks a measurement that misfits."
        sections.append(Section("Residuals", caption, figures.residuals(maps)))
    if "spectrum" in summary:
        caption = "The brightest voxel, summed over the frames, phased and without its baseline. Windows are shaded."
        sections.append(Section("Spectrum", caption, spectrum(summary["spectrum"])))
    sections.append(Section("Data", blocks=_data_tables(maps, summary)))
    title = f"Fit of {maps.scan.model.name}" + (f" to {title}" if title else "")
    return render(title, fit_headline(maps), notes, sections, methods.fit_methods(maps, summary), command)


def fit_headline(maps: Maps) -> str:
    """The medians of a fit's targets: in each region if it has labels, else over all good voxels."""
    summary = maps.summary()
    good = summary["voxels"][Status.OK.label]
    if not good:
        return "No voxel gave an estimate."
    if maps.region_statistics:
        names = [name for name in maps.targets if name in maps.region_statistics]
        return " ".join(_region_medians(name, maps.unit(name), maps.region_statistics[name]) for name in names)
    medians = (with_unit(f"{name} {number(summary['maps'][name]['median'])}", maps.unit(name)) for name in maps.targets)
    return f"Median {', '.join(medians)}, over {counted(good, 'good voxel')}."


def comparison_page(comparison: Comparison, *, affine: np.ndarray | None = None, command: str | None = None) -> str:
    """Maps beside their reference or one another. `affine` stands in for the comparison's own."""
    summary = comparison.summary()
    comparison = with_geometry(comparison, affine, None, None)
    grid = next(iter(compared(comparison).values())).shape
    viewer = Viewer.of_comparison(comparison, Layout.of(grid, comparison.affine).within(LONGEST_SIDE))
    notes = [*summary["notes"], *map(as_options, viewer.notes)]
    sections = [
        Section("Maps", "Click a voxel, or use the arrow keys, to see its values.", viewer=viewer),
        Section("Values", figure=figures.histograms(comparison), blocks=comparison_blocks(summary)),
    ]
    if comparison.error:
        caption = "One dot a voxel, for up to 4,000 of them. The line is perfect agreement."
        sections.append(Section("Agreement", caption, figures.agreement(comparison)))
    if comparison.regression:
        sections.append(Section("Rate against concentration", figure=figures.regression(comparison)))
    title, headline = f"Comparison of {comparison.name}", _comparison_headline(comparison)
    return render(title, headline, notes, sections, methods.comparison_methods(comparison), command)


def _precision(evaluation: Evaluation, name: str) -> str:
    bound = f"{name} to {percent(evaluation.relative_sd.get(name))}"
    if error := evaluation.error.get(name):
        return f"{bound} ({evaluation.estimator}: {percent(error.mnae)} mean relative error)"
    return bound


def _region_medians(name: str, unit: str, regions: Sequence[RegionStatistics]) -> str:
    measured = [region for region in regions if region.valid]
    if not measured:
        return f"No voxel of a region gave an estimate of {name}."
    named = [(region.median, with_unit(number(region.median), unit), _region_name(region)) for region in measured]
    return f"Median {name} {_across_regions(named, len(regions))}."


def _across_regions(figures: Sequence[tuple[float, str, str]], count: int) -> str:
    """Each region's figure, or their range. `figures` holds a value, its text and its region, for some of `count`."""
    if len(figures) <= _MOST_NAMED:
        told = joined(f"{text} in {region}" for _, text, region in figures)
    else:
        (_, low, lowest), (_, high, highest) = min(figures), max(figures)
        told = f"from {low} ({lowest}) to {high} ({highest}) in {counted(len(figures), 'region')}"
    return told if len(figures) == count else f"{told}; no value in {counted(count - len(figures), 'other region')}"


def _region_name(region: RegionStatistics) -> str:
    return f"region {region.name}" if region.name == str(region.label) else region.name


def _region_errors(comparison: Comparison, label: str) -> str:
    scores, regions = comparison.region_errors[label], comparison.regions[label]
    errors = [(scores[region.label], _region_name(region)) for region in regions]
    named = [(each.mnae, percent(each.mnae), region) for each, region in errors if each.count]
    return f"for {label}, {_across_regions(named, len(regions)) if named else 'none in any region'}"


def _comparison_headline(comparison: Comparison) -> str:
    if comparison.region_errors:
        errors = "; ".join(_region_errors(comparison, label) for label in comparison.region_errors)
        return f"Mean relative error of {comparison.name} against the reference: {errors}."
    if comparison.error:
        errors = ", ".join(f"{percent(scores.mnae)} for {label}" for label, scores in comparison.error.items())
        return f"Mean relative error of {comparison.name} against the reference: {errors}."
    if comparison.repeatability and comparison.regions:
        variation = comparison.repeatability
        means, voxels = percent(variation.regionwise), percent(variation.voxelwise)
        return f"The regions' mean {comparison.name} varies by {means} between the maps, and their voxels by {voxels}."
    if comparison.repeatability:
        return f"{comparison.name} varies by {percent(comparison.repeatability.voxelwise)} between the maps."
    return _region_medians(comparison.name, comparison.unit, next(iter(comparison.regions.values())))


def _design_sections(curves: DesignCurves, blocks: Sequence[Block]) -> list[Section]:
    across = "The Cramér-Rao bound on the standard deviation (SD), with the other parameters at their typical values."
    if set(curves.assumptions.roles.targets) & set(curves.assumptions.ranges):
        across += " The prior is shaded."
    moved = (
        f"The bound when one quantity goes to the ends of its range, or {NUDGE:.0%} from its one assumed value. "
        "It leaves out the bias from fitting with a wrong fixed value."
    )
    timing = _TIMINGS[curves.against_time.kind]
    return [
        Section("Schedule", "Dots are measurements, on the noise-free signal.", figures.schedule(curves), blocks),
        Section("Error across tissue", across, figures.error_across_tissue(curves)),
        Section("Precision against scan time", timing, figures.precision_against_time(curves)),
        Section("Sensitivity to the assumptions", moved, figures.sensitivity(curves)),
    ]


def _assumptions(summary: Mapping[str, Any]) -> Section:
    return Section("Assumptions", blocks=[replace(assumptions_table(summary), title="")])


def _data_tables(maps: Maps, summary: Mapping[str, Any]) -> list[TextTable]:
    read = {key: value for key, value in summary.get("data", {}).items() if value not in (None, "", [])}
    facts = [[key.replace("_", " "), _text(value)] for key, value in read.items()]
    scan, model = maps.scan, maps.scan.model
    for name, values in summary["settings"].items():
        facts.append([labelled(name, model.units[name]), methods.setting_text(values, LONGEST_LIST)])
    scheduled = {name: x for name, x in scan.settings.items() if name in model.scheduled_settings}
    shared = {name: x for name, x in scheduled.items() if name not in scan.by_slice}
    tables = [TextTable("What was fitted", ["quantity", "value"], facts)]
    tables += measurement_tables(shared, model.units, model.channels)
    if motions := summary.get("motion"):
        rows = [[str(index), *_motion_cells(motion)] for index, motion in enumerate(motions, 1)]
        tables.append(TextTable("Motion that was corrected", ["measurement", "shift (mm)", "rotation (°)"], rows))
    return tables


def _motion_cells(motion: Mapping[str, Any]) -> list[str]:
    if not motion["measured"]:
        return ["not measured", "not measured"]
    return [", ".join(f"{value:.2f}" for value in motion[key]) for key in ("translation_mm", "rotation_deg")]


def _text(value: object) -> str:
    return ", ".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
