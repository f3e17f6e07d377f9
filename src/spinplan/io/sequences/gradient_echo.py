"""The readout: a segmented, centre-out, spoiled gradient echo, and the crushers that go with its voxels."""

import math
from copy import copy
from functools import cache

import numpy as np
import pypulseq as pp

from spinplan.base.errors import InputError
from spinplan.base.units import HZ_PER_MICROTESLA
from spinplan.io.sequences.definitions import OVERSAMPLING
from spinplan.io.sequences.options import SequenceOptions
from spinplan.io.sequences.protocol import raster_above
from spinplan.io.sequences.shot import Event, TimedBlock
from spinplan.planning.rf_limits import EXCITATION, SLAB_SHARPNESS, SLICE_SHARPNESS

#: Files hold six digits, so gradients stay this far within a limit.
_MARGIN = 0.999
#: The degrees by which the step in phase between excitations grows: the usual choice for RF spoiling.
_SPOILING_INCREMENT = 117
#: A spoiler or crusher winds so many turns of phase across a voxel.
_SPOILING_TURNS = 2
#: A slab fills this share of the field of view, so that its edges do not fold in.
_SLAB_SHARE = 0.8
#: The peak of a windowed sinc is at most this multiple of its area times its bandwidth.
_SINC_PEAK = 1.05


def scanner_limits(options: SequenceOptions, share: float = 1) -> pp.Opts:
    """The scanner as pypulseq takes it, with a `share` of its gradients."""
    return pp.Opts(
        max_grad=_MARGIN * share * options.max_gradient,
        grad_unit="mT/m",
        max_slew=_MARGIN * share * options.max_slew,
        slew_unit="T/m/s",
        rf_dead_time=raster_above(options.rf_dead_time) / 1e6,
        rf_ringdown_time=raster_above(options.rf_ringdown) / 1e6,
        adc_dead_time=raster_above(options.adc_dead_time) / 1e6,
    )


