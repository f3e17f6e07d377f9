"""The noise map of an image series.

A first look, with no model, sorts the voxels into air and tissue. `components` then takes the signal and the misfit
out of each, and `field` smooths what is left into a map. Where a scanner has suppressed the air, tissue alone counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri

from spinplan.imaging.noise_map.air import Air, find_air, holds_data, region_sigma, rounding_step
from spinplan.imaging.noise_map.components import FEWEST_WITHOUT_MODEL, GROUP, Components, Contrast, Tally
from spinplan.imaging.noise_map.field import Cells, Lattice, merged
from spinplan.imaging.noise_map.tiles import Tiles
from spinplan.noise import Noise

#: With so many measurements, the signal of a group leaves most components to noise, and no model is needed.
#: More than the second number add time and little else.
_MANY, _MOST_MEASUREMENTS = 12, 32
#: A voxel is air unless noise alone has so much energy with this probability or less.
_AIR = 1e-3
#: Those with up to twice that energy are air too, if they are so few that its own tail explains them.
_TAIL_REACH, _TAIL_SHARE = 2, 5 * _AIR
#: A channel is faint in tissue with under so many times the power that it has in air.
_FAINT = 2
#: The estimate depends on how near the floor the data is, and that on the estimate. It gets at most so many
#: rounds, and has settled once its variance changes by under this share.
_ROUNDS, _SETTLED = 4, 0.02
#: Until then, and in the first look, the map is smoothed over so many cells.
_ROUGH_WIDTH = 2
#: Air was suppressed if its sigma is under this share of that in the tissue beside it, by so many standard errors.
_SUPPRESSED, _BEYOND_CHANCE = 0.85, 2
#: Rounding alone scatters by 0.29 of its step, and single precision by this share of the largest value.
_ROUNDING, _SINGLE_PRECISION = 0.33, 1e-6


class PilotFits(NamedTuple):
    """Least-squares fits (voxels, channels, measurements), and the degrees of freedom that each takes of a channel.

    A curve is NaN where the model does not predict it.
    """

    values: np.ndarray
    unknowns: np.ndarray


#: Fits the sampled voxels that have these indices.
Pilot = Callable[[np.ndarray], PilotFits]


class NoiseMap(NamedTuple):
    """What a survey found.

    Attributes:
        sigma: The typical sigma of each channel, where the signal is.
        relative: How each cell of the `lattice` differs from that; None if they are all alike.
        freedom: The degrees of freedom behind the estimate.
        sharing: The number of neighbouring voxels that share one draw of noise.
        is_rounding: The data holds no noise beyond the rounding of its numbers.
    """

    sigma: np.ndarray
    relative: np.ndarray | None
    lattice: Lattice
    freedom: float
    sharing: float
    is_rounding: bool

    @property
    def relative_in_sample(self) -> np.ndarray:
        """Each sampled voxel's sigma over the typical one, (voxels, 1)."""
        relative = np.ones(self.lattice.shape) if self.relative is None else self.relative
        return np.asarray(relative.ravel()[self.lattice.cell, None])

    def relative_image(self, order: Literal["C", "F"]) -> np.ndarray | None:
        """Each voxel's sigma over the typical one, flat; None if they are all alike."""
        return None if self.relative is None else self.lattice.image(self.relative, order)


class _Channel(NamedTuple):
    tissue: list[Components]
    air: list[Components]


