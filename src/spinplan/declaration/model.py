"""A signal model: one function of one voxel and the whole schedule, with what is known about its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np

from spinplan.base.engine import Array, jnp
from spinplan.base.errors import InputError, choose
from spinplan.base.formula import calculate
from spinplan.declaration.departure import Departure
from spinplan.declaration.quantities import (
    Derived,
    Input,
    ModelFreeMap,
    Parameter,
    Precomputed,
    Setting,
    Values,
    arguments_of,
    call_with,
)
from spinplan.declaration.refinement import Refinement
from spinplan.declaration.resonances import Resonances
from spinplan.noise import Complex, Noise

#: The name of a model's input function, where it has one.
INPUT = "input"
#: The key, among a voxel's values, of the number of its slice. No argument can have this name.
SLICE = "slice number"
#: Added to the name of a setting, the key of its values in every slice, with slices last.
IN_EVERY_SLICE = " in every slice"

#: From tissue values, fixed settings and the signal's shape to the values of the varied settings.
Schedule = Callable[[Values, Values, tuple[int, ...]], Values]
#: From real data (voxels, channels, frames) and sigma (channels) to a value and a standard error for each voxel.
Statistic = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
#: The parts of an exported sequence that can play a setting. The last five say how a spin lock is built.
SequencePart = Literal[
    "spin lock",
    "lock frequency",
    "T2 preparation",
    "inversion",
    "repetition",
    "lock preparation",
    "pulse length",
    "pulse gap",
    "phase cycle",
    "lock overhead",
]


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelOptions:
    """What a model says beyond its arguments.

    Attributes:
        name: The name in summaries and files. By default, the function's.
        derived: Quantities that follow from the parameters, by name.
        count: The number of measurements in a default design.
        noise: The noise that a default design assumes.
        channels: The names of the rows of a signal of shape (channels, frames).
        duration: A formula in the settings for the seconds that one measurement takes.
        shots: The number of shots in one measurement of that duration. RF limits hold over each.
        requires: A comparison of settings that every measurement meets, such as "ti < tr".
        smoothing: The weight of the roughness penalty in a default design.
        schedules: Standard schedules by name. Each maps tissue values, fixed settings and the signal's shape to
            settings.
        statistics: Maps that need no model, by name. Each is a `ModelFreeMap`, or a function that takes real data
            (voxels, channels, frames) and sigma (channels), and gives values and standard errors.
        resonances: Where the channels lie in a spectrum. With them, the data may be dynamic spectra.
        played_by: For each setting, the part of an exported sequence that plays it, such as {"tsl": "spin lock"}.
            A model that leaves a setting out cannot be exported as a sequence.
        refinements: Richer models that a fit uses in this one's place where a scan needs them, the likeliest first.
        tabulate: The function is costly, so a fit interpolates it from a table that it builds once for the scan.
            That works where one to three bounded parameters besides the amplitude differ between voxels.
        caveat: What every fit says that it assumed.
        departures: The usual ways in which real tissue departs from it, by name. Every plan gives the shift under each.
        reference: The publication to cite.
    """

    name: str = ""
    derived: Mapping[str, Derived] = field(default_factory=dict)
    count: int | None = None
    noise: Noise = field(default_factory=lambda: Complex(snr=40))
    channels: tuple[str, ...] = ()
    duration: str | None = None
    shots: int = 1
    requires: str | None = None
    smoothing: float = 0.0
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    statistics: Mapping[str, Statistic | ModelFreeMap] = field(default_factory=dict)
    resonances: Resonances | None = None
    played_by: Mapping[str, SequencePart] = field(default_factory=dict)
    refinements: Sequence[Refinement] = ()
    tabulate: bool = False
    caveat: str = ""
    departures: Mapping[str, Departure] = field(default_factory=dict)
    reference: str = ""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(ModelOptions):
    """A signal equation with its declarations. The `model` decorator makes one, and lists its further attributes.

    Attributes:
        function: The equation, for one voxel.
        parameters: The properties of the tissue, by name.
        settings: What the scanner plays, by name.
        precomputed: The arguments that are worked out once for each scan, by name.
        input: The curve that drives the signal, if there is one.
    """

    function: Callable[..., Array]
    parameters: Mapping[str, Parameter]
    settings: Mapping[str, Setting]
    precomputed: Mapping[str, Precomputed] = field(default_factory=dict)
    input: Input | None = None

    def __repr__(self) -> str:
        return f"<model {self.name}>"

    def __call__(self, values: Values, settings: Values) -> Array:
        """The noise-free signal of one voxel, (channels, measurements). `settings` are a scan's `arrays`."""
        settings = _in_own_slice(values, settings)
        signal = call_with(self.function, {**self.with_input(values, settings), **settings})
        return signal if self.channels else signal[None]

    @property
    def description(self) -> str:
        """The function's docstring, which states the equation."""
        return inspect.getdoc(self.function) or self.name

    @property
    def units(self) -> dict[str, str]:
        """The unit of every setting, parameter, derived quantity and model-free map."""
        kinds = (self.settings, self.parameters, self.derived, self.model_free_maps)
        return {name: declared.unit for kind in kinds for name, declared in kind.items()}

    @property
    def model_free_maps(self) -> dict[str, ModelFreeMap]:
        """The statistics that have a declaration."""
        return {name: each for name, each in self.statistics.items() if isinstance(each, ModelFreeMap)}

    def parameter(self, name: str) -> Parameter:
        """The declaration of a parameter, or an error that lists them."""
        return choose(self.parameters, name, f"parameter of {self.name}")

    def setting(self, name: str) -> Setting:
        """The declaration of a setting, or an error that lists them."""
        return choose(self.settings, name, f"setting of {self.name}")

    def derive(self, name: str, values: Values) -> Array:
        """A target's value in one voxel, whether it is a parameter or derived from them."""
        return call_with(self.derived[name].function, values) if name in self.derived else values[name]

    # Amplitudes

    @cached_property
    def amplitude(self) -> str | None:
        """The first parameter that sets the size of the signal."""
        own = (name for name in self.parameters if name not in self.input_parameters)
        return next((name for name in own if self.parameters[name].amplitude), None)

    @cached_property
    def scaling_parameters(self) -> tuple[str, ...]:
        """The parameters that grow with the signal: the first amplitude, then any others and any offset."""
        if self.amplitude is None:
            return ()
        if self.input is not None:  # Its amplitude multiplies the input, and is not in the unit of the signal.
            return (self.amplitude,)
        unit = self.parameters[self.amplitude].unit
        scaling = [name for name, each in self.parameters.items() if each.amplitude or (unit and each.unit == unit)]
        return tuple(dict.fromkeys([self.amplitude, *scaling]))

    # Settings

    @cached_property
    def listed_settings(self) -> tuple[str, ...]:
        """The settings with one value, or one vector, for each measurement."""
        return tuple(name for name, setting in self.settings.items() if setting.per == "measurement")

    @cached_property
    def sampled_settings(self) -> tuple[str, ...]:
        """The settings with one value for each measurement of each channel."""
        return tuple(name for name, setting in self.settings.items() if setting.per == "sample")

    @cached_property
    def scheduled_settings(self) -> tuple[str, ...]:
        """The settings that can change from one measurement to the next."""
        return tuple(name for name in self.settings if name in (*self.listed_settings, *self.sampled_settings))

    @cached_property
    def required_settings(self) -> tuple[str, ...]:
        """The settings that have no default."""
        return tuple(name for name, setting in self.settings.items() if setting.default is None)

    @property
    def headers(self) -> dict[str, str]:
        """For each setting that scanner files hold, its key there. The first is the one that orders the files."""
        return {name: setting.header for name, setting in self.settings.items() if setting.header}

    @property
    def is_prepared_whole(self) -> bool:
        """Whether something is worked out from the whole schedule, so that no measurement can be had alone."""
        listed = [self.settings[name] for name in self.listed_settings]
        of_schedule = {*self.listed_settings, "count"}
        needs_schedule = any(of_schedule & set(arguments_of(each.function)) for each in self.precomputed.values())
        return needs_schedule or any(each.prepare or each.multiples for each in listed)

    def playable(self, settings: Values) -> np.ndarray:
        """Whether each measurement meets what the model requires."""
        if not self.requires:
            return np.array(True)
        defaults = {name: setting.default for name, setting in self.settings.items()}
        uneven = [name for name, setting in self.settings.items() if setting.uneven and name in settings]
        least = {name: np.min(settings[name]) for name in uneven if np.ndim(settings[name]) == 1}
        return calculate(self.requires, {**defaults, **settings, **least})

    # Refinements

    @property
    def richer_models(self) -> list[Model]:
        """Those that may take this one's place in a fit."""
        return [each.model for each in self.refinements if each.model]

    @property
    def richer_settings(self) -> dict[str, Setting]:
        """The settings that only those have."""
        settings = {name: each for model in self.richer_models for name, each in model.settings.items()}
        return {name: each for name, each in settings.items() if name not in self.settings}

    # Channels

    @property
    def channel_count(self) -> int:
        """The number of rows in a signal."""
        return len(self.channels) or 1

    @property
    def default_channels(self) -> tuple[str, ...]:
        """The channels that every scan has: those that no parameter depends on."""
        optional = {parameter.channel for parameter in self.parameters.values()}
        return tuple(channel for channel in self.channels if channel not in optional)

    def with_channels(self, channels: Sequence[str] | None) -> Model:
        """The model for a scan with these channels, or with its default ones."""
        channels = tuple(channels or self.default_channels)
        return self if channels == self.channels else _restricted(self, channels)

    # The input function

    @cached_property
    def input_parameters(self) -> tuple[str, ...]:
        """The parameters that act only through the input function's form."""
        return tuple(name for name in self.parameters if name not in arguments_of(self.function))

    @property
    def measures_input(self) -> bool:
        """Whether each voxel's first channel is read as its input function, and so is not fitted."""
        return self.input is not None and self.input.measured

    @property
    def shares_input(self) -> bool:
        """Whether all voxels have one input function."""
        return self.input is not None and not self.input.measured

    @property
    def fitted_channels(self) -> range:
        """The rows of the data that the model predicts."""
        return range(1 if self.measures_input else 0, self.channel_count)

    def with_input(self, values: Values, settings: Values) -> Values:
        """`values` with the input function, which comes from its form unless they hold it."""
        if self.input is None or INPUT in values:
            return values
        return {**values, INPUT: call_with(self.input.form, {**values, **settings})}


