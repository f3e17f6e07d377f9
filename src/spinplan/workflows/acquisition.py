"""Data with its scan and its grid, and the images that go with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spinplan.core.scan import Scan
from spinplan.declaration.refinement import Played
from spinplan.io.images import Image, ImageKind, as_mask, is_resampled, on_grid, read_image
from spinplan.workflows.given_values import is_file


@dataclass(frozen=True, eq=False, repr=False)
class Acquisition:
    """What `read` found. `fit` takes it in place of a model and data.

    Attributes:
        scan: The model, and the settings that were played.
        data: (..., measurements) or (..., channels, frames), real or complex.
        affine: From voxel indices to RAS millimetres; None for a bare array.
        notes: The choices that were made in reading.
        facts: The format, the vendor, any motion and the like, ready for JSON. They hold no header text.
        files: Every file that was read.
        saturated: True, in the shape of the data, where a sample was clipped; None if none was.
        played: The kind of sequence, and the settings that only the model's refinements take.
        sigma: The noise of each channel, where the curves came from spectra that show it.
    """

    scan: Scan
    data: np.ndarray
    affine: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    facts: Mapping[str, object] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    saturated: np.ndarray | None = None
    played: Played | None = None
    sigma: tuple[float, ...] | None = None

    def __repr__(self) -> str:
        return f"<Acquisition of shape {self.data.shape}: {self.scan!r}>"

    @property
    def measured(self) -> np.ndarray:
        """The data, with any clipped samples masked."""
        return self.data if self.saturated is None else np.ma.masked_array(self.data, self.saturated)

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape of a map."""
        return self.data.shape[: -len(self.scan.shape)]


@dataclass
class GridImages:
    """Puts masks, labels and maps on one grid, and keeps the files that it read and what it had to resample."""

    shape: tuple[int, ...]
    affine: np.ndarray | None
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read(self, source: object, kind: ImageKind, what: str) -> np.ndarray | None:
        """An array or an image file on the grid; None for None. `what` names it in a sentence."""
        if source is None:
            return None
        if is_file(source):
            return self.place(read_image(source), kind, what)
        return as_mask(np.asarray(source), what) if kind == "mask" else np.asarray(source)

    def place(self, image: Image, kind: ImageKind, what: str) -> np.ndarray:
        """An image that has been read, on the grid."""
        self.files += image.files
        values = on_grid(image, self.shape, self.affine, kind)
        if is_resampled(image, self.shape, self.affine):
            self.notes.append(f"{what} lay on another grid, and was resampled by the affines.")
        return values