def centre_out(shape: tuple[int, int, int], segments: int) -> list[list[tuple[int, int]]]:
    """The (line, partition) counters of each shot. All shots move outwards together, so the signal varies smoothly."""
    _, lines, partitions = shape
    y, z = np.indices((lines, partitions)).reshape(2, -1)
    radius = np.hypot((y - lines // 2) / lines, (z - partitions // 2) / partitions)
    order = np.argsort(radius, kind="stable")
    places = list(zip(y[order].tolist(), z[order].tolist(), strict=True))
    return [places[segment::segments] for segment in range(segments)]


class GradientEcho:
    """The blocks of each line of k-space. Events are registered with the sequence once, and then shared.

    Gradients that play together each keep to 1 / √3 of the limits, so that no tilt of the slice can break them.
    """

    def __init__(self, sequence: pp.Sequence, options: SequenceOptions) -> None:
        self._sequence, self._options = sequence, options
        self._together = scanner_limits(options, 1 / math.sqrt(3))
        self._steps = 1000 / np.array(options.fov, float)  # between neighbours in k-space, in 1/m
        self._centre = np.array(options.shape) // 2
        self._pulse, self._selection, self._rephasing = self._excitation()
        self._gradient, self._adc = self._reading()

        at_echo = self._gradient.rise_time / 2 + (self._adc.num_samples // 2 + 0.5) * self._adc.dwell
        prephasing = -self._gradient.amplitude * at_echo
        spoiling = _SPOILING_TURNS * options.shape[0] * self._steps[0] - prephasing - self._gradient.area
        _, line, partition = self._centre * self._steps
        self._before = self._trapezoids(prephasing, line, partition + abs(self._rephasing))
        self._after = self._trapezoids(spoiling, line, partition + abs(self._rephasing))
        self._along_x = {"before": prephasing, "after": spoiling}
        self._excited, self._read = cache(self._excited_at), cache(self._read_at)
        self._lobe, self._label = cache(self._lobe_of), cache(self._label_of)
        self._lengths = [
            TimedBlock.of(*events).length
            for events in ([self._pulse, self._selection], self._before, [self._gradient, self._adc], self._after)
        ]

    @property
    def lead(self) -> int:
        """The µs from the start of a line to the centre of its excitation."""
        return round(1e6 * (self._pulse.delay + self._pulse.center))

    @property
    def echo_time(self) -> float:
        """The ms from the centre of an excitation to the centre of k-space."""
        into_readout = self._adc.delay + (self._adc.num_samples // 2 + 0.5) * self._adc.dwell
        return (sum(self._lengths[:2]) - self.lead) / 1000 + 1000 * into_readout

    @property
    def repetition_time(self) -> float:
        """The ms that a line takes."""
        return sum(self._lengths) / 1000

    def line(self, number: int, place: tuple[int, int], reversed_receiver: bool) -> list[TimedBlock]:
        """The line that comes `number`th in its shot, counted from 0, at these (line, partition) counters."""
        phase = _SPOILING_INCREMENT * number * (number + 1) // 2 % 360
        y, z = (place - self._centre[1:]) * self._steps[1:]
        before = self._lobes("before", y, z + self._rephasing)
        after = self._lobes("after", -y, self._rephasing - z)
        labels = self._label("LIN", place[0]), self._label("PAR", place[1])
        events = (self._excited(phase), (*before, *labels), self._read((phase + 180 * reversed_receiver) % 360), after)
        return list(map(TimedBlock, events, self._lengths, strict=True))

    def noise(self) -> TimedBlock:
        """A readout with the receiver as it is for the images, and nothing else."""
        return TimedBlock.of(self._adc)

    def crusher(self, strength: int = 1) -> TimedBlock:
        """Dephases along y and z. The readout spoils along x, and so never brings back what this removed."""
        area = strength * _SPOILING_TURNS * max((self._options.shape * self._steps)[1:])
        return TimedBlock.of(*(pp.make_trapezoid(axis, area=area, system=self._together) for axis in "yz"))

    def _excitation(self) -> tuple[Event, Event, float]:
        """The pulse, its gradient, and the area that rephases the slice."""
        options, system = self._options, self._sequence.system
        is_slab = options.shape[2] > 1
        sharpness = SLAB_SHARPNESS if is_slab else SLICE_SHARPNESS
        thickness = options.fov[2] / 1000 * (_SLAB_SHARE if is_slab else 1)
        within_gradient = sharpness / thickness / system.max_grad
        within_b1 = _SINC_PEAK * sharpness * options.flip_angle / 360 / (options.max_b1 * HZ_PER_MICROTESLA)
        # Each half lies on the raster, and so the centre does.
        half = raster_above(1e6 * max(EXCITATION / 1000, within_gradient, within_b1) / 2)
        pulse, selection, _ = pp.make_sinc_pulse(
            np.radians(options.flip_angle),
            apodization=0.5,
            delay=system.rf_dead_time,
            duration=2 * half / 1e6,
            return_gz=True,
            slice_thickness=thickness,
            system=system,
            time_bw_product=sharpness,
            use="excitation",
        )
        return pulse, selection, -selection.area / 2

    def _reading(self) -> tuple[Event, Event]:
        options, system = self._options, self._sequence.system
        samples = OVERSAMPLING * options.shape[0]
        ticks = max(round(1 / (options.bandwidth * samples) / system.adc_raster_time), 1)
        dwell = ticks * system.adc_raster_time
        amplitude = self._steps[0] / OVERSAMPLING / dwell
        if amplitude > system.max_grad:
            needed = amplitude / (1000 * HZ_PER_MICROTESLA)
            raise InputError(
                f"The readout needs {needed:.3g} mT/m, and `max_gradient` is {options.max_gradient:g}. "
                "Lower `bandwidth` or `matrix`, or widen `fov`."
            )
        rise = max(raster_above(1e6 * amplitude / system.max_slew) / 1e6, system.adc_dead_time)
        flat = raster_above(1e6 * samples * dwell) / 1e6
        gradient = pp.make_trapezoid("x", amplitude=amplitude, rise_time=rise, flat_time=flat, system=system)
        return gradient, pp.make_adc(samples, delay=rise, dwell=dwell, system=system)

    def _trapezoids(self, *areas: float) -> list[Event]:
        """Along x, y and z: the shortest gradients with these areas, which are scaled down for each line."""
        return [
            pp.make_trapezoid(axis, area=area, system=self._together) for axis, area in zip("xyz", areas, strict=True)
        ]

    def _lobes(self, side: str, y: float, z: float) -> tuple[Event, ...]:
        return tuple(self._lobe(side, axis, area) for axis, area in enumerate((self._along_x[side], y, z)) if area)

    def _lobe_of(self, side: str, axis: int, area: float) -> Event:
        largest = (self._before if side == "before" else self._after)[axis]
        lobe = pp.scale_grad(largest, area / largest.area)
        lobe.id = self._sequence.register_grad_event(lobe)
        return lobe

    def _label_of(self, name: str, value: int) -> Event:
        return pp.make_label(name, "SET", value)

    def _excited_at(self, phase: int) -> tuple[Event, Event]:
        pulse = copy(self._pulse)
        pulse.phase_offset = np.radians(phase)
        pulse.id, _ = self._sequence.register_rf_event(pulse)
        return pulse, self._selection

    def _read_at(self, phase: int) -> tuple[Event, Event]:
        adc = copy(self._adc)
        adc.phase_offset = np.radians(phase)
        return self._gradient, adc
