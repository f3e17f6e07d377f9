"""A series put together from its pixels and from what the headers of its volumes say."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spinplan.io.nifti import beside
from spinplan.io.scanner import headers
from spinplan.io.scanner.array_series import apparent_components
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.request import Series
from spinplan.io.scanner.sequence import is_called_spin_lock, sequence_words
from spinplan.io.scanner.volumes import Volume, series_numbers

_GAUSS_PER_TESLA = 10_000
#: No magnet for imaging is this strong, so a larger number is in gauss, as old scanners wrote it.
_MOST_TESLA = 100
#: A larger flip angle in a spin-echo train is no excitation.
_LARGEST_EXCITATION = 90


def described_series(
    data: np.ndarray,
    saturated: np.ndarray | None,
    affine: np.ndarray | None,
    header: dict[str, np.ndarray],
    volumes: Sequence[Volume],
    keys: HeaderKeys,
    notes: Sequence[str],
) -> Series:
    """The series of `data` (..., K), which was read from `volumes` and has the settings in `header`."""
    scalings = list(dict.fromkeys(volume.scaling for volume in volumes if volume.scaling and volume.takes_scaling))
    sequence = sequence_words(volumes)
    constants = {key: np.full(data.shape[-1], value) for key, value in _constants(volumes, sequence).items()}
    inferred = [note for volume in volumes for note in volume.notes]
    return Series(
        data=data,
        affine=affine,
        header=header | {key: values for key, values in constants.items() if key not in header},
        notes=(*inferred, *notes, *(f"Scaling: {scaling}." for scaling in scalings)),
        files=_files(volumes),
        description={
            "format": volumes[0].format,
            "vendor": headers.vendor(volumes[0].fields),
            "series": series_numbers(volumes),
            "components": _components(volumes, data),
            "scaling": "; ".join(scalings) or None,
            "sequence": sequence,
        },
        saturated=saturated,
        hints=_hints(volumes, header, keys),
    )


def _files(volumes: Sequence[Volume]) -> tuple[Path, ...]:
    images = list(dict.fromkeys(path for volume in volumes for path in volume.paths))
    if volumes[0].format != "NIfTI":
        return tuple(images)
    companions = [beside(path, suffix) for path in images for suffix in (".json", ".bval", ".bvec")]
    return (*images, *(path for path in companions if path.exists()))


def _components(volumes: Sequence[Volume], data: np.ndarray) -> list[str]:
    components = list(dict.fromkeys(volume.component for volume in volumes))
    if components == ["magnitude"]:  # Which is also what an image with no mark is called.
        return apparent_components(data)
    return ["real"] if components == [headers.CORRECTED_REAL] else components


def _constants(volumes: Sequence[Volume], sequence: Sequence[str]) -> dict[str, float]:
    """The facts of `headers.CONSTANTS` that the first volume's header gives."""
    first = volumes[0]
    constants = {}
    if strength := headers.number(first.fields.get("MagneticFieldStrength")):
        constants["MagneticFieldStrength"] = strength / _GAUSS_PER_TESLA if strength > _MOST_TESLA else strength
    flip = first.values.get("FlipAngle", 0)
    if refocusing := headers.number(first.fields.get("RefocusingFlipAngle")):
        constants["RefocusingFlipAngle"] = refocusing
    elif "echo-train" in sequence and flip > _LARGEST_EXCITATION:  # As Siemens writes it.
        constants["RefocusingFlipAngle"] = flip
    return constants


def _hints(volumes: Sequence[Volume], header: dict[str, np.ndarray], keys: HeaderKeys) -> dict[str, str]:
    """A series that calls itself T1rho, and in which only the echo time varies, has its spin-lock times there."""
    missing = "SpinLockTime" in keys.used and "SpinLockTime" not in header
    varying = [key for key in headers.SETTINGS if key in header and np.ptp(header[key]) > 0]
    if missing and varying == ["EchoTime"] and is_called_spin_lock(volumes[0]):
        return {"SpinLockTime": "EchoTime"}
    return {}
