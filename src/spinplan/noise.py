"""Noise models: how to draw each, its likelihood, and the information in a sample.

`sigma` is the standard deviation of one real channel of one coil, and `snr` is |S0| / `sigma`. The likelihood and the
information take values in units of sigma, with voxels last: a signal is (channels, measurements, voxels),
and data has one more axis in front, for its real and imaginary parts. Both NumPy and JAX arrays work.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from spinplan.base.engine import before_use, jax
from spinplan.base.errors import InputError, choose
from spinplan.base.limits import COILS
from spinplan.numerics.chi import Chi, Rice, forms_of, squared_length
from spinplan.numerics.cholesky import total

#: A NumPy or a JAX array. No static type covers the arithmetic of both.
Numbers = Any


class Deviance(NamedTuple):
    """Data against a signal: −2 log likelihood for each voxel, up to a constant, and half its downhill slope."""

    cost: Numbers
    residual: Numbers


@dataclass(frozen=True, kw_only=True)
class Level:
    """How strong the noise is: `sigma` (one value, or one for each channel) or `snr`. With neither, `fit` estimates it.

    Given to `fit` in place of a noise model, it leaves the choice of that to the data.
    """

    sigma: float | Sequence[float] | None = None
    snr: float | None = None

    def __post_init__(self) -> None:
        if self.sigma is not None and self.snr is not None:
            raise InputError("Give the noise as `sigma` or as `snr`, not both.")
        for name, most_axes in (("sigma", 1), ("snr", 0)):
            value = getattr(self, name)
            if value is None:
                continue
            level = np.asarray(value, float)
            if level.ndim > most_axes or not level.size or not np.all((level > 0) & np.isfinite(level)):
                raise InputError(f"The noise's {name} must be a positive number; got {value}.")
            object.__setattr__(self, name, tuple(level.tolist()) if level.ndim else float(level))

    @property
    def is_stated(self) -> bool:
        """Whether there is a sigma or an snr."""
        return self.sigma is not None or self.snr is not None

    def at(self, level: Level) -> Self:
        """The same noise at another level."""
        return replace(self, sigma=level.sigma, snr=level.snr)

    def sigmas(self, channels: int, amplitude: float | None = None) -> np.ndarray:
        """One sigma for each channel. `amplitude` is the S0 that `snr` refers to."""
        if self.snr is not None and amplitude:
            return np.full(channels, abs(amplitude) / self.snr)
        if self.sigma is None:
            raise InputError("Give the noise level as `sigma`; an SNR needs a model with an amplitude S0.")
        if np.size(self.sigma) not in (1, channels):
            raise InputError(f"There are {np.size(self.sigma)} values of sigma for {channels} channel(s).")
        return np.broadcast_to(np.asarray(self.sigma, float), channels).copy()


@dataclass(frozen=True, kw_only=True)
class Noise(Level, ABC):
    """A noise model at some level. Other code asks it what it needs to know, and never tests its class.

    Attributes:
        coils: For magnitudes that are a root sum of squares, the number of coils, which may be an effective,
            fractional one. None stands for one coil, but lets `fit` find the number from the data.
        name: The name in options and files.
        description: The name in a sentence.
        draws: The number of Gaussian draws that `corrupt` takes for one sample.
        keeps_phase: Its data is complex.
        keeps_sign: Its data shows the sign of the signal.
        has_floor: Its data is magnitudes, whose mean stays above zero where there is no signal.
    """

    coils: float | None = None

    name: ClassVar[str]
    description: ClassVar[str]
    draws: ClassVar[int] = 2
    keeps_phase: ClassVar[bool] = False
    keeps_sign: ClassVar[bool] = False
    has_floor: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coils is None:
            return
        if not self.has_floor:
            raise InputError(f"`coils` describes magnitudes, so it does not go with {self.name} noise. Use rician.")
        if not 1 <= self.coils < np.inf:
            raise InputError(f"The number of `coils` must be 1 or more; got {self.coils}.")

    def __init_subclass__(cls) -> None:
        # Compiled code works in units of sigma, so it needs the model and its forms, and not its level.
        def rebuilt(_: None, leaves: Sequence[Rice | Chi]) -> Noise:
            noise = cls()
            vars(noise)["_forms"] = leaves[0]
            return noise

        before_use(lambda: jax.tree_util.register_pytree_node(cls, lambda noise: ((noise._forms,), None), rebuilt))

    @cached_property
    def _forms(self) -> Rice | Chi:
        return forms_of(self.coils or 1)

    @property
    def dimensions(self) -> float:
        """The mean square of a sample without signal, in units of sigma."""
        return self.draws * self._forms.order  # In compiled code, only the forms know the coils.

    @property
    def label(self) -> str:
        """The noise model as a sentence names it."""
        return self.description if (self.coils or 1) == 1 else f"non-central chi of {self.coils:.3g} coils"

    @abstractmethod
    def corrupt(self, signal: np.ndarray, draws: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
        """Data from a signal and unit Gaussian `draws`, which have one more axis in front. `sigma` broadcasts."""

    @abstractmethod
    def compare(self, signal: Numbers, data: Numbers) -> Deviance:
        """The likelihood of `signal`, given `data`."""

    def information(self, signal: Numbers) -> Numbers:
        """The Fisher information that each sample holds about its own noise-free value."""
        return 1.0

    def mean(self, signal: Numbers) -> Numbers:
        """The expected value of a real sample."""
        return signal

    def without_phase(self) -> Noise:
        """The noise of this data once `in_phase` has made it real."""
        return Gaussian().at(self) if self.keeps_phase else self


class Gaussian(Noise):
    """Real, signed data."""

    name = "gaussian"
    description = "Gaussian"
    draws = 1
    keeps_sign = True

    def corrupt(self, signal: np.ndarray, draws: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
        return np.asarray(signal + sigma * draws[0])

    def compare(self, signal: Numbers, data: Numbers) -> Deviance:
        residual = data[0] - signal
        return Deviance(over_samples(residual**2), residual)


class Complex(Noise):
    """Complex data. Each channel of each voxel has one unknown phase, which is solved in closed form."""

    name = "complex"
    description = "complex Gaussian"
    keeps_phase = True

    def corrupt(self, signal: np.ndarray, draws: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
        return np.asarray(signal + sigma * draws[0] + 1j * (sigma * draws[1]))

    def compare(self, signal: Numbers, data: Numbers) -> Deviance:
        along, across = _aligned(data, signal)
        residual = along - signal
        return Deviance(over_samples(residual**2 + across**2), residual)

    @staticmethod
    def squares(signal: np.ndarray, data: np.ndarray) -> np.ndarray:
        """The squared distance of each sample from the signal, at the best phase."""
        along, across = _aligned(data, signal)
        return np.asarray((along - signal) ** 2 + across**2)


class Rician(Noise):
    """Magnitudes of complex data. With several `coils`, the root of the sum of their squares: non-central chi."""

    name = "rician"
    description = "Rician"
    has_floor = True

    def corrupt(self, signal: np.ndarray, draws: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
        # Only the noise along the signal adds to it. That in all other dimensions adds its square.
        others = self.dimensions - 1
        across = draws[1] if others == 1 else np.sqrt(squared_length(others, draws[1]))
        return np.abs(Complex().corrupt(signal, np.array([draws[0], across]), sigma))

    def compare(self, signal: Numbers, data: Numbers) -> Deviance:
        xp = signal.__array_namespace__()
        measured, size = abs(data[0]), abs(signal)
        z = measured * size
        logarithms = self._forms.log_factors(z.reshape(-1, z.shape[-1]))
        residual = measured * self._forms.ratio(z) - size
        return Deviance(over_samples((measured - size) ** 2) - logarithms, xp.where(signal < 0, -residual, residual))

    def information(self, signal: Numbers) -> Numbers:
        return self._forms.information(signal)

    def mean(self, signal: Numbers) -> Numbers:
        return self._forms.mean(signal)


NOISES: dict[str, type[Noise]] = {kind.name: kind for kind in (Complex, Gaussian, Rician)}


def named_noise(
    name: str, sigma: float | Sequence[float] | None = None, snr: float | None = None, coils: float | None = None
) -> Noise:
    """The noise model of this name, at a level."""
    return choose(NOISES, name.lower(), "noise model")(sigma=sigma, snr=snr, coils=coils)


def stated_noise(
    noise: Level | str | None, sigma: object = None, snr: float | None = None, coils: float | None = None
) -> Level:
    """What a call's arguments say of the noise. The result is a `Noise` only if they name a model, or `coils`."""
    if isinstance(noise, str):
        noise = named_noise(noise)
    if noise is not None and not isinstance(noise, Level):
        raise InputError(f"Give the noise as sp.noise.Complex(snr=...), Gaussian or Rician; got {noise!r}.")
    noise = noise or Level()
    level = Level(sigma=None if sigma is None else np.asarray(sigma, float).tolist(), snr=snr)
    if noise.is_stated and level.is_stated:
        raise InputError("The noise has a level of its own, so leave out `sigma` and `snr`.")
    if coils is not None:
        COILS.check(coils, "The noise")
        noise = replace(noise, coils=coils) if isinstance(noise, Noise) else Rician(coils=coils).at(noise)
    return noise.at(level) if level.is_stated else noise


