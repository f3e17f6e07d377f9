"""Which series belong together, and which of a folder's experiments is meant."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from spinplan.base.errors import InputError
from spinplan.base.text import counted
from spinplan.io.arrays import shape_text
from spinplan.io.scanner import headers
from spinplan.io.scanner.request import Request
from spinplan.io.scanner.volumes import Volume, distinct, grouped, is_number_list, listed, numbered, series_numbers

#: The volumes of one series or one experiment.
Group = list[Volume]

#: The most values of a setting that fit on a line of a listing.
_MOST_LISTED = 8


def split_series(volumes: Sequence[Volume]) -> list[Group]:
    """The volumes by series. Maps, and other reconstructions of the same scan, stand apart."""
    return grouped(volumes, lambda volume: (volume.series, volume.is_map, _is_derived(volume)))


def summarise(group: Group) -> dict[str, Any]:
    """One series, as `list_series` gives it."""
    first = group[0]
    return {
        "series": first.number,
        "description": first.title,
        "format": first.format,
        "vendor": headers.vendor(first.fields),
        "shape": list(first.shape),
        "measurements": _count_measurements(group),
        "components": sorted({volume.component for volume in group}),
        "derived": first.is_map,
        "header": {key: values for key in headers.SETTINGS if (values := distinct(group, key))},
        "files": len({path for volume in group for path in volume.paths}),
    }


def select_series(volumes: Sequence[Volume], choices: Sequence[str], key: str) -> Group:
    """The volumes that numbers (5), ranges (5-8), lists of these (5,7-8) or descriptions name."""
    chosen: set[Volume] = set()
    for choice in map(str, choices):
        parts = choice.split(",") if is_number_list(choice) else [choice]
        for part in parts:
            matches = _matching(volumes, part.strip() if len(parts) > 1 else part)
            if not matches:
                listing = _listing(split_series(volumes), key)
                raise InputError(f'`series="{part}"` matches nothing. There are:{listing}')
            chosen.update(matches)
    group = [volume for volume in volumes if volume in chosen]
    if len({volume.study for volume in group}) > 1 and len(_candidates(group, key)) > 1:
        raise InputError(f"`series` matches scans of several studies. Give one study's folder.{_listing([group], key)}")
    return group


def _matching(volumes: Sequence[Volume], choice: str) -> Group:
    """The volumes with this series number or range; else with this description; else with it in their description."""
    titled = [volume for volume in volumes if volume.title.lower() == choice.lower()]
    if is_number_list(choice):
        return numbered(volumes, choice) or titled
    return titled or [volume for volume in volumes if choice.lower() in volume.title.lower()]


def drop_maps(volumes: Sequence[Volume], notes: list[str]) -> Group:
    """The volumes without the maps and pictures that were computed from them."""
    with_originals = {volume.series for volume in volumes if not _is_derived(volume)}
    measured, computed = [], []
    for volume in volumes:
        if volume.is_map or (_is_derived(volume) and volume.series in with_originals):
            computed.append(volume)
        else:
            measured.append(volume)
    if not measured:
        raise InputError(f"{volumes[0].name} is a derived map, not a measurement. Give the images that it came from.")
    if computed:
        notes.append(f"Left out {_amount(computed)}: derived, not measured.")
    return measured


def choose_experiment(volumes: Group, key: str, request: Request, notes: list[str]) -> Group:
    """The one experiment among a folder's volumes in which `key` can vary."""
    candidates = _candidates(volumes, key)
    if len(candidates) > 1:
        raise InputError(f"Several series could be meant. Choose with `series`:{_listing(candidates, key)}")
    chosen = set(candidates[0] if candidates else volumes)
    experiment = [volume for volume in volumes if volume in chosen]
    others = [volume for volume in volumes if volume not in chosen]

    all_series = _with_components(experiment)
    times_measured = Counter(value for series in all_series for value in distinct(series, key))
    once = 2 if request.paired else 1
    repeated = [value for value, times in times_measured.items() if times > once]
    # Such as before and after contrast: taken as repeats, they would give a map of neither.
    if len(repeated) > 1 and request.count != _count_measurements(experiment):
        raise InputError(
            "The experiment seems to have been run more than once. "
            f"Choose one run with `series`, or name all the series if they are repeats:{_listing(all_series, key)}"
        )
    if others:
        notes.append(f"Left out {_amount(others)}: not part of this experiment.")
    return experiment


