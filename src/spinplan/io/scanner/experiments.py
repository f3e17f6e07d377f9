"""Which series belong together, and which of a folder's experiments is meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from spinplan.base.errors import InputError
from spinplan.io.arrays import shape_text
from spinplan.io.images import same_grid
from spinplan.io.scanner import headers
from spinplan.io.scanner.volumes import Volume, distinct, listed, series_numbers

Group = list[Volume]


def split_series(volumes: Sequence[Volume]) -> list[Group]:
    """The volumes by series. Maps, and other reconstructions of the same scan, stand apart."""
    groups = defaultdict(list)
    for volume in volumes:
        groups[volume.series, volume.is_map, "DERIVED" in headers.filters(volume.fields)].append(volume)
    return list(groups.values())


def summarise(group: Group) -> dict[str, Any]:
    """One series, as `list_series` gives it."""
    first = group[0]
    return {
        "series": first.number,
        "description": first.title,
        "format": first.format,
        "vendor": headers.vendor(first.fields),
        "shape": list(first.shape),
        "measurements": _measurements(group),
        "components": sorted({volume.component for volume in group}),
        "derived": first.is_map,
        "header": {key: values for key in headers.SETTINGS if (values := distinct(group, key))},
        "files": len({piece.pixels.path for volume in group for piece in volume.pieces}),
    }


def select_series(volumes: Sequence[Volume], choices: Sequence[str], key: str | None) -> Group:
    """The volumes that numbers (5), ranges (5-8), lists of these (5,7-8) or descriptions name."""
    chosen: set[Volume] = set()
    for choice in map(str, choices):
        numeric = re.fullmatch(r"[0-9]+([-:][0-9]+)?(, ?[0-9]+([-:][0-9]+)?)*", choice)
        for part in choice.split(",") if numeric else [choice]:
            matches = [volume for volume in volumes if volume.title.lower() == part.lower()]
            if numeric:
                ends = [float(end) for end in re.split("[-:]", part)]
                matches = [v for v in volumes if v.number is not None and ends[0] <= v.number <= ends[-1]] or matches
            else:
                matches = matches or [volume for volume in volumes if part.lower() in volume.title.lower()]
            if not matches:
                listing = _listing(split_series(volumes), key)
                raise InputError(f'`series="{part}"` matches nothing. There are:{listing}')
            chosen.update(matches)
    group = [volume for volume in volumes if volume in chosen]
    if len({volume.study for volume in group}) > 1 and len(_candidates(group, key)) > 1:
        raise InputError(f"`series` matches scans of several studies. Give one study's folder.{_listing([group], key)}")
    return group


def drop_maps(volumes: Sequence[Volume], notes: list[str]) -> Group:
    """The volumes without the maps and pictures that were computed from them."""
    original = {volume.series for volume in volumes if "DERIVED" not in headers.filters(volume.fields)}
    maps = {v for v in volumes if v.is_map or (v.series in original and "DERIVED" in headers.filters(v.fields))}
    if len(maps) == len(volumes):
        raise InputError(f"{volumes[0].name} is a derived map, not a measurement. Give the images that it came from.")
    if maps:
        notes.append(f"Left out {_amount([volume for volume in volumes if volume in maps])}: derived, not measured.")
    return [volume for volume in volumes if volume not in maps]


def choose_experiment(volumes: Group, key: str | None, count: int | None, notes: list[str]) -> Group:
    """The one experiment among a folder's volumes in which `key` can vary."""
    candidates = _candidates(volumes, key)
    if len(candidates) > 1:
        raise InputError(f"Several series could be meant. Choose with `series`:{_listing(candidates, key)}")
    chosen = set(candidates[0] if candidates else volumes)
    group = [volume for volume in volumes if volume in chosen]
    series = _with_components(group)
    times_measured = Counter(value for one in series for value in distinct(one, key))
    # Such as before and after contrast: taken as repeats, they would give a map of neither.
    if sum(times > 1 for times in times_measured.values()) > 1 and count != _measurements(group):
        raise InputError(
            "The experiment seems to have been run more than once. "
            f"Choose one run with `series`, or name all the series if they are repeats:{_listing(series, key)}"
        )
    if others := [volume for volume in volumes if volume not in chosen]:
        notes.append(f"Left out {_amount(others)}: not part of this experiment.")
    return group


def _candidates(volumes: Sequence[Volume], key: str | None) -> list[Group]:
    whole: list[Group] = []
    joined: list[Group] = []
    for series in _with_components(volumes):
        values = distinct(series, key)
        if len(values) > 1 or (not values and _measurements(series) > 1):
            whole.append(series)
        elif group := next((group for group in joined if _continues(group[0], series[0], key)), None):
            group += series
        else:
            joined.append(series)
    several = [group for group in whole + joined if _measurements(group) > 1]
    varying = [group for group in several if len(distinct(group, key)) > 1]
    return varying or [group for group in several if not distinct(group, key)] or several


def _with_components(volumes: Sequence[Volume]) -> list[Group]:
    """The series, each with the later ones that hold its phase, real or imaginary part."""
    groups: list[Group] = []
    for series in split_series(volumes):
        parts = {volume.component for volume in series}
        for group in reversed(groups):
            if (
                parts.isdisjoint(volume.component for volume in group)
                and group[0].study == series[0].study
                and _protocol(group[0]) & _protocol(series[0]) >= _sequence(series[0])
                and all(set(distinct(series, key)) <= set(distinct(group, key)) for key in series[0].values)
                and (_same_place(group[0], series[0]) or _stem(group[0]) == _stem(series[0]))
            ):
                group += series
                break
        else:
            groups.append(series)
    return groups


def _continues(first: Volume, other: Volume, key: str | None) -> bool:
    """Whether two series of one measurement each are steps of one experiment.

    Where only their names agree they are joined too, so that a step on another grid is refused and not dropped.
    """
    if (first.study, _protocol(first)) != (other.study, _protocol(other)):
        return False
    valued = [key in volume.values for volume in (first, other)]
    return _stem(first) == _stem(other) or (all(valued) and _same_place(first, other))


def _sequence(volume: Volume) -> frozenset[str]:
    return frozenset(headers.words(volume.fields.get("ScanningSequence"))) - {"IR"}


def _protocol(volume: Volume) -> frozenset[str]:
    return _sequence(volume) | headers.filters(volume.fields)


def _stem(volume: Volume) -> str:
    return re.sub(r"[\W\d_]+", "", volume.title.lower())


def _same_place(first: Volume, other: Volume) -> bool:
    return first.shape == other.shape and same_grid(first.shape, first.affine, other.affine)


def _measurements(group: Group) -> int:
    return max(Counter(volume.component for volume in group).values())


def _amount(volumes: Sequence[Volume]) -> str:
    numbers = series_numbers(volumes)
    return f"{len(volumes)} image{'s' * (len(volumes) > 1)}" + (f" of series {listed(numbers)}" if numbers else "")


def _listing(groups: Sequence[Group], key: str | None) -> str:
    lines = []
    for group in groups:
        name = ",".join(map(str, series_numbers(group))) or "-"
        values = f", {key} {listed(distinct(group, key), 8)}" if distinct(group, key) else ""
        size = f"{_measurements(group)} of {shape_text(group[0].shape)}"
        lines.append(f"\n  {name}  {group[0].title!r}: {size}{values}, in {group[0].path.parent}")
    return "".join(lines)
