"""Finding the series of a BIDS dataset."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError, choose
from spinplan.io.scanner.volumes import natural_key
from spinplan.io.tables.numbers import read_numbers
from spinplan.study.conventions import DATATYPES, SPIN_LOCK, Wanted, output_stem
from spinplan.study.names import IMAGES, File, Tree, merged, stem
from spinplan.study.sequences import contradiction


@dataclass(frozen=True)
class BidsSeries:
    """The images of one experiment, and what goes with them.

    Attributes:
        folder: Where they are, from the dataset's root. The maps go to the same place in the derivative.
        entities: Those that all of its files share, such as `sub` and `run`.
        suffix: That of its files.
        images: Each image with the sidecars and b-value tables that it inherits, the most specific last.
        companions: Files by their role: "mask", "labels", "names", or a known parameter's name.
        companion_sidecars: The sidecars of each known parameter's map, the most specific last.
        notes: What a reader of its maps should know.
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
        """The folder of the person who was scanned, such as `sub-01`."""
        return self.folder.parts[0]

    @property
    def visit(self) -> str:
        """Such as `ses-2`, or nothing."""
        return "".join(self.folder.parts[1:-1])

    @property
    def files(self) -> list[Path]:
        """All that the dataset gives for this series."""
        paths = [*self.images, *self.companions.values()]
        for metadata in (*self.images.values(), *self.companion_sidecars.values()):
            paths += metadata
        return list(dict.fromkeys(paths))

    def noted(self, note: str) -> BidsSeries:
        """This series with one more note. Results store it, so it names options as the command does."""
        return replace(self, notes=(*self.notes, as_options(note)))

    def failed(self, fault: str) -> BidsSeries:
        """This series with a fault, spelled as a note is."""
        return replace(self, fault=as_options(fault))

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
    """What a dataset holds for one model.

    Attributes:
        root: The dataset's top folder, as an absolute path.
        series: Those of all subjects, chosen or not.
        subjects: Every person in the dataset, as in `sub-01`.
        chosen: The subjects whose series are to be fitted.
        notes: Which series of the chosen subjects were passed over, and why.
    """

    root: Path
    series: Sequence[BidsSeries]
    subjects: Sequence[str]
    chosen: Sequence[str]
    notes: Sequence[str] = ()


def find_study(root: Path, wanted: Wanted, participants: Sequence[str] = ()) -> Study:
    """Look through every subject and visit for the `wanted` images. No image is read.

    Args:
        root: The dataset's top folder.
        wanted: What to look for.
        participants: The labels of the subjects to fit, with or without `sub-`. Without any, all are chosen.

    Raises:
        InputError: If none of the chosen subjects has a series that suits the model.
    """
    tree = Tree(root.absolute())
    subjects = {folder.name: folder for folder in _folders(tree.root, "sub-*")}
    if not subjects:
        problem = "has no sub-* folders" if tree.root.is_dir() else "is not a folder"
        raise InputError(f"{root} {problem}. Give the top folder of a BIDS dataset.")
    named = [choose(subjects, f"sub-{label.removeprefix('sub-')}", "participant").name for label in participants]
    chosen = list(dict.fromkeys(named or subjects))

    found: list[BidsSeries] = []
    passed_over = []
    for subject in subjects.values():
        for series in _series_of(tree, subject, wanted):
            cause = _unsuited(series, wanted)
            if cause is None:
                found.append(series)
            elif wanted.chosen:
                found.append(series.noted(f"It is fitted because `suffixes` names it, though {cause}."))
            elif series.subject in chosen:
                passed_over.append(f"{series.name} is passed over: {cause}.")

    if not any(series.subject in chosen for series in found):
        if passed_over:
            raise InputError(
                f"No series suits the model. {passed_over[0]} If its sidecar is wrong, name its suffix with `suffixes`."
            )
        raise _none_found(wanted, ", ".join(named) or str(root))
    return Study(tree.root, _distinct(found), list(subjects), chosen, passed_over)


def _none_found(wanted: Wanted, place: str) -> InputError:
    sought = f"named *_{' or *_'.join(wanted.suffixes)}.nii[.gz]"
    if wanted.spin_lock and not wanted.chosen:
        sought += f", or with {SPIN_LOCK} in its sidecar,"
    return InputError(
        f"Found no image {sought} in the anat and dwi folders of {place}. "
        "If the images have another suffix, name it with `suffixes`."
    )


