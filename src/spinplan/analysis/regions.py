"""The statistics of labelled regions as one flat table."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from spinplan.analysis.scores import RegionStatistics


class RegionRow(TypedDict):
    """One map under one label. The statistics are in the map's `unit`, over the `valid` of the region's `voxels`.

    `RegionStatistics` explains each.
    """

    map: str
    unit: str
    label: int
    name: str
    voxels: int
    valid: int
    mean: float
    sd: float
    median: float
    lower_quartile: float
    upper_quartile: float
    lost: float
    biased: bool
    mean_signal: float
    mean_signal_sd: float


def region_rows(statistics: Mapping[str, Sequence[RegionStatistics]], units: Mapping[str, str]) -> list[RegionRow]:
    """One row for each map and region."""
    return [
        RegionRow(
            map=name,
            unit=units[name],
            label=region.label,
            name=region.name,
            voxels=region.voxels,
            valid=region.valid,
            mean=region.mean,
            sd=region.sd,
            median=region.median,
            lower_quartile=region.quartiles[0],
            upper_quartile=region.quartiles[1],
            lost=region.lost,
            biased=region.biased,
            mean_signal=region.mean_signal,
            mean_signal_sd=region.mean_signal_sd,
        )
        for name, regions in statistics.items()
        for region in regions
    ]
