"""The error that each preparation leaves in a relaxation time, off resonance and with a wrong B1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spinplan.base.engine import compiled
from spinplan.models.preparations import Pulse
from spinplan.models.spin_lock_bloch import left_on_z

#: The tissue, in ms: cartilage at 3 T, with one time for the decay under the lock and without it.
DECAY_TIME, T1 = 45.0, 1200.0
#: The offsets in Hz and the scales of B1 that a knee has at 3 T. A long lock's error swings quickly with both.
B0 = np.linspace(-100, 100, 81)
B1 = np.linspace(0.85, 1.15, 61)
#: The times among which the best exponential is found: 0.25% apart, and to four times the truth on either side.
_CANDIDATES = DECAY_TIME * np.geomspace(1 / 4, 4, 1111)

_left_on_z = compiled(left_on_z)


class PreparationError(NamedTuple):
    """The relative error of one exponential's time, (B1, B0), under the preparation with this `label`."""

    label: str
    error: np.ndarray

    @property
    def rms(self) -> float:
        """The root mean square over B0 and B1."""
        return float(np.sqrt(np.mean(self.error**2)))


def preparation_error(
    label: str, times: np.ndarray, timelines: Sequence[Sequence[Pulse]], cycled: bool
) -> PreparationError:
    """Play the pulses of each measurement through the Bloch equations, and fit one exponential in `times` (ms)."""
    start, length, field, phase = np.transpose(timelines)[..., None, None]  # each (pulses, measurements, 1, 1)
    gap = start - np.concatenate([start[:1], (start + length)[:-1]])
    field = field * B1[:, None]
    pulses = (gap, length, field * np.cos(np.radians(phase)), field * np.sin(np.radians(phase)))
    signals = _left_on_z(pulses, B0, T1, DECAY_TIME, float(cycled))
    curves = np.exp(-times[:, None] / _CANDIDATES)
    curves /= np.linalg.norm(curves, axis=0)
    best = abs(np.tensordot(signals, curves, (0, 0))).argmax(axis=-1)
    return PreparationError(label, _CANDIDATES[best] / DECAY_TIME - 1)
