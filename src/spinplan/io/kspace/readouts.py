"""Placing a scanner's stream of readouts on the k-space grid. The ISMRMRD and Siemens readers share this."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.kspace.geometry import Placement, stack
from spinplan.io.text import naming
from spinplan.reconstruction.calibration import WIDTH
from spinplan.reconstruction.kspace import KSpace, centre, to_image


@dataclass(frozen=True, slots=True)
class Readout:
    """One line of k-space.

    `stored` fetches its (coils, length) samples as they were acquired, of which `discarded` at the start and at the
    end are not data. `centre` is the sample at k = 0, and `line` and `partition` count from the centre of k-space.
    `counters` tells measurements apart: the echo comes last. `dwell` is in µs.
    """

    stored: Callable[[], np.ndarray]
    coils: int
    length: int
    discarded: tuple[int, int]
    centre: int
    line: int
    partition: int
    slice: int
    counters: tuple[int, ...]
    reverse: bool
    dwell: float
    placement: Placement

    @property
    def samples(self) -> int:
        """How many samples are data."""
        return self.length - sum(self.discarded)

    @property
    def start(self) -> int:
        """Where the first sample of `load` lies, counted from the centre of k-space."""
        before, after = self.discarded
        return (after if self.reverse else before) - self.centre

    def load(self) -> np.ndarray:
        """The data, (coils, samples), in the order of rising k."""
        first = self.discarded[0]
        kept = self.stored()[:, first : first + self.samples]
        return kept[:, ::-1] if self.reverse else kept


@dataclass(frozen=True)
class Encoding:
    """The encoded grid, its field of view and the part of that which is wanted, both in mm: all along x, y and z."""

    grid: tuple[int, ...]
    encoded: tuple[float, ...]
    wanted: tuple[float, ...]


def assemble(
    path: Path,
    encoding: Encoding,
    *,
    imaging: Sequence[Readout],
    calibration: Sequence[Readout],
    noise: Sequence[Readout],
    times: Mapping[str, Sequence[float]],
) -> KSpace:
    """K-space from the readouts of `path`. Repeats of a line are averaged. `times` are in seconds, by BIDS name."""
    _check(path, encoding, imaging, calibration)
    voxel = np.divide(encoding.encoded, encoding.grid)
    matrix = np.clip(np.round(encoding.wanted / voxel), 1, encoding.grid).astype(int).tolist()
    slices, affine, notes = stack({each.slice: each.placement for each in imaging}, voxel, matrix)
    grid = encoding.grid
    multislice = grid[2] == 1
    if multislice:
        grid = (*grid[:2], len(slices))
        matrix[2] = len(slices)
    elif len(slices) > 1:
        raise InputError(f"{path} holds {len(slices)} 3-D slabs; only one can be reconstructed.")

    measurements = _measurements(imaging)
    if np.count_nonzero(np.ptp(measurements, axis=0)) > 1:
        notes.append(
            "Measurements are ordered with the echoes varying fastest, then sets, phases, repetitions and the "
            "sequence's own counters."
        )
    data, averages = _fill(path, imaging, grid, slices)
    reference = _fill(path, _completed(calibration, imaging), grid, slices)[0] if calibration else None
    same_coils = [each for each in noise if each.coils == imaging[0].coils]
    with naming(path):
        return KSpace(
            data,
            noise=_noise(same_coils, imaging[0], share=matrix[0] / grid[0]),
            calibration=reference,
            averages=averages,
            multislice=multislice,
            matrix=tuple(matrix),
            affine=affine,
            times=_times(times, measurements),
            notes=tuple(notes),
        )


def _check(path: Path, encoding: Encoding, imaging: Sequence[Readout], calibration: Sequence[Readout]) -> None:
    if not imaging:
        raise InputError(f"{path} holds no imaging readouts.")
    if len({each.coils for each in (*imaging, *calibration)}) > 1:
        raise InputError(f"The readouts of {path} differ in their number of coils.")
    if len({(each.counters, each.reverse) for each in imaging}) > len(_measurements(imaging)):
        raise InputError(f"{path} has readouts in both directions, as EPI does. Reconstruct it elsewhere.")
    if not all(0 < size < np.inf for size in (*encoding.grid, *encoding.encoded, *encoding.wanted)):
        raise InputError(f"The header of {path} gives a matrix or field of view that is not positive.")


def _measurements(readouts: Sequence[Readout]) -> list[tuple[int, ...]]:
    """The counters of each measurement, in the order of the result."""
    return sorted({each.counters for each in readouts})


def _completed(calibration: Sequence[Readout], imaging: Sequence[Readout]) -> list[Readout]:
    """Calibration-only readouts, with the imaging ones that lie among them if they leave gaps.

    A block without gaps is a scan of its own, whose contrast may differ, so nothing is added to it.
    """
    places = np.unique([(each.line, each.partition) for each in calibration], axis=0)
    block_size = np.prod(np.ptp(places, axis=0) + 1)
    if len(places) == block_size > 1:
        return list(calibration)
    counters = {each.counters for each in calibration}
    central = [each for each in imaging if each.counters in counters and abs(each.line) <= WIDTH]
    return [*calibration, *central]


def _fill(
    path: Path, readouts: Sequence[Readout], grid: tuple[int, ...], slices: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Averaged samples (x, y, z, coils, K), and the number of readouts in each line (y, z, K)."""
    measurements = {counters: index for index, counters in enumerate(_measurements(readouts))}
    nx, ny, nz = grid
    shape = (len(measurements), readouts[0].coils, nz, ny, nx)
    limits.MEASUREMENTS.check(len(measurements), path)
    limits.VOXELS.check(math.prod(grid), path)
    limits.SAMPLES.check(math.prod(shape), path)
    data = np.zeros(shape, np.complex64)
    counts = np.zeros((len(measurements), nz, ny), np.int32)
    for each in readouts:
        x = each.start + nx // 2
        y = each.line + ny // 2
        z = slices.index(each.slice) if len(slices) > 1 else each.partition + nz // 2
        if not (0 <= y < ny and 0 <= z < nz and -1 <= x <= nx + 1 - each.samples):
            raise InputError(
                f"{path} has a readout of {each.samples} samples at ({x}, {y}, {z}), outside its matrix of {grid}."
            )
        # A centre that is counted from the other end leaves one sample over the edge.
        samples = each.load()[:, max(-x, 0) : nx - x]
        index = measurements[each.counters]
        counts[index, z, y] += 1
        line = data[index, :, z, y, max(x, 0) : x + each.samples]
        line += (samples - line) / counts[index, z, y]  # A running mean.
    return data.transpose(4, 3, 2, 1, 0), counts.T


