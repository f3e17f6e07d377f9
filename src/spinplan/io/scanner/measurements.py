"""An experiment's volumes paired into measurements, and checked to be comparable."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.arrays import shape_text
from spinplan.io.images import same_grid
from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Volume, distinct, listed

#: One volume, or the two that make a complex one.
Measurement = tuple[Volume, ...]

# Real and imaginary parts come first because scanners interpolate phase images across their wraps.
_RECIPES = (("complex",), ("real", "imaginary"), ("magnitude", "phase"), ("magnitude",), ("real",))


def pair_components(volumes: Sequence[Volume], notes: list[str]) -> list[Measurement]:
    """The measurements, in the volumes' order, from the best set of components that all of them have."""
    parts: dict[object, dict[str, Volume]] = defaultdict(dict)
    repeats: Counter[object] = Counter()
    for volume in volumes:
        values = frozenset(volume.values.items())
        repeats[values, volume.component] += 1
        parts[values, repeats[values, volume.component]][volume.component] = volume
    for recipe in _RECIPES:
        if all(part in found for found in parts.values() for part in recipe):
            unused = {volume.component for volume in volumes} - set(recipe)
            if len(recipe) == 2:
                notes.append(f"Made complex images from the {recipe[0]} and {recipe[1]} images.")
            elif unused:
                notes.append(f"Used the {recipe[0]} images: the {' and '.join(sorted(unused))} images are no full set.")
            return [tuple(found[part] for part in recipe) for found in parts.values()]
    lone = next(iter(next(found for found in parts.values() if "magnitude" not in found).values()))
    raise InputError(
        f"{lone.name} is a {lone.component} image, and the image that goes with it is missing. "
        "Give magnitude, magnitude and phase, or real and imaginary images for every measurement."
    )


def check_grid(volumes: Sequence[Volume]) -> None:
    """Refuse volumes that do not all lie on one grid, and name one that differs from most."""

    def agree(first: Volume, other: Volume) -> bool:
        return first.shape == other.shape and same_grid(first.shape, first.affine, other.affine)

    usual = volumes[0] if 2 * sum(agree(volumes[0], other) for other in volumes) >= len(volumes) else volumes[-1]
    for odd in volumes:
        if not agree(usual, odd):
            cause = f"is {shape_text(odd.shape)}, not {shape_text(usual.shape)} like"
            raise InputError(
                f"{odd.name} {cause if odd.shape != usual.shape else 'lies in another position than'} {usual.name}. "
                "Check for missing files, choose matching series with `series`, or resample to one grid."
            )


def check_gain(volumes: Sequence[Volume]) -> None:
    """Refuse series whose signals are on different scales that the headers cannot undo."""
    signals = [volume for volume in volumes if volume.component != "phase"]
    known = [volume for volume in signals if volume.fields.get("ReceiverGain")]
    usual = Counter(str(volume.fields["ReceiverGain"]) for volume in known).most_common(1)
    same = [volume for volume in known if str(volume.fields["ReceiverGain"]) == usual[0][0]]
    if len(same) < len(known):
        odd = next(volume for volume in known if volume not in same)
        raise InputError(
            f"The receiver gain of {odd.name} differs from that of {same[0].name}, and the header does not say by "
            "how much the signal changes. Leave it out with `series`, or scan again with the gain held fixed."
        )
    philips = [volume for volume in signals if headers.vendor(volume.fields) == "Philips"]
    unscaled = [volume for volume in philips if headers.philips_factor(volume.fields) is None]
    several_dicom = signals[0].format == "DICOM" and len({volume.series for volume in signals}) > 1
    if unscaled and (several_dicom or len(unscaled) < len(philips)):
        raise InputError(
            f"{unscaled[0].name} lacks the Philips scale slope (2005,100E), without which its signal cannot be "
            "compared with the others'. Export it again with private tags kept."
        )


def drop_odd_ones(
    measurements: list[Measurement], keys: Sequence[str], ignored: Sequence[str], notes: list[str]
) -> list[Measurement]:
    """Leave out the few measurements in which a value that the model does not use differs; refuse if there are many."""
    for key, unit in headers.SETTINGS.items():
        values = _values(measurements, key)
        if key in keys or np.isnan(values).all():
            continue
        # Headers round, and a shortest echo time drifts a little with the flip angle.
        close = np.isclose(values, values[:, None], rtol=0.01, atol=0)
        usual = close.sum(axis=1).argmax()
        odd = np.flatnonzero(~close[usual] & ~np.isnan(values))
        if not odd.size or any(np.array_equal(values, _values(measurements, used)) for used in keys):
            continue
        varied = f"{key} varies ({listed(distinct([first for first, *_ in measurements], key))} {unit})"
        if key in ignored:
            notes.append(f"{varied}. It was ignored on request.")
            continue
        if (key, keys[0]) == ("EchoTime", "SpinLockTime") and np.isnan(_values(measurements, keys[0])).all():
            notes.append(f"{varied}. It was not taken for the spin-lock time, which some sequences store there.")
            continue
        if len(values) < 4 or len(odd) > max(1, len(values) // 10):
            raise InputError(
                f"{varied}, as in {measurements[odd[0]][0].name}, but the model does not use it. "
                "Check the model, or choose with `series` the series in which it is constant. "
                f'If it does not change the signal, give `ignore=["{key}"]`.'
            )
        for volume in (measurements[index][0] for index in odd):
            series = "" if volume.number is None else f" of series {volume.number}"
            main = f" at {keys[0]} {volume.values[keys[0]]:g}" if keys[0] in volume.values else ""
            notes.append(
                f"Left out the measurement{series}{main}: its {key} is {volume.values[key]:g} {unit}, "
                f"and the others' is {values[usual]:g} {unit}."
            )
        measurements = [measurement for index, measurement in enumerate(measurements) if index not in odd]
    return measurements


def collect_directions(measurements: Sequence[Measurement]) -> np.ndarray | None:
    """The diffusion directions (K, 3), zero where there is no weighting; None unless every weighted image has one."""
    directions = np.zeros((len(measurements), 3))
    for index, (volume, *_) in enumerate(measurements):
        weighted = volume.values.get("DiffusionBValue", 0) > 0
        if volume.direction is None:
            if weighted:
                return None
        elif weighted or volume.format == "NIfTI":
            directions[index] = volume.direction
    return directions if directions.any() else None


def collect_header(measurements: Sequence[Measurement], keys: HeaderKeys) -> dict[str, np.ndarray]:
    """The values of each key that all the measurements have."""
    header, tags = {}, keys.tags
    for key in keys.settings:
        values = _values(measurements, key)
        missing = np.flatnonzero(np.isnan(values))
        if missing.size and key in tags:
            raise InputError(f"{tags[key]!r} gives no number for {key} in {measurements[missing[0]][0].name}.")
        if key == "DiffusionBValue" and 0 < missing.size < len(values) and measurements[0][0].format == "DICOM":
            values[missing] = 0  # GE writes no b-value for an image without diffusion weighting.
        # Scanners write zero for a setting that the sequence does not have.
        if not np.isnan(values).any() and (values.any() or key in tags or (key == "FlipAngle" and key in keys.used)):
            header[key] = values
    return header


def _values(measurements: Sequence[Measurement], key: str) -> np.ndarray:
    return np.array([first.values.get(key, np.nan) for first, *_ in measurements])
