"""What a design may choose, and the constraints on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.limits import GRID
from spinplan.core.settings import in_model_unit
from spinplan.declaration.model import Model

#: For a search that needs a list, a continuous range is cut into so many steps.
_STEPS = 128
#: A share of a step, or of any other length, that is rounding error.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Grid:
    """The values from `low` to `high`: every `step`, or all of them if there is no step.

    With `highs`, each channel has an upper limit of its own, and `high` is the largest of them.
    """

    low: float
    high: float
    step: float | None = None
    highs: tuple[float, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "highs", tuple(map(float, self.highs)))
        if self.highs and (self.step or max(self.highs) != self.high or not min(self.highs) > self.low):
            raise InputError(f"Limits for each channel lie above LO, reach HI, and take no step; got {self}.")
        if not -np.inf < self.low < self.high < np.inf or (self.step is not None and not 0 < self.step < np.inf):
            raise InputError(f"A range needs LO below HI and a positive step; got {self}.")
        if self.step:
            GRID.check((self.high - self.low) / self.step + 1, f"The range {self}")

    def values(self) -> np.ndarray:
        """Every step. For a search that needs a list, a continuous range is cut into fine steps."""
        step = self.step or (self.high - self.low) / _STEPS
        values = self.low + step * np.arange(int((self.high - self.low) / step + ROUNDING) + 1)
        return np.array([float(f"{value:.12g}") for value in values])  # 0.3, not 0.30000000000000004

    def __str__(self) -> str:
        if self.highs:
            return ",".join(f"{self.low:g}:{high:g}" for high in self.highs)
        return ":".join(f"{x:g}" for x in (self.low, self.high, self.step) if x is not None)


#: A range, or the allowed values in rising order.
Allowed = Grid | np.ndarray


@dataclass(frozen=True)
class Constraints:
    """Limits on a schedule whose measurements are independent of one another.

    Attributes:
        include: Measurements that the schedule must have, as values of the varied settings.
        repeats: Whether a measurement may be made more than once.
        spacing: The least distance between any two values of the varied setting.
        budget: The longest scan time, in seconds.
    """

    include: Mapping[str, np.ndarray] = field(default_factory=dict)
    repeats: bool = True
    spacing: float | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("spacing", self.spacing), ("budget", self.budget)):
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"The {name} must be a positive number; got {value}.")

    def __bool__(self) -> bool:
        return bool(self.include or not self.repeats or self.spacing or self.budget)

    @property
    def included(self) -> int:
        """The number of measurements that must be included."""
        return max((len(values) for values in self.include.values()), default=0)


def allowed_values(model: Model, name: str, given: Grid | ArrayLike, unit: str | None) -> Allowed:
    """A caller's range or list for one setting, in the model's unit. A pair in round brackets is a range."""
    setting = model.setting(name)
    if (setting.prepare is not None and not setting.multiples) or setting.size > 1:
        raise InputError(f'A design cannot choose {name}. Give it with `settings={{"{name}": VALUES}}`.')
    if isinstance(given, tuple) and len(given) == 3:
        raise InputError(f"{name} = {given} is ambiguous. Write sp.Grid(low, high, step), or a list of allowed values.")
    given = Grid(*given) if isinstance(given, tuple) and len(given) == 2 else given
    if not isinstance(given, Grid):
        values = np.unique(in_model_unit(name, setting, given, unit))
        GRID.check(len(values), f"The list of {name}")
        return values
    if given.highs and (setting.per != "sample" or len(given.highs) != model.channel_count):
        takes = f"one for each of {model.channel_count} channels" if setting.per == "sample" else "only one"
        raise InputError(f"{name} has {len(given.highs)} ranges, but takes {takes}.")
    low, high, *highs = in_model_unit(name, setting, [given.low, given.high, *given.highs], unit).tolist()
    step = None if given.step is None else given.step * (high - low) / (given.high - given.low)
    return Grid(low, high, step, highs=tuple(highs))


def is_discrete(allowed: Allowed) -> bool:
    """Whether only some values are allowed."""
    return not isinstance(allowed, Grid) or allowed.step is not None


def extent(allowed: Allowed) -> tuple[float, float]:
    """The lowest and highest value."""
    return (allowed.low, allowed.high) if isinstance(allowed, Grid) else (float(allowed[0]), float(allowed[-1]))


def highest(allowed: Allowed) -> np.ndarray:
    """The highest value: one, or a column with that of each channel."""
    if isinstance(allowed, Grid) and allowed.highs:
        return np.array(allowed.highs)[:, None]
    return np.array(extent(allowed)[1])


def listed(allowed: Allowed) -> np.ndarray:
    """The allowed values, as a list."""
    return allowed.values() if isinstance(allowed, Grid) else allowed


def nearest(allowed: Allowed, values: np.ndarray) -> np.ndarray:
    """The index, in `listed`, of the allowed value nearest to each of `values`."""
    options = listed(allowed)
    return np.asarray(np.searchsorted((options[1:] + options[:-1]) / 2, values))
