"""Which series deserve a second look."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import mode

import numpy as np
from scipy.stats import median_abs_deviation

from spinplan.base.text import number
from spinplan.study.records import SeriesRecord, Statistic

#: A region's median is an outlier this many robust standard deviations from the study's. Of a normal population,
#: one in 2,000 lies so far out.
OUTLYING = 3.5
#: Among fewer series, the spread is too poorly known to call any an outlier.
FEWEST_SERIES = 4
#: The spread is taken to be at least this share of the median, or a few close results would flag all the others.
LEAST_SPREAD = 0.02
#: A region has few good voxels below this part of the study's usual share. Its statistics may then be biased.
_FEW_GOOD = 0.5
#: Headers round their values, so protocols are compared by so many significant digits.
_DIGITS = 3

#: The name of a series, and a reason to look at it.
Flags = Iterator[tuple[str, str]]


def find_flags(records: Mapping[str, SeriesRecord]) -> dict[str, list[str]]:
    """The reasons, as sentences, for each series that has any. Both mappings go by the name of the series."""
    flags = defaultdict(list)
    for name, reason in (*_outliers(records), *_odd_protocols(records)):
        flags[name].append(reason)
    return {name: flags[name] for name in records if name in flags}


def by_region(records: Mapping[str, SeriesRecord]) -> dict[tuple[str, str], dict[str, Statistic]]:
    """For each pair of a map and a region, by their names, the statistics of each series that has it."""
    groups: dict[tuple[str, str], dict[str, Statistic]] = defaultdict(dict)
    for name, record in records.items():
        for statistic in record.statistics:
            groups[statistic.map, statistic.name][name] = statistic
    return groups


def _outliers(records: Mapping[str, SeriesRecord]) -> Flags:
    for (parameter, region), group in by_region(records).items():
        where = f"{parameter} in region {region}"
        yield from _few_good_voxels(group, where)
        yield from _outlying_medians(group, where)


def _few_good_voxels(group: Mapping[str, Statistic], where: str) -> Flags:
    shares = {name: statistic.valid / statistic.voxels for name, statistic in group.items()}
    usual = np.median(list(shares.values()))
    for name, statistic in group.items():
        if statistic.valid == 0 or shares[name] < _FEW_GOOD * usual:
            yield name, f"Few good voxels of {where}: {statistic.valid:,} of {statistic.voxels:,}."


def _outlying_medians(group: Mapping[str, Statistic], where: str) -> Flags:
    medians = {name: statistic.median for name, statistic in group.items() if statistic.median is not None}
    if len(medians) < FEWEST_SERIES:
        return
    values = list(medians.values())
    centre = float(np.median(values))
    spread = max(median_abs_deviation(values, scale="normal"), LEAST_SPREAD * abs(centre))
    for name, median in medians.items():
        if abs(median - centre) > OUTLYING * spread:
            found = f"{number(median)} {group[name].unit}".rstrip()
            usual = f"{number(centre)} {group[name].unit}".rstrip()
            yield name, f"Outlier: median {where} is {found}; the study's is {usual}."


def _odd_protocols(records: Mapping[str, SeriesRecord]) -> Flags:
    if not records:
        return
    for key, what in (("settings", "settings"), ("known", "known parameters")):
        texts = {name: rounded_text(record.protocol.get(key)) for name, record in records.items()}
        usual = mode(texts.values())
        for name, text in texts.items():
            if text != usual:
                yield name, f"Its {what} differ from the most common: {text}."


def rounded_text(values: object) -> str:
    """Anything that JSON holds, as text without quotation marks and with its real numbers rounded."""
    rounded = json.loads(json.dumps(values), parse_float=lambda text: f"{float(text):.{_DIGITS}g}")
    return json.dumps(rounded).replace('"', "")