def _folders(parent: Path, pattern: str) -> list[Path]:
    return sorted((path for path in parent.glob(pattern) if path.is_dir()), key=natural_key)


def _named_by(place: Path) -> dict[str, str]:
    """The subject and the visit that a folder such as `sub-01/ses-2/anat` stands for."""
    return dict(part.split("-", 1) for part in place.parts[:-1])


def _series_of(tree: Tree, subject: Path, wanted: Wanted) -> list[BidsSeries]:
    """The series in a subject's folder. A folder that cannot be read stands for one series with that fault."""
    found = []
    for visit in (subject, *_folders(subject, "ses-*")):
        for datatype in DATATYPES:
            place = (visit / datatype).relative_to(tree.root)
            try:
                found += _series_in(tree, place, wanted)
            except InputError as error:
                found.append(BidsSeries(place, _named_by(place), datatype, images={}).failed(str(error)))
    return found


def _series_in(tree: Tree, place: Path, wanted: Wanted) -> list[BidsSeries]:
    groups: dict[tuple[frozenset[tuple[str, str]], str], list[File]] = defaultdict(list)
    for file in tree.files(tree.root / place):
        if file.extension in IMAGES:
            shared = frozenset(wanted.series_entities(file.entities).items())
            groups[shared, file.suffix].append(file)

    found = []
    for files in groups.values():
        if _is_wanted(tree, files, wanted):
            images = {file.path: tree.inherited(file, ".json") + tree.inherited(file, ".bval") for file in files}
            # The folder names the series, so that a misnamed file cannot pass for another subject's.
            own = wanted.series_entities(files[0].entities)
            entities = _named_by(place) | {key: value for key, value in own.items() if key not in ("sub", "ses")}
            found.append(BidsSeries(place, entities, files[0].suffix, images, fault=_fault(files, place)))
    return found


def _is_wanted(tree: Tree, files: Sequence[File], wanted: Wanted) -> bool:
    has_suffix = files[0].suffix in wanted.suffixes
    if wanted.chosen:
        return has_suffix
    if wanted.spin_lock:
        return has_suffix or _is_spin_lock(tree, files)
    return has_suffix and not _is_spin_lock(tree, files)


def _is_spin_lock(tree: Tree, files: Sequence[File]) -> bool:
    """One marked file decides for all, so that a file with a damaged sidecar fails its series and is not dropped."""
    for file in files:
        if "tsl" in file.entities or _readable_fields(tree.inherited(file, ".json")).get(SPIN_LOCK):
            return True
    return False


def _unsuited(series: BidsSeries, wanted: Wanted) -> str | None:
    """Why the model does not describe a series, if a sidecar says so. After a spin lock, any readout will do."""
    if wanted.spin_lock:
        return None
    for metadata in series.images.values():
        fields = _readable_fields([path for path in metadata if path.suffix != ".bval"])
        if cause := contradiction(series.suffix, fields, models_t2=wanted.models_t2):
            return cause
    return None


def _readable_fields(sidecars: Sequence[Path]) -> dict[str, Any]:
    """The fields of some sidecars, or none if one is damaged: the fit of that series will report it."""
    try:
        return merged(sidecars)
    except InputError:
        return {}


def _fault(files: Sequence[File], place: Path) -> str | None:
    first = files[0]
    claimed = {key: first.entities[key] for key in ("sub", "ses") if key in first.entities}
    if claimed != _named_by(place):
        return f"The name of {first.path.name} does not agree with its folder, {place}. Rename one of them."
    for name, copies in Counter(stem(file.entities, file.suffix) for file in files).items():
        if copies > 1:
            return f"There is both {name}.nii and {name}.nii.gz. Remove one."
    return None


def _distinct(found: Sequence[BidsSeries]) -> list[BidsSeries]:
    """Series whose maps would have the same name, as when only their suffixes differ, get a fault."""

    def output(series: BidsSeries) -> Path:
        return series.folder / output_stem(series.entities, series.folder.name, "")

    uses = Counter(output(series) for series in found)
    clash = "Another series would give maps of the same name. Choose one with `suffixes`, or tell them apart with acq-."
    return [series.failed(clash) if uses[output(series)] > 1 else series for series in found]
