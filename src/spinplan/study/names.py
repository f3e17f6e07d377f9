"""BIDS file names, and the principle by which a file inherits metadata from the folders above it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError
from spinplan.io.scanner.volumes import natural_key
from spinplan.io.text import read_json

IMAGES = (".nii", ".nii.gz")
_NAME = re.compile(r"((?:[a-zA-Z]+-[^_/]+_)*)([a-zA-Z0-9]+)((?:\.[a-zA-Z]+)+)")


@dataclass(frozen=True)
class File:
    """A file named `key-value_key-value_suffix.extension`."""

    path: Path
    entities: Mapping[str, str]
    suffix: str
    extension: str

    @classmethod
    def parse(cls, path: Path) -> "File | None":
        """The parts of a name, or None if it is not of that form."""
        if not (match := _NAME.fullmatch(path.name)):
            return None
        entities = dict(pair.split("-", 1) for pair in match[1].split("_")[:-1])
        return cls(path, entities, match[2], match[3].lower())


def stem(entities: Mapping[str, str], *suffix: str) -> str:
    """A file name without its extension."""
    return "_".join([*(f"{key}-{value}" for key, value in entities.items()), *suffix])


class Tree:
    """The files of one dataset. Each folder is listed once, however many files inherit from it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listed: dict[Path, list[File]] = {}

    def files(self, folder: Path) -> list[File]:
        """The files in a folder, which need not exist, in natural order."""
        if folder not in self._listed:
            try:
                paths = sorted(folder.iterdir(), key=natural_key) if folder.is_dir() else []
            except OSError as error:
                raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
            self._listed[folder] = [file for path in paths if (file := File.parse(path))]
        return self._listed[folder]

    def images(self, folders: Iterable[Path], suffix: str) -> list[File]:
        """The NIfTI files with this suffix."""
        return [f for folder in folders for f in self.files(folder) if f.suffix == suffix and f.extension in IMAGES]

    def inherited(self, image: File, extension: str) -> tuple[Path, ...]:
        """The metadata files that apply to an image, from the most general to the most specific."""
        folders = [self.root / above for above in reversed(image.path.relative_to(self.root).parents)]
        return tuple(
            file.path
            for folder in folders
            for file in sorted(self.files(folder), key=lambda file: len(file.entities))
            if (file.suffix, file.extension) == (image.suffix, extension)
            and file.entities.items() <= image.entities.items()
        )


def merged(sidecars: Iterable[Path]) -> dict[str, Any]:
    """The fields of several sidecars, where a later one overrules an earlier."""
    fields: dict[str, Any] = {}
    for path in sidecars:
        if not isinstance(content := read_json(path), dict):
            raise InputError(f"{path} must hold a JSON object.")
        fields |= content
    return fields
