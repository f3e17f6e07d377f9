"""The record of a fitted series, by which a later run knows that its maps are current."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from spinplan import __version__
from spinplan.base.errors import InputError
from spinplan.fitting.refining import Decision
from spinplan.io.text import read_json
from spinplan.study.dataset import BidsSeries
from spinplan.study.folders import digest
from spinplan.study.job import SeriesJob

REPORT_SUFFIX = "report"
_ENDING = ".record.json"
_FOLDERS = re.compile(r"(?<![\w.°²])(?:[A-Za-z]:|~|\.\.?)?(?:[/\\][^/\\\s]+)+[/\\]")


class Statistic(BaseModel):
    """One map in one region, in the model's unit. `scale` turns that into the unit of the written map."""

    map: str
    unit: str
    scale: float
    written_unit: str
    label: int | None
    name: str
    voxels: int
    valid: int
    mean: float | None
    sd: float | None
    median: float | None
    quartiles: tuple[float | None, float | None]
    biased: bool = False
    mean_signal: float | None = None
    mean_signal_sd: float | None = None


class SeriesRecord(BaseModel):
    """`outputs` holds the digest of each file, and `unofficial` the suffixes among them that BIDS lacks.

    `model` is the one that was named. Series with the same `played` share a protocol. `own_decision` is what this
    series alone calls for, and `decision` what its maps were fitted under.
    """

    model: str
    fingerprint: str
    outputs: dict[str, str]
    unofficial: list[str]
    protocol: dict[str, Any]
    statistics: list[Statistic]
    notes: list[str]
    played: str = ""
    own_decision: Decision = Decision()
    decision: Decision = Decision()


def record_name(series: BidsSeries) -> str:
    """Hidden, which keeps it out of a BIDS tool's way."""
    return f".{series.name}{_ENDING}"


def page_names(series: BidsSeries) -> tuple[str, str]:
    """The files of a series' report and of its thumbnail."""
    return f"{series.name}_{REPORT_SUFFIX}.html", f"{series.name}_{REPORT_SUFFIX}.png"


def recorded(output: Path) -> dict[Path, str]:
    """Every record in a derivative, with the name of its series."""
    paths = [path for pattern in ("sub-*/*", "sub-*/ses-*/*") for path in output.glob(f"{pattern}/.*{_ENDING}")]
    return {path: path.name[1:].removesuffix(_ENDING) for path in sorted(paths)}


def load_record(path: Path) -> SeriesRecord | None:
    """A record, or None if it is missing or damaged."""
    try:
        return SeriesRecord.model_validate(read_json(path))
    except InputError, ValidationError:
        return None


def fingerprint(series: BidsSeries, job: SeriesJob) -> str:
    """A digest of all that decides the maps. It goes by content, so copying or moving a study changes nothing."""
    contents = [[path.name, digest(path)] for path in (*series.files, *job.files(series))]
    return hashlib.sha256(json.dumps([__version__, job.choices(series), contents], sort_keys=True).encode()).hexdigest()


def current_record(series: BidsSeries, job: SeriesJob, output: Path, report: bool) -> SeriesRecord | None:
    """The series' record, if its inputs, options and outputs are all as they were, and it has any `report` wanted."""
    folder = output / series.folder
    record = None if series.fault else load_record(folder / record_name(series))
    if record is None or (report and not record.outputs.keys() >= set(page_names(series))):
        return None
    try:
        is_current = record.fingerprint == fingerprint(series, job)
        is_current = is_current and all(digest(folder / name) == was for name, was in record.outputs.items())
    except InputError:  # A file is gone.
        return None
    return record if is_current else None


def without_folders(text: str, *roots: Path) -> str:
    """A message to keep. Folders are left off its paths, since they are often named for patients."""
    for root in sorted(roots, key=lambda root: -len(str(root))):
        text = text.replace(f"{root}/", "")
    return _FOLDERS.sub("", text)
