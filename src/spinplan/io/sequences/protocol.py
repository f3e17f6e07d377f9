"""What a sequence plays for a scan: the times on the scanner's raster, and the pulses of each preparation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.limits import Limit
from spinplan.base.text import joined
from spinplan.base.units import HZ_PER_MICROTESLA, factor
from spinplan.core.scan import Scan
from spinplan.declaration.model import Model, SequencePart
from spinplan.io.sequences.options import SequenceOptions
from spinplan.models import MODELS, preparations
from spinplan.models.preparations import Preparation, Pulse
from spinplan.planning.rf_limits import LINES

#: Blocks and gradients last a multiple of so many µs on every scanner that runs Pulseq.
RASTER = 10
#: The unit of each part that is a quantity. The others are choices.
UNITS: dict[SequencePart, str] = {
    "spin lock": "ms",
    "lock frequency": "Hz",
    "T2 preparation": "ms",
    "inversion": "ms",
    "repetition": "ms",
    "pulse length": "ms",
    "pulse gap": "ms",
    "lock overhead": "ms",
}
#: The ms of recovery: the paper's, and before an inversion enough for the tissue to have most of its magnetisation.
_RECOVERY, _RECOVERY_TO_INVERT = 1000.0, 5000.0
#: A shot has fewer lines where nothing cancels what regrows during the readout.
_UNCYCLED_LINES = 16
_LINES_IN_ALL = Limit("lines", 2**18)

#: What each part plays: one number for each measurement, one for the whole scan, or the name of a choice.
Parts = Mapping[SequencePart, np.ndarray]


@dataclass(frozen=True, eq=False)
class Protocol:
    """A scan as a sequence plays it.

    Attributes:
        scan: With the settings that are played, which is what a fit needs.
        options: The caller's.
        parts: The same values by the part that plays them, in `UNITS`, with those that the model has no setting for.
        recovery: The ms from the reset's last pulse to the preparation's first, centre to centre, for each measurement.
    """

    scan: Scan
    options: SequenceOptions
    parts: Parts
    recovery: np.ndarray

    @property
    def cycled(self) -> bool:
        """Whether each shot is played twice, as a phase-cycled pair."""
        return bool(self.parts["phase cycle"] == "yes")

    @property
    def lines(self) -> int:
        """The most lines in a shot."""
        return int(self.options.lines or (LINES if self.cycled else _UNCYCLED_LINES))

    @property
    def segments(self) -> int:
        """The shots that fill k-space once."""
        return math.ceil(math.prod(self.options.shape[1:]) / self.lines)

    @property
    def shots(self) -> int:
        """The shots of one measurement."""
        return self.segments * (2 if self.cycled else 1)

    def pulses(self, measurement: int, second: bool = False) -> list[Pulse]:
        """The preparation of one measurement; or that of the `second` shot of its pairs."""
        preparation, time = self._preparation(measurement)
        if second:
            preparation = preparations.phase_cycled(preparation)
        frequency = self.parts["lock frequency"][measurement] if "spin lock" in self.parts else 0
        pulse, gap = float(self.parts["pulse length"]), float(self.parts["pulse gap"])
        return preparations.timeline(preparation, time, frequency, pulse, gap)

    def _preparation(self, measurement: int) -> tuple[Preparation, float]:
        if "inversion" in self.parts:
            return preparations.INVERSION, 0
        echo = self.parts["T2 preparation"][measurement] if "T2 preparation" in self.parts else 0
        if echo or "spin lock" not in self.parts:
            return preparations.T2_PREPARATION, echo
        return preparations.SPIN_LOCKS[str(self.parts["lock preparation"])], self.parts["spin lock"][measurement]


def protocol_for(scan: Scan, options: SequenceOptions) -> Protocol:
    """Settle what is played. An option overrules the scan's setting, and that overrules the default."""
    check_exportable(scan.model)
    options.check()
    asked = _asked(scan)
    parts = _hardware(asked, options)
    if "spin lock" in asked:
        parts |= _spin_lock(asked, parts, options)
    elif unused := [name for name in ("lock_frequency", "preparation") if getattr(options, name) is not None]:
        raise InputError(f"{scan.model.name} has no spin lock, so leave out `{unused[0]}`.")
    if "T2 preparation" in asked:
        parts["T2 preparation"] = _on_raster(asked["T2 preparation"], preparations.T2_PREPARATION)
    recovery = np.full(scan.count, _on_raster(options.recovery or _RECOVERY))
    if "inversion" in asked:
        parts |= _inversion(asked, options)
        recovery = parts["repetition"] - parts["inversion"]
    else:
        cycled = options.cycled
        if cycled is None:
            cycled = "phase cycle" not in asked or asked["phase cycle"] == "yes"
        parts["phase cycle"] = np.array("yes" if cycled else "no")

    protocol = Protocol(scan.replace(**settings_of(scan, parts)), options, parts, recovery)
    _check_one_preparation(scan.model, parts)
    _LINES_IN_ALL.check(scan.count * protocol.shots * math.prod(options.shape[1:]) / protocol.segments, "The sequence")
    return protocol


def check_exportable(model: Model) -> None:
    """Refuse, by name, a model that does not say how a sequence plays all of its settings."""
    if not _is_exportable(model):
        able = joined(name for name, each in MODELS.items() if _is_exportable(each))
        raise InputError(
            f"{model.name} cannot be exported as a Pulseq sequence: no preparation plays its settings. These can: "
            f"{able}. A model of your own declares it with played_by."
        )