def _candidates(volumes: Sequence[Volume], key: str) -> list[Group]:
    """The experiments that could be meant: those in which `key` varies, else those without it, else any."""
    whole: list[Group] = []
    stepwise: list[Group] = []
    for series in _with_components(volumes):
        values = distinct(series, key)
        if len(values) > 1 or (not values and _count_measurements(series) > 1):
            whole.append(series)
        elif earlier_steps := next((steps for steps in stepwise if _continues(steps[0], series[0], key)), None):
            earlier_steps.extend(series)
        else:
            stepwise.append(series)
    experiments = [group for group in whole + stepwise if _count_measurements(group) > 1]
    varying = [group for group in experiments if len(distinct(group, key)) > 1]
    without_key = [group for group in experiments if not distinct(group, key)]
    return varying or without_key or experiments


def _with_components(volumes: Sequence[Volume]) -> list[Group]:
    """The series, each with the later ones that hold its phase, real or imaginary part."""
    groups: list[Group] = []
    for series in split_series(volumes):
        if earlier := next((group for group in reversed(groups) if _completes(group, series)), None):
            earlier.extend(series)
        else:
            groups.append(series)
    return groups


def _completes(group: Group, series: Group) -> bool:
    """Whether `series` holds other components of the measurements in `group`."""
    first, other = group[0], series[0]
    components = {volume.component for volume in group}
    if first.study != other.study or any(volume.component in components for volume in series):
        return False
    # A phase image may lack its magnitude's filters, so only the sequence must agree.
    same_sequence = _sequence(other) <= _protocol(first)
    settings = {key for volume in series for key in volume.values}
    same_settings = all(set(distinct(series, key)) <= set(distinct(group, key)) for key in settings)
    return same_sequence and same_settings and (_may_share_grid(first, other) or _stem(first) == _stem(other))


def _continues(first: Volume, other: Volume, key: str) -> bool:
    """Whether two series of one measurement each are steps of one experiment.

    Where only their names agree they are joined too, so that a step on another grid is refused and not dropped.
    """
    if first.study != other.study or _protocol(first) != _protocol(other):
        return False
    both_have_key = key in first.values and key in other.values
    return _stem(first) == _stem(other) or (both_have_key and _may_share_grid(first, other))


def _may_share_grid(first: Volume, other: Volume) -> bool:
    """A series whose geometry could not be read may lie anywhere. If it is a step, it too must not be dropped."""
    return not first.shape or not other.shape or first.shares_grid(other)


def _is_derived(volume: Volume) -> bool:
    return "DERIVED" in headers.filters(volume.fields)


def _sequence(volume: Volume) -> frozenset[str]:
    """The codes of the sequence, but for IR, because an inversion recovery may have a step without the inversion."""
    return frozenset(headers.words(volume.fields.get("ScanningSequence"))) - {"IR"}


def _protocol(volume: Volume) -> frozenset[str]:
    return _sequence(volume) | headers.filters(volume.fields)


def _stem(volume: Volume) -> str:
    """The letters of the description, which steps such as "TI 50" and "TI 400" share."""
    return re.sub(r"[\W\d_]+", "", volume.title.lower())


def _count_measurements(group: Group) -> int:
    return max(Counter(volume.component for volume in group).values())


def _amount(volumes: Sequence[Volume]) -> str:
    images = counted(len(volumes), "image")
    numbers = series_numbers(volumes)
    return f"{images} of series {listed(numbers)}" if numbers else images


def _listing(groups: Sequence[Group], key: str) -> str:
    """One indented line for each group, each after a line end."""
    lines = []
    for group in groups:
        first = group[0]
        numbers = ",".join(map(str, series_numbers(group))) or "-"
        facts = [f"{_count_measurements(group)} of {shape_text(first.shape)}" if first.shape else "unreadable"]
        if values := distinct(group, key):
            facts.append(f"{key} {listed(values, _MOST_LISTED)}")
        lines.append(f"\n  {numbers}  {first.title!r}: {', '.join(facts)}, in {first.path.parent}")
    return "".join(lines)
