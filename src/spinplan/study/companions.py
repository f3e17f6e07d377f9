"""Finding the mask, the labels and the field maps that go with each series."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.units import convertible
from spinplan.io.images import read_image
from spinplan.study.conventions import DATATYPES, FIELD_MAPS, IDENTIFYING
from spinplan.study.dataset import BidsSeries, Study
from spinplan.study.names import File, Tree, merged

_REGIONS = {"mask": "mask", "labels": "dseg"}


def with_regions(study: Study, folder: Path | None, given: Collection[str]) -> Study:
    """Add the masks and labels in `folder`, in `derivatives/masks`, or beside the images, for roles not `given`."""
    usual = study.root / "derivatives" / "masks"
    tree = Tree(folder.absolute() if folder else usual if usual.is_dir() else study.root)

    def candidates(series: BidsSeries, suffix: str) -> list[File]:
        places = dict.fromkeys([tree.root / series.folder.parent, tree.root / series.subject])
        return tree.images([place / below for place in places for below in ("", *DATATYPES)], suffix)

    def add(series: BidsSeries, role: str) -> BidsSeries:
        suffix = _REGIONS[role]
        found = _closest(series, candidates(series, suffix), IDENTIFYING, f"--{role}")
        if found is None and folder:
            raise InputError(f"{tree.root} has no *_{suffix}.nii[.gz] for it. Add one, or give --{role} a pattern.")
        if found is None:
            return replace(series, notes=(*series.notes, f"No *_{suffix} image goes with it, though others have one."))
        tables = tree.inherited(found, ".tsv") if role == "labels" else ()
        names = {"names": tables[-1]} if tables else {}
        return replace(series, companions={**series.companions, role: found.path, **names})

    offered = []
    for role, suffix in _REGIONS.items():
        if any(_holds(candidates, series, suffix) for series in study.series):
            offered.append(role)
            study = study if role in given else _each(study, add, role)
    if folder and not offered:
        raise InputError(f"{folder} holds no sub-*/anat/*_mask.nii[.gz] or *_dseg.nii[.gz] for these subjects.")
    return study


def with_field_maps(study: Study, parameters: Collection[str]) -> Study:
    """Add the map in `fmap` of each of these parameters that BIDS has a suffix for."""
    tree = Tree(study.root)

    def add(series: BidsSeries, name: str) -> BidsSeries:
        maps = tree.images([tree.root / series.folder.parent / "fmap"], FIELD_MAPS[name])
        targets = [merged(tree.inherited(file, ".json")).get("IntendedFor") for file in maps]
        meant = [
            f for f, listed in zip(maps, targets, strict=True) if any(p.name in str(listed) for p in series.images)
        ]
        free = [file for file, listed in zip(maps, targets, strict=True) if not listed]
        # A field map's `acq` names its own method, and its `run` counts field maps.
        agreeing = {"run"} if len(meant or free) > 1 and "run" in series.entities else set()
        if found := _closest(series, meant or free, agreeing, f"--known {name}"):
            return replace(
                series,
                companions={**series.companions, name: found.path},
                companion_sidecars={**series.companion_sidecars, name: tree.inherited(found, ".json")},
            )
        return replace(series, notes=(*series.notes, f"No {FIELD_MAPS[name]} goes with it, so {name} is nominal."))

    for name in FIELD_MAPS.keys() & set(parameters):
        study = _each(study, add, name)
    return study


def field_map_unit(series: BidsSeries, name: str) -> str:
    """Percent or ratio, as the sidecar says. BIDS calls the unit arbitrary, so most often the values must tell."""
    stated = merged(series.companion_sidecars[name]).get("Units")
    if stated and convertible(stated, "ratio"):
        return str(stated)
    values = read_image(series.companions[name]).data.real
    values = values[values > 0]
    return "percent" if values.size and np.quantile(values, 0.9) > 10 else "ratio"


def _holds(candidates: Callable[[BidsSeries, str], list[File]], series: BidsSeries, suffix: str) -> bool:
    try:
        return bool(candidates(series, suffix))
    except InputError:  # One unreadable folder fails its own series later, and no other.
        return False


def _each(study: Study, add: Callable[[BidsSeries, str], BidsSeries], what: str) -> Study:
    def attempt(series: BidsSeries) -> BidsSeries:
        try:
            return series if series.fault else add(series, what)
        except InputError as error:
            return replace(series, fault=str(error))

    return replace(study, series=[attempt(series) for series in study.series])


def _closest(series: BidsSeries, files: Sequence[File], keys: Collection[str], option: str) -> File | None:
    """The file that names the most of the series' entities and contradicts none, of those in `keys`."""
    named = [({(key, value) for key, value in file.entities.items() if key in keys}, file) for file in files]
    fitting = [(len(entities), file) for entities, file in named if entities <= series.entities.items()]
    best = [file for score, file in fitting if score == max(score for score, _ in fitting)]
    if len(best) > 1:
        names = " and ".join(file.path.name for file in best)
        raise InputError(f"{names} all go with it. Choose with {option} and a pattern that has {{subject}}.")
    return best[0] if best else None