def settings_of(scan: Scan, parts: Parts) -> dict[str, np.ndarray]:
    """The settings that `parts` give to a scan, in its model's units. One that was a single number stays one."""
    settings = {}
    for name, part in scan.model.played_by.items():
        values = parts[part]
        if part in UNITS:
            values = values * factor(UNITS[part], scan.model.settings[name].unit)
            if not scan.with_defaults[name].ndim and not np.ptp(values):
                values = np.array(values.flat[0])
        settings[name] = values
    return settings


def raster_above(microseconds: float) -> int:
    """The first multiple of the raster that is no shorter, in µs."""
    return RASTER * math.ceil(round(microseconds / RASTER, 6))


def _is_exportable(model: Model) -> bool:
    parts = set(model.played_by.values())
    if model.channels or model.played_by.keys() != model.settings.keys() or len(parts) < len(model.settings):
        return False
    if "inversion" in parts:
        return parts <= {"inversion", "repetition"}
    if "spin lock" in parts:
        return "repetition" not in parts
    return parts == {"T2 preparation"}


def _asked(scan: Scan) -> dict[SequencePart, np.ndarray]:
    """What the scan asks of each part. Phase cycling is asked for or against only where the scan says so."""
    if scan.by_slice:
        raise InputError(f"{joined(scan.by_slice)} differs between slices, but the sequence has one slice or slab.")
    asked = {}
    for name, part in scan.model.played_by.items():
        setting = scan.model.settings[name]
        if part not in UNITS:
            if part != "phase cycle" or name in scan.settings:
                asked[part] = np.array(setting.plain(scan.with_defaults[name]))
            continue
        values = scan.with_defaults[name] * factor(setting.unit, UNITS[part])
        asked[part] = values if part.startswith("pulse") else np.broadcast_to(values, scan.count)
    return asked


def _hardware(asked: Parts, options: SequenceOptions) -> dict[SequencePart, np.ndarray]:
    """The length of a 90° pulse, stretched where B1 would be too strong, and the gap that the transmitter needs."""
    shortest = 1000 / (4 * options.max_b1 * HZ_PER_MICROTESLA)
    pulse = max(float(asked.get("pulse length", preparations.QUARTER_TURN)), shortest)
    needed = raster_above(options.rf_dead_time) + raster_above(options.rf_ringdown)
    gap = max(raster_above(1000 * float(asked.get("pulse gap", 0))), needed)
    return {"pulse length": np.array(raster_above(1000 * pulse) / 1000), "pulse gap": np.array(gap / 1000)}


def _spin_lock(asked: Parts, hardware: Parts, options: SequenceOptions) -> dict[SequencePart, np.ndarray]:
    name = options.preparation or str(asked.get("lock preparation", preparations.USUAL_SPIN_LOCK))
    preparation = choose(preparations.SPIN_LOCKS, name, "preparation")
    times = _on_raster(asked["spin lock"], preparation)
    options.check_lock(times)

    frequencies = asked.get("lock frequency", np.full(len(times), preparations.LOCK_FREQUENCY))
    if options.lock_frequency is not None:
        if np.ptp(frequencies):
            raise InputError("The plan has several lock frequencies, so leave out `lock_frequency`.")
        frequencies = np.full(len(times), float(options.lock_frequency))
    strongest = frequencies.max() / HZ_PER_MICROTESLA
    if frequencies.min() < 0:
        raise InputError(f"A lock frequency cannot be negative; got {frequencies.min():g} Hz.")
    if strongest > options.max_b1:
        raise InputError(
            f"A lock of {frequencies.max():g} Hz needs {strongest:.3g} µT, but `max_b1` is {options.max_b1:g} µT. "
            "Lower the frequency, or raise the limit if the coil allows."
        )
    empty = preparations.timeline(preparation, 0, 0, float(hardware["pulse length"]), float(hardware["pulse gap"]))
    return {
        "spin lock": times,
        "lock frequency": frequencies,
        "lock preparation": np.array(name),
        "lock overhead": np.asarray(empty[-1].centre - empty[0].centre).round(6),
    }


def _inversion(asked: Parts, options: SequenceOptions) -> dict[SequencePart, np.ndarray]:
    """A reset does what the model's 90° readout does, so the repetition time runs from there to the first line."""
    if options.cycled:
        raise InputError("An inversion has no tip-up pulse to reverse, so leave out `cycled`.")
    times = _on_raster(asked["inversion"])
    repetition = asked.get("repetition", np.full(len(times), np.inf))
    if np.isfinite(repetition).any() and options.recovery is not None:
        raise InputError("The plan's repetition time decides the recovery, so leave out `recovery`.")
    repetition = np.where(np.isfinite(repetition), repetition, times + (options.recovery or _RECOVERY_TO_INVERT))
    return {"inversion": times, "repetition": _on_raster(repetition), "phase cycle": np.array("no")}


def _on_raster(times: np.ndarray | float, preparation: Preparation = ()) -> np.ndarray:
    """The nearest times, in ms, whose every share in the preparation lies on the raster."""
    step = RASTER / preparations.least_share(preparation)
    return np.round(np.multiply(times, 1000) / step) * step / 1000


def _check_one_preparation(model: Model, parts: Parts) -> None:
    if np.any(np.multiply(parts.get("spin lock", 0), parts.get("T2 preparation", 0))):
        raise InputError(
            f"A measurement of {model.name} has both a spin lock and an echo time, but a shot plays one of the two."
        )