def _in_own_slice(values: Values, settings: Values) -> Values:
    """The settings of the voxel's slice, where they differ between slices."""
    if SLICE not in values:
        return settings
    index = jnp.asarray(values[SLICE]).astype(int)
    tables = {key: table for key, table in settings.items() if key.endswith(IN_EVERY_SLICE)}
    return {**settings, **{key.removesuffix(IN_EVERY_SLICE): table[..., index] for key, table in tables.items()}}


@cache  # the same object for the same channels, so that it compiles once
def _restricted(model: Model, channels: tuple[str, ...]) -> Model:
    in_order = tuple(name for name in model.channels if name in channels or name in model.default_channels)
    if channels != in_order:
        raise InputError(
            f"The channels of {model.name} are {', '.join(model.channels) or 'not named'}, in that order, and a scan "
            f"has at least the first {len(model.default_channels)}; got {', '.join(channels)}."
        )
    parameters = {name: each for name, each in model.parameters.items() if each.channel in (None, *channels)}
    derived = {name: each for name, each in model.derived.items() if set(each.arguments) <= set(parameters)}
    absent = {name for name, each in model.model_free_maps.items() if each.channel not in (None, *channels)}
    statistics = {name: each for name, each in model.statistics.items() if name not in absent}
    return replace(model, channels=channels, parameters=parameters, derived=derived, statistics=statistics)
