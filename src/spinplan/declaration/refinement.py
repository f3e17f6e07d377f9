"""A richer model that a fit may use in place of the one that was named."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spinplan.declaration.quantities import Values

if TYPE_CHECKING:
    from spinplan.declaration.model import Model


class Played(NamedTuple):
    """What is known of a scan before any fit.

    Attributes:
        settings: Those that the caller or the files give, for the named model or a richer one, in the models' units.
        sequence: What the headers show of echo-train, fat-suppressed, gradient-echo, look-locker, spin-echo and ssfp.
    """

    settings: Values
    sequence: Collection[str] = ()


class FittedSample(NamedTuple):
    """A fit of some bright voxels.

    Attributes:
        data: (voxels, channels, measurements), real or complex, and NaN where a sample was left out.
        curves: The fitted signals, of the same shape, and NaN in a voxel without an estimate.
        values: Each map, (voxels).
        sd: Its standard error.
        sigma: One for each channel; None where the data cannot show it.
        draws: The number of Gaussian values behind one sample, so that noise adds `draws` sigma² to its power.
    """

    data: np.ndarray
    curves: np.ndarray
    values: Mapping[str, np.ndarray]
    sd: Mapping[str, np.ndarray]
    sigma: np.ndarray | None
    draws: float


def always(played: Played) -> bool:
    """True of any scan."""
    return True


def never(played: Played) -> bool:
    """True of no scan."""
    return False


@dataclass(frozen=True, kw_only=True)
class Refinement:
    """A richer model, and when a fit should use it. List these in a model's `refinements`, the likeliest first.

    By default a fit uses it where the named model leaves a pattern in a sample of voxels, and this one removes it.

    Attributes:
        reason: What the scan shows, as the start of a sentence: "The echoes beat as fat and water do".
        model: The richer model. It has each target of the named one under the same name, as a parameter or derived.
            Settings of the same name carry over, and its others come from the caller or the headers. By default it
            is the named model.
        frees: Parameters that have a default, and that it estimates. The caller's own `known` or `target` wins.
        suits: Whether it can describe this scan at all.
        needed: Whether the scan needs it, whatever the voxels show.
        shown: Whether the named model's fit shows a need for it, in place of the usual test.
    """

    reason: str
    model: "Model | None" = None  # noqa: UP037 (a signature would look the name up)
    frees: tuple[str, ...] = ()
    suits: Callable[[Played], bool] = always
    needed: Callable[[Played], bool] = never
    shown: Callable[[FittedSample], bool] | None = None

    def is_needed(self, played: Played) -> bool:
        """Whether what was played settles it, with no look at the voxels."""
        return self.suits(played) and self.needed(played)
