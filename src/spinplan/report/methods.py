"""The methods paragraph of each result, and the works that it cites."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spinplan import __version__
from spinplan.analysis.comparison import Comparison
from spinplan.base.text import joined, number, schedule, with_unit
from spinplan.core.scan import Scan
from spinplan.fitting.estimators import ESTIMATORS
from spinplan.fitting.maps import Maps
from spinplan.planning.descriptions import described_level, described_tissue
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import Allowed, Grid
from spinplan.report.colours import RELAXATION_MAPS, colour_map

_CONSENSUS = (
    "Fuderer M and others. Color-map recommendation for MR relaxometry maps. "
    "Magn Reson Med 2025;93(2):490–506. doi:10.1002/mrm.30290."
)
#: A setting with up to so many values is listed whole in a sentence.
_LONGEST_SETTING = 32


class Methods(NamedTuple):
    """A paragraph, and the references that its numbers in brackets stand for."""

    text: str
    references: list[str]


def design_methods(plan: Plan) -> Methods:
    """How a plan was chosen."""
    problem = plan.problem
    allowed = [_allowed(name, values, problem.model.units[name]) for name, values in problem.vary.items()]
    choice = (
        f"The schedule was chosen, with {joined(allowed)}, to minimise {problem.criterion.description} of "
        f"{joined(plan.assumptions.roles.targets)} ({problem.criterion.name}), "
        f"{'in the worst case' if problem.for_worst_case else 'on average'} over the prior"
    )
    if conditions := _conditions(problem):
        choice += f", subject to {joined(conditions)}"
    sentences = [
        _model(plan.scan),
        f"{choice}. That counts {plan.aim}; the schedule is {plan.verdict}.",
        *_assumed(plan.scored.evaluation),
    ]
    return _finished(sentences, plan.scan)


def evaluation_methods(evaluation: Evaluation) -> Methods:
    """How a scan was scored."""
    bound = "Precision is the Cramér-Rao bound on the standard deviation, averaged over the prior."
    return _finished([_model(evaluation.scan), bound, *_assumed(evaluation)], evaluation.scan)


def fit_methods(maps: Maps, summary: Mapping[str, Any]) -> Methods:
    """How maps were made."""
    sentences = [_model(maps.scan)]
    if "motion" in summary:
        sentences.append("Rigid motion between measurements was corrected before fitting.")
    if maps.excluded:
        sentences.append(f"Measurement {joined(map(str, maps.excluded))} was left out.")
    verb = "were" if len(maps.bounds) > 1 else "was"
    method = ESTIMATORS[maps.estimator].description if maps.estimator in ESTIMATORS else maps.estimator
    estimation = f"In each voxel, {joined(maps.bounds)} {verb} estimated by {method}"
    held = [name for name in summary["known"] if name not in maps.scan.model.input_parameters]
    if held:
        estimation += f", with {joined(_known(name, summary['known'][name], maps.unit(name)) for name in held)}"
    level = "Its level could not be found, so there are no standard errors"
    if maps.sigma is not None:
        sigma = joined(map(number, maps.sigma))
        level = f"Sigma, the standard deviation of one real channel, was typically {sigma} ({maps.noise_source})"
    if maps.pooled:
        sentences.append("Each voxel's data was first averaged with that of its neighbours with similar curves.")
    sentences += [
        f"{estimation}.",
        f"The noise was taken to be {maps.noise.label}. {level}.",
        f"Of {maps.status.size:,} voxels, {summary['voxels']['ok']:,} gave an estimate; the others were left out.",
    ]
    return _finished(sentences, maps.scan, [colour_map(name, maps.unit(name)) for name in maps])


def comparison_methods(comparison: Comparison) -> Methods:
    """How maps were compared."""
    sentences = [f"Maps of {comparison.name} ({joined(comparison.maps)}) were compared on one grid."]
    if comparison.error:
        sentences.append(
            "Errors against the reference are given as the mean of |estimate − reference| / |reference| (MNAE), the "
            "normalised root-mean-square error (NRMSE) and the mean difference (bias), over the voxels where both have "
            "a value."
        )
    if comparison.repeatability:
        sentences.append("Repeatability is the root-mean-square coefficient of variation.")
    if comparison.regression:
        sentences.append("The rate of each region, from its median, was regressed on concentration.")
    return _finished(sentences, None, [colour_map(comparison.name, comparison.unit)])


def setting_text(values: ArrayLike, most: int) -> str:
    """A setting's values, up to `most` of them; a constant is given once."""
    flat = np.ravel(values)
    return schedule(flat[0] if (flat == flat[0]).all() else values, most)


