"""A model's settings as an exported sequence played them and `recon` passed them on."""

from collections.abc import Collection

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.settings import in_model_unit
from spinplan.declaration.model import Model
from spinplan.io.nifti import is_nifti, read_sidecar
from spinplan.io.scanner.series import Series
from spinplan.io.sequences.definitions import KEYS, file_unit
from spinplan.io.sequences.protocol import UNITS
from spinplan.io.tables.settings import StatedValues


def stated_by_sequence(model: Model, series: Series, typed: Collection[str]) -> dict[str, StatedValues]:
    """The settings that the sidecar of `recon` gives by the parts that played them. A choice that is `typed` stays."""
    images = [file for file in series.files if is_nifti(file)]
    sidecar = read_sidecar(images[0]) if len(images) == 1 else {}
    if KEYS["phase cycle"] not in sidecar:
        return {}
    stated = {}
    for name, part in model.played_by.items():
        setting, values = model.settings[name], sidecar.get(KEYS[part])
        if values is not None and not (setting.choices and name in typed):
            unit = file_unit(part) if part in UNITS else None
            stated[name] = StatedValues(in_model_unit(name, setting, values, unit), setting.unit)
    frequencies = np.ravel(sidecar.get(KEYS["lock frequency"], 0))
    if "lock frequency" not in model.played_by.values() and len(np.unique(frequencies)) > 1:
        raise InputError(
            f"The scan has several lock frequencies, but {model.name} has one T1rho for all. Fit its plan."
        )
    return stated
