"""Maps that come straight from a voxel's curves. `data` and its `errors` are (channels, frames)."""

from collections.abc import Sequence

import jax.numpy as jnp

from spinplan.base.engine import Array
from spinplan.declaration.quantities import ModelFreeMap
from spinplan.models.hyperpolarized.exchange import frame_times, intervals
from spinplan.numerics.cholesky import total

Estimate = tuple[Array, Array]


def area_ratio(product: str) -> ModelFreeMap:
    """The area under a product's curve over that under pyruvate's."""

    def ratio_of_areas(data: Array, errors: Array, channels: Sequence[str], tr: Array) -> Estimate:
        row, widths = channels.index(product), _widths(tr, data.shape[1])
        area = total(data[0] * widths)
        ratio = total(data[row] * widths) / area
        variance = total((errors[row] ** 2 + (ratio * errors[0]) ** 2) * widths**2)
        return ratio, jnp.sqrt(variance) / abs(area)

    return ModelFreeMap("", ratio_of_areas, product)


def mean_time(data: Array, errors: Array, tr: Array) -> Estimate:
    """The centre of mass of the pyruvate curve, in seconds from the first frame."""
    times, widths = frame_times(tr, data.shape[1]), _widths(tr, data.shape[1])
    area = total(data[0] * widths)
    centre = total(data[0] * widths * times) / area
    return centre, jnp.sqrt(total(((times - centre) * widths * errors[0]) ** 2)) / abs(area)


def peak_snr(data: Array, errors: Array) -> Estimate:
    """The highest pyruvate sample over its noise, which is then its unit of error too."""
    return total(data[0] / errors[0], jnp.maximum), jnp.ones(())


def _widths(tr: Array, frames: int) -> Array:
    """The time that each frame stands for: half way to each of its neighbours."""
    between = intervals(tr, frames)[: max(frames - 1, 1)]
    padded = jnp.pad(between, 1, "edge")
    return (padded[:frames] + padded[1 : frames + 1]) / 2


MODEL_FREE_MAPS = {
    "AUC_ratio": area_ratio("lactate"),
    "AUC_ratio_bicarbonate": area_ratio("bicarbonate"),
    "AUC_ratio_alanine": area_ratio("alanine"),
    "mean_time": ModelFreeMap("s", mean_time),
    "peak_SNR": ModelFreeMap("", peak_snr),
}
