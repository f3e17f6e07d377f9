"""What a model says about each of its quantities: parameters, settings, and what follows from those."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.engine import Array
from spinplan.base.errors import InputError

#: Numbers by name. Each is a float, a NumPy array, or a JAX array inside compiled code.
Values = Mapping[str, Any]

#: A plain ratio that is given as a number in this range was most likely meant in percent.
_LIKELY_PERCENT = (10, 300)


@dataclass(frozen=True)
class Parameter:
    """A property of the tissue. Whether it is a target, a nuisance or known is chosen in each call.

    Attributes:
        unit: The one unit that it has everywhere.
        bounds: The limits of a fit.
        typical: The value or range that a design expects where no prior is given.
        reciprocal: The typical range is uniform in one over the value, as for a rate whose time is uniform.
        amplitude: It sets the size of the signal. Doubling every amplitude, and any offset that has the same unit,
            must double the signal. `snr` refers to the first amplitude.
        default: It is known to have this value, unless a call says otherwise.
        nuisance: It is estimated, but is not a target unless a call names it.
        channel: It exists only in scans that have this channel. In others, the function gets None.
        caveat: What a fit says where it holds the parameter at its default.
        turning_point: Takes settings by name, and gives the value beyond which the signals nearly repeat those before.
            A fit stays below it and takes one start, unless the caller gives bounds.
    """

    unit: str
    bounds: tuple[float, float] = (-math.inf, math.inf)
    typical: float | tuple[float, float] | None = None
    reciprocal: bool = False
    amplitude: bool = False
    default: float | None = None
    nuisance: bool = False
    channel: str | None = None
    caveat: str = ""
    turning_point: Callable[..., float] | None = None

    @property
    def expected(self) -> float | tuple[float, float] | None:
        """The value or range to assume where the caller gives none."""
        if self.default is not None:
            return self.default
        if self.typical is None and self.amplitude:
            return 1.0
        return self.typical

    @cached_property
    def centre(self) -> float:
        """One representative value."""
        return float(np.mean(self.bounds if self.expected is None else self.expected))

    def check(self, what: str, name: str, value: float) -> None:
        """Refuse a value outside the bounds, which is most often in another unit. `what` starts the message."""
        low, high = self.bounds
        if low <= value <= high:
            return
        limits = f"{low:g} to {high:g} {self.unit}".rstrip()
        message = f"{what} reaches {value:g}, outside its bounds, {limits}. Check its unit."
        if not self.unit and _LIKELY_PERCENT[0] < value < _LIKELY_PERCENT[1]:
            message += f' If it is in percent, add `units={{"{name}": "%"}}`.'
        raise InputError(message)


@dataclass(frozen=True)
class Setting:
    """Something that the scanner plays.

    Attributes:
        unit: The one unit that it has everywhere.
        limits: The range that a design chooses from by default.
        step: The spacing of that range; None makes it continuous.
        default: The value that a scan has where none is given.
        typical: The value that a design assumes. A fit never does. For vectors, a function of their number.
        per: What it has one value for. The function gets (measurements) for "measurement", one number for "scan",
            (channels) for "channel", (channels, measurements, pulses) for "sample", and any shape for "table".
        header: Where scanner files hold it: a key of a BIDS sidecar, a DICOM keyword, or a tag as gggg,eeee.
        plausible: The range that its largest value lies in, unless the unit is mistaken.
        prepare: Turns the user's values into those that the function takes, once for each scan.
        size: With more than 1, each measurement has a vector, and the function gets (measurements, size).
        by_slice: It may be given as one row for each slice. The function gets the row of its voxel's slice.
        uneven: A setting of the whole scan that may also be given as one value for each measurement.
        start: The value, within `limits`, that a continuous design starts from. By default it starts evenly spread.
        choices: The names that it takes in place of numbers, with per="scan". The function gets a name's index.
        candidates: Values that it may have where nobody gives it, with per="scan". A fit whose default leaves a
            pattern in the residuals takes the one that fits best.
        multiples: One value stands for that value, twice it and so on, as in an echo train. A design chooses the one.
    """

    unit: str
    limits: tuple[float, float] | None = None
    step: float | None = None
    default: float | None = None
    typical: float | Callable[[int], np.ndarray] | None = None
    per: Literal["measurement", "sample", "channel", "scan", "table"] = "measurement"
    header: str | None = None
    plausible: tuple[float, float] | None = None
    prepare: Callable[[np.ndarray], np.ndarray] | None = None
    size: int = 1
    by_slice: bool = False
    start: float | None = None
    uneven: bool = False
    choices: tuple[str, ...] = ()
    candidates: tuple[float, ...] = ()
    multiples: bool = False

    def assumed(self, count: int) -> np.ndarray:
        """Its typical values in a scan of so many measurements."""
        return np.asarray(self.typical(count) if callable(self.typical) else self.typical, float)

    def plain(self, values: np.ndarray) -> Any:
        """Its values as people and files have them: numbers and lists, or the name of a choice."""
        return self.choices[int(values)] if self.choices else values.tolist()

    def shape(self, channels: int, count: int) -> tuple[int, ...]:
        """The shape of its values in a scan of so many channels and measurements. A table may have any."""
        shapes = {
            "measurement": (count,) if self.size == 1 else (count, self.size),
            "sample": (channels, count),
            "channel": (channels,),
            "scan": (),
            "table": (1,),
        }
        return shapes[self.per]


@dataclass(frozen=True)
class Precomputed:
    """An argument that is worked out once for each scan, such as a table.

    Attributes:
        function: Takes settings by name, and `count`, the number of measurements, if it asks for that. It gives one
            array. It may use NumPy or SciPy, but a design can choose its settings only if it uses `jax.numpy`.
    """

    function: Callable[..., ArrayLike]


@dataclass(frozen=True)
class Derived:
    """A quantity that follows from the parameters. It gets a map and error bars, and can be a design's target.

    Attributes:
        unit: The one unit that it has everywhere.
        function: Takes parameters by name and gives one number, with `jax.numpy`.
        target: It is a target unless a call names others.
    """

    unit: str
    function: Callable[..., Array]
    target: bool = False

    @property
    def arguments(self) -> tuple[str, ...]:
        """The parameters that it follows from."""
        return arguments_of(self.function)


@dataclass(frozen=True)
class ModelFreeMap:
    """A map that comes straight from the data.

    Attributes:
        unit: The one unit that it has everywhere.
        function: Gives the value and the standard error of one voxel, in `jax.numpy`. It takes by name any of `data`
            (channels, frames), real and free of a noise floor; `errors`, the standard error of each sample;
            `channels`, their names; and the settings.
        channel: It exists only in scans that have this channel.
    """

    unit: str
    function: Callable[..., tuple[Any, Any]]
    channel: str | None = None


@dataclass(frozen=True, eq=False)
class Input:
    """A curve that drives the signal, with one value a frame. The argument is called `input`.

    Attributes:
        unit: The unit of its values.
        form: Gives the curve from parameters and settings, declared as a model's are.
        measured: A fit reads the curve from each voxel's first channel. Otherwise all voxels share one curve, which
            the first of two steps estimates.
        shared: The parameters that are common to all voxels too, and that the first step estimates.
        usual: For any of those, the value to hold where the first step cannot show it, if not its typical one.
        anchors: The parameters that a free curve can mimic. The first step holds them at their typical values.
        initial: The parameters that are a level at the first frame, each with the channel that shows it. The signal
            is linear in them.
        rates: The parameters that each scale one channel, with that channel. Zero is a proper value, about which
            estimates may scatter, and a channel that is too weak to see costs the voxel nothing.
        through_first_channel: The other channels are fed by the first, so a voxel where that is dark has no estimate.
        alternative: The name of a model to turn to where the first step fails.
        reference: The settings of the scan whose first channel peaks at `snr` times sigma, in a design.
        strength: The model-free map that is that peak over sigma in each voxel, by which a pilot gives its scale.
    """

    unit: str
    form: Callable[..., Array]
    measured: bool = False
    shared: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()
    initial: Mapping[str, str] = field(default_factory=dict)
    through_first_channel: bool = False
    rates: Mapping[str, str] = field(default_factory=dict)
    alternative: str = ""
    reference: Mapping[str, float] = field(default_factory=dict)
    strength: str = ""
    usual: Mapping[str, float] = field(default_factory=dict)


@cache
def arguments_of(function: Callable[..., object]) -> tuple[str, ...]:
    """The names of a function's arguments."""
    return tuple(inspect.signature(function).parameters)


def call_with(function: Callable[..., Any], values: Values) -> Any:
    """Call `function` with those of `values` that it names. It gets None for any that are missing."""
    return function(**{name: values.get(name) for name in arguments_of(function)})
