"""The methods paragraph of each result, and the works that it cites."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spinplan import __version__
from spinplan.analysis.comparison import Comparison
from spinplan.base.text import number, schedule
from spinplan.core.scan import Scan
from spinplan.fitting.maps import Maps
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan
from spinplan.planning.ranges import Grid
from spinplan.report.colours import RELAXATION_MAPS, colour_map

_CONSENSUS = (
    "Fuderer M and others. Color-map recommendation for MR relaxometry maps. "
    "Magn Reson Med 2025;93(2):490–506. doi:10.1002/mrm.30290."
)
_NOISES = {"complex": "complex Gaussian", "gaussian": "Gaussian", "rician": "Rician"}
_ESTIMATORS = {
    "nls": "maximum likelihood",
    "two-step": "maximum likelihood in two steps (the input function from a region's mean, then each voxel)",
    "ann": "a neural network trained on simulated signals",
}


class Methods(NamedTuple):
    """A paragraph, and the references that its numbers in brackets stand for."""

    text: str
    references: list[str]


def design_methods(plan: Plan) -> Methods:
    """How a plan was chosen."""
    brief, limits = plan.brief, plan.brief.constraints
    allowed = [
        f"{name} from {x.low:g} to {x.high:g} {unit}".rstrip() + (f" in steps of {x.step:g}" if x.step else "")
        if isinstance(x, Grid)
        else f"{name} among {schedule(x)} {unit}".rstrip()
        for name, x in brief.vary.items()
        for unit in [brief.model.settings[name].unit]
    ]
    conditions = {
        f"{limits.included} measurement(s) fixed in advance": limits.included,
        "no repeats": not limits.repeats,
        f"values at least {number(limits.spacing)} apart": limits.spacing,
        f"a scan time of at most {number(limits.budget)} s": limits.budget,
        f"a roughness penalty of weight {brief.smoothing:g}": brief.smoothing,
        "one schedule for all channels": brief.tie,
    }
    met = [condition for condition, applies in conditions.items() if applies]
    choice = (
        f"The schedule was chosen, with {_joined(allowed)}, to minimise {brief.criterion.description} of "
        f"{_joined(plan.assumptions.roles.targets)} ({brief.criterion.name}), "
        f"{'in the worst case' if brief.over == 'worst' else 'on average'} over the prior"
        f"{f', subject to {_joined(met)}' if met else ''}; it is {plan.verdict}."
    )
    return _finished([_model(plan.scan), choice, *_assumed(plan.scored.evaluation)], plan.scan)


def evaluation_methods(evaluation: Evaluation) -> Methods:
    """How a scan was scored."""
    bound = "Precision is the Cramér-Rao bound on the standard deviation, averaged over the prior."
    return _finished([_model(evaluation.scan), bound, *_assumed(evaluation)], evaluation.scan)


def fit_methods(maps: Maps, summary: Mapping[str, Any]) -> Methods:
    """How maps were made."""
    level = (
        "Its level could not be found, so there are no standard errors"
        if maps.sigma is None
        else f"Sigma, the standard deviation of one real channel, was {_joined(map(number, maps.sigma))} "
        f"({maps.noise_source})"
    )
    known = [
        f"{name} from a map" if value == "map" else f"{name} = {number(value)} {maps.unit(name)}".rstrip()
        for name, value in summary["known"].items()
        if name not in maps.scan.model.input_parameters
    ]
    sentences = [
        _model(maps.scan),
        "Rigid motion between measurements was corrected before fitting." * ("motion" in summary),
        f"In each voxel, {_joined(maps.bounds)} {'were' if len(maps.bounds) > 1 else 'was'} estimated by "
        f"{_ESTIMATORS.get(maps.estimator, maps.estimator)}{f', with {_joined(known)}' if known else ''}.",
        f"The noise was taken to be {_NOISES.get(maps.noise.name, maps.noise.name)}. {level}.",
        f"Of {maps.status.size:,} voxels, {summary['voxels']['ok']:,} gave an estimate; the others were left out.",
    ]
    return _finished(sentences, maps.scan, [colour_map(name, maps.unit(name)) for name in maps])


def comparison_methods(comparison: Comparison) -> Methods:
    """How maps were compared."""
    sentences = [
        f"Maps of {comparison.name} ({_joined(comparison.maps)}) were compared on one grid.",
        "Errors against the reference are given as the mean of |estimate − reference| / |reference| (MNAE), the "
        "normalised root-mean-square error (NRMSE) and the mean difference (bias), over the voxels where both have "
        "a value." * bool(comparison.error),
        "Repeatability is the root-mean-square coefficient of variation." * bool(comparison.repeatability),
        "The rate of each region, from its median, was regressed on concentration." * bool(comparison.regression),
    ]
    return _finished(sentences, None, [colour_map(comparison.name, comparison.unit)])


def setting_text(values: Any, most: int) -> str:
    """A setting's values, up to `most` of them; a constant is given once."""
    flat = np.ravel(values)
    return schedule(flat[0] if (flat == flat[0]).all() else values, most)


def _model(scan: Scan) -> str:
    model = scan.model
    title, *equation = (" ".join(part.split()).rstrip(".") for part in model.description.split("\n\n"))
    settings = [
        f"{name} = {setting_text(values, 32)} {model.settings[name].unit}".rstrip()
        + f" ({'; '.join(model.channels)})" * bool(model.channels and np.ndim(values) > 1 and np.ptp(values))
        for name, values in scan.listed().items()
        if model.settings[name].per != "table"
    ]
    return (
        f"The signal model was {model.name}{' [1]' * bool(model.reference)}"
        + (f" ({title[0].lower() + title[1:] if title[1:2].islower() else title})" if title != model.name else "")
        + (f": {'. '.join(equation)}. " if equation else ". ")
        + f"The scan had {scan.count} {'frames' if model.input else 'measurements'}"
        + (f", with {_joined(settings)}." if settings else ".")
    )


def _assumed(evaluation: Evaluation) -> list[str]:
    described = evaluation.assumptions.described()
    kind, _, level = described.pop("noise").partition(", ")
    prior = "; ".join(f"{name} {text}" for name, text in described.items())
    sentences = [f"The prior was: {prior}.", f"The noise was {_NOISES.get(kind, kind)}, with {level}."]
    if name := evaluation.estimator:
        sentences.append(
            f"Errors were measured on {evaluation.trials:,} simulated voxels, fitted by {_ESTIMATORS.get(name, name)}."
        )
    return sentences


def _finished(sentences: list[str], scan: Scan | None, colours: Iterable[str] = ()) -> Methods:
    references = [scan.model.reference] if scan and scan.model.reference else []
    if used := [name.capitalize() for name in dict.fromkeys(colours) if name in RELAXATION_MAPS]:
        references.append(_CONSENSUS)
        sentences = [
            *sentences,
            f"Relaxation maps are shown in {_joined(used)} [{len(references)}].",
        ]
    closing = f"The analysis used spinplan {__version__}, which is research software and not a medical device."
    return Methods(" ".join(filter(None, [*sentences, closing])), references)


def _joined(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last
