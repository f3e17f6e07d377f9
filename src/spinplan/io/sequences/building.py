"""From a protocol to a checked Pulseq sequence."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pypulseq as pp

from spinplan.base.units import HZ_PER_MICROTESLA
from spinplan.io.sequences.definitions import definitions_of
from spinplan.io.sequences.gradient_echo import GradientEcho, centre_out, scanner_limits
from spinplan.io.sequences.protocol import Protocol, raster_above
from spinplan.io.sequences.shot import Shot, TimedBlock, microseconds
from spinplan.io.sequences.waveforms import waveforms_of
from spinplan.models.preparations import RESET, timeline
from spinplan.planning.rf_limits import RESET_SLOWING

#: The readouts without RF that open the scan. They give the noise of the coils to about 1%.
_NOISE_LINES = 16
#: The crushers of the reset in even and in odd shots, in units of the one after the preparation. A reset leaves
#: stripes of Mz, at the sum and the difference of its first two. The same crushers would bring those back in the next
#: shot, as a stimulated echo that shortens T1rho by up to 8%. These have no sum or difference in common.
_RESET_CRUSHERS = ((6, 2, 12), (10, 7, 12))
#: The least µs from one pulse of the reset to the next. What decays in between leaves no stripes.
_RESET_SPACING = 40_000
#: Files hold six digits of a pulse's strength, so its energy is taken to be this much higher.
_ENERGY_MARGIN = 1.0001


@dataclass(frozen=True, eq=False)
class PulseqSequence:
    """A sequence that has passed the timing check, with its figures.

    Attributes:
        protocol: What it plays.
        sequence: The pypulseq object.
        shot_lengths: The ms that one shot of each measurement takes, with its rest.
        rests: The ms of that which the RF limits add after the readout.
        duty_cycle: The highest share of a shot with RF on.
        b1_rms, b1_rms_scan, b1_peak: In µT: over the shot in which it is highest, over the whole scan, and the peak.
        echo_time, repetition_time: Those of the readout, in ms.
        close_view: The ms, in `waveforms`, from the start of the preparation to the end of the second line.
        waveforms: Each channel's (ms, values) through the first shot of the measurement with the most RF.
    """

    protocol: Protocol
    sequence: pp.Sequence
    shot_lengths: np.ndarray
    rests: np.ndarray
    duty_cycle: float
    b1_rms: float
    b1_rms_scan: float
    b1_peak: float
    echo_time: float
    repetition_time: float
    close_view: tuple[float, float]
    waveforms: dict[str, tuple[np.ndarray, np.ndarray]]

    @property
    def duration(self) -> float:
        """The scan time in seconds."""
        return round(sum(self.sequence.block_durations.values()), 6)

    def write(self, path: Path) -> None:
        """Write the `.seq` file, with its signature."""
        self.sequence.write(str(path), remove_duplicates=False, check_timing=False)


def build_sequence(protocol: Protocol) -> PulseqSequence:
    """Noise lines, and then each measurement's shots: reset, recovery, preparation, crusher, readout and rest.

    The second shot of a pair has its receiver reversed too, and is labelled as an average. So whatever averages the
    two, on the scanner or off it, keeps what was prepared and cancels what regrew.
    """
    sequence = pp.Sequence(scanner_limits(protocol.options), use_block_cache=False)
    readout = GradientEcho(sequence, protocol.options)
    segments = centre_out(protocol.options.shape, protocol.segments)
    cycles = (False, True) if protocol.cycled else (False,)
    # The preparations come first, so that one which cannot be played is refused before the long work.
    prepared = [
        [_prepared(sequence.system, protocol, readout, measurement, odd) for odd in (False, True)]
        for measurement in range(protocol.scan.count)
    ]
    # The first segment has the most lines, and so sets the length of all.
    firsts = [_with_lines(pair[0], readout, segments[0], second=False) for pair in prepared]
    time, energy, peak = np.transpose([shot.load() for shot in firsts])
    busy = np.array([shot.now for shot in firsts])
    lengths = _shot_lengths(protocol, busy, time, energy)

    _append(sequence, [readout.noise()] * _NOISE_LINES, NOISE=1)
    for number, (measurement, places, second) in enumerate(product(range(len(prepared)), segments, cycles)):
        shot = _with_lines(prepared[measurement][number % 2], readout, places, second)
        shot.wait_until(int(lengths[measurement]), "A shot")
        _append(sequence, shot.blocks, NOISE=0, REP=measurement, AVG=int(second))
    for key, value in definitions_of(protocol, readout.echo_time, readout.repetition_time).items():
        sequence.set_definition(key, value)
    passed, faults = sequence.check_timing()
    if not passed:
        raise RuntimeError(f"The sequence fails pypulseq's timing check, which is a fault in spinplan: {faults[0]}")

    shot_lengths = lengths / 1000
    shown = np.lexsort((busy, energy.round()))[-1]  # the measurement with the most RF, and of those the longest
    after_reset = (len(RESET) - 1) * _reset_spacing(protocol, readout) / 1000 + protocol.recovery[shown]
    after_two_lines = prepared[shown][0].now / 1000 + 2 * readout.repetition_time
    return PulseqSequence(
        protocol,
        sequence,
        shot_lengths,
        rests=(lengths - busy) / 1000,
        duty_cycle=float(np.max(time / shot_lengths)),
        b1_rms=float(np.sqrt(energy / shot_lengths).max() / HZ_PER_MICROTESLA),
        b1_rms_scan=float(np.sqrt(energy.sum() / shot_lengths.sum()) / HZ_PER_MICROTESLA),
        b1_peak=float(peak.max() / HZ_PER_MICROTESLA),
        echo_time=readout.echo_time,
        repetition_time=readout.repetition_time,
        close_view=(after_reset, after_two_lines),
        waveforms=waveforms_of(firsts[shown].blocks),
    )


def _shot_lengths(protocol: Protocol, busy: np.ndarray, time: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The µs of each measurement's shot: those for which it is `busy`, or what the limits need for its RF."""
    lengths = busy
    for per_time, per_energy in protocol.options.least_shots():
        needed = per_time * time + per_energy * _ENERGY_MARGIN * energy
        lengths = np.maximum(lengths, 1000 * needed)
    return np.array([raster_above(each) for each in lengths])


