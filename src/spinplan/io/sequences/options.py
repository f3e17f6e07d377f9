"""What a caller can say about an exported sequence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinplan.base.errors import InputError
from spinplan.planning.rests import ShotOptions
from spinplan.planning.rf_limits import FLIP_ANGLE, RfLimits

#: The limits that hold where neither the caller nor the plan gives one. The paper's scan stays within them.
CAUTIOUS_RF = RfLimits(longest_lock=100, duty_cycle=0.1, b1_rms=3)
#: Outside these ranges, an option was most likely given in another unit.
_PLAUSIBLE = {
    "flip_angle": (1, 90, "degrees"),
    "bandwidth": (50, 5000, "Hz a pixel"),
    "recovery": (50, 60_000, "ms"),
    "lock_frequency": (10, 20_000, "Hz"),
    "max_gradient": (1, 2000, "mT/m"),
    "max_slew": (5, 20_000, "T/m/s"),
    "max_b1": (1, 1000, "µT"),
    "rf_dead_time": (0, 1000, "µs"),
    "rf_ringdown": (0, 1000, "µs"),
    "adc_dead_time": (0, 1000, "µs"),
}
#: Pulseq takes a field of view of up to a metre.
_FOV_RANGE = (0.2, 1000)
#: The fewest voxels in plane that leave a centre for coil maps, and the most that fit the scanners' buffers.
_MATRIX_RANGE = (8, 1024)


@dataclass(frozen=True, kw_only=True)
class SequenceOptions(RfLimits):
    """The readout, the preparation and the scanner. An option that is None takes the plan's value, if it has one.

    Attributes:
        fov: The field of view in mm along the readout, the lines and the slice. In 2-D the last is the slice thickness.
        matrix: The voxels along those axes: two numbers for one slice, three for 3-D.
        lines: The most lines in a shot. By default 64 with phase cycling, and 16 without.
        flip_angle: That of the readout, in degrees.
        bandwidth: That of the receiver, in Hz a pixel.
        recovery: The ms from the reset to the preparation. By default 1000, or 5000 before an inversion.
        preparation: The spin lock: plain, refocused (the default) or balanced.
        cycled: Play each shot again with the tip-up pulse reversed, which cancels what regrows. By default it is.
        lock_frequency: The spin lock's strength in Hz. By default 500.
        max_gradient: The scanner's strongest gradient, in mT/m.
        max_slew: Its fastest change of gradient, in T/m/s.
        max_b1: Its strongest B1, in µT.
        rf_dead_time: The µs that the transmitter needs before a pulse.
        rf_ringdown: The µs that the coil needs after a pulse.
        adc_dead_time: The µs that the receiver needs before and after a readout.
    """

    fov: Sequence[float] = (160, 160, 5)
    matrix: Sequence[float] = (128, 128)
    lines: int | None = None
    flip_angle: float = FLIP_ANGLE
    bandwidth: float = 500
    recovery: float | None = None
    preparation: str | None = None
    cycled: bool | None = None
    lock_frequency: float | None = None
    max_gradient: float = 28
    max_slew: float = 100
    max_b1: float = 25
    rf_dead_time: float = 100
    rf_ringdown: float = 30
    adc_dead_time: float = 10

    @property
    def shape(self) -> tuple[int, int, int]:
        """The voxels along x, y and z."""
        x, y, z = (*map(int, self.matrix), 1)[:3]
        return x, y, z

    def changed(self) -> list[str]:
        """The options that do not have their defaults."""
        return [
            name for name, usual in vars(SequenceOptions()).items() if not np.array_equal(getattr(self, name), usual)
        ]

    def within(self, planned: ShotOptions) -> SequenceOptions:
        """These options with the plan's lock frequency and RF limits where they have none, or else cautious limits."""
        self.check_limits()
        limits = {
            name: getattr(self, name) or getattr(planned, name) or cautious
            for name, cautious in vars(CAUTIOUS_RF).items()
        }
        return replace(
            self,
            **limits,
            lock_frequency=planned.lock_frequency if self.lock_frequency is None else self.lock_frequency,
        )

    def check(self) -> None:
        """Refuse values that no scan has."""
        for name, (low, high, unit) in _PLAUSIBLE.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"`{name}` must be from {low:g} to {high:g} {unit}; got {value:g}.")
        if self.lines is not None and not (self.lines >= 1 and self.lines % 1 == 0):
            raise InputError(f"`lines` must be a whole number, 1 or more; got {self.lines}.")
        self._check_geometry()

    def _check_geometry(self) -> None:
        low, high = _FOV_RANGE
        if np.shape(self.fov) != (3,) or not all(low <= size <= high for size in self.fov):
            raise InputError(f"`fov` takes three sizes from {low:g} to {high:g} mm, such as 160,160,5; got {self.fov}.")
        fewest, most = _MATRIX_RANGE
        is_whole = np.shape(self.matrix) in ((2,), (3,)) and all(1 <= n <= most and n % 1 == 0 for n in self.matrix)
        if not is_whole or min(self.matrix[:2]) < fewest or self.matrix[0] % 2:
            raise InputError(
                f"`matrix` takes two or three whole numbers up to {most}, such as 128,128. The first is even, and the "
                f"first two are {fewest} or more; got {self.matrix}."
            )
        if self.shape[2] > 1 and "fov" not in self.changed():
            raise InputError("A 3-D `matrix` needs `fov`, whose last size is that of the whole slab.")
