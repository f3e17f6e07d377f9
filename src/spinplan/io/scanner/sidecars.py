"""The volumes of a NIfTI file, as its sidecar and its name describe them."""

import math
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.nifti import Nifti, beside, open_nifti
from spinplan.io.scanner import headers
from spinplan.io.scanner.directions import nifti_directions
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Piece, Pixels, Volume
from spinplan.io.tables.numbers import read_numbers

# The parts of a BIDS or dcm2niix name that differ within one series.
_MEASUREMENT_IN_NAME = re.compile(r"_(echo-|inv-|flip-|tsl-|e)\d+(?=_|\.nii)")


def nifti_volumes(path: Path, sidecar: headers.Fields, keys: HeaderKeys) -> list[Volume]:
    """One volume for each index beyond the third axis."""
    nifti = open_nifti(path)
    shape, count = nifti.shape[:3], math.prod(nifti.shape[3:])
    limits.MEASUREMENTS.check(count, path)
    try:
        header, fault = sidecar_header(path, sidecar, keys, count), None
    except InputError as error:
        header, fault = {}, str(error)
    directions = header.pop(headers.DIRECTION, None)
    component = "complex" if nifti.dtype.kind == "c" else headers.component(sidecar, path.name)
    factor, scaling = nifti_scaling(nifti, sidecar)
    pixels = Pixels(path, nifti.dtype, partial(nifti.pieces, shape))
    stem = beside(Path(_MEASUREMENT_IN_NAME.sub("", headers.COMPONENT_IN_NAME.sub("", path.name))), "").name
    return [
        Volume(
            format="NIfTI",
            pieces=(Piece(pixels, index, factor),),
            shape=shape,
            affine=nifti.affine,
            fields=sidecar,
            values={key: float(values[index]) for key, values in header.items()},
            component=component,
            is_map=count == 1 and headers.is_map(sidecar, path.name),
            study=str(path.parent),
            series=f"{path.parent}/{sidecar.get('SeriesNumber', stem)}",
            title=str(sidecar.get("SeriesDescription") or stem),
            scaling=scaling,
            rescaled=nifti.intercept != 0,
            fault=fault,
            direction=None if directions is None else directions[index],
        )
        for index in range(count)
    ]


def sidecar_values(path: Path, sidecar: headers.Fields, keys: HeaderKeys) -> dict[str, np.ndarray]:
    """The one or several values of each header key, in `keys.unit`. Sidecars give times in seconds."""
    found: dict[str, Any] = {key: sidecar.get(key) for key in keys.settings}
    # An inversion recovers over the time between preparations; a steady state is set by that between excitations.
    repetitions = ["RepetitionTimeExcitation", "RepetitionTime", "RepetitionTimePreparation"]
    if headers.number(found["InversionTime"]) or isinstance(found["InversionTime"], list):
        repetitions.reverse()
    found["RepetitionTime"] = next((sidecar[key] for key in repetitions if sidecar.get(key) is not None), None)
    if beside(path, ".bval").is_file():
        found["DiffusionBValue"] = read_numbers(str(beside(path, ".bval"))).ravel().tolist()
    for key in found.keys() & keys.tags.keys():
        found[key] = headers.tagged_value(keys.tags[key], path, sidecar.get)

    values = {}
    for key, value in found.items():
        if value in (None, "n/a", []):
            continue
        numbers = np.array([headers.number(item) for item in (value if isinstance(value, list) else [value])], float)
        if np.isnan(numbers).any():
            raise InputError(
                f"{keys.tags.get(key, key)} in the sidecar of {path} must be a number or a list of numbers."
            )
        values[key] = np.round(numbers * 1e3, 9) if keys.in_seconds(key) else numbers
    return values


def in_seconds(key: str, tags: Mapping[str, str]) -> bool:
    """Whether a sidecar's number is a time in seconds. One cut from a name or description is in milliseconds."""
    return HeaderKeys(tags=tags).in_seconds(key)


def sidecar_header(path: Path, sidecar: headers.Fields, keys: HeaderKeys, count: int) -> dict[str, np.ndarray]:
    """`count` values for each header key."""
    values = sidecar_values(path, sidecar, keys)
    for key, numbers in values.items():
        if len(numbers) not in (1, count):
            raise InputError(f"{path} has {count} measurements, but {len(numbers)} values of {key}. Give one for each.")
    header = {key: np.resize(numbers, count) for key, numbers in values.items()}
    if (directions := nifti_directions(path, sidecar, keys, count)) is not None:
        header[headers.DIRECTION] = directions
    return header


def nifti_scaling(nifti: Nifti, sidecar: headers.Fields) -> tuple[float, str | None]:
    """The factor that a Philips image still needs, and what was found.

    Converters have claimed floating-point scaling while writing display values, so the file's own slope decides.
    """
    factor = headers.philips_factor(sidecar)
    if factor is None:
        unknown = headers.vendor(sidecar) == "Philips"
        return (
            1.0,
            "none; the sidecars give no Philips slopes, so series are taken to share a scale" if unknown else None,
        )
    rescale = float(sidecar["PhilipsRescaleSlope"])
    if nifti.stored.kind in "iu" and math.isclose(nifti.slope, rescale * factor, rel_tol=1e-4):
        return 1.0, "Philips floating-point values, as stored"
    if nifti.stored.kind in "iu" and math.isclose(nifti.slope, rescale, rel_tol=1e-4):
        return factor, "Philips display values (the NIfTI slope is the rescale slope), corrected with the scale slope"
    if sidecar.get("UsePhilipsFloatNotDisplayScaling") == 0:
        return factor, "Philips display values (as the sidecar says), corrected with the scale slope"
    return 1.0, "Philips floating-point values, as the sidecar says; the NIfTI slope cannot confirm it"
