"""Writing a BIDS derivative: its description, and the maps of one series."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spinplan import __version__
from spinplan.base.errors import InputError
from spinplan.base.threads import in_parallel
from spinplan.base.units import factor
from spinplan.core.status import Status
from spinplan.io.nifti import write_nifti
from spinplan.io.outputs import json_ready, write_json, written_files
from spinplan.io.results.maps import STATUS_SIDECAR
from spinplan.study.conventions import BIDS_VERSION, MapName, output_stem
from spinplan.study.dataset import BidsSeries
from spinplan.study.folders import digest, publishing
from spinplan.study.job import Fitted
from spinplan.study.names import merged
from spinplan.study.records import SeriesRecord, Statistic, record_name

DESCRIPTION = "dataset_description.json"
_KIND = "batch-description"
_SPELLINGS = {"a.u.": "arbitrary", "": "1"}
_README = """Parameter maps fitted by spinplan.

Each map's sidecar states its unit, its sources and how it was fitted. A desc-sd map is the standard error of the map
with the same suffix. The desc-status segmentation says why a voxel has no estimate; such a voxel is NaN in every map.
regions.csv holds the statistics of every region, and index.html lists failures and outliers.
"""


def check_owner(output: Path) -> None:
    """Refuse a folder that is another program's dataset."""
    if (output / DESCRIPTION).exists():
        makers = merged([output / DESCRIPTION]).get("GeneratedBy")
        if not (isinstance(makers, list) and any(isinstance(m, dict) and m.get("Name") == "spinplan" for m in makers)):
            raise InputError(f"{output} is a dataset that spinplan did not write. Give -o another folder.")


def describe(output: Path, root: Path) -> None:
    """Make `output` a derivative. A description that is there already stays, with any authors that were added."""
    if (output / DESCRIPTION).exists():
        return
    # A path from outside the dataset would name the folders above it.
    inside = output.resolve().is_relative_to(root.resolve())
    link = "../" * len(output.resolve().relative_to(root.resolve()).parts) if inside else "sourcedata/raw"
    description = {
        "Name": "spinplan parameter maps",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "spinplan", "Version": __version__}],
        "DatasetLinks": {"raw": link},
    }
    with publishing(output, _KIND) as staging:
        write_json(staging / DESCRIPTION, description)
        if set(output.glob("README*")) <= written_files(output, _KIND):
            (staging / "README").write_text(_README, encoding="utf-8")


def write_series(staging: Path, series: BidsSeries, fitted: Fitted, root: Path, fingerprint: str) -> SeriesRecord:
    """Write the maps of one series, their sidecars and its record."""
    maps, summary = fitted.maps, fitted.maps.summary()
    names = {name: MapName.of(name, maps.unit(name), series.folder.name) for name in maps}
    nuisances = {name for name, parameter in maps.scan.model.parameters.items() if parameter.nuisance}
    names = {n: named for n, named in names.items() if named.standard or n in maps.targets or n not in nuisances}
    scales = {name: factor(maps.unit(name), named.unit) for name, named in names.items()}
    provenance = _provenance(series, fitted, summary, root)

    def images() -> Iterator[tuple[str, np.ndarray, float, Mapping[str, Any]]]:
        for name, named in names.items():
            for values, mark, what in ((maps[name], "", name), (maps.sd[name], "sd", f"Standard error of {name}")):
                stem = output_stem(series.entities, series.folder.name, named.suffix, named.description, mark)
                yield stem, values, scales[name], {"Description": what, "Units": _SPELLINGS.get(named.unit, named.unit)}
        yield status, maps.status, 1, {key: value for key, value in STATUS_SIDECAR.items() if key != "Units"}

    def write(numbered: tuple[int, tuple[str, np.ndarray, float, Mapping[str, Any]]]) -> None:
        number, (stem, values, scale, sidecar) = numbered
        # Not even in the staging folder does part of an image bear a map's name.
        draft = staging / f"draft{number}.nii.gz"
        write_nifti(draft, values if scale == 1 else values * np.float32(scale), fitted.affine)
        draft.rename(staging / f"{stem}.nii.gz")
        write_json(staging / f"{stem}.json", {**sidecar, **provenance})

    status = output_stem(series.entities, series.folder.name, "dseg", "status")
    list(in_parallel(write, enumerate(images())))
    codes = "".join(f"{int(code)}\t{code.label}\n" for code in Status)
    (staging / f"{status}.tsv").write_text(f"index\tname\n{codes}", encoding="utf-8", newline="\n")
    record = SeriesRecord(
        model=maps.scan.model.name,
        fingerprint=fingerprint,
        outputs={path.name: digest(path) for path in sorted(staging.iterdir())},
        unofficial=[named.suffix for named in names.values() if not named.standard],
        protocol=json_ready({key: summary[key] for key in ("settings", "known")}),
        statistics=[
            Statistic(map=name, unit=maps.unit(name), scale=scales[name], written_unit=names[name].unit, **row)
            for name, rows in json_ready(fitted.regions).items()
            for row in rows
        ],
        notes=list(fitted.notes),
    )
    write_json(staging / record_name(series), record.model_dump())
    return record


def _provenance(series: BidsSeries, fitted: Fitted, summary: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """Built from the fit alone: no field of a scanner's sidecar, which may name the patient, is copied."""
    model, files = fitted.maps.scan.model, [*series.images, *series.companions.values()]
    return {
        "SkullStripped": False,
        "Sources": [f"bids:raw:{path.relative_to(root).as_posix()}" for path in files if path.is_relative_to(root)],
        "EstimationAlgorithm": f"{summary['estimator']} under {summary['noise']} noise",
        **({"EstimationReference": model.reference} if model.reference else {}),
        "Software": f"spinplan {__version__}",
        "Model": model.name,
        "Fit": {
            "settings": summary["settings"],
            "units": {name: kind[name].unit for kind in (model.settings, model.parameters) for name in kind},
            **{key: summary[key] for key in ("known", "sigma", "noise_source", "voxels")},
            "bounds": fitted.maps.bounds,
            **{key: summary[key] for key in summary.keys() & {"first_step"}},
            **fitted.facts,
            "notes": fitted.notes,
        },
    }
