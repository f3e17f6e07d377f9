"""Placing a scanner's stream of readouts on the k-space grid. The ISMRMRD and Siemens readers share this."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.kspace.geometry import Placement, stack
from spinplan.reconstruction.calibration import WIDTH
from spinplan.reconstruction.kspace import KSpace, centre, to_image


@dataclass(frozen=True, slots=True)
class Readout:
    """One line of k-space.

    `load` returns its (coils, samples) in the order of rising k, without discarded samples. `start` is where the
    first of them lies, and `line` and `partition` where it does, all counted from the centre of k-space.
    `counters` tells measurements apart: the echo comes last.
    """

    load: Callable[[], np.ndarray]
    coils: int
    samples: int
    start: int
    line: int
    partition: int
    slice: int
    counters: tuple[int, ...]
    reverse: bool
    dwell: float
    placement: Placement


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
    if not imaging:
        raise InputError(f"{path} holds no imaging readouts.")
    if len({each.coils for each in (*imaging, *calibration)}) > 1:
        raise InputError(f"The readouts of {path} differ in their number of coils.")
    measurements = sorted({each.counters for each in imaging})
    if len({(each.counters, each.reverse) for each in imaging}) > len(measurements):
        raise InputError(f"{path} has readouts in both directions, as EPI does. Reconstruct it elsewhere.")
    if not all(0 < size < np.inf for size in (*encoding.grid, *encoding.encoded, *encoding.wanted)):
        raise InputError(f"The header of {path} gives a matrix or field of view that is not positive.")
    placements = {each.slice: each.placement for each in imaging}
    multislice = encoding.grid[2] == 1
    if not multislice and len(placements) > 1:
        raise InputError(f"{path} holds {len(placements)} 3-D slabs; only one can be reconstructed.")

    voxel = np.divide(encoding.encoded, encoding.grid)
    matrix = np.clip(np.round(encoding.wanted / voxel), 1, encoding.grid).astype(int).tolist()
    slices, affine, notes = stack(placements, voxel, matrix)
    grid = (*encoding.grid[:2], len(slices)) if multislice else encoding.grid
    data, averages = _fill(path, imaging, grid, slices)
    if len({each.counters[:-1] for each in imaging}) > 1 and len({each.counters[-1] for each in imaging}) > 1:
        notes.append("Measurements are ordered with the echoes varying fastest, then sets, phases and repetitions.")
    samples = _noise([each for each in noise if each.coils == data.shape[3]], imaging[0], matrix[0] / grid[0])
    reference = _fill(path, _completed(calibration, imaging), grid, slices)[0] if calibration else None
    kept = (matrix[0], matrix[1], len(slices) if multislice else matrix[2])
    seconds = _times(times, measurements)
    try:
        return KSpace(data, samples, reference, averages, multislice, kept, affine, seconds, tuple(notes))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _completed(calibration: Sequence[Readout], imaging: Sequence[Readout]) -> list[Readout]:
    """Calibration-only readouts, with the imaging ones that lie among them if they leave gaps.

    A block without gaps is a scan of its own, whose contrast may differ, so nothing is added to it.
    """
    places = np.unique([(each.line, each.partition) for each in calibration], axis=0)
    low, high = places.min(axis=0), places.max(axis=0)
    if len(places) > 1 and len(places) == np.prod(high - low + 1):
        return list(calibration)
    counters = {each.counters for each in calibration}
    return [*calibration, *(each for each in imaging if each.counters in counters and abs(each.line) <= WIDTH)]


def _fill(
    path: Path, readouts: Sequence[Readout], grid: tuple[int, ...], slices: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Averaged samples (x, y, z, coils, K), and the number of readouts in each line (y, z, K)."""
    measurements = {counters: index for index, counters in enumerate(sorted({each.counters for each in readouts}))}
    nx, ny, nz = grid
    shape = (len(measurements), readouts[0].coils, nz, ny, nx)
    limits.MEASUREMENTS.check(len(measurements), path)
    limits.VOXELS.check(math.prod(grid), path)
    limits.SAMPLES.check(math.prod(shape), path)
    data, counts = np.zeros(shape, np.complex64), np.zeros((len(measurements), nz, ny), np.int32)
    for each in readouts:
        x, y = each.start + nx // 2, each.line + ny // 2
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
        line += (samples - line) / counts[index, z, y]
    return data.transpose(4, 3, 2, 1, 0), counts.T


def _noise(readouts: Sequence[Readout], imaging: Readout, share: float) -> np.ndarray | None:
    """Noise (samples, coils) at the imaging bandwidth, from the `share` of the band that the image keeps."""
    parts = []
    for each in readouts:
        # The receiver's filter falls off in the oversampled margin, which would make the noise seem lower.
        spectrum = to_image(each.load(), [1])[:, centre(each.samples, round(each.samples * share))]
        parts.append(spectrum.T * math.sqrt(each.dwell / imaging.dwell if min(each.dwell, imaging.dwell) > 0 else 1))
    return np.concatenate(parts) if any(part.any() for part in parts) else None


def _times(times: Mapping[str, Sequence[float]], measurements: list[tuple[int, ...]]) -> dict[str, list[float]]:
    """Each list of times spread over the measurements, where it has one value or fits exactly one counter."""
    counters = np.array(measurements).T
    found = {}
    for name, values in times.items():
        matching = [counter for counter in counters if counter.max() + 1 == len(values)]
        if len(values) == 1:
            found[name] = list(values) * len(measurements)
        elif name == "EchoTime" and 0 < counters[-1].max() < len(values):
            found[name] = [values[index] for index in counters[-1]]
        elif len(matching) == 1:
            found[name] = [values[index] for index in matching[0]]
    return found