def _noise(readouts: Sequence[Readout], imaging: Readout, share: float) -> np.ndarray | None:
    """Noise (samples, coils) at the imaging bandwidth, from the `share` of the band that the image keeps."""
    parts = []
    for each in readouts:
        # The receiver's filter falls off in the oversampled margin, which would make the noise seem lower.
        spectrum = to_image(each.load(), [1])[:, centre(each.samples, round(each.samples * share))]
        if each.dwell > 0 and imaging.dwell > 0:  # Some writers leave the dwell time at 0.
            spectrum = spectrum * math.sqrt(each.dwell / imaging.dwell)
        parts.append(spectrum.T)
    return np.concatenate(parts) if any(part.any() for part in parts) else None


def _times(times: Mapping[str, Sequence[float]], measurements: list[tuple[int, ...]]) -> dict[str, list[float]]:
    """Each list of times spread over the measurements, where it has one value or fits exactly one counter."""
    counters = np.array(measurements).T
    echoes = counters[-1]
    found = {}
    for name, values in times.items():
        matching = [counter for counter in counters if counter.max() + 1 == len(values)]
        if len(values) == 1:
            found[name] = list(values) * len(measurements)
        elif name == "EchoTime" and 0 < echoes.max() < len(values):
            found[name] = [values[index] for index in echoes]
        elif len(matching) == 1:
            found[name] = [values[index] for index in matching[0]]
    return found
