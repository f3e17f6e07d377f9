"""Maps that come straight from the curves. `data` and its `errors` are (voxels, channels, frames)."""

from collections.abc import Sequence

import numpy as np

from spinplan.declaration.quantities import ModelFreeMap

Estimate = tuple[np.ndarray, np.ndarray]


def area_ratio(product: str) -> ModelFreeMap:
    """The area under a product's curve over that under pyruvate's."""

    def ratio_of_areas(data: np.ndarray, errors: np.ndarray, channels: Sequence[str], tr: np.ndarray) -> Estimate:
        row = channels.index(product)
        areas, variances = (data * tr).sum(axis=-1), ((errors * tr) ** 2).sum(axis=-1)
        ratio = areas[:, row] / areas[:, 0]
        return ratio, np.sqrt(variances[:, row] + ratio**2 * variances[:, 0]) / abs(areas[:, 0])

    return ModelFreeMap("", ratio_of_areas, product)


def mean_time(data: np.ndarray, errors: np.ndarray, tr: np.ndarray) -> Estimate:
    """The centre of mass of the pyruvate curve, in seconds from the first frame."""
    intervals = np.broadcast_to(tr, data.shape[-1])
    times = np.cumsum(intervals) - intervals
    area = data[:, 0] @ intervals
    centre = data[:, 0] @ (times * intervals) / area
    return centre, np.linalg.norm((times - centre[:, None]) * intervals * errors[:, 0], axis=1) / abs(area)


def peak_snr(data: np.ndarray, errors: np.ndarray) -> Estimate:
    """The highest pyruvate sample over its noise, which is then its unit of error too."""
    snr = (data[:, 0] / errors[:, 0]).max(axis=-1)
    return snr, np.ones_like(snr)


MODEL_FREE_MAPS = {
    "AUC_ratio": area_ratio("lactate"),
    "AUC_ratio_bicarbonate": area_ratio("bicarbonate"),
    "AUC_ratio_alanine": area_ratio("alanine"),
    "mean_time": ModelFreeMap("s", mean_time),
    "peak_SNR": ModelFreeMap("", peak_snr),
}
