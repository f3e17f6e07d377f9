"""Magnitudes that were clipped at the top of their file's range of integers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spinplan.io.scanner.volumes import Storage

#: Most scanners keep 12 bits, and their ceiling stays in a file of 16 that no longer says so.
_TWELVE_BIT_CEILING = 4095
#: An image that was not clipped has one or two voxels at its maximum, and that is seldom the ceiling.
_FEWEST_ON_A_HIDDEN_CEILING = 3


@dataclass(frozen=True, eq=False)
class Peak:
    """The largest stored integer of an array, the file's ceiling, and where the peak is if it may have been clipped.

    `place` indexes the array in the whole data, and `voxels` indexes the array.
    """

    stored: int
    ceiling: int
    place: tuple[int | slice, ...]
    voxels: tuple[np.ndarray, ...] | None

    @property
    def count(self) -> int:
        """The number of `voxels`."""
        return len(self.voxels[0]) if self.voxels else 0


def find_peak(values: np.ndarray, storage: Storage, place: tuple[int | slice, ...] = ()) -> Peak | None:
    """The peak of values that were read from `storage`, or None if it does not hold rising integers."""
    if storage.ceiling is None or storage.slope <= 0:
        return None
    largest = values.max()
    stored = round((float(largest) - storage.intercept) / storage.slope)
    suspect = stored in (storage.ceiling, _TWELVE_BIT_CEILING)
    return Peak(stored, storage.ceiling, place, np.nonzero(values == largest) if suspect else None)


def saturated_samples(peaks: Iterable[Peak | None], shape: tuple[int, ...]) -> np.ndarray | None:
    """A boolean array of the data's `shape` that marks the clipped samples, or None if there are none."""
    found = [peak for peak in peaks if peak is not None]
    clipped = [peak for peak in found if peak.stored == peak.ceiling]
    if found and max(peak.stored for peak in found) == _TWELVE_BIT_CEILING:
        highest = [peak for peak in found if peak.count]
        if sum(peak.count for peak in highest) >= _FEWEST_ON_A_HIDDEN_CEILING:
            clipped = highest
    if not clipped:
        return None
    saturated = np.zeros(shape, bool)
    for peak in clipped:
        saturated[peak.place][peak.voxels] = True
    return saturated
