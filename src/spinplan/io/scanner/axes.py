"""Which axes of a bare array hold the measurements and the channels."""

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import joined
from spinplan.io.arrays import shape_text

#: An axis of one or two is far more likely to be slices, and divides too many counts to be evidence of frames.
_FEWEST_PULSED_FRAMES = 3


def fits(length: int, count: int | None, pulsed: bool) -> bool:
    """Whether `length` measurements suit a schedule of `count` values, which may hold several pulses a frame."""
    if count is None or length == count:
        return True
    return pulsed and length >= _FEWEST_PULSED_FRAMES and count % length == 0


def measurement_axis(shape: tuple[int, ...], count: int | None, axis: int | None, pulsed: bool, source: object) -> int:
    """The `axis` that the user named, else the only one of length `count`, else the last."""
    described = f"{source} has shape {shape_text(shape)}"
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise InputError(f"{described}, so `axis` must be from 0 to {len(shape) - 1}.")
    if axis is None:
        matches = [index for index, length in enumerate(shape) if length == count]
        if len(matches) > 1:
            raise InputError(
                f"{described}, so axes {joined(map(str, matches))} could each hold the {count} measurements. "
                "Say which with `axis`, counting from 0."
            )
        axis = matches[0] if matches else -1
    if not fits(shape[axis], count, pulsed):
        raise InputError(
            f"{described}, with {shape[axis]} measurements on axis {axis % len(shape)}, but the schedule has {count}. "
            "Give one value for each measurement."
        )
    return axis % len(shape)


def channels_and_frames(
    data: np.ndarray, channels: int, count: int | None, axis: int | None, source: object
) -> np.ndarray:
    """A view of `data` as (..., channels, frames)."""
    shape = data.shape
    # An axis of exactly the schedule's length comes before one that would mean several pulses a frame.
    already_so = shape[-2:-1] == (channels,) and fits(shape[-1], count, pulsed=count not in shape)
    if axis is None and already_so:
        return data
    axis = measurement_axis(shape, count, axis, pulsed=True, source=source)
    matches = [index for index, length in enumerate(shape) if length == channels and index != axis]
    last_two = range(len(shape))[-2:]
    if axis in last_two:  # Then the other of the last two axes is the likeliest to hold the channels.
        matches = [index for index in matches if index in last_two] or matches
    if len(matches) != 1:
        raise InputError(
            f"{source} has shape {shape_text(shape)}, in which no single axis holds the {channels} channels. "
            "Give one file or variable for each channel, or one array of shape (..., channels, frames)."
        )
    return np.moveaxis(data, (matches[0], axis), (-2, -1))