def filled_noise(stated: Level, usual: Noise) -> Noise:
    """The `stated` noise, with the model, the coils or the level of the `usual` one where it has none."""
    model = stated if isinstance(stated, Noise) else usual
    if model.has_floor and model.coils is None:
        model = replace(model, coils=usual.coils)
    return model.at(stated if stated.is_stated else usual)


def over_samples(terms: Numbers) -> Numbers:
    """Sum (channels, measurements, voxels) to (voxels)."""
    return total(terms.reshape(-1, terms.shape[-1]))


def in_phase(data: Numbers) -> Numbers:
    """Real values from data: each channel of complex data is turned to its main axis, with a positive sum."""
    if len(data) == 1:
        return data[0]
    xp = data.__array_namespace__()
    real, imaginary = data
    # (x, y) is the sum of the squared samples, whose angle is twice that of the main axis.
    x, y = _over_measurements(real**2 - imaginary**2), _over_measurements(2 * real * imaginary)
    length = xp.sqrt(x**2 + y**2)
    along, _ = _rotated(data, xp.where(x > 0, length + x, y), xp.where(x > 0, y, length - x))
    return xp.where(_over_measurements(along) < 0, -along, along)


def _over_measurements(terms: Numbers) -> Numbers:
    return total(terms.swapaxes(0, 1))[:, None]


def _aligned(data: Numbers, signal: Numbers) -> tuple[Numbers, Numbers]:
    """The parts of complex data along and across the phase that best matches a real signal."""
    return _rotated(data, _over_measurements(data[0] * signal), _over_measurements(data[1] * signal))


def _rotated(data: Numbers, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """The parts of complex data along and across the direction (x, y)."""
    x = x + 1e-150  # gives (0, 0) a direction
    scale = 1 / data.__array_namespace__().sqrt(x**2 + y**2)
    cosine, sine = x * scale, y * scale
    return data[0] * cosine + data[1] * sine, data[1] * cosine - data[0] * sine
