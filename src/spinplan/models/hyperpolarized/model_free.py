"""Maps that come straight from a voxel's curves. `data` and its `errors` are (channels, frames)."""

from collections.abc import Sequence

from spinplan.base.engine import Array, jnp
from spinplan.declaration.quantities import ModelFreeMap
from spinplan.models.hyperpolarized.exchange import frame_times, intervals
from spinplan.numerics.cholesky import total

Estimate = tuple[Array, Array]


def area_ratio(product: str) -> ModelFreeMap:
    """The area under a product's curve over that under pyruvate's."""

    def ratio_of_areas(data: Array, errors: Array, channels: Sequence[str], tr: Array) -> Estimate:
        row = channels.index(product)
        area, product_area = (_moments(data[each], tr)[0] for each in (0, row))
        variance, product_variance = (_moments(errors[each], tr, power=2)[0] for each in (0, row))
        ratio = product_area / area
        return ratio, jnp.sqrt(product_variance + ratio**2 * variance) / abs(area)

    return ModelFreeMap("", ratio_of_areas, product)


def mean_time(data: Array, errors: Array, tr: Array) -> Estimate:
    """The centre of mass of the pyruvate curve, in seconds from the first frame."""
    area, first_moment, _ = _moments(data[0], tr)
    centre = first_moment / area
    spread = _moments(errors[0], tr, power=2)
    return centre, jnp.sqrt(spread[2] - 2 * centre * spread[1] + centre**2 * spread[0]) / abs(area)


def peak_snr(data: Array, errors: Array) -> Estimate:
    """The highest pyruvate sample over its noise, which is then its unit of error too."""
    return total(data[0] / errors[0], jnp.maximum), jnp.ones(())


def _moments(curve: Array, tr: Array, power: int = 1) -> Array:
    """The sums over frames of (curve · width) ** power, times 1, the time and its square."""
    times, widths = frame_times(tr, len(curve)), _widths(tr, len(curve))
    return (jnp.vander(times, 3, increasing=True).T * widths**power) @ curve**power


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
