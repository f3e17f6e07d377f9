"""Limits on the RF of a prepared scan, and the time that they cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.units import HZ_PER_MICROTESLA

#: The ms that the readout's excitation takes, unless the scanner's limits stretch it.
EXCITATION = 1.0
#: The paper's readout: its lines in a shot, and its flip angle in degrees.
LINES, FLIP_ANGLE = 64, 8
#: The time-bandwidth products of the sinc pulse. A slab needs sharper edges, and can have them with a weak gradient.
SLICE_SHARPNESS, SLAB_SHARPNESS = 4, 8
#: The reset's pulses are this much longer and weaker than a preparation's, which saves energy.
RESET_SLOWING = 2


class LeastShot(NamedTuple):
    """The ms that a shot must last for each ms of its RF, or for each Hz² ms of its energy."""

    per_time: float = 0.0
    per_energy: float = 0.0


@dataclass(frozen=True, kw_only=True)
class RfLimits:
    """What the transmitter and the subject allow. Each holds over every shot.

    Attributes:
        longest_lock: The longest spin-lock time, in ms.
        duty_cycle: The largest share of a shot in which RF is on, such as 0.1.
        b1_rms: The largest root mean square of B1 over a shot, in µT.
    """

    longest_lock: float | None = None
    duty_cycle: float | None = None
    b1_rms: float | None = None

    def check_limits(self) -> None:
        """Refuse a limit that is not positive, and a duty cycle in percent."""
        for name in ("longest_lock", "duty_cycle", "b1_rms"):
            value = getattr(self, name)
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"`{name}` must be a positive number; got {value}.")
        if self.duty_cycle and self.duty_cycle > 1:
            raise InputError(f"`duty_cycle` is a fraction, such as 0.1 for 10%; got {self.duty_cycle:g}.")

    def check_lock(self, times: np.ndarray) -> None:
        """Refuse spin-lock times, in ms, that are too long."""
        if self.longest_lock and np.max(times) > self.longest_lock:
            raise InputError(
                f"A spin lock of {np.max(times):g} ms is longer than `longest_lock`, {self.longest_lock:g} ms. "
                "Design with that limit, or raise it if the transmitter allows."
            )

    def least_shots(self) -> list[LeastShot]:
        """How long each limit on a mean makes a shot."""
        least = []
        if self.duty_cycle:
            least.append(LeastShot(per_time=1 / self.duty_cycle))
        if self.b1_rms:
            least.append(LeastShot(per_energy=1 / (self.b1_rms * HZ_PER_MICROTESLA) ** 2))
        return least
