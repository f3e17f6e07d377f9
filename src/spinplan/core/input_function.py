"""What an input function means for a scan: its values, its role, and the parameters that it hides."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError, choose
from spinplan.core.noise_floor import FloorRemoval
from spinplan.declaration.model import INPUT, Model
from spinplan.declaration.quantities import Values
from spinplan.noise import Numbers, in_phase

#: The roles, as a sentence says them.
INPUT_ROLES = {
    "free": "unknown in every frame",
    "parametric": "of its declared form, with unknown parameters",
    "known": "known",
}


def input_role(model: Model, targets: Collection[str], known: Collection[str], chosen: str | None) -> str | None:
    """The `chosen` role, or the one that the targets and the known values imply. None without an input function."""
    if model.input is None:
        if chosen:
            raise InputError(f"{model.name} has no input function.")
        return None
    form = set(model.input_parameters)
    if INPUT in known or form <= set(known):
        return "known"
    if chosen:
        choose(INPUT_ROLES, chosen, "role for the input function")
        return chosen
    return "parametric" if form & {*targets, *known} else "free"


def hidden_by_input(model: Model, role: str | None, targets: Collection[str], fixed: Collection[str]) -> set[str]:
    """The parameters that the input function hides in this role. A target among them is refused."""
    hidden = set() if role == "parametric" else set(model.input_parameters)
    # Amplitudes only multiply one another and a free input, so at most one of them can be estimated.
    amplitudes = [name for name, each in model.parameters.items() if each.amplitude and name not in {*fixed, *hidden}]
    if role == "free":
        hidden |= set(amplitudes)
    elif role == "parametric":
        targets_last = sorted(amplitudes, key=lambda name: name in targets)
        hidden |= set(targets_last[:-1])
    if blocked := [name for name in targets if name in hidden or name == INPUT]:
        raise InputError(
            f"{blocked[0]} cannot be identified while the input function is {INPUT_ROLES[str(role)]}. "
            "Choose another target, or another `input` (known or parametric)."
        )
    return hidden


def input_curve(model: Model, count: int, values: ArrayLike) -> np.ndarray:
    """A user's input function, (..., frames). The last value has no effect, so it may be left out."""
    curve = np.atleast_1d(np.asarray(values, float))
    if model.input is None:
        raise InputError(f"{model.name} has no input function.")
    if curve.shape[-1] not in (count - 1, count) or not np.isfinite(curve).all():
        raise InputError(f"The input function needs {count} finite values, one a frame; got {curve.shape[-1]}.")
    return curve if curve.shape[-1] == count else np.concatenate([curve, curve[..., -1:]], axis=-1)


def with_whole_input(model: Model, count: int, values: Values) -> Values:
    """Tissue `values` in which any input function has one value for each of `count` frames."""
    return {**values, INPUT: input_curve(model, count, values[INPUT])} if INPUT in values else values


def values_in_data(
    model: Model, data: Numbers, kept: Numbers | None, removal: FloorRemoval | None, scale: Numbers
) -> dict[str, Numbers]:
    """What the model reads from each voxel's own data: a measured input function, (frames, voxels).

    `data` is (parts, channels, frames, voxels). Frames that are not `kept` are filled in from their neighbours.
    Magnitudes lose their noise floor by `removal`, for which `scale` is 1 / sigma, of each channel or each voxel.
    """
    if not model.measures_input:
        return {}
    curve = in_phase(data[:, :1])[0]
    if removal is not None:
        curve = removal.signed(curve * scale[0]) / scale[0]
    return {INPUT: curve if kept is None else filled_in(curve, kept[0] > 0)}


def filled_in(curve: Numbers, kept: Numbers) -> Numbers:
    """`curve` (frames, voxels), linear between the kept frames and level beyond them."""
    xp, count = curve.__array_namespace__(), len(curve)
    frames = xp.arange(count)[:, None]
    earlier = xp.maximum.accumulate(xp.where(kept, frames, -1), axis=0)
    later = xp.minimum.accumulate(xp.where(kept, frames, count)[::-1], axis=0)[::-1]
    earlier, later = xp.where(earlier < 0, later, earlier), xp.where(later == count, earlier, later)
    before, after = (xp.take_along_axis(curve, xp.clip(index, 0, count - 1), axis=0) for index in (earlier, later))
    return before + (after - before) * (frames - earlier) / xp.maximum(later - earlier, 1)