def _allowed(name: str, allowed: Allowed, unit: str) -> str:
    if not isinstance(allowed, Grid):
        return with_unit(f"{name} among {schedule(allowed)}", unit)
    span = with_unit(f"{name} from {allowed.low:g} to {allowed.high:g}", unit)
    return f"{span} in steps of {allowed.step:g}" if allowed.step else span


def _conditions(problem: DesignProblem) -> list[str]:
    limits = problem.constraints
    applies = {
        f"{limits.included} measurement(s) fixed in advance": limits.included,
        "no repeats": not limits.repeats,
        f"values at least {number(limits.spacing)} apart": limits.spacing,
        f"a scan time of at most {number(limits.budget)} s": limits.budget,
        f"a roughness penalty of weight {problem.smoothing:g}": problem.smoothing,
        "enough separate settings to reveal a misfit": problem.reveal_misfit,
        "one schedule for all channels": problem.tie,
    }
    return [condition for condition in applies if applies[condition]]


def _known(name: str, value: float | str, unit: str) -> str:
    return f"{name} from a map" if isinstance(value, str) else with_unit(f"{name} = {number(value)}", unit)


def _model(scan: Scan) -> str:
    """Two sentences: the model with its equation, and the scan."""
    model = scan.model
    title, *equation = (" ".join(part.split()).rstrip(".") for part in model.description.split("\n\n"))
    signal = f"The signal model was {model.name}"
    if model.reference:
        signal += " [1]"
    if title != model.name:
        starts_with_word = title[1:2].islower()  # and not with a symbol such as T1
        signal += f" ({title[0].lower() + title[1:] if starts_with_word else title})"
    if equation:
        signal += f": {'. '.join(equation)}"
    played = f"The scan had {scan.count} {'frames' if model.input else 'measurements'}"
    if settings := [_setting(scan, name) for name in scan.listed() if model.settings[name].per != "table"]:
        played += f", with {joined(settings)}"
    return f"{signal}. {played}."


def _setting(scan: Scan, name: str) -> str:
    values = scan.settings[name]
    if scan.model.settings[name].choices:
        return f"{name} = {scan.listed()[name]}"
    text = with_unit(f"{name} = {setting_text(values, _LONGEST_SETTING)}", scan.model.units[name])
    differs_by_channel = scan.model.channels and name in scan.model.sampled_settings and np.ptp(values)
    return f"{text} ({'; '.join(scan.model.channels)})" if differs_by_channel else text


def _assumed(evaluation: Evaluation) -> list[str]:
    assumed = evaluation.assumptions
    prior = "; ".join(f"{name} {text}" for name, text in described_tissue(assumed).items())
    sentences = [
        f"The prior was: {prior}.",
        f"The noise was {assumed.noise.label}, with {described_level(assumed)}.",
    ]
    if evaluation.predicted and assumed.pilot is None:
        sentences.append("Bias was predicted from the fit of noise-free curves, and noise from that fit's sensitivity.")
    if name := evaluation.estimator:
        method = ESTIMATORS[name].description if name in ESTIMATORS else name
        sentences.append(f"Errors were measured on {evaluation.trials:,} simulated voxels, fitted by {method}.")
    return sentences


def _finished(sentences: list[str], scan: Scan | None, colours: Iterable[str] = ()) -> Methods:
    references = [scan.model.reference] if scan and scan.model.reference else []
    if used := [name.capitalize() for name in dict.fromkeys(colours) if name in RELAXATION_MAPS]:
        references.append(_CONSENSUS)
        sentences = [
            *sentences,
            f"Relaxation maps are shown in {joined(used)} [{len(references)}].",
        ]
    closing = f"The analysis used spinplan {__version__}, which is research software and not a medical device."
    return Methods(" ".join([*sentences, closing]), references)
