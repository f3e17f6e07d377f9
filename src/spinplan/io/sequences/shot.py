"""Pulseq blocks in order, with their times counted in whole microseconds."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pypulseq as pp

from spinplan.base.errors import InputError
from spinplan.io.sequences.protocol import RASTER, raster_above
from spinplan.models.preparations import Pulse

#: A pulse, a gradient, a readout or a label, as pypulseq makes them.
Event = SimpleNamespace


class TimedBlock(NamedTuple):
    """Events that are played together, and the µs that they take."""

    events: tuple[Event, ...]
    length: int

    @classmethod
    def of(cls, *events: Event) -> TimedBlock:
        """The shortest block that holds these events."""
        return cls(events, raster_above(1e6 * pp.calc_duration(*events)))


class RfLoad(NamedTuple):
    """The ms for which RF is on, its energy in Hz² ms, and its peak in Hz."""

    time: float
    energy: float
    peak: float


@dataclass
class Shot:
    """The blocks from one reset to the next. `now` is the µs at which the last one ends."""

    system: pp.Opts
    blocks: list[TimedBlock] = field(default_factory=list)
    now: int = 0

    def add(self, *blocks: TimedBlock) -> None:
        """Play these next."""
        self.blocks += blocks
        self.now += sum(block.length for block in blocks)

    def wait_until(self, time: int, what: str) -> None:
        """Play nothing until `time` µs. `what` names the interval that is too short if that time has passed."""
        if time < self.now:
            raise InputError(f"{what} is too short to hold its pulses and gradients. Lengthen it.")
        if time > self.now:
            self.add(TimedBlock((), time - self.now))

    def play(self, pulses: list[Pulse], origin: int, use: str, what: str) -> None:
        """Play block pulses whose times count from `origin` µs. `use` is Pulseq's word for their purpose."""
        for pulse in pulses:
            if not pulse.length or not pulse.field:
                continue
            start = origin + microseconds(pulse.start)
            self.wait_until((start - self.dead_time) // RASTER * RASTER, what)
            event = pp.make_block_pulse(
                2 * np.pi * pulse.field * pulse.length / 1000,
                delay=max((start - self.now) / 1e6, self.system.rf_dead_time),
                duration=pulse.length / 1000,
                phase_offset=np.radians(pulse.phase),
                system=self.system,
                use=use,
            )
            self.add(TimedBlock.of(event))

    @property
    def dead_time(self) -> int:
        """The µs that a block needs before its pulse."""
        return round(1e6 * self.system.rf_dead_time)

    def load(self) -> RfLoad:
        """What the transmitter has played so far."""
        pulses = [event for block in self.blocks for event in block.events if event.type == "rf"]
        lengths = np.array([1000 * pulse.shape_dur for pulse in pulses])
        powers = [np.mean(abs(pulse.signal) ** 2) for pulse in pulses]
        return RfLoad(lengths.sum(), lengths @ powers, max(abs(pulse.signal).max() for pulse in pulses))


def microseconds(milliseconds: float) -> int:
    """A time in whole µs."""
    return round(1000 * milliseconds)
