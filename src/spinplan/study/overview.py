"""The files that describe the whole study: the table of regions, the index page and the summary."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spinplan import __version__
from spinplan.base.errors import InputError
from spinplan.base.progress import quoted_command
from spinplan.base.text import Block, TextTable, number
from spinplan.io.manifests import written_files
from spinplan.io.outputs import output_folder
from spinplan.io.text import write_csv, write_json
from spinplan.study.dataset import BidsSeries
from spinplan.study.flags import by_region, find_flags
from spinplan.study.records import REPORT_SUFFIX, SeriesRecord, page_names

KIND = "batch"
_FILES = ("regions.csv", "index.html", "summary.json")
_IGNORED = ".bidsignore"
_COLUMNS = (
    "subject visit series map unit label name voxels valid mean sd median lower_quartile upper_quartile flagged "
    "lost biased mean_signal mean_signal_sd"
)


@dataclass(frozen=True)
class Overview:
    """The state of a study after a run.

    Attributes:
        model: The name of the model.
        series: All that the dataset has for it.
        records: For each series with current maps, by its name, their statistics, protocol and notes.
        failures: For each that failed, the cause.
        fitted: The names of those that this run fitted.
        notes: What a reader should know of the study as a whole.
    """

    model: str
    series: Sequence[BidsSeries]
    records: Mapping[str, SeriesRecord]
    failures: Mapping[str, str]
    fitted: Sequence[str]
    notes: Sequence[str]

    @cached_property
    def flags(self) -> dict[str, list[str]]:
        """The reasons to look at a series again."""
        return find_flags(self.records)

    def current(self) -> list[tuple[BidsSeries, SeriesRecord]]:
        """Each series that has current maps, with its record."""
        return [(series, self.records[series.name]) for series in self.series if series.name in self.records]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "model": self.model,
            "fitted": list(self.fitted),
            "up_to_date": sorted(self.records.keys() - set(self.fitted)),
            "failed": dict(self.failures),
            "flagged": self.flags,
            "notes": list(self.notes),
        }

    def blocks(self) -> list[Block]:
        """The counts, the flags and the spread of each region, for the terminal and the page alike."""
        spread = []
        for (parameter, region), group in by_region(self.records).items():
            if medians := [each.median for each in group.values() if each.median is not None]:
                low, middle, high = map(number, np.quantile(medians, [0, 0.5, 1]))
                unit = next(iter(group.values())).unit
                spread.append([parameter, region, str(len(medians)), f"{middle} {unit}", f"{low} to {high}"])
        counts = (
            f"{self.model}: {len(self.fitted)} series fitted, {len(self.records) - len(self.fitted)} up to date, "
            f"{len(self.failures)} failed, {len(self.flags)} flagged."
        )
        reasons = [[name, reason] for name, each in self.flags.items() for reason in each]
        tables = [
            TextTable("Flagged", ["series", "reason"], reasons),
            TextTable("Region medians over the study", ["map", "region", "series", "median", "range"], spread),
        ]
        return [counts, *(table for table in tables if table.rows)]


def check_overview(output: Path) -> None:
    """Refuse, before any long work, a folder in which another program's file has one of these names."""
    for path in {output / name for name in _FILES} - written_files(output, KIND):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and spinplan batch did not write it. Give `output` another folder.")


def write_overview(output: Path, overview: Overview, report: bool) -> None:
    """Write the table and the summary, and with `report` the page."""
    suffixes = sorted({suffix for record in overview.records.values() for suffix in record.unofficial})
    if any(set(page_names(series)) & record.outputs.keys() for series, record in overview.current()):
        suffixes.append(REPORT_SUFFIX)
    ignored = [*(f"/{name}" for name in _FILES), *(f"*_{suffix}.*" for suffix in suffixes)]
    with output_folder(output, kind=KIND) as staging:
        write_csv(staging / "regions.csv", _COLUMNS.split(), _rows(overview))
        write_json(staging / "summary.json", overview.summary())
        if output / _IGNORED in written_files(output, KIND) or not os.path.lexists(output / _IGNORED):
            (staging / _IGNORED).write_text("\n".join(ignored) + "\n", encoding="utf-8")
        if report:
            (staging / "index.html").write_text(_page(overview, output), encoding="utf-8")


def _rows(overview: Overview) -> Iterator[list[object]]:
    for series, record in overview.current():
        flagged = "yes" if series.name in overview.flags else "no"
        for region in record.statistics:
            whose = [series.subject, series.visit, series.name]
            what = [region.map, region.written_unit, region.label, region.name, region.voxels, region.valid]
            of_voxels = _scaled(region.scale, region.mean, region.sd, region.median, *region.quartiles)
            loss = [1 - region.valid / region.voxels, region.biased]
            of_mean_signal = _scaled(region.scale, region.mean_signal, region.mean_signal_sd)
            yield [*whose, *what, *of_voxels, flagged, *loss, *of_mean_signal]


def _scaled(scale: float, *figures: float | None) -> list[np.float32 | None]:
    return [None if figure is None else np.float32(figure * scale) for figure in figures]


def _page(overview: Overview, output: Path) -> str:
    from spinplan.report.study import SeriesLink, study_page  # Matplotlib is slow to load.

    links = []
    for series, _ in overview.current():
        page, picture = (series.folder / name for name in page_names(series))
        remark = "flagged" if series.name in overview.flags else ""
        links.append(SeriesLink(series.name, page.as_posix(), (output / picture).read_bytes(), remark))
    command = quoted_command()
    counts, *tables = overview.blocks()
    figures = []
    for name, record in overview.records.items():
        mark = "flagged" if name in overview.flags else ""
        for region in record.statistics:
            good, median = f"{region.valid:,} of {region.voxels:,}", f"{number(region.median)} {region.unit}"
            figures.append([name, region.map, region.name, good, median, number(region.sd), mark])
    noted: dict[str, list[str]] = {}
    for name, record in overview.records.items():
        for note in record.notes:
            noted.setdefault(note, []).append(name)
    everyone = list(overview.records)
    notes = [[note, "all" if names == everyone else ", ".join(names)] for note, names in noted.items()]
    blocks = [
        TextTable("Failed", ["series", "cause"], list(overview.failures.items())),
        *tables,
        TextTable("Each series", ["series", "map", "region", "good voxels", "median", "SD", ""], figures),
        TextTable("Notes", ["note", "series"], notes),
        f"Made by spinplan {__version__}" + (f": {command}" if command else "."),
    ]
    blocks = [block for block in blocks if isinstance(block, str) or block.rows]
    return study_page(str(counts), overview.notes, links, blocks)
