"""RF limits in a design: the rest that they add to each shot, as part of the formula for the scan time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.signatures import options_of
from spinplan.base.units import factor
from spinplan.declaration.model import Model, SequencePart
from spinplan.declaration.quantities import Values
from spinplan.models import preparations
from spinplan.planning.ranges import Allowed, Grid, listed
from spinplan.planning.rf_limits import EXCITATION, FLIP_ANGLE, LINES, RESET_SLOWING, SLAB_SHARPNESS, RfLimits

#: A sinc pulse's energy is at most its area squared times its bandwidth. In Hz² ms, for the sharper of the two pulses.
_EXCITATION_ENERGY = (1000 * FLIP_ANGLE / 360) ** 2 * SLAB_SHARPNESS / EXCITATION


@dataclass(frozen=True, kw_only=True)
class ShotOptions(RfLimits):
    """The RF limits, and what a design must know of the sequence to keep them.

    Attributes:
        shots: The shots of one measurement, for the RF limits. By default, those of the model's own scan time.
        lines: The excitations of one shot, for the RF limits. By default 64.
        lock_frequency: The spin lock's strength in Hz, where the model has no setting for it. By default 500.
    """

    shots: int | None = None
    lines: int | None = None
    lock_frequency: float | None = None


def shot_options(model: Model, options: ShotOptions, duration: str | None) -> ShotOptions:
    """The caller's, once they are checked. `duration` is the caller's formula, if there is one."""
    chosen = ShotOptions(**options_of(options, ShotOptions))
    given = [name for name, value in vars(chosen).items() if value is not None]
    chosen.check_limits()
    for name in {"shots", "lines", "lock_frequency"} & set(given):
        if not 1 <= getattr(chosen, name) < np.inf:
            raise InputError(f"`{name}` must be 1 or more; got {getattr(chosen, name)}.")
    parts = set(model.played_by.values())
    if given and not parts:
        raise InputError(f"{model.name} does not say which pulses play it, so leave out `{given[0]}`.")
    if "spin lock" not in parts and (for_locks := {"longest_lock", "lock_frequency"} & set(given)):
        raise InputError(f"{model.name} has no spin lock, so leave out `{min(for_locks)}`.")
    if chosen.lock_frequency and (own := _setting(model, "lock frequency")):
        raise InputError(f'{model.name} has its own setting for that. Give `settings={{"{own}": VALUE}}`.')
    if chosen.least_shots() and not (duration or model.duration):
        raise InputError(
            f"RF limits lengthen the scan time, which {model.name} does not know. Give `duration` and `shots`."
        )
    if chosen.least_shots() and chosen.shots is None and duration not in (None, model.duration):
        raise InputError("RF limits hold over each shot. With your own `duration`, give its number of `shots` too.")
    return chosen


def within_longest_lock(
    model: Model, limits: RfLimits, varied: Mapping[str, Allowed], *given: Values
) -> dict[str, Allowed]:
    """The varied settings without the locks that are too long. One among the `given` values is refused."""
    name = _setting(model, "spin lock")
    if not name or not limits.longest_lock:
        return dict(varied)
    in_ms = factor(model.settings[name].unit, "ms")
    for values in given:
        limits.check_lock(in_ms * values.get(name, 0))
    if name not in varied:
        return dict(varied)
    allowed, longest = varied[name], limits.longest_lock / in_ms
    options = listed(allowed)
    if np.count_nonzero(options <= longest) < 2:
        raise InputError(f"`longest_lock` leaves fewer than two values of {name} to choose from. It is in ms.")
    if isinstance(allowed, Grid):
        return {**varied, name: Grid(allowed.low, min(allowed.high, longest), allowed.step)}
    return {**varied, name: options[options <= longest]}


def with_rests(model: Model, settings: Values, duration: str | None, options: ShotOptions) -> str | None:
    """The formula for the seconds of one measurement: `duration`, or as long as the RF limits need if that is more."""
    if not duration or not options.least_shots():
        return duration
    time, energy = _other_pulses(model, settings, options.lines or LINES)
    lock = _term(model, "spin lock", "ms")
    frequency = _term(model, "lock frequency", "Hz") or f"{options.lock_frequency or preparations.LOCK_FREQUENCY:g}"
    on = f"({lock} + {time:g})" if lock else f"{time:g}"
    spent = f"({lock} * {frequency}**2 + {energy:g})" if lock else f"{energy:g}"
    seconds = (options.shots or model.shots) / 1000
    least = [
        f"{seconds * per_time:g} * {on}" if per_time else f"{seconds * per_energy:g} * {spent}"
        for per_time, per_energy in options.least_shots()
    ]
    return f"max({duration}, {', '.join(least)})"


def _other_pulses(model: Model, settings: Values, lines: int) -> tuple[float, float]:
    """The ms of RF in a shot and its energy in Hz² ms, apart from the lock. The costlier preparation counts."""

    def value(part: SequencePart, usual: float | str) -> float | str:
        name = _setting(model, part)
        if not name:
            return usual
        setting = model.settings[name]
        plain: float | str = setting.plain(np.asarray(settings.get(name, setting.default)))
        return plain

    by_part = {
        "spin lock": preparations.SPIN_LOCKS[str(value("lock preparation", preparations.USUAL_SPIN_LOCK))],
        "T2 preparation": preparations.T2_PREPARATION,
        "inversion": preparations.INVERSION,
    }
    played = [each for part, each in by_part.items() if part in model.played_by.values()]
    pulse = float(value("pulse length", preparations.QUARTER_TURN))
    reset = preparations.timeline(preparations.RESET, pulse=RESET_SLOWING * pulse)
    shots = [reset + preparations.timeline(each, pulse=pulse) for each in played]
    time = max((sum(each.length for each in shot) for shot in shots), default=0)
    energy = max((sum(each.length * each.field**2 for each in shot) for shot in shots), default=0)
    return time + lines * EXCITATION, energy + lines * _EXCITATION_ENERGY


def _setting(model: Model, part: SequencePart) -> str | None:
    return next((name for name, played in model.played_by.items() if played == part), None)


def _term(model: Model, part: SequencePart, unit: str) -> str | None:
    name = _setting(model, part)
    return in_formula(model, name, unit) if name else None


def in_formula(model: Model, name: str, unit: str) -> str:
    """A setting in this unit, as a formula has it."""
    scale = factor(model.settings[name].unit, unit)
    return name if scale == 1 else f"({scale:g} * {name})"
