"""From simulated 15-coil k-space of the spin-lock paper's size to a T1rho map."""

import tracemalloc
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.fft

import spinplan as sp
from benchmarks.baseline import header, in_baseline, row, timed
from spinplan.reconstruction.sense import KSpace, reconstruct


@dataclass(frozen=True)
class Simulation:
    """K-space and the truth behind it: spin-lock times and T1rho in ms, and the coils (x, y, z, coils)."""

    kspace: KSpace
    tsl: np.ndarray
    amplitude: np.ndarray
    t1rho: np.ndarray
    maps: np.ndarray
    covariance: np.ndarray
    lines: np.ndarray

    def sigma(self, x: int) -> np.ndarray:
        """The least noise that an unbiased image can have in plane `x`, given the true coils: (y, z)."""
        count = len(self.lines)
        encoding = np.fft.fftshift(np.fft.fft(np.eye(count), norm="ortho"), 0)[self.lines]
        coils = self.maps[x].transpose(1, 0, 2)
        information = (encoding.conj().T @ encoding) * (coils.conj() @ np.linalg.inv(self.covariance) @ coils.mT)
        return np.sqrt(np.linalg.inv(information).diagonal(axis1=1, axis2=2).real).T

    def bound(self, x: int) -> np.ndarray:
        """The Cramér-Rao bound on the SD of T1rho in plane `x`, with the complex amplitude unknown: (y, z)."""
        decay = np.exp(-self.tsl / self.t1rho[x, ..., None])
        slope = decay * self.tsl / self.t1rho[x, ..., None] ** 2
        information = np.vecdot(slope, slope) - np.vecdot(slope, decay) ** 2 / np.vecdot(decay, decay)
        return self.sigma(x) / (np.where(self.amplitude[x] > 0, self.amplitude[x], np.nan) * np.sqrt(information))


def simulated_kspace(
    shape: tuple[int, int, int] = (256, 128, 64),
    coils: int = 15,
    tsl: tuple[float, ...] = (1, 47, 48),
    acceleration: int = 1,
    calibration_lines: int = 24,
    snr: float = 60,
    seed: int = 0,
) -> Simulation:
    """A limb along the readout, in rings of coils with correlated noise, undersampled along y."""
    random = np.random.default_rng(seed)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape), indexing="ij", sparse=True)
    amplitude = (np.hypot(y, z) < 0.8 + 0.05 * x) * np.where(np.hypot(x, y - 0.2) < 0.3, 0.7, 1).astype(np.float32)
    t1rho = 45 + 15 * np.sin(4 * x + 3 * z) + 10 * np.sign(np.sin(9 * y))
    magnetisation = amplitude * np.exp(1j * (x + 2 * y * z))
    maps = np.empty((coils, *shape), np.complex64)
    for coil, angle in enumerate(2 * np.pi * np.arange(coils, dtype=np.float32) / coils):
        offset = (y - 1.3 * np.cos(angle)) + 1j * (z - 1.3 * np.sin(angle))
        maps[coil] = offset / (np.abs(offset) ** 2 + (x - 0.6 * (coil % 3 - 1)) ** 2 + 0.2) ** 1.5
    maps /= np.sqrt(sum(np.abs(each) ** 2 for each in maps))

    colour = np.eye(coils) + 0.3 * (random.normal(size=(coils, coils, 2)) @ [1, 1j]) / np.sqrt(coils)
    colour = (colour / snr).astype(np.complex64)

    def noise(count: int) -> np.ndarray:
        return colour @ random.standard_normal((coils, 2 * count), np.float32).view(np.complex64)

    offsets = np.arange(shape[1]) - shape[1] // 2
    lines = (offsets % acceleration == 0) | (np.abs(offsets + 0.5) < calibration_lines / 2)
    data = np.empty((len(tsl), coils, *shape), np.complex64)
    for measurement, duration in zip(data, tsl, strict=True):
        image = magnetisation * np.exp(-duration / t1rho)
        for samples, sensitivity in zip(measurement, maps, strict=True):
            samples[:] = np.fft.fftshift(scipy.fft.fftn(np.fft.ifftshift(sensitivity * image), norm="ortho"))
        for plane in range(shape[0]):
            measurement[:, plane] += noise(shape[1] * shape[2]).reshape(coils, *shape[1:])
        measurement[:, :, ~lines] = 0
    kspace = KSpace(data.transpose(2, 3, 4, 1, 0), noise=noise(2**15).T)
    return Simulation(
        kspace, np.array(tsl), amplitude, t1rho, np.moveaxis(maps, 0, -1), colour @ colour.conj().T, lines
    )


def main() -> None:
    """Print the time from k-space to a T1rho map in baseline seconds, and the map's error over the bound."""
    header("Acceleration", "Reconstruction", "Fit", "Peak GB of arrays", "RMS error / bound", "Noise map / true noise")
    for acceleration in (1, 2):
        truth = simulated_kspace(acceleration=acceleration)
        tracemalloc.start()
        rebuilding, result = timed(partial(reconstruct, truth.kspace))
        fitting, maps = timed(partial(sp.fit, sp.Scan("t1rho", tsl=truth.tsl), result.images, noise_map=result.sigma))
        peak = tracemalloc.get_traced_memory()[1] + truth.kspace.data.nbytes
        tracemalloc.stop()
        errors, ratios = [], []
        for x in range(0, len(truth.amplitude), 15):
            inside = truth.amplitude[x] > 0
            errors += list((maps["T1rho"][x] - truth.t1rho[x])[inside] / truth.bound(x)[inside])
            ratios += list((result.sigma[x] / truth.sigma(x))[inside])
        figures = (peak / 1e9, np.sqrt(np.nanmean(np.square(errors))), np.median(ratios))
        row(acceleration, in_baseline(rebuilding), in_baseline(fitting), *(f"{figure:.3g}" for figure in figures))
