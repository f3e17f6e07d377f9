"""Finding the series of a BIDS dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError, choose
from spinplan.io.scanner.volumes import natural_key
from spinplan.io.tables.numbers import read_numbers
from spinplan.study.conventions import DATATYPES, SPIN_LOCK, Wanted, output_stem
from spinplan.study.names import IMAGES, File, Tree, merged, stem


@dataclass(frozen=True)
class BidsSeries:
    """The images of one experiment, and what goes with them.

    Attributes:
        folder: Where they are, from the dataset's root. The maps go to the same place in the derivative.
        images: Each image with the sidecars and b-value tables that it inherits, the most specific last.
        companions: Files by their role: "mask", "labels", "names", or a known parameter's name.
        fault: Why it cannot be fitted, where the names alone show that.
    """

    folder: Path
    entities: Mapping[str, str]
    suffix: str
    images: Mapping[Path, tuple[Path, ...]]
    companions: Mapping[str, Path] = field(default_factory=dict)
    companion_sidecars: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    fault: str | None = None

    @property
    def name(self) -> str:
        """Such as `sub-01_ses-2_run-1_MESE`."""
        return stem(self.entities, self.suffix)

    @property
    def subject(self) -> str:
        """Such as `sub-01`."""
        return self.folder.parts[0]

    @property
    def visit(self) -> str:
        """Such as `ses-2`, or nothing."""
        return "".join(self.folder.parts[1:-1])

    @property
    def files(self) -> list[Path]:
        """All that the dataset gives for this series."""
        metadata = [path for paths in (*self.images.values(), *self.companion_sidecars.values()) for path in paths]
        return list(dict.fromkeys([*self.images, *self.companions.values(), *metadata]))

    def sidecars(self) -> dict[Path, dict[str, Any]]:
        """The fields of each image, with those that it inherits."""
        fields = {}
        for image, paths in self.images.items():
            fields[image] = merged(path for path in paths if path.suffix != ".bval")
            if tables := [path for path in paths if path.suffix == ".bval"]:
                fields[image]["DiffusionBValue"] = read_numbers(str(tables[-1])).ravel().tolist()
        return fields


@dataclass(frozen=True)
class Study:
    """A dataset's series, and the subjects among all of its own that are to be fitted."""

    root: Path
    series: Sequence[BidsSeries]
    subjects: Sequence[str]
    chosen: Sequence[str]


def find_study(root: Path, wanted: Wanted, participants: Sequence[str] = ()) -> Study:
    """Look through every subject and visit. `participants` are labels, with or without `sub-`."""
    tree = Tree(root.absolute())
    subjects = {folder.name: folder for folder in _folders(tree.root, "sub-*")}
    if not subjects:
        cause = "has no sub-* folders" if tree.root.is_dir() else "is not a folder"
        raise InputError(f"{root} {cause}. Give the top folder of a BIDS dataset.")
    chosen = [choose(subjects, f"sub-{label.removeprefix('sub-')}", "participant").name for label in participants]
    found: list[BidsSeries] = []
    for subject in subjects.values():
        for folder in (visit / datatype for visit in (subject, *_folders(subject, "ses-*")) for datatype in DATATYPES):
            try:
                found += _distinct(list(_series_in(tree, folder, wanted)))
            except InputError as error:
                place = folder.relative_to(tree.root)
                found.append(BidsSeries(place, _named_by(place), folder.name, {}, fault=str(error)))
    if not any(not chosen or series.subject in chosen for series in found):
        marked = f", or with {SPIN_LOCK} in its sidecar," * (wanted.spin_lock and not wanted.chosen)
        raise InputError(
            f"Found no image named *_{' or *_'.join(wanted.suffixes)}.nii[.gz]{marked} in the anat and dwi folders of "
            f"{', '.join(chosen) or root}. If the images have another suffix, name it with --suffix."
        )
    return Study(tree.root, found, list(subjects), list(dict.fromkeys(chosen or subjects)))


def _folders(parent: Path, pattern: str) -> list[Path]:
    return sorted((path for path in parent.glob(pattern) if path.is_dir()), key=natural_key)


def _named_by(place: Path) -> dict[str, str]:
    return dict(part.split("-", 1) for part in place.parts[:-1])


def _series_in(tree: Tree, folder: Path, wanted: Wanted) -> Iterator[BidsSeries]:
    groups: dict[object, list[File]] = defaultdict(list)
    for file in tree.files(folder):
        if file.extension in IMAGES:
            groups[frozenset(wanted.series_entities(file.entities).items()), file.suffix].append(file)
    place = folder.relative_to(tree.root)
    for files in groups.values():
        if _is_wanted(tree, files, wanted):
            images = {file.path: tree.inherited(file, ".json") + tree.inherited(file, ".bval") for file in files}
            # The folder names the series, so that a misnamed file cannot pass for another subject's.
            own = wanted.series_entities(files[0].entities)
            entities = _named_by(place) | {key: value for key, value in own.items() if key not in ("sub", "ses")}
            yield BidsSeries(place, entities, files[0].suffix, images, fault=_fault(files, place))


def _is_wanted(tree: Tree, files: Sequence[File], wanted: Wanted) -> bool:
    named = files[0].suffix in wanted.suffixes
    if wanted.chosen or named == wanted.spin_lock:
        return named
    # One marked file decides for all, so that a file with a damaged sidecar fails its series and is not dropped.
    return any(_is_spin_lock(tree, file) for file in files) == wanted.spin_lock


def _is_spin_lock(tree: Tree, file: File) -> bool:
    with suppress(InputError):
        return "tsl" in file.entities or bool(merged(tree.inherited(file, ".json")).get(SPIN_LOCK))
    return False


def _fault(files: Sequence[File], place: Path) -> str | None:
    entities = files[0].entities
    if {key: entities[key] for key in ("sub", "ses") if key in entities} != _named_by(place):
        return f"The name of {files[0].path.name} does not agree with its folder, {place}. Rename one of them."
    name, copies = Counter(stem(file.entities, file.suffix) for file in files).most_common(1)[0]
    return f"There is both {name}.nii and {name}.nii.gz. Remove one." if copies > 1 else None


def _distinct(found: Sequence[BidsSeries]) -> list[BidsSeries]:
    """Series whose maps would have the same name, as when only their suffixes differ, are refused."""
    names = [output_stem(series.entities, series.folder.name, "") for series in found]
    clash = "Another series would give maps of the same name. Choose one with --suffix, or tell them apart with acq-."
    return [replace(s, fault=clash) if names.count(name) > 1 else s for s, name in zip(found, names, strict=True)]
