"""`compare_subsets`: short scans against the long one that they are part of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spinplan.analysis.comparison import Comparison, compare_arrays
from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.base.signatures import takes_fields_of
from spinplan.base.text import joined, schedule
from spinplan.core.scan import Scan
from spinplan.core.settings import HEADER_ROUNDING
from spinplan.declaration.quantities import Values
from spinplan.fitting.declared_fit import fit_scan
from spinplan.fitting.maps import Maps
from spinplan.fitting.network import Network
from spinplan.fitting.options import FitOptions
from spinplan.fitting.refining import fit_refined
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.planning.plan import Plan
from spinplan.workflows.acquisition import Acquisition, GridImages
from spinplan.workflows.comparing import ConcentrationOption, save_comparison
from spinplan.workflows.fit_inputs import loaded_options
from spinplan.workflows.fitting import MappingOptions, acquired
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.model_source import ModelOrPlan, ModelSource
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.reading import Data

#: Indices from 0; values by setting; a plan, a saved plan or a scan; "linear:COUNT" or "log:COUNT"; or typed values.
Subset = Sequence[int] | np.ndarray | Values | Plan | Scan | str | Path


@dataclass(frozen=True)
class SubsetRequest(ConcentrationOption, MappingOptions, OutputOptions):
    """The arguments of `compare_subsets`.

    Attributes:
        scan: The model, scan or plan of the long scan, as for `fit`.
        data: Its data, as for `fit`.
        subsets: As a list or by label. Each is the indices of measurements, from 0; their values by setting, as in
            {"te": [10, 70, 80]}; a plan; or "linear:COUNT" or "log:COUNT" for the nearest to that spacing.
    """

    scan: ModelOrPlan | Acquisition
    data: Data | None = None
    subsets: Mapping[str, Subset] | Sequence[Subset] = ()


@takes_fields_of(SubsetRequest)
def compare_subsets(request: SubsetRequest) -> Comparison:
    """Score fits of some measurements against the fit of all (Zibetti and others, Tables 2 and 3).

    Every subset is given the noise that the whole scan shows, since a few measurements show it poorly. An
    `estimator` fits the subsets only. They get any refinement that the whole scan does, unless they are too short.
    """
    request.check_output()
    source, acquisition = acquired(request.scan, request.data, request)
    scan, data = acquisition.scan, acquisition.measured
    images = GridImages(acquisition.grid, acquisition.affine)
    given = replace(GivenValues.of(source, request.units), model=scan.model)
    options = loaded_options(request, source, acquisition, given, images)
    as_named = request.as_named or isinstance(options.estimator, Network)  # which was trained for the named model
    whole = fit_refined(scan, data, replace(options, estimator=None), acquisition.played, as_named=as_named)
    chosen = _chosen(request, whole.scan, given)
    too_short = [label for label, indices in chosen.items() if _is_too_short(indices, whole, scan)]
    notes = [f"{label} is too short for {whole.scan.model.name}, so it got {scan.model.name}." for label in too_short]

    def fitted(label: str, indices: np.ndarray) -> Maps:
        return fit_scan(scan if label in too_short else whole.scan, data, _for_subset(options, whole, indices))

    name = whole.targets[0]
    fits = track(chosen.items(), "Fitting subsets", len(chosen))
    comparison = compare_arrays(
        {label: fitted(label, indices)[name] for label, indices in fits},
        reference=whole[name],
        mask=None if options.mask is None else np.reshape(np.asarray(options.mask), acquisition.grid),
        labels=images.read(request.labels, "labels", "The label image"),
        names=request.label_names(images.files),
        concentrations=request.label_concentrations(images.files),
        name=name,
        unit=whole.unit(name),
    )
    comparison = replace(
        comparison,
        repeatability=None,  # Subsets of one scan are not repeats of it.
        notes=(*acquisition.notes, *images.notes, *whole.notes, *notes),
        affine=acquisition.affine,
        facts=acquisition.facts,
        files=(*acquisition.files, *given.files, *images.files),
    )
    save_comparison(comparison, request)
    return comparison


def subset_of(scan: Scan, wanted: Values) -> np.ndarray:
    """The indices of the measurements that have the `wanted` settings. Each measurement can be used once."""
    if others := [name for name in wanted if name not in scan.varying_settings]:
        raise InputError(f"{others[0]} does not tell the measurements of this scan apart.")
    played = np.column_stack([scan.arrays[name] for name in wanted])
    is_unused = np.ones(scan.count, bool)
    chosen = []
    for values in np.column_stack(np.broadcast_arrays(*map(np.ravel, wanted.values()))):
        matches = np.flatnonzero(np.isclose(played, values, rtol=HEADER_ROUNDING, atol=0).all(axis=1) & is_unused)
        if not len(matches):
            asked = ", ".join(f"{name} = {value:g}" for name, value in zip(wanted, values, strict=True))
            raise InputError(
                f"The data has no unused measurement with {asked}; it has {schedule(played[:, 0], scan.count)}. "
                'Design on those values, with `vary={"NAME": LIST}` and `repeats=False`.'
            )
        chosen.append(matches[0])
        is_unused[matches[0]] = False
    return np.array(chosen)


def spaced_subset(scan: Scan, count: int, logarithmic: bool) -> np.ndarray:
    """The indices of `count` measurements nearest to even, or geometric, spacing of the main setting."""
    if not 1 < count <= scan.count:
        raise InputError(f"A subset has from 2 to {scan.count} measurements; got {count}.")
    values = scan.arrays[_main_setting(scan)]
    positions = values
    if logarithmic:
        in_place_of_zero = values[values > 0].min() / 2
        positions = np.log(np.maximum(values, in_place_of_zero))
    chosen: list[int] = []
    for wanted in np.linspace(positions.min(), positions.max(), count):
        by_distance = np.argsort(abs(positions - wanted), kind="stable").tolist()
        chosen.append(next(index for index in by_distance if index not in chosen))
    return np.array(chosen)


def _is_too_short(indices: np.ndarray, whole: Maps, named: Scan) -> bool:
    """Whether a subset has fewer measurements than a refinement of the `named` scan has unknowns."""
    return whole.scan.model.name != named.model.name and len(indices) < len(whole.bounds)


def _for_subset(options: FitOptions, whole: Maps, indices: np.ndarray) -> FitOptions:
    left_out = ~np.isin(np.arange(whole.scan.count), indices) | whole.is_excluded
    target = options.target or (None if whole.scan.model.input else whole.targets)
    return replace(options, exclude=left_out, target=target, **whole.noise_options())


def _chosen(request: SubsetRequest, scan: Scan, given: GivenValues) -> dict[str, np.ndarray]:
    """The indices of each subset, by its label."""
    if not len(request.subsets):
        raise InputError("Give `subsets`.")
    if isinstance(request.subsets, Mapping):
        return {label: _indices(subset, scan, request, given)[1] for label, subset in request.subsets.items()}
    chosen = {}
    for subset in request.subsets:
        kind, indices = _indices(subset, scan, request, given)
        values = scan.arrays[scan.main_setting][indices] if scan.main_setting else indices + 1
        chosen[f"{kind} ({schedule(values, scan.count)})"] = indices
    return chosen


def _indices(subset: Subset, scan: Scan, request: SubsetRequest, given: GivenValues) -> tuple[str, np.ndarray]:
    """How a subset was chosen, and its indices."""
    if isinstance(subset, Mapping):
        return "chosen", subset_of(scan, given.settings(subset))
    if not isinstance(subset, str | Path | Plan | Scan):
        indices = np.asarray(subset)
        if indices.dtype.kind not in "iu" or not np.all((indices >= -scan.count) & (indices < scan.count)):
            raise InputError(f"A subset's indices run from 0 to {scan.count - 1}; got {indices.tolist()}.")
        return "chosen", indices % scan.count
    kind, _, count = str(subset).partition(":")
    if kind in ("linear", "log"):
        if not count.strip().isdecimal():
            raise InputError(f"A subset takes {kind}:COUNT, with a whole number; got {subset!r}.")
        return kind, spaced_subset(scan, int(count), kind == "log")
    if isinstance(subset, str) and not source_files(subset) and not Path(subset).exists():
        return "chosen", subset_of(scan, {_main_setting(scan): read_numbers(subset)})
    source = ModelSource(subset, request.user_model if isinstance(subset, str | Path) else None)
    given.files += source.files
    _main_setting(scan)  # This refuses a scan whose measurements no plan can tell apart.
    if source.scan is None or not set(scan.varying_settings) <= set(source.scan.settings):
        raise InputError(f"{subset} is not a plan that sets {joined(scan.varying_settings)}.")
    return "designed", subset_of(scan, {name: source.scan.settings[name] for name in scan.varying_settings})


def _main_setting(scan: Scan) -> str:
    if scan.main_setting is None:
        raise InputError(f"No setting tells the measurements of {scan.model.name} apart. Choose them by index.")
    return scan.main_setting
