"""The anatomical image under a fit's maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spinplan.analysis.backdrop import Backdrop
from spinplan.base.errors import InputError
from spinplan.io.arrays import is_array_file, split_source
from spinplan.io.images import read_image
from spinplan.io.nifti import is_nifti
from spinplan.io.scanner.series import read_series
from spinplan.workflows.given_values import is_file


def read_anatomy(source: object, slices: Sequence[int] | None) -> tuple[Backdrop | None, tuple[Path, ...]]:
    """An array, an image file or a DICOM series, or only some of its `slices`; and the files that were read."""
    if source is None:
        if slices is not None:
            raise InputError("`anatomy_slices` chooses among the slices of `anatomy`. Give both.")
        return None, ()
    anatomy, files = _whole(source)
    if slices is None:
        return anatomy, files
    volume = np.atleast_3d(anatomy.data)
    if not len(slices) or not set(slices) <= set(range(volume.shape[2])):
        raise InputError(f"`anatomy_slices` takes numbers from 0 to {volume.shape[2] - 1}; got {list(slices)}.")
    return Backdrop(volume[:, :, list(slices)], None), files


def _whole(source: object) -> tuple[Backdrop, tuple[Path, ...]]:
    if not is_file(source):
        return Backdrop(np.asarray(source), None), ()
    path, _ = split_source(source)
    if is_nifti(path) or is_array_file(path):
        image = read_image(source)
        return Backdrop(image.data, image.affine), image.files
    series = read_series(source)
    return Backdrop(series.data[..., 0], series.affine), series.files
