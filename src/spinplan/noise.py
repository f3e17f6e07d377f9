"""Noise models: how to draw each, its likelihood, and the information in a sample.

`sigma` is the standard deviation of one real channel, and `snr` is |S0| / `sigma`. The likelihood and the
information take values in units of sigma, with voxels last: a signal is (channels, measurements, voxels),
and data has one more axis in front, for its real and imaginary parts. Both NumPy and JAX arrays work.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.numerics import bessel
from spinplan.numerics.cholesky import total


class Deviance(NamedTuple):
    """Data against a signal: −2 log likelihood for each voxel, up to a constant, and half its downhill slope."""

    cost: Any
    residual: Any


@dataclass(frozen=True, kw_only=True)
class Level:
    """How strong the noise is: `sigma` (one value, or one for each channel) or `snr`. With neither, `fit` estimates it.

    Given to `fit` in place of a noise model, it leaves the choice of that to the data.
    """

    sigma: float | Sequence[float] | None = None
    snr: float | None = None

    def __post_init__(self) -> None:
        if self.sigma is not None and self.snr is not None:
            raise InputError("Give the noise as sigma or as snr, not both.")
        for name, value in (("sigma", self.sigma), ("snr", self.snr)):
            if value is not None:
                level = np.asarray(value, float)
                if level.ndim > (name == "sigma") or not (level.size and np.all((level > 0) & np.isfinite(level))):
                    raise InputError(f"The noise's {name} must be a positive number; got {value}.")
                object.__setattr__(self, name, tuple(level.tolist()) if level.ndim else float(level))

    def sigmas(self, channels: int, amplitude: float | None = None) -> np.ndarray:
        """One sigma for each channel. `amplitude` is the S0 that `snr` refers to."""
        if self.snr is not None and amplitude:
            return np.full(channels, abs(amplitude) / self.snr)
        if self.sigma is None:
            raise InputError("Give the noise level as sigma (--sigma); snr needs a model with an amplitude S0.")
        if np.size(self.sigma) not in (1, channels):
            raise InputError(f"There are {np.size(self.sigma)} values of sigma for {channels} channel(s).")
        return np.broadcast_to(np.asarray(self.sigma, float), channels).copy()


class Noise(Level, ABC):
    """A noise model at some level."""

    name: ClassVar[str]
    #: The number of independent Gaussian draws in one sample.
    draws: ClassVar[int] = 2

    @staticmethod
    @abstractmethod
    def corrupt(signal: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Data from a signal and Gaussian `draws`, which have one more axis in front and are scaled by sigma."""

    @staticmethod
    @abstractmethod
    def compare(signal: Any, data: Any) -> Deviance:
        """The likelihood of `signal`, given `data`."""

    @staticmethod
    def information(signal: Any) -> Any:
        """The Fisher information that each sample holds about its own noise-free value."""
        return 1.0

    @staticmethod
    @abstractmethod
    def scatter(signal: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, Any]:
        """Squared deviations and degrees of freedom, for each sample. Their sums are equal at the likeliest sigma."""

    @staticmethod
    def mean(signal: Any) -> Any:
        """The expected value of a real sample."""
        return signal


class Gaussian(Noise):
    """Real, signed data."""

    name = "gaussian"
    draws = 1

    @staticmethod
    def corrupt(signal: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return signal + draws[0]

    @staticmethod
    def compare(signal: Any, data: Any) -> Deviance:
        residual = data[0] - signal
        return Deviance(over_samples(residual**2), residual)

    @staticmethod
    def scatter(signal: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, Any]:
        return (data[0] - signal) ** 2, 1.0


class Complex(Noise):
    """Complex data. Each channel of each voxel has one unknown phase, which is solved in closed form."""

    name = "complex"

    @staticmethod
    def corrupt(signal: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return signal + draws[0] + 1j * draws[1]

    @staticmethod
    def compare(signal: Any, data: Any) -> Deviance:
        along, across = _aligned(data, signal)
        residual = along - signal
        return Deviance(over_samples(residual**2 + across**2), residual)

    @staticmethod
    def scatter(signal: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, Any]:
        along, across = _aligned(data, signal)
        return (along - signal) ** 2 + across**2, 2 - 1 / signal.shape[1]  # the phase takes one


class Rician(Noise):
    """Magnitudes of complex data."""

    name = "rician"

    @staticmethod
    def corrupt(signal: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return np.abs(Complex.corrupt(signal, draws))

    @staticmethod
    def compare(signal: Any, data: Any) -> Deviance:
        xp, measured, size = signal.__array_namespace__(), abs(data[0]), abs(signal)
        z = measured * size
        # Logarithms are slow, so take one of each product. Groups of 16 cannot underflow.
        factors = bessel.i0e_squared(z).reshape(-1, z.shape[-1])
        logarithms = sum(xp.log(total(factors[i : i + 16], operator.mul)) for i in range(0, len(factors), 16))
        residual = measured * bessel.ratio(z) - size
        return Deviance(over_samples((measured - size) ** 2) - logarithms, xp.where(signal < 0, -residual, residual))

    @staticmethod
    def information(signal: Any) -> Any:
        return bessel.psi(signal)

    @staticmethod
    def scatter(signal: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, Any]:
        z = np.minimum(abs(data[0] * signal), 1e4)  # beyond that, the second result is 1
        return (abs(data[0]) - abs(signal)) ** 2, 2 - 2 * z * (1 - bessel.ratio(z))

    @staticmethod
    def mean(signal: Any) -> Any:
        x = signal**2 / 4
        return (np.pi / 2 * bessel.i0e_squared(x)) ** 0.5 * (1 + 2 * x * (1 + bessel.ratio(x)))


NOISES: dict[str, type[Noise]] = {kind.name: kind for kind in (Complex, Gaussian, Rician)}


def as_noise(noise: object) -> Noise:
    """A noise model from its name, or the one given."""
    if isinstance(noise, str):
        return choose(NOISES, noise, "noise model")()
    if not isinstance(noise, Noise):
        raise InputError(f"Give the noise as sp.noise.Complex(snr=...), Gaussian or Rician; got {noise!r}.")
    return noise


def over_samples(terms: Any) -> Any:
    """Sum (channels, measurements, voxels) to (voxels)."""
    return total(terms.reshape(-1, terms.shape[-1]))


def in_phase(data: Any) -> Any:
    """Real values from data: each channel of complex data is turned to its main axis, with a positive sum."""
    if len(data) == 1:
        return data[0]
    xp, (real, imaginary) = data.__array_namespace__(), data
    x, y = _over_measurements(real**2 - imaginary**2), _over_measurements(2 * real * imaginary)
    length = xp.sqrt(x**2 + y**2)
    along, _ = _rotated(data, xp.where(x > 0, length + x, y), xp.where(x > 0, y, length - x))  # half the angle of x, y
    return xp.where(_over_measurements(along) < 0, -along, along)


def _over_measurements(terms: Any) -> Any:
    return total(terms.swapaxes(0, 1))[:, None]


def _aligned(data: Any, signal: Any) -> tuple[Any, Any]:
    """The parts of complex data along and across the phase that best matches a real signal."""
    return _rotated(data, _over_measurements(data[0] * signal), _over_measurements(data[1] * signal))


def _rotated(data: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """The parts of complex data along and across the direction (x, y)."""
    x = x + 1e-150  # gives (0, 0) a direction
    scale = 1 / data.__array_namespace__().sqrt(x**2 + y**2)
    cosine, sine = x * scale, y * scale
    return data[0] * cosine + data[1] * sine, data[1] * cosine - data[0] * sine