def _prepared(system: pp.Opts, protocol: Protocol, readout: GradientEcho, measurement: int, odd: bool) -> Shot:
    """An even or an `odd` shot, up to its first line. With phase cycling, the odd one is the second of a pair."""
    shot = Shot(system)
    spacing = _reset_spacing(protocol, readout)
    for number, (turn, strength) in enumerate(zip(RESET, _RESET_CRUSHERS[odd], strict=True)):
        (pulse,) = timeline((turn,), pulse=RESET_SLOWING * float(protocol.parts["pulse length"]))
        origin = shot.dead_time + number * spacing
        shot.play([pulse], origin, "saturation", "The reset")
        shot.add(readout.crusher(strength))
    reset = origin + microseconds(pulse.centre)

    pulses, recovery = protocol.pulses(measurement, odd and protocol.cycled), protocol.recovery[measurement]
    origin = raster_above(reset + microseconds(recovery - pulses[0].centre))
    inverts = "inversion" in protocol.parts
    use = "inversion" if inverts else "preparation"
    shot.play(pulses[:1], origin, use, f"The recovery of {recovery:g} ms")
    shot.play(pulses[1:], origin, use, f"The echo time of {pulses[-1].centre - pulses[0].centre:g} ms")
    shot.add(readout.crusher())
    if inverts:
        time = protocol.parts["inversion"][measurement]
        first_line = origin + microseconds(pulses[0].centre + time) - readout.lead
        shot.wait_until(first_line, f"The inversion time of {time:g} ms")
    return shot


def _reset_spacing(protocol: Protocol, readout: GradientEcho) -> int:
    """The µs from one pulse of the reset to the next, which are the same in every shot."""
    pulse = RESET_SLOWING * protocol.parts["pulse length"] + protocol.parts["pulse gap"]
    strongest = max(max(crushers[:-1]) for crushers in _RESET_CRUSHERS)
    return max(_RESET_SPACING, microseconds(float(pulse)) + readout.crusher(strongest).length)


def _with_lines(head: Shot, readout: GradientEcho, places: list[tuple[int, int]], second: bool) -> Shot:
    shot = Shot(head.system, list(head.blocks), head.now)
    for number, place in enumerate(places):
        shot.add(*readout.line(number, place, reversed_receiver=second))
    return shot


def _append(sequence: pp.Sequence, blocks: list[TimedBlock], **labels: int) -> None:
    """Add blocks to the sequence, with labels that hold from the first of them on."""
    extra = [pp.make_label(name, "SET", value) for name, value in labels.items()]
    for block in blocks:
        sequence.add_block(*block.events, *extra, pp.make_delay(block.length / 1e6))
        extra = []
