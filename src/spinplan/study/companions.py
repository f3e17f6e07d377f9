"""The masks, labels and field maps that go with each series, in the dataset itself or in its derivatives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import joined
from spinplan.base.units import convertible
from spinplan.io.images import read_image
from spinplan.study.conventions import DATATYPES, FIELD_MAPS, IDENTIFYING, MAP_SUFFIXES, TEMPLATE_SPACES
from spinplan.study.dataset import BidsSeries, Study
from spinplan.study.names import File, Tree, merged

#: The suffix of the images that have each role.
_REGIONS = {"mask": "mask", "labels": "dseg"}
#: A transmit field is near 1 as a ratio and near 100 in percent, so 10 lies far from both.
_LEAST_PERCENT = 10
#: This quantile of a field map lies in tissue even if much of it is background, and is not a stray value.
_TISSUE_QUANTILE = 0.9


def with_regions(study: Study, folder: Path | None, given: Collection[str]) -> Study:
    """Add to each series its "mask" and its "labels", with the table of their "names".

    Args:
        study: The series.
        folder: A derivative that must hold them for every series, if it does for any. Without it they come from
            `derivatives/masks` or from beside the images; a role that no series has there, from any other derivative.
        given: The roles that the user has filled in another way.
    """
    tree = Tree(_regions_folder(study, folder))
    offered = [role for role in _REGIONS if _offers(tree, study, role)]
    if folder and not offered:
        raise InputError(f"{folder} holds no sub-*/anat/*_mask.nii[.gz] or *_dseg.nii[.gz] for these subjects.")
    for role in _REGIONS:
        if role in given:
            continue
        if role in offered:
            study = _each(study, partial(_with_region, tree, role, required=folder is not None))
        elif folder is None:
            others = [other for other in _derivatives(study.root) if _offers(other, study, role)]
            if others:
                study = _each(study, partial(_with_derived_region, others, role))
    return study


def with_field_maps(study: Study, parameters: Collection[str]) -> Study:
    """Add to each series the map of each of these `parameters` that BIDS has a suffix for.

    It comes from the visit's `fmap` folder in the dataset itself, or else from that in a derivative.
    """
    raw = Tree(study.root)
    for name in FIELD_MAPS:
        if name in parameters:
            study = _each(study, partial(_with_field_map, raw, _derivatives(study.root), name))
    return study


def field_map_unit(series: BidsSeries, name: str) -> str:
    """The unit, percent or ratio, of the map of the parameter `name` that goes with a series.

    The sidecar's `Units` decides. BIDS calls the unit arbitrary, so most often the values must tell.
    """
    stated = merged(series.companion_sidecars[name]).get("Units")
    if stated and convertible(stated, "ratio"):
        return str(stated)
    values = read_image(series.companions[name]).data.real
    values = values[values > 0]
    if values.size and np.quantile(values, _TISSUE_QUANTILE) > _LEAST_PERCENT:
        return "percent"
    return "ratio"


def made_by_spinplan(folder: Path) -> bool:
    """Whether the description of the dataset in `folder` names spinplan as a maker. It must have a description."""
    makers = merged([folder / "dataset_description.json"]).get("GeneratedBy")
    if not isinstance(makers, list):
        return False
    return any(isinstance(maker, dict) and maker.get("Name") == "spinplan" for maker in makers)


def _derivatives(root: Path) -> list[Tree]:
    """Those of other programs. spinplan's own hold results, such as the status of each voxel as a `dseg`."""
    trees = []
    for folder in sorted(root.glob("derivatives/[!.]*/")):
        with suppress(InputError):  # A folder of masks often has no description.
            if made_by_spinplan(folder):
                continue
        trees.append(Tree(folder))
    return trees


def _regions_folder(study: Study, folder: Path | None) -> Path:
    if folder:
        return folder.absolute()
    usual = study.root / "derivatives" / "masks"
    return usual if usual.is_dir() else study.root


def _offers(tree: Tree, study: Study, role: str) -> bool:
    """Whether a dataset holds an image with this role for any subject that has a series."""
    for series in study.series:
        with suppress(InputError):  # One unreadable folder fails its own series later, and no other.
            if _region_images(tree, series, role):
                return True
    return False


def _region_images(tree: Tree, series: BidsSeries, role: str) -> list[File]:
    """The images with this role in the folders of a series' visit and of its subject."""
    folders = []
    for place in dict.fromkeys([tree.root / series.folder.parent, tree.root / series.subject]):
        folders += [place, *(place / datatype for datatype in DATATYPES)]
    return _in_own_space(series, tree.images(folders, _REGIONS[role]))


def _in_own_space(series: BidsSeries, files: Sequence[File]) -> list[File]:
    """`files` without those that were moved onto a template, whose positions are no longer the subject's."""
    own = series.entities.get("space", "")
    kept = []
    for file in files:
        space = file.entities.get("space", own)
        if space == own or not space.startswith(TEMPLATE_SPACES):
            kept.append(file)
    return kept


def _with_region(tree: Tree, role: str, series: BidsSeries, *, required: bool) -> BidsSeries:
    found = _closest(series, _region_images(tree, series, role), IDENTIFYING)
    if len(found) > 1:
        raise _tie([file.path.name for file in found], f"`{role}`")
    if found:
        return _region_added(series, tree, role, found[0])
    if required:
        raise InputError(f"{tree.root} has no *_{_REGIONS[role]}.nii[.gz] for it. Add one, or give `{role}` a pattern.")
    return series.noted(f"No *_{_REGIONS[role]} image goes with it, though others have one.")


