"""Writing a BIDS derivative: its description, and the maps of one series."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spinplan import __version__
from spinplan.base.errors import InputError
from spinplan.base.threads import in_parallel
from spinplan.base.units import factor
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.io.manifests import written_files
from spinplan.io.nifti import write_nifti
from spinplan.io.outputs import output_folder
from spinplan.io.results.maps import STATUS_SIDECAR
from spinplan.io.text import json_ready, write_json
from spinplan.study.companions import made_by_spinplan
from spinplan.study.conventions import BIDS_VERSION, MapName, output_stem
from spinplan.study.dataset import BidsSeries
from spinplan.study.folders import digest
from spinplan.study.records import SeriesRecord, Statistic, page_names, record_name

DESCRIPTION = "dataset_description.json"
_KIND = "batch-description"
_SPELLINGS = {"a.u.": "arbitrary", "": "1"}
#: The keys of a fit's summary that each sidecar repeats.
_PROVENANCE = (
    "settings",
    "excluded",
    "known",
    "sigma",
    "coils",
    "pooled",
    "noise_source",
    "voxels",
    "bounds",
    "first_step",
    "notes",
)
_README = """Parameter maps fitted by spinplan.

Each map's sidecar states its unit, its sources and how it was fitted. A desc-sd map is the standard error of the map
with the same suffix. The desc-status segmentation says why a voxel has no estimate; such a voxel is NaN in every map.
regions.csv holds the statistics of every region, and index.html shows every series, the failures and the outliers.
"""


def check_owner(output: Path) -> None:
    """Refuse a folder that is another program's dataset."""
    if (output / DESCRIPTION).exists() and not made_by_spinplan(output):
        raise InputError(f"{output} is a dataset that spinplan did not write. Give `output` another folder.")


def describe(output: Path, root: Path) -> None:
    """Make `output` a derivative. A description that is there already stays, with any authors that were added."""
    if (output / DESCRIPTION).exists():
        return
    # A path from outside the dataset would name the folders above it.
    link = "sourcedata/raw"
    if output.resolve().is_relative_to(root.resolve()):
        link = "../" * len(output.resolve().relative_to(root.resolve()).parts)
    description = {
        "Name": "spinplan parameter maps",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "spinplan", "Version": __version__}],
        "DatasetLinks": {"raw": link},
    }
    with output_folder(output, kind=_KIND) as staging:
        write_json(staging / DESCRIPTION, description)
        if set(output.glob("README*")) <= written_files(output, _KIND):
            (staging / "README").write_text(_README, encoding="utf-8")


class _DerivedImage(NamedTuple):
    """An image under its BIDS name, and what its values are multiplied by."""

    stem: str
    values: np.ndarray
    scale: float
    sidecar: Mapping[str, object]


def write_series(
    staging: Path, series: BidsSeries, maps: Maps, root: Path, fingerprint: str, *, numbered: bool, **how: Any
) -> SeriesRecord:
    """Write the maps of one series, their sidecars and its record. Only `numbered` regions keep their label.

    `how` holds the record's fields that tell how its model was chosen.
    """
    summary, names = maps.summary(), _map_names(maps, series)
    scales = {name: factor(maps.unit(name), named.unit) for name, named in names.items()}
    provenance = _provenance(series, maps, summary, root)
    status = output_stem(series.entities, series.folder.name, "dseg", "status")
    images = [_DerivedImage(status, maps.status, 1, {key: x for key, x in STATUS_SIDECAR.items() if key != "Units"})]
    for name, named in names.items():
        for values, mark, what in ((maps[name], "", name), (maps.sd[name], "sd", f"Standard error of {name}")):
            stem = output_stem(series.entities, series.folder.name, named.suffix, named.description, mark)
            sidecar = {"Description": what, "Units": _SPELLINGS.get(named.unit, named.unit)}
            images.append(_DerivedImage(stem, values, scales[name], sidecar))

    def write(index: int) -> None:
        stem, values, scale, sidecar = images[index]
        # Not even in the staging folder does part of an image bear a map's name.
        draft = staging / f"draft{index}.nii.gz"
        write_nifti(draft, values if scale == 1 else values * np.float32(scale), maps.affine)
        draft.rename(staging / f"{stem}.nii.gz")
        write_json(staging / f"{stem}.json", {**sidecar, **provenance})

    list(in_parallel(write, range(len(images))))
    codes = "".join(f"{int(code)}\t{code.label}\n" for code in Status)
    (staging / f"{status}.tsv").write_text(f"index\tname\n{codes}", encoding="utf-8", newline="\n")
    statistics = [
        Statistic(map=name, unit=maps.unit(name), scale=scales[name], written_unit=names[name].unit, **row)
        for name, rows in json_ready(summary["regions"]).items()
        if name in names
        for row in rows
    ]
    record = SeriesRecord(
        fingerprint=fingerprint,
        outputs={path.name: digest(path) for path in sorted(staging.iterdir())},
        unofficial=[named.suffix for named in names.values() if not named.standard],
        protocol=json_ready({key: summary[key] for key in ("settings", "known")}),
        statistics=statistics if numbered else [each.model_copy(update={"label": None}) for each in statistics],
        notes=list(maps.notes),
        **how,
    )
    write_json(staging / record_name(series), record.model_dump())
    return record


def write_page(staging: Path, series: BidsSeries, maps: Maps) -> None:
    """Write the report of one series, and its picture for the index."""
    # Matplotlib is slow to load, and a study without reports draws nothing.
    from spinplan.report import fit_page
    from spinplan.report.study import thumbnail

    page, picture = page_names(series)
    (staging / page).write_text(fit_page(maps, title=series.name), encoding="utf-8")
    (staging / picture).write_bytes(thumbnail(maps))


def _map_names(maps: Maps, series: BidsSeries) -> dict[str, MapName]:
    """The maps to write: all but the nuisances that are no target and that BIDS has no suffix for."""
    names = {name: MapName.of(name, maps.unit(name), series.folder.name) for name in maps}
    nuisances = {name for name, parameter in maps.scan.model.parameters.items() if parameter.nuisance}
    unwanted = nuisances - set(maps.targets)
    return {name: named for name, named in names.items() if named.standard or name not in unwanted}


def _provenance(series: BidsSeries, maps: Maps, summary: Mapping[str, object], root: Path) -> dict[str, object]:
    """Built from the fit alone: no field of a scanner's sidecar, which may name the patient, is copied."""
    model, files = maps.scan.model, [*series.images, *series.companions.values()]
    return {
        "SkullStripped": False,
        "Sources": [f"bids:raw:{path.relative_to(root).as_posix()}" for path in files if path.is_relative_to(root)],
        "EstimationAlgorithm": f"{maps.estimator} under {maps.noise.name} noise",
        **({"EstimationReference": model.reference} if model.reference else {}),
        "Software": f"spinplan {__version__}",
        "Model": model.name,
        "Fit": {"units": model.units, **{key: summary[key] for key in _PROVENANCE if key in summary}, **maps.facts},
    }
