"""The declaration of a signal model: one function of one voxel and the whole schedule."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal, get_type_hints, overload

import numpy as np

from spinplan.base.engine import Array
from spinplan.base.errors import InputError, choose
from spinplan.base.formula import calculate
from spinplan.noise import Complex, Noise

Values = Mapping[str, Any]

#: The name of a model's input function, where it has one.
INPUT = "input"


@dataclass(frozen=True)
class Parameter:
    """A property of the tissue. Whether it is a target, a nuisance or known is chosen in each call.

    Attributes:
        unit: The one unit that it has everywhere.
        bounds: The limits of a fit.
        typical: The value or range that a design expects where no prior is given.
        reciprocal: The typical range is uniform in one over the value, as for a rate whose time is uniform.
        amplitude: The signal is proportional to it.
        default: It is known to have this value, unless a call says otherwise.
        nuisance: It is estimated, but is not a target unless a call names it.
        shared: It is common to all voxels, so the first of two steps estimates it.
        anchor: A free input function can mimic it, so the first step holds it at its typical value.
        initial: It is the level of this channel at the first frame. A fit frees it if that frame is above its default.
        channel: It exists only in scans that have this channel.
    """

    unit: str
    bounds: tuple[float, float] = (-math.inf, math.inf)
    typical: float | tuple[float, float] | None = None
    reciprocal: bool = False
    amplitude: bool = False
    default: float | None = None
    nuisance: bool = False
    shared: bool = False
    anchor: bool = False
    initial: str | None = None
    channel: str | None = None

    @property
    def expected(self) -> float | tuple[float, float] | None:
        """The value or range to assume where the caller gives none."""
        return next((x for x in (self.default, self.typical, 1.0 if self.amplitude else None) if x is not None), None)

    @property
    def centre(self) -> float:
        """One representative value."""
        return float(np.mean(self.bounds if self.expected is None else self.expected))

    def check(self, what: str, name: str, value: float) -> None:
        """Refuse a value outside the bounds, which is most often in another unit."""
        if not self.bounds[0] <= value <= self.bounds[1]:
            hint = f" If it is in percent, add --unit {name}=%." if not self.unit and 10 < value < 300 else ""
            limits = f"{self.bounds[0]:g} to {self.bounds[1]:g} {self.unit}".rstrip()
            raise InputError(f"{what} reaches {value:g}, outside its bounds, {limits}. Check its unit.{hint}")


@dataclass(frozen=True)
class Setting:
    """Something that the scanner plays.

    Attributes:
        unit: The one unit that it has everywhere.
        limits: The range that a design chooses from by default.
        step: The spacing of that range; None makes it continuous.
        default: The value that a scan has where none is given.
        typical: The value that a design assumes. A fit never does.
        per: What it has one value for. A "sample" is one measurement of one channel; a "table" has any length.
        header: The BIDS key that holds it in scanner files.
        plausible: The range that its largest value lies in, unless the unit is mistaken.
        prepare: Turns the user's values into those that the function takes, once for each scan.
    """

    unit: str
    limits: tuple[float, float] | None = None
    step: float | None = None
    default: float | None = None
    typical: float | None = None
    per: Literal["measurement", "sample", "channel", "scan", "table"] = "measurement"
    header: str | None = None
    plausible: tuple[float, float] | None = None
    prepare: Callable[[np.ndarray], np.ndarray] | None = None


@dataclass(frozen=True)
class Input:
    """A curve that drives the signal, with one value a frame. The argument is called `input`.

    Attributes:
        unit: The unit of its values.
        form: Gives the curve from parameters and settings, declared as a model's are.
        measured: A fit reads the curve from each voxel's first channel. Otherwise all voxels share one curve.
    """

    unit: str
    form: Callable[..., Array]
    measured: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    """A signal equation with what is known about its arguments. The `model` decorator makes one.

    Attributes:
        count: The number of measurements in a default design.
        noise: The noise that a default design assumes.
        channels: The names of the rows of a signal of shape (channels, frames). The first feeds the others.
        duration: A formula in the settings for the seconds that one measurement takes.
        requires: A comparison of settings that every measurement meets.
        smoothing: The weight of the roughness penalty in a default design.
        schedules: Standard schedules by name. Each maps tissue values, fixed settings and the
            signal's shape to settings.
        statistics: Maps that need no model, by name. Each takes real data (voxels, channels, frames) and
            sigma (channels), and gives values and standard errors.
        reference: The publication to cite.
    """

    function: Callable[..., Array]
    name: str
    parameters: Mapping[str, Parameter]
    settings: Mapping[str, Setting]
    input: Input | None = None
    count: int | None = None
    noise: Noise = field(default_factory=lambda: Complex(snr=40))
    channels: tuple[str, ...] = ()
    duration: str | None = None
    requires: str | None = None
    smoothing: float = 0.0
    schedules: Mapping[str, Callable[[Values, Values, tuple[int, ...]], Values]] = field(default_factory=dict)
    statistics: Mapping[str, Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]] = field(
        default_factory=dict
    )
    reference: str = ""

    def __repr__(self) -> str:
        return f"<model {self.name}>"

    def __call__(self, values: Values, settings: Values) -> Array:
        """The noise-free signal of one voxel, with shape (channels, measurements)."""
        signal = _call(self.function, {**self.with_input(values, settings), **settings})
        return signal if self.channels else signal[None]

    def with_input(self, values: Values, settings: Values) -> Values:
        """`values` with the input function, which comes from its form unless they hold it."""
        if self.input is None or INPUT in values:
            return values
        return {**values, INPUT: _call(self.input.form, {**values, **settings})}

    @property
    def description(self) -> str:
        """The function's docstring, which states the equation."""
        return inspect.getdoc(self.function) or self.name

    @cached_property
    def amplitude(self) -> str | None:
        """The parameter that the signal is proportional to."""
        return next((n for n, p in self.parameters.items() if p.amplitude and n not in self.input_parameters), None)

    @cached_property
    def input_parameters(self) -> tuple[str, ...]:
        """The parameters that act only through the input function's form."""
        return tuple(name for name in self.parameters if name not in _arguments(self.function))

    @property
    def channel_count(self) -> int:
        """The number of rows in a signal."""
        return len(self.channels) or 1

    @property
    def measures_input(self) -> bool:
        """Whether each voxel's first channel is read as its input function, and so is not fitted."""
        return self.input is not None and self.input.measured

    @property
    def shares_input(self) -> bool:
        """Whether all voxels have one input function."""
        return self.input is not None and not self.input.measured

    @property
    def default_channels(self) -> tuple[str, ...]:
        """The channels that every scan has: those that no parameter depends on."""
        optional = {parameter.channel for parameter in self.parameters.values()}
        return tuple(channel for channel in self.channels if channel not in optional)

    def with_channels(self, channels: Sequence[str]) -> "Model":
        """The model for a scan with these channels. The function gets None for parameters of the others."""
        return self if tuple(channels) == self.channels else _restricted(self, tuple(channels))

    def playable(self, settings: Values) -> np.ndarray:
        """Whether each measurement meets what the model requires."""
        defaults = {name: setting.default for name, setting in self.settings.items()}
        return calculate(self.requires, {**defaults, **settings}) if self.requires else np.array(True)

    def example_settings(self, count: int) -> dict[str, np.ndarray]:
        """Plausible settings as the function takes them, different in every measurement, for probing it."""
        rng, channels, settings = np.random.default_rng(0), self.channel_count, {}
        shapes = {
            "measurement": (count,),
            "sample": (channels, count, 1),
            "channel": (channels,),
            "scan": (),
            "table": (1,),
        }
        for name, setting in self.settings.items():
            usual = next(x for x in (setting.default, setting.typical, 1.0) if x is not None and np.isfinite(x))
            limits = setting.limits or (usual, (usual or 1) * 2 if setting.per == "measurement" else usual)
            settings[name] = (setting.prepare or np.asarray)(np.asarray(rng.uniform(*limits, shapes[setting.per])))
        return settings

    def parameter(self, name: str) -> Parameter:
        """The declaration of a parameter, or an error that lists them."""
        return choose(self.parameters, name, f"parameter of {self.name}")

    def setting(self, name: str) -> Setting:
        """The declaration of a setting, or an error that lists them."""
        return choose(self.settings, name, f"setting of {self.name}")


