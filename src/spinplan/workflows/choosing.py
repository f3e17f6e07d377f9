"""`compare_models`: which of two models each voxel of one data set supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.signatures import takes_fields_of
from spinplan.core.roles import assign_roles
from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.fitting.model_choice import ModelChoice, choose_by_voxel
from spinplan.io.images import write_image
from spinplan.io.text import write_json
from spinplan.workflows.acquisition import Acquisition
from spinplan.workflows.fitting import MappingOptions, fit_acquisition
from spinplan.workflows.model_source import ModelOrPlan, ModelSource
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.reading import Data, acquire

#: The options that are given by the name of a model's quantity.
_BY_QUANTITY = ("settings", "units", "known", "bounds", "slice_step")


@dataclass(frozen=True)
class ModelsRequest(MappingOptions, OutputOptions):
    """The arguments of `compare_models`.

    Attributes:
        models: Two models, scans or plans, each as for `fit`. Each is used as named, and takes those of the settings,
            known values and bounds that it has.
        data: The data, as for `fit`.
    """

    models: Sequence[ModelOrPlan]
    data: Data


class _PosedModel(NamedTuple):
    source: ModelSource
    acquisition: Acquisition
    options: MappingOptions

    @property
    def unknowns(self) -> int:
        return len(assign_roles(self.source.model, self.options.target, self.options.known or ()).free)

    def fit(self, like: Maps | None = None) -> Maps:
        options = self.options if like is None else replace(self.options, **_noise_of(like))
        return fit_acquisition(self.source, self.acquisition, options)


@takes_fields_of(ModelsRequest)
def compare_models(request: ModelsRequest) -> ModelChoice:
    """Map which of two models the data supports in each voxel, such as one pool or two."""
    request.check_output()
    sources = _sources(request)
    first, second = (_posed(source, [each.model for each in sources], request) for source in sources)
    data = first.acquisition.measured
    if not np.array_equal(first.acquisition.data, second.acquisition.data, equal_nan=True):
        raise InputError("The two models read different measurements from these files. Choose them with `series`.")

    # The richer model leaves the least misfit, so it shows the noise best.
    if first.unknowns > second.unknowns:
        one = first.fit()
        other = second.fit(like=one)
    else:
        other = second.fit()
        one = first.fit(like=other)
    choice = replace(
        choose_by_voxel(one, other, data),
        labels=one.labels,
        names=request.label_names([]) or {},
        notes=first.acquisition.notes,
        affine=one.affine,
        files=(*one.files, *other.files),
    )
    save_choice(choice, request)
    return choice


def save_choice(choice: ModelChoice, where: OutputOptions) -> None:
    """Write the two maps, the summary and the report."""

    def write(folder: Path) -> None:
        first, second = choice.models
        codes = {"Description": "The model that each voxel supports", "Units": "code", "Codes": choice.codes}
        ratio = {"Description": f"2 log (likelihood of {second} / likelihood of {first})", "Units": ""}
        write_image(folder / "choice.nii.gz", choice.choice, choice.affine, codes)
        write_image(folder / "evidence.nii.gz", choice.evidence, choice.affine, ratio)
        write_json(folder / "summary.json", choice.summary())

    where.write("compare", choice.files, write, lambda report, command: report.choice_page(choice, command=command))


def _sources(request: ModelsRequest) -> list[ModelSource]:
    if not isinstance(request.models, list | tuple) or len(request.models) != 2:
        raise InputError('Give two models, such as ["t1rho", "t1rho-biexp"].')
    if request.pool or request.target or request.threshold or request.estimator:
        raise InputError("Models are compared without `pool`, `target`, `threshold` or `estimator`.")
    sources = [ModelSource(model, request.user_model) for model in request.models]
    if sources[0].model.name == sources[1].model.name:
        raise InputError(f"Give two different models; both are {sources[0].model.name}.")
    if driven := [source.model.name for source in sources if source.model.input]:
        raise InputError(f"{driven[0]} takes its input function from the data, so it cannot be compared.")
    return sources


def _posed(source: ModelSource, models: Sequence[Model], request: ModelsRequest) -> _PosedModel:
    """A model with its own share of the options. A name that neither model has stays, and so is refused."""
    model = source.model
    foreign = {name for each in models for name in each.units} - set(model.units)
    given = {key: getattr(request, key) or {} for key in _BY_QUANTITY}
    own: Any = {key: {name: x for name, x in each.items() if name not in foreign} for key, each in given.items()}
    # With the amplitude as the only target, a voxel keeps its fit where the richer model's extras are not identifiable.
    target = None if model.amplitude in own["known"] else model.amplitude
    options = replace(request, **own, as_named=True, target=target)
    return _PosedModel(source, acquire(source, request.data, options), options)


def _noise_of(maps: Maps) -> dict[str, Any]:
    return {**maps.noise_options(), "sigma": None, "snr": None, "coils": None}
