"""The pulses of each preparation, in order. `t1rho-bloch` simulates these lists, and the Pulseq export plays them."""

from dataclasses import dataclass, replace

#: The phases, in degrees, of a field along each axis of the rotating frame.
X, Y, MINUS_X, MINUS_Y = 0.0, 90.0, 180.0, 270.0
#: The ms that a 90° block pulse takes, unless a scan says otherwise. That is a field of 1 kHz.
QUARTER_TURN = 0.25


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

#: Two refocusing pulses of opposite phase, so that the second undoes the first one's error in B1.
T2_PREPARATION: Preparation = (
    _TIP_DOWN,
    Wait(1 / 4),
    Turn(180, X),
    Wait(1 / 2),
    Turn(180, MINUS_X),
    Wait(1 / 4),
    _TIP_UP,
)


def phase_cycled(preparation: Preparation) -> Preparation:
    """The second of a pair. Its last pulse is reversed, so what was prepared changes sign and what regrows does not."""
    *before, last = preparation
    assert isinstance(last, Turn)
    return (*before, replace(last, phase=(last.phase + 180) % 360))
