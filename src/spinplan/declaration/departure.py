"""A usual way in which real tissue, or a real scanner, departs from a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spinplan.declaration.model import Model


@dataclass(frozen=True)
class Departure:
    """Every plan says how far this would shift its targets.

    Attributes:
        description: The departure in a few words, with its size.
        values: For parameters of the truth: a number; a (low, high) range, over which the largest shift is given; or
            a function of the model's own parameters, by name. The others have the value of their namesake in typical
            tissue, or else their own typical one.
        truth: The model that such tissue follows, or the name of a built-in one. By default, the model itself.
    """

    description: str
    values: Mapping[str, float | tuple[float, float] | Callable[..., float]] = field(default_factory=dict)
    truth: "Model | str | None" = None  # noqa: UP037 (a signature would look the name up)
