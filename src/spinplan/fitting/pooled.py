"""`pool`: each voxel is fitted to the mean of those of its neighbours that have a similar curve."""

from collections.abc import Mapping

import numpy as np
import scipy

from spinplan.base.errors import InputError
from spinplan.core.status import Status
from spinplan.declaration.model import SLICE
from spinplan.fitting.finishing import FlatMaps
from spinplan.fitting.means import MeanFitter
from spinplan.imaging.pooling import Neighbourhoods

#: Neighbours are compared in so many components of their curves at most. More add noise, and little contrast.
_MOST_COMPONENTS = 4
#: The components come from about so many voxels.
_SAMPLED = 4096
#: A voxel with one of these borrows nothing: its value would be its neighbours' alone.
_WITHOUT_DATA = (Status.OUTSIDE_MASK, Status.NO_SIGNAL, Status.INVALID_DATA)


def pool(maps: FlatMaps, fitter: MeanFitter, threshold: Mapping[str, float]) -> str:
    """Replace the `maps` of a plain fit by pooled ones, and say what was done."""
    voxels, problem = fitter.voxels, fitter.problem
    grid = voxels.grid[::-1] if voxels.order == "F" else voxels.grid
    shape = tuple(length for length in grid if length > 1)
    if len(shape) not in (2, 3):
        raise InputError(f"`pool` needs an image with two or three axes, but the data's grid is {voxels.grid}.")
    if np.isnan(fitter.widening):
        raise InputError("`pool` compares neighbours with the noise, which this data cannot show. Give `sigma`.")

    columns, has_data = fitter.columns(slice(None))
    columns = columns.astype(np.float32)
    is_pooled = has_data & ~np.isin(maps.status, _WITHOUT_DATA)
    which = np.flatnonzero(is_pooled)
    if not len(which):
        return "No voxel has a signal to pool."
    own = fitter.unpacked(columns)
    curves = (own.data / problem.sigma[:, None].astype(np.float32)).reshape(len(columns), -1)
    axes = np.linalg.svd(curves[which[:: len(which) // _SAMPLED + 1]], full_matrices=False)[2]
    features = curves @ axes[: min(len(problem.free) + problem.model.measures_input, _MOST_COMPONENTS)].T
    # The same tissue gives another curve in a slice with settings of its own, or where it lacks other samples.
    kinds = 1 + np.nan_to_num(voxels.known.get(SLICE, 0))
    if own.kept is not None:
        lacking = 1 - own.kept.reshape(len(columns), -1)
        kinds = kinds + lacking @ np.random.default_rng(0).integers(2**40, size=lacking.shape[1]).astype(float)
    kinds = np.where(has_data, kinds, 0)
    image = Neighbourhoods(shape, features, np.where(has_data, own.variance, 1), kinds)
    is_near = scipy.ndimage.maximum_filter(is_pooled.reshape(shape), 2 * image.reach + 1).ravel()
    means, counts = image.pool(columns, which, np.flatnonzero(is_near & has_data))
    maps.put(which, fitter.fit(means, counts, threshold))
    return (
        f"Each voxel was pooled with similar neighbours, worth {np.median(counts):.0f} voxels in the median. "
        "So neighbours are no longer independent, and a faint feature of a few voxels is smoothed away."
    )
