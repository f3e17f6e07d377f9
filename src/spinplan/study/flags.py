"""Which series deserve a second look."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.stats import median_abs_deviation

from spinplan.base.text import number
from spinplan.study.records import SeriesRecord, Statistic

#: A region's median is an outlier this many robust standard deviations from the study's, among enough series.
OUTLYING, FEWEST_SERIES = 3.5, 4
#: The spread is taken to be at least this share of the median, or a few close results would flag all the others.
LEAST_SPREAD = 0.02

Flags = Iterator[tuple[str, str]]


def find_flags(records: Mapping[str, SeriesRecord]) -> dict[str, list[str]]:
    """The reasons for each series that has any."""
    flags = defaultdict(list)
    for name, reason in (*_outliers(records), *_odd_protocols(records)):
        flags[name].append(reason)
    return {name: flags[name] for name in records if name in flags}


def by_region(records: Mapping[str, SeriesRecord]) -> dict[tuple[str, str], dict[str, Statistic]]:
    """For each map and region, the statistics of each series."""
    groups: dict[tuple[str, str], dict[str, Statistic]] = defaultdict(dict)
    for name, record in records.items():
        for statistic in record.statistics:
            groups[statistic.map, statistic.name][name] = statistic
    return groups


def _outliers(records: Mapping[str, SeriesRecord]) -> Flags:
    for (parameter, region), group in by_region(records).items():
        usual_share = np.median([s.valid / s.voxels for s in group.values()])
        for name, s in group.items():
            if s.valid / s.voxels < 0.5 * usual_share or not s.valid:
                yield name, f"Few good voxels of {parameter} in region {region}: {s.valid:,} of {s.voxels:,}."
        medians = {name: s.median for name, s in group.items() if s.median is not None}
        if len(medians) < FEWEST_SERIES:
            continue
        centre = float(np.median(list(medians.values())))
        spread = max(median_abs_deviation(list(medians.values()), scale="normal"), LEAST_SPREAD * abs(centre))
        for name, median in medians.items():
            if abs(median - centre) > OUTLYING * spread:
                found, usual = (f"{number(value)} {group[name].unit}".rstrip() for value in (median, centre))
                yield name, f"Outlier: median {parameter} in region {region} is {found}; the study's is {usual}."


def _odd_protocols(records: Mapping[str, SeriesRecord]) -> Flags:
    for key, what in (("settings", "settings"), ("known", "known parameters")):
        # Headers round, so three digits decide.
        texts = {
            name: json.dumps(json.loads(json.dumps(record.protocol.get(key)), parse_float=lambda x: f"{float(x):.3g}"))
            for name, record in records.items()
        }
        for usual, _ in Counter(texts.values()).most_common(1):
            for name in (name for name, text in texts.items() if text != usual):
                yield name, f"Its {what} differ from the most common: " + texts[name].replace('"', "") + "."
