"""Which of an experiment's measurements to keep, in what order, and with what settings."""

from collections.abc import Sequence

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import counted
from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import (
    Measurement,
    Volume,
    all_volumes,
    distinct,
    leading_volumes,
    listed,
    most_varied,
    series_numbers,
)

#: Settings this close count as equal. Headers round, and a shortest echo time drifts a little with the flip angle.
_SAME_SETTING = 0.01
#: With fewer measurements than this, one that differs is no exception to a rule.
_FEWEST_WITH_AN_ODD_ONE = 4
#: Beyond one in this many, measurements that differ are part of the experiment, and no slip.
_ODD_AT_MOST_ONE_IN = 10


def drop_odd_ones(
    measurements: list[Measurement], keys: HeaderKeys, ignored: Sequence[str], notes: list[str]
) -> list[Measurement]:
    """Leave out the few measurements in which a value that the model does not use differs; refuse if there are many."""
    for key in headers.SETTINGS:
        values = _values(measurements, key)
        stands_for_a_used_key = any(np.array_equal(values, _values(measurements, used)) for used in keys.used)
        if key in keys.used or stands_for_a_used_key:
            continue
        usual, odd = _usual_and_odd(values)
        if not odd:
            continue
        varied = f"{key} varies ({keys.quantity(key, listed(distinct(leading_volumes(measurements), key)))})"
        lacks_spin_lock = keys.main == "SpinLockTime" and np.isnan(_values(measurements, "SpinLockTime")).all()
        if key in ignored:
            notes.append(f"{varied}. It was ignored on request.")
        elif key == "EchoTime" and lacks_spin_lock:
            notes.append(f"{varied}. It was not taken for the spin-lock time, which some sequences store there.")
        elif len(values) < _FEWEST_WITH_AN_ODD_ONE or len(odd) > max(1, len(values) // _ODD_AT_MOST_ONE_IN):
            raise InputError(
                f"{varied}, as in {measurements[odd[0]][0].name}, but the model does not use it. "
                "Check the model, or choose with `series` the series in which it is constant. "
                f'If it does not change the signal, give `ignore=["{key}"]`.'
            )
        else:
            notes += [_left_out(measurements[index][0], key, usual, keys) for index in odd]
            measurements = [measurement for index, measurement in enumerate(measurements) if index not in odd]
    return measurements


def _usual_and_odd(values: np.ndarray) -> tuple[float, list[int]]:
    """The commonest value, and the indices of the others. NaN is neither."""
    close = np.isclose(values, values[:, None], rtol=_SAME_SETTING, atol=0)
    usual = close.sum(axis=1).argmax()
    return values[usual], np.flatnonzero(~close[usual] & ~np.isnan(values)).tolist()


def _left_out(volume: Volume, key: str, usual: float, keys: HeaderKeys) -> str:
    which = "the measurement"
    if volume.number is not None:
        which += f" of series {volume.number}"
    if keys.main in volume.values:
        which += f" at {keys.main} {volume.values[keys.main]:g}"
    unit = keys.unit(key)
    return f"Left out {which}: its {key} is {volume.values[key]:g} {unit}, and the others' is {usual:g} {unit}."


def drop_trace_images(measurements: list[Measurement], notes: list[str]) -> list[Measurement]:
    """Leave out the mean over directions that a scanner adds to the diffusion images that it was computed from.

    It has their b-value and no direction. Where the directions were not saved, it is the measurement, and stays.
    """

    def shell(volume: Volume) -> tuple[str, float]:
        return volume.series, volume.values.get("DiffusionBValue", 0)

    def has_direction(volume: Volume) -> bool:
        return volume.direction is not None and bool(volume.direction.any())

    directed = {shell(volume) for volume in leading_volumes(measurements) if has_direction(volume)}
    kept = []
    for measurement in measurements:
        volume = measurement[0]
        weighted = volume.values.get("DiffusionBValue", 0) > 0
        if has_direction(volume) or not weighted or shell(volume) not in directed:
            kept.append(measurement)
    if traces := len(measurements) - len(kept):
        notes.append(f"Left out {counted(traces, 'trace image')}: a mean over the directions is derived, not measured.")
    return kept


def put_in_order(
    measurements: list[Measurement], keys: HeaderKeys, one_by_one: bool, scheduled: bool, notes: list[str]
) -> list[Measurement]:
    """The measurements sorted by the main key, unless their order is the user's own.

    It is the user's within one NIfTI file, and where files are listed `one_by_one` and `scheduled` values go with them.
    """
    volumes = leading_volumes(measurements)
    numbers = series_numbers(all_volumes(measurements))
    if len(numbers) > 1:
        notes.append(f"Joined series {listed(sorted(numbers))}.")
    in_one_nifti = volumes[0].format == "NIfTI" and len({volume.path for volume in volumes}) == 1
    if in_one_nifti or (one_by_one and scheduled):
        return measurements

    key = keys.main or most_varied(volumes)
    if all(key in volume.values for volume in volumes) and len(distinct(volumes, key)) > 1:
        values = sorted(volume.values[key] for volume in volumes)
        notes.append(f"Sorted by {key}: {keys.quantity(key, listed(values))}.")
        return sorted(measurements, key=lambda measurement: measurement[0].values[key])
    if not one_by_one and len(measurements) > 1:
        rule = _order_in_words(volumes, several_series=len(numbers) > 1)
        notes.append(f"The headers give no varying {key}, so the measurements are in the order of {rule}.")
    return measurements


def _order_in_words(volumes: Sequence[Volume], several_series: bool) -> str:
    if several_series:
        return f"series number ({listed(series_numbers(volumes))})"
    if volumes[0].format == "NIfTI":
        return "file name (2 before 10)"
    instances = [volume.fields.get("InstanceNumber", 0) for volume in volumes]
    return "instance number" if instances == sorted(instances) else "acquisition, which is not that of instance number"


def collect_header(measurements: Sequence[Measurement], keys: HeaderKeys) -> dict[str, np.ndarray]:
    """The K values of each setting that all the measurements have."""
    header = {}
    for key in keys.settings:
        values = _values(measurements, key)
        missing = np.flatnonzero(np.isnan(values))
        if missing.size and key in keys.tags:
            first = measurements[int(missing[0])][0]
            raise InputError(f"{keys.tags[key]!r} gives no number for {key} in {first.name}.")
        if key == "DiffusionBValue" and missing.size < len(values) and measurements[0][0].format == "DICOM":
            values[missing] = 0  # GE and Toshiba write no b-value for an image without diffusion weighting.
        # Scanners write zero for a setting that the sequence does not have.
        zero_is_meant = key in keys.tags or (key == "FlipAngle" and key in keys.used)
        if not np.isnan(values).any() and (values.any() or zero_is_meant):
            header[key] = values
    return header


def _values(measurements: Sequence[Measurement], key: str) -> np.ndarray:
    """The key's value in each measurement, or NaN."""
    return np.array([volume.values.get(key, np.nan) for volume in leading_volumes(measurements)])