@dataclass(frozen=True)
class Survey:
    """A sample of an image series.

    Attributes:
        data: Real values or magnitudes, (voxels, channels, measurements), finite and not all zero in any voxel.
        tiles: Where those voxels lie.
        noise: The kind of noise that the data has.
        usable: Which of the voxels that were given these are.
    """

    data: np.ndarray
    tiles: Tiles
    noise: Noise
    usable: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, tiles: Tiles, noise: Noise) -> Survey:
        """A survey of those of the tiles' voxels that hold data."""
        usable = np.flatnonzero(holds_data(data))
        return cls(data[usable].astype(float), tiles.take(usable), noise, usable)

    def measure(self, pilot: Pilot | None, *, tissue: bool = True, air: bool = True) -> NoiseMap | None:
        """The map from the `tissue`, the `air` or both; None if they cannot show it."""
        if not len(self.data):
            return None
        first = self._as_air_shows._first_look
        if first is not None and first.is_rounding:
            return first
        is_air = self._as_air_shows._is_air(first)
        found = self._settled(self._channels(pilot, is_air, tissue, air))
        for channel, empty in enumerate(is_air.T):
            if found is not None and air and self._is_faint(channel, empty):
                # Its values hang on the floor, which the air's power shows far more closely than its scatter does.
                even = self.data[empty, channel] / found.relative_in_sample[empty]
                (found.sigma[channel],) = region_sigma(even[:, None], self.noise.dimensions)
        return found

    def air_over_tissue(self, pilot: Pilot | None) -> float:
        """The variance that the air's floor implies under these coils, over that in the tissue beside it.

        It is that of the channel where it is least, and 1 if there is nothing to compare.
        """
        if (air := self._air) is None:
            return 1
        power = (self.data**2).mean(axis=2)
        is_air = np.broadcast_to((power < _FAINT * air.power).all(axis=1, keepdims=True), power.shape)
        excesses = []
        for index, channel in enumerate(self._channels(pilot, is_air, tissue=True, air=False)):
            if channel.tissue and (tissue := self._rounds([channel], self._sharing(channel))[0]).weight.any():
                floor = Tally(air.members, power[air.members, index] / self.noise.dimensions, np.ones(len(air.members)))
                excesses.append(_excess(self._lattice.cells([floor], 1), tissue))
        return float(np.exp(min(excesses, default=0)))

    def contrast(self, pilot: Pilot | None) -> Contrast:
        """How much less the weak measurements scatter than the strong ones, where all is tissue."""
        channels = self._channels(pilot, np.zeros(self.data.shape[:2], bool), tissue=True, air=False)
        parts = [groups.contrast(self._sharing(channel)) for channel in channels for groups in channel.tissue]
        return Contrast(*np.concatenate([np.zeros((3, 0)), *parts], axis=1))

    def _channels(self, pilot: Pilot | None, is_air: np.ndarray, tissue: bool, air: bool) -> list[_Channel]:
        wants_model = self.data.shape[2] < _MANY or (~is_air).any(axis=1).sum() < GROUP
        curves = self._fitted(pilot, is_air) if pilot and tissue and wants_model else None
        channels = []
        for channel, empty in enumerate(is_air.T):
            shows_noise = tissue and not (air and self._is_faint(channel, empty))
            in_tissue = self._tissue(channel, np.flatnonzero(~empty), curves) if shows_noise else []
            channels.append(_Channel(in_tissue, self._plain(channel, np.flatnonzero(empty)) if air else []))
        return channels

    @cached_property
    def _air(self) -> Air | None:
        return find_air(abs(self.data))

    @cached_property
    def _as_air_shows(self) -> Survey:
        """Coils that are unequal or share noise give air the same floor as tissue, but as more and quieter coils."""
        coils = self.noise.coils or 1
        if coils == 1 or self._air is None or self._air.coils <= coils:
            return self
        return replace(self, noise=replace(self.noise, coils=self._air.coils))

    @cached_property
    def _lattice(self) -> Lattice:
        return Lattice.of(self.tiles)

    @cached_property
    def _places(self) -> np.ndarray:
        return self.tiles.places[list(self.tiles.plane)].T.astype(float)

    @cached_property
    def _first_look(self) -> NoiseMap | None:
        """From all voxels alike, with no model. Where signal fills every component, it errs high."""
        everywhere = np.arange(len(self.data))
        channels = [_Channel(self._plain(each, everywhere), []) for each in range(self.data.shape[1])]
        return self._settled(channels, _ROUGH_WIDTH)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.asarray(abs(self.data).max(axis=(1, 2)))

    @cached_property
    def _resolution(self) -> float:
        """The sigma that the rounding of the numbers explains."""
        return float(max(_ROUNDING * rounding_step(self.data), _SINGLE_PRECISION * self._sizes.max()))

    def _is_air(self, found: NoiseMap | None) -> np.ndarray:
        """For each voxel and channel. Beside a channel that is lit, another is seldom quite empty."""
        if found is None:
            return np.zeros(self.data.shape[:2], bool)
        sigma = found.sigma * found.relative_in_sample
        most = chdtri(self.noise.dimensions * self.data.shape[2], _AIR)
        energy = np.einsum("vck,vck->vc", self.data, self.data) / np.maximum(sigma, 1e-150) ** 2
        is_air, is_near = ((energy < limit).all(axis=1) for limit in (most, _TAIL_REACH * most))
        if (is_near & ~is_air).sum() < _TAIL_SHARE * is_air.sum():
            is_air = is_near
        return np.broadcast_to(is_air[:, None], energy.shape)

    def _is_faint(self, channel: int, empty: np.ndarray) -> bool:
        """Whether one of several channels is so near its floor in the tissue that only the air tells the two apart."""
        if not self.noise.has_floor or self.data.shape[1] == 1 or empty.all() or empty.sum() < GROUP:
            return False
        power = (self.data[:, channel] ** 2).mean(axis=1)
        return bool(np.median(power[~empty]) < _FAINT * np.median(power[empty]))

    def _fitted(self, pilot: Pilot, is_air: np.ndarray) -> PilotFits:
        curves = PilotFits(np.full(self.data.shape, np.nan), np.zeros(len(self.data)))
        if len(which := np.flatnonzero(~is_air.all(axis=1))):
            curves.values[which], curves.unknowns[which] = pilot(which)
        return curves

    def _plain(self, channel: int, members: np.ndarray) -> list[Components]:
        """Groups with no model."""
        if len(members) < FEWEST_WITHOUT_MODEL:
            return []
        step = -(-self.data.shape[2] // _MOST_MEASUREMENTS)
        return [Components.of(members, self.data[:, channel, ::step], self._places)]

    def _tissue(self, channel: int, members: np.ndarray, curves: PilotFits | None) -> list[Components]:
        if curves is not None and len(fitted := members[np.isfinite(curves.values[members, channel]).all(axis=1)]):
            if not self.tiles.plane:  # In a list, a voxel's neighbours are those with the same shape of curve.
                fitted = fitted[_order_by_shape(curves.values[fitted, channel])]
            data = self.data[:, channel]
            return [Components.of(fitted, data, self._places, curves.values[:, channel], curves.unknowns)]
        # With few measurements, only the smoothness of an image tells noise from differences between tissues.
        return self._plain(channel, members) if self.tiles.plane or self.data.shape[2] >= _MANY else []

    def _settled(self, channels: Sequence[_Channel], width: float | None = None) -> NoiseMap | None:
        """The map under a kernel of this `width`; by default, of the one that suits the data."""
        told = [index for index, each in enumerate(channels) if each.tissue or each.air]
        if not told:
            return None
        sharing = self._sharing(channels[told[-1]])
        cells = self._rounds([channels[index] for index in told], sharing)
        if not all(each.weight.any() for each in cells):  # Exact data leaves exact zeros.
            return NoiseMap(np.zeros(len(channels)), None, self._lattice, 0, 1, is_rounding=True)
        levels, shape = _levels_and_shape(cells)
        width = width or shape.best_width()
        field = shape.smoothed(width)
        at_the_signal = np.average(field.ravel()[self._lattice.cell], weights=self._sizes)
        relative = np.exp((field - at_the_signal) / 2) if np.isfinite(width) else None
        # A channel that shows nothing, as one that is read as the input, is taken to be as noisy as the next.
        typical = np.exp((np.interp(np.arange(len(channels)), told, levels) + at_the_signal) / 2)
        freedom = min(each.freedom for each in cells)
        return NoiseMap(typical, relative, self._lattice, freedom, sharing, typical[-1] <= self._resolution)

    def _rounds(self, channels: Sequence[_Channel], sharing: float) -> list[Cells]:
        """The cells of each channel, once they agree with the sigma that their floor was judged by."""
        sigma: list[np.ndarray | None] = [None] * len(channels)
        last = np.full(len(channels), np.inf)
        for _ in range(_ROUNDS):
            cells = [self._cells(channel, each, sharing) for channel, each in zip(channels, sigma, strict=True)]
            if not self.noise.has_floor or not all(each.weight.any() for each in cells):
                break
            levels, shape = _levels_and_shape(cells)
            if abs(levels - last).max() < _SETTLED:
                break
            local = shape.smoothed(_ROUGH_WIDTH).ravel()[self._lattice.cell]
            last, sigma = levels, [np.exp((level + local) / 2) for level in levels]
        return cells

    def _sharing(self, channel: _Channel) -> float:
        (groups,) = channel.tissue or channel.air
        return self.tiles.take(groups.members.ravel()).sharing(groups.residuals)

    def _cells(self, channel: _Channel, sigma: np.ndarray | None, sharing: float) -> Cells:
        def of(parts: list[Components], noise: Noise) -> Cells:
            share = self.noise.dimensions / noise.dimensions  # of the variance, in each coil of that noise
            own = None if sigma is None else sigma * np.sqrt(share)
            tallies = [each.tally(noise, None if own is None else own[each.members], sharing) for each in parts]
            cells = self._lattice.cells(tallies, sharing)
            return Cells(cells.logarithm - np.log(share), cells.weight)

        tissue = of(channel.tissue, self.noise)
        return merged([tissue, _unless_suppressed(of(channel.air, self._as_air_shows.noise), tissue)])


def _excess(air: Cells, tissue: Cells) -> float:
    """The logarithm of the variance in air, less that in the tissue beside it."""
    weight = 1 / (1 / np.maximum(air.weight, 1e-300) + 1 / tissue.near())
    return float(np.average(air.logarithm - tissue.smoothed(1), weights=weight))


def _levels_and_shape(channels: Sequence[Cells]) -> tuple[np.ndarray, Cells]:
    """The mean logarithm of each channel, and what the cells of all add to that."""
    levels = np.array([np.average(each.logarithm, weights=each.weight) for each in channels])
    return levels, merged(Cells(each.logarithm - x, each.weight) for each, x in zip(channels, levels, strict=True))


def _unless_suppressed(air: Cells, tissue: Cells) -> Cells:
    """If air is clearly quieter than the tissue beside it, only those of its cells that are noisier."""
    if not air.weight.any() or not tissue.weight.any():
        return air
    error = np.sqrt(1 / air.weight.sum() + 1 / tissue.weight.sum())
    is_suppressed = _excess(air, tissue) + _BEYOND_CHANCE * error < 2 * np.log(_SUPPRESSED)
    return air.only(air.logarithm > tissue.smoothed(1)) if is_suppressed else air


def _order_by_shape(curves: np.ndarray) -> np.ndarray:
    """An order in which similar curves are neighbours, whatever their size."""
    shapes = curves / np.maximum(np.linalg.norm(curves, axis=1, keepdims=True), 1e-300)
    shapes = shapes - shapes.mean(axis=0)
    return np.argsort(shapes @ np.linalg.svd(shapes[:: len(shapes) // 256 + 1], full_matrices=False)[2][0])