@overload
def model(function: Callable[..., Array], /, **options: Any) -> Model: ...
@overload
def model(**options: Any) -> Callable[[Callable[..., Array]], Model]: ...
def model(function: Callable[..., Array] | None = None, /, **options: Any) -> Any:
    """Declare a signal model. Annotate each argument with a `Parameter` or a `Setting`; see `Model` for `options`."""
    if function is None:
        return lambda function: model(function, **options)
    declared = _declarations(function)
    source = declared.get(INPUT) if isinstance(declared.get(INPUT), Input) else None
    if source:
        declared = {**declared, **_declarations(source.form)}
    parameters = {name: d for name, d in declared.items() if isinstance(d, Parameter)}
    settings = {name: d for name, d in declared.items() if isinstance(d, Setting)}
    return Model(function, options.pop("name", function.__name__), parameters, settings, source, **options)


def _declarations(function: Callable[..., Array]) -> dict[str, Any]:
    hints, declared = get_type_hints(function, include_extras=True), {}
    for name, argument in inspect.signature(function).parameters.items():
        kinds = (Parameter, Setting, Input) if name == INPUT else (Parameter, Setting)
        found = [note for note in getattr(hints.get(name), "__metadata__", ()) if isinstance(note, kinds)]
        if len(found) != 1:
            raise InputError(
                f"Argument {name} of {function.__name__} needs exactly one declaration: "
                "Annotated[sp.Array, sp.Parameter(...)] or Annotated[sp.Array, sp.Setting(...)]."
            )
        has_default = argument.default is not argument.empty
        declared[name] = replace(found[0], default=argument.default) if has_default else found[0]
    return declared


@cache
def _arguments(function: Callable[..., Array]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _call(function: Callable[..., Array], values: Values) -> Array:
    return function(**{name: values.get(name) for name in _arguments(function)})


@cache
def _restricted(model: Model, channels: tuple[str, ...]) -> Model:
    in_order = tuple(c for c in model.channels if c in channels or c in model.default_channels)
    if channels != in_order:
        raise InputError(
            f"The channels of {model.name} are {', '.join(model.channels) or 'not named'}, in that order, and a scan "
            f"has at least the first {len(model.default_channels)}; got {', '.join(channels)}."
        )
    parameters = {name: p for name, p in model.parameters.items() if p.channel is None or p.channel in channels}
    return replace(model, channels=channels, parameters=parameters)
