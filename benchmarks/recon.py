"""Time SENSE on simulated k-space of the spin-lock paper's size, and score a T1rho fit against the bound.

python benchmarks/recon.py [ACCELERATION] [CALIBRATION_LINES]
"""

import resource
import sys
import time
from dataclasses import dataclass

import numpy as np
import scipy.fft

from spinplan.imaging.sense import KSpace, reconstruct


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


def least_squares_t1rho(images: np.ndarray, tsl: np.ndarray) -> np.ndarray:
    """T1rho of (voxels, K) complex decays by a search over a fine grid, so that only the reconstruction is scored."""
    grid = np.geomspace(5, 400, 3000)
    decays = np.exp(-tsl[:, None] / grid)
    return grid[np.argmax(np.abs(images @ (decays / np.linalg.norm(decays, axis=0))), axis=1)]


def main(acceleration: int = 1, calibration_lines: int = 24) -> None:
    truth = simulated_kspace(acceleration=acceleration, calibration_lines=calibration_lines)
    start, busy = time.perf_counter(), time.process_time()
    result = reconstruct(truth.kspace)
    print(f"Reconstruction: {time.perf_counter() - start:.1f} s ({time.process_time() - busy:.1f} s of CPU time)")
    print(f"Peak memory, with the simulation: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    errors, ratios = [], []
    for x in range(0, len(truth.amplitude), 15):
        inside = truth.amplitude[x] > 0
        fitted = least_squares_t1rho(result.images[x][inside], truth.tsl)
        errors.append((fitted - truth.t1rho[x][inside]) / truth.bound(x)[inside])
        ratios.append((result.sigma[x] / truth.sigma(x))[inside])
    print(f"RMS error of T1rho over the bound: {np.sqrt(np.mean(np.concatenate(errors) ** 2)):.3f}")
    print(
        f"Noise map over the true one (5%, 50%, 95%): {np.quantile(np.concatenate(ratios), [0.05, 0.5, 0.95]).round(3)}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
