"""The pulses of each preparation, in order. `t1rho-bloch` simulates these lists, and the Pulseq export plays them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

#: The phases, in degrees, of a field along each axis of the rotating frame.
X, Y, MINUS_X, MINUS_Y = 0.0, 90.0, 180.0, 270.0
#: The ms that a 90° block pulse takes, unless a scan says otherwise. That is a field of 1 kHz.
QUARTER_TURN = 0.25
#: The Hz of a spin lock, unless a scan says otherwise.
LOCK_FREQUENCY = 500.0
#: The spin lock of an exported sequence, unless the scan or the caller names one. Its error over B0 and B1 is
#: the steadiest across schedules and frequencies.
USUAL_SPIN_LOCK = "refocused"


@dataclass(frozen=True)
class Turn:
    """A block pulse that turns the magnetisation by `angle` about the axis of `phase`, both in degrees."""

    angle: float
    phase: float


@dataclass(frozen=True)
class Lock:
    """A `share` of the spin-lock time, with the lock along the axis of `phase`, in degrees."""

    share: float
    phase: float


@dataclass(frozen=True)
class Wait:
    """A `share` of the echo time without RF. It runs from the centre of one pulse to the centre of the next."""

    share: float


Preparation = tuple[Turn | Lock | Wait, ...]

_TIP_DOWN = Turn(90, Y)
_TIP_UP = Turn(90, MINUS_Y)
_REFOCUSED_LOCK = (Lock(1 / 2, X), Turn(180, X), Lock(1 / 2, MINUS_X))
_BALANCED_LOCK = (Lock(1 / 4, X), Turn(180, X), Lock(1 / 2, MINUS_X), Turn(180, MINUS_X), Lock(1 / 4, X))

#: The spin locks by name. "composite" is another name for "refocused", and "witschey" ends on −z.
SPIN_LOCKS: dict[str, Preparation] = {
    "plain": (_TIP_DOWN, Lock(1, X), _TIP_UP),
    "refocused": (_TIP_DOWN, *_REFOCUSED_LOCK, _TIP_UP),
    "composite": (_TIP_DOWN, *_REFOCUSED_LOCK, _TIP_UP),
    "witschey": (_TIP_DOWN, *_REFOCUSED_LOCK, _TIP_DOWN),
    "balanced": (_TIP_DOWN, *_BALANCED_LOCK, _TIP_UP),
}

#: Four refocusing pulses in the MLEV order. Over B0 and B1 they err by 4 to 5%, and two of opposite phase by over 20%.
T2_PREPARATION: Preparation = (
    _TIP_DOWN,
    Wait(1 / 8),
    Turn(180, X),
    Wait(1 / 4),
    Turn(180, X),
    Wait(1 / 4),
    Turn(180, MINUS_X),
    Wait(1 / 4),
    Turn(180, MINUS_X),
    Wait(1 / 8),
    _TIP_UP,
)


INVERSION: Preparation = (Turn(180, X),)

#: Each pulse of a reset is followed by a crusher. With B1 off by 15%, three leave 1% of the magnetisation.
RESET: Preparation = (Turn(90, X), Turn(90, Y), Turn(90, X))


class Pulse(NamedTuple):
    """A block pulse as it is played: its `start` and `length` in ms, its `field` in Hz and its `phase` in degrees."""

    start: float
    length: float
    field: float
    phase: float

    @property
    def centre(self) -> float:
        """The ms at which half of it has been played."""
        return self.start + self.length / 2

    @property
    def end(self) -> float:
        """The ms at which it ends."""
        return self.start + self.length


def timeline(
    preparation: Preparation, time: float = 0, frequency: float = 0, pulse: float = QUARTER_TURN, gap: float = 0
) -> list[Pulse]:
    """The pulses of a preparation, from 0 ms on.

    Args:
        preparation: Its steps.
        time: The spin-lock time or the echo time, in ms. An echo time that is too short makes pulses overlap.
        frequency: That of the lock, in Hz.
        pulse: The ms that a 90° pulse takes.
        gap: The ms between pulses that follow one another at once. A lock of 0 ms keeps its gaps.
    """
    pulses: list[Pulse] = []
    centre = None
    for step in preparation:
        if isinstance(step, Wait):
            centre = pulses[-1].centre + step.share * time
            continue
        if isinstance(step, Lock):
            length, field = step.share * time, frequency
        else:
            length, field = step.angle / 90 * pulse, 1000 / (4 * pulse)
        start = pulses[-1].end + gap if pulses else 0
        pulses.append(Pulse(start if centre is None else centre - length / 2, length, field, step.phase))
        centre = None
    return pulses


def least_share(preparation: Preparation) -> float:
    """The smallest share of its time that a preparation plays in one piece; 1 if it has no time."""
    return min((step.share for step in preparation if not isinstance(step, Turn)), default=1)


def phase_cycled(preparation: Preparation) -> Preparation:
    """The second of a pair. Its last pulse is reversed, so what was prepared changes sign and what regrows does not."""
    *before, last = preparation
    assert isinstance(last, Turn)
    return (*before, replace(last, phase=(last.phase + 180) % 360))
