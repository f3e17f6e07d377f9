"""The volumes of a NIfTI file, as its sidecar and its name describe them."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.base.units import factor
from spinplan.io.nifti import Nifti, beside, open_nifti
from spinplan.io.scanner import headers
from spinplan.io.scanner.directions import nifti_directions, shells_from_lengths
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Piece, Pixels, Storage, Volume
from spinplan.io.tables.numbers import read_numbers

#: The parts of a BIDS or dcm2niix name that differ within one series.
_MEASUREMENT_IN_NAME = re.compile(r"_(echo-|inv-|flip-|tsl-|e)\d+(?=_|\.nii)")
#: Rounding to these decimals of a millisecond undoes the binary error of converting from seconds.
_DECIMALS = 9
#: Sidecars give slopes to six digits, and NIfTI in single precision.
_SAME_SLOPE = 1e-4
_SHELLS_NOTE = "The files give one b-value and gradient vectors of several lengths. It was scaled by their squares."


def nifti_volumes(path: Path, sidecar: headers.Fields, keys: HeaderKeys) -> list[Volume]:
    """One volume for each index beyond the third axis."""
    nifti = open_nifti(path)
    shape = nifti.shape[:3]
    count = math.prod(nifti.shape[3:])
    limits.MEASUREMENTS.check(count, path)
    header: dict[str, np.ndarray] = {}
    fault = None
    try:
        header = sidecar_header(path, sidecar, keys, count)
    except InputError as error:
        fault = str(error)
    directions = header.pop(headers.DIRECTION, None)
    notes: tuple[str, ...] = ()
    if directions is not None and "DiffusionBValue" in header:
        shells = shells_from_lengths(header["DiffusionBValue"], directions)
        if not np.array_equal(shells, header["DiffusionBValue"]):
            header["DiffusionBValue"] = shells
            notes = (_SHELLS_NOTE,)

    pixels = Pixels(path, nifti.dtype, partial(nifti.pieces, shape))
    ceiling = int(np.iinfo(nifti.stored).max) if nifti.holds_integers else None
    storage = Storage(nifti.slope, nifti.intercept, ceiling)
    scale, scaling = _philips_scaling(nifti, sidecar)
    stem = _series_stem(path)
    return [
        Volume(
            format="NIfTI",
            pieces=(Piece(pixels, index, storage, scale),),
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
            fault=fault,
            direction=None if directions is None else directions[index],
            notes=notes,
        )
        for index, component in enumerate(_components(nifti, sidecar, count))
    ]


def sidecar_values(path: Path, sidecar: headers.Fields, keys: HeaderKeys) -> dict[str, np.ndarray]:
    """The one or several values that the sidecar gives for each setting, in the units of `keys.unit`."""
    stated: dict[str, Any] = {key: sidecar.get(key) for key in keys.settings}
    stated["RepetitionTime"] = _repetition_time(sidecar)
    bval = beside(path, ".bval")
    if bval.is_file():
        stated["DiffusionBValue"] = read_numbers(str(bval)).ravel().tolist()
    for key in stated.keys() & keys.tags.keys():
        stated[key] = headers.tagged_value(keys.tags[key], path, sidecar.get)

    values = {}
    for key, value in stated.items():
        if value in (None, "n/a", []):
            continue
        items = value if isinstance(value, list) else [value]
        numbers = np.array([headers.number(item) for item in items], float)
        if np.isnan(numbers).any():
            place = keys.tags.get(key, key)
            raise InputError(f"{place} in the sidecar of {path} must be a number or a list of numbers.")
        values[key] = np.round(numbers * factor("s", "ms"), _DECIMALS) if keys.in_seconds(key) else numbers
    return values


def sidecar_header(path: Path, sidecar: headers.Fields, keys: HeaderKeys, count: int) -> dict[str, np.ndarray]:
    """`count` values for each setting, and `count` diffusion directions if the file has them."""
    header = {}
    for key, numbers in sidecar_values(path, sidecar, keys).items():
        if len(numbers) not in (1, count):
            raise InputError(f"{path} has {count} measurements, but {len(numbers)} values of {key}. Give one for each.")
        header[key] = np.resize(numbers, count)
    if (directions := nifti_directions(path, sidecar, keys, count)) is not None:
        header[headers.DIRECTION] = directions
    return header


def _repetition_time(sidecar: headers.Fields) -> Any:
    """An inversion recovers over the time between preparations; a steady state is set by that between excitations."""
    names = ["RepetitionTimeExcitation", "RepetitionTime", "RepetitionTimePreparation"]
    inversion = sidecar.get("InversionTime")
    if isinstance(inversion, list) or headers.number(inversion):
        names.reverse()
    return next((sidecar[name] for name in names if sidecar.get(name) is not None), None)


def _series_stem(path: Path) -> str:
    """The part of the name that the files of one series share."""
    name = headers.COMPONENT_IN_NAME.sub("", path.name)
    name = _MEASUREMENT_IN_NAME.sub("", name)
    return beside(Path(name), "").name


def _components(nifti: Nifti, sidecar: headers.Fields, count: int) -> list[str]:
    """The component of each of the file's volumes.

    dcm2niix stacks a Philips inversion's corrected-real images with its magnitudes, as floats, under the sidecar of
    either. Only their signs tell them apart.
    """
    if nifti.dtype.kind == "c":
        return ["complex"] * count
    component = headers.component(sidecar, nifti.path.name)
    philips_inversion = headers.vendor(sidecar) == "Philips" and headers.number(sidecar.get("InversionTime"))
    may_be_stacked = component in ("magnitude", headers.CORRECTED_REAL) and count % 2 == 0 and not nifti.holds_integers
    if philips_inversion and may_be_stacked:
        signed = [bool((volume < 0).any()) for volume in nifti.pieces(nifti.shape[:3])]
        if sum(signed) == count / 2:
            return [headers.CORRECTED_REAL if negative else "magnitude" for negative in signed]
    return [component] * count


def _philips_scaling(nifti: Nifti, sidecar: headers.Fields) -> tuple[float, str | None]:
    """The factor that a Philips image still needs, and what was found. Other vendors' images need none.

    Converters have claimed floating-point scaling while writing display values, so the file's own slope decides.
    """
    scale = headers.philips_factor(sidecar)
    if scale is None:
        if headers.vendor(sidecar) == "Philips":
            return 1.0, "none; the sidecars give no Philips slopes, so series are taken to share a scale"
        return 1.0, None
    rescale = float(sidecar["PhilipsRescaleSlope"])
    if nifti.holds_integers and math.isclose(nifti.slope, rescale * scale, rel_tol=_SAME_SLOPE):
        return 1.0, "Philips floating-point values, as stored"
    if nifti.holds_integers and math.isclose(nifti.slope, rescale, rel_tol=_SAME_SLOPE):
        return scale, "Philips display values (the NIfTI slope is the rescale slope), corrected with the scale slope"
    if sidecar.get("UsePhilipsFloatNotDisplayScaling") == 0:
        return scale, "Philips display values (as the sidecar says), corrected with the scale slope"
    return 1.0, "Philips floating-point values, as the sidecar says; the NIfTI slope cannot confirm it"
