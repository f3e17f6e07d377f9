"""BIDS file names, and the principle by which a file inherits metadata from the folders above it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError
from spinplan.io.scanner.volumes import natural_key
from spinplan.io.text import read_json

#: The extensions of images.
IMAGES = (".nii", ".nii.gz")
_NAME = re.compile(r"(?P<entities>(?:[a-zA-Z]+-[^_/]+_)*)(?P<suffix>[a-zA-Z0-9]+)(?P<extension>(?:\.[a-zA-Z]+)+)")


@dataclass(frozen=True)
class File:
    """A file named `key-value_key-value_suffix.extension`.

    Attributes:
        entities: The value of each key, in the order of the name.
        suffix: What kind of data it holds, such as `MESE`.
        extension: In lower case and with its dots, such as `.nii.gz`.
    """

    path: Path
    entities: Mapping[str, str]
    suffix: str
    extension: str

    @classmethod
    def parse(cls, path: Path) -> File | None:
        """The parts of a name, or None if it is not of that form."""
        if not (match := _NAME.fullmatch(path.name)):
            return None
        entities = dict(re.findall(r"([a-zA-Z]+)-([^_]+)_", match["entities"]))
        return cls(path, entities, match["suffix"], match["extension"].lower())

    def describes(self, image: File) -> bool:
        """Whether this file's name makes it metadata of `image`: the same suffix, and no entity that `image` lacks."""
        return self.suffix == image.suffix and self.entities.items() <= image.entities.items()


def stem(entities: Mapping[str, str], *suffix: str) -> str:
    """A file name without its extension, such as `sub-01_run-2_MESE`."""
    pairs = [f"{key}-{value}" for key, value in entities.items()]
    return "_".join([*pairs, *suffix])


class Tree:
    """The files of the dataset at `root`. Each folder is listed once, however many files inherit from it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listed: dict[Path, list[File]] = {}

    def files(self, folder: Path) -> list[File]:
        """The files with BIDS names in a folder, which need not exist. In their order, 2 comes before 10."""
        if folder not in self._listed:
            try:
                paths = sorted(folder.iterdir(), key=natural_key) if folder.is_dir() else []
            except OSError as error:
                raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
            self._listed[folder] = [file for path in paths if (file := File.parse(path))]
        return self._listed[folder]

    def images(self, folders: Iterable[Path], suffix: str) -> list[File]:
        """The NIfTI files with this suffix in any of the `folders`."""
        found = []
        for folder in folders:
            found += [file for file in self.files(folder) if file.suffix == suffix and file.extension in IMAGES]
        return found

    def inherited(self, image: File, extension: str) -> tuple[Path, ...]:
        """The metadata files with this `extension` that apply to an image, from the most general to the least."""
        found = []
        for above in reversed(image.path.relative_to(self.root).parents):
            files = self.files(self.root / above)
            applying = [file for file in files if file.extension == extension and file.describes(image)]
            found += sorted(applying, key=lambda file: len(file.entities))
        return tuple(file.path for file in found)


def merged(sidecars: Iterable[Path]) -> dict[str, Any]:
    """The fields of several sidecars, where a later one overrules an earlier."""
    fields: dict[str, Any] = {}
    for path in sidecars:
        content = read_json(path)
        if not isinstance(content, dict):
            raise InputError(f"{path} must hold a JSON object.")
        fields |= content
    return fields