def _with_derived_region(derivatives: Sequence[Tree], role: str, series: BidsSeries) -> BidsSeries:
    """Nobody asked for these images, so one is used only if it is the sole candidate, and a doubt fails nothing."""
    found = []
    for tree in derivatives:
        # An image of the whole subject was drawn in one visit, and need not fit the position of another.
        visit = tree.root / series.folder.parent
        of_visit = [file for file in _region_images(tree, series, role) if file.path.is_relative_to(visit)]
        found += [(tree, file) for file in _closest(series, of_visit, IDENTIFYING)]
    suffix = _REGIONS[role]
    if not found:
        return series.noted(f"The derivatives hold *_{suffix} images, but none of its own visit goes with it.")
    places = joined(dict.fromkeys(f"derivatives/{tree.root.name}" for tree, _ in found))
    if len(found) > 1:
        doubt = f"Several *_{suffix} images in {places} go with it, so none is used. Choose with `masks` or `{role}`."
        return series.noted(doubt)
    tree, file = found[0]
    return _region_added(series, tree, role, file).noted(f"Its *_{suffix} image is from {places}.")


def _region_added(series: BidsSeries, tree: Tree, role: str, image: File) -> BidsSeries:
    companions = {**series.companions, role: image.path}
    if role == "labels" and (tables := tree.inherited(image, ".tsv")):
        companions["names"] = tables[-1]
    return replace(series, companions=companions)


def _with_field_map(raw: Tree, derivatives: Sequence[Tree], name: str, series: BidsSeries) -> BidsSeries:
    for trees in ([raw], derivatives):
        sidecars = _field_maps(trees, series, FIELD_MAPS[name])
        if len(sidecars) > 1:
            raise _tie([_from_root(path, raw.root) for path in sidecars], f'`known["{name}"]`')
        if sidecars:
            (path,) = sidecars
            return replace(
                series,
                companions={**series.companions, name: path},
                companion_sidecars={**series.companion_sidecars, name: sidecars[path]},
            )
    return series.noted(f"No {FIELD_MAPS[name]} goes with it, so {name} is nominal.")


def _field_maps(trees: Sequence[Tree], series: BidsSeries, suffix: str) -> dict[Path, tuple[Path, ...]]:
    """The field maps in these datasets that suit a series best, each with its sidecars.

    One that is intended for its images comes first, then one for a map of such images, then one for no file at all.
    """
    sidecars = {}
    for_images, for_maps, for_any = [], [], []
    for tree in trees:
        for file in _in_own_space(series, tree.images([tree.root / series.folder.parent / "fmap"], suffix)):
            sidecars[file.path] = tree.inherited(file, ".json")
            targets = _intended_for(merged(sidecars[file.path]))
            if not targets:
                for_any.append(file)
            elif any(image.name in targets for image in series.images):
                for_images.append(file)
            elif any(_is_map_of(series, target) for target in targets):
                for_maps.append(file)
    candidates = for_images or for_maps or for_any
    # A field map's `acq` names its own method, and its `run` counts field maps. So only a choice goes by `run`.
    if len(candidates) > 1 and "run" in series.entities:
        candidates = _closest(series, candidates, {"run"})
    return {file.path: sidecars[file.path] for file in candidates}


def _intended_for(sidecar: Mapping[str, object]) -> list[str]:
    """The names of the files in `IntendedFor`, which holds one path or BIDS address, or a list of them."""
    listed = sidecar.get("IntendedFor") or []
    addresses = listed if isinstance(listed, list) else [listed]
    return [PureWindowsPath(str(address)).name for address in addresses]  # It takes either slash as a separator.


def _is_map_of(series: BidsSeries, name: str) -> bool:
    """Whether a file could be a map of this series. The `TB1map` in BIDS's own example is intended for the `T1map`."""
    file = File.parse(Path(name))
    if file is None or file.suffix not in MAP_SUFFIXES:
        return False
    return bool(_closest(series, [file], IDENTIFYING))


def _each(study: Study, add: Callable[[BidsSeries], BidsSeries]) -> Study:
    """The study with `add` applied to every sound series. An error becomes the fault of that series alone."""

    def attempt(series: BidsSeries) -> BidsSeries:
        if series.fault:
            return series
        try:
            return add(series)
        except InputError as error:
            return series.failed(str(error))

    return replace(study, series=[attempt(series) for series in study.series])


def _closest(series: BidsSeries, files: Sequence[File], keys: Collection[str]) -> list[File]:
    """The files that name the most of the series' entities and contradict none, of those in `keys`."""
    by_shared: dict[int, list[File]] = {}
    for file in files:
        named = {(key, value) for key, value in file.entities.items() if key in keys}
        if named <= series.entities.items():
            by_shared.setdefault(len(named), []).append(file)
    return by_shared[max(by_shared)] if by_shared else []


def _from_root(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def _tie(names: Sequence[str], argument: str) -> InputError:
    return InputError(f"{joined(names)} all go with it. Choose with {argument} and a pattern that has {{subject}}.")
