"""DICOM slices stacked into volumes."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spinplan.base.progress import track
from spinplan.io.images import GRID_TOLERANCE
from spinplan.io.scanner import headers
from spinplan.io.scanner.dicom_frames import FaultyFile, Frame, read_frames
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.look_locker import with_inversion_times
from spinplan.io.scanner.volumes import Piece, Pixels, Volume, grouped

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
#: Headers round positions and orientations, so slices within these millimetres are in one place, or parallel.
_SAME_POSITION_MM = 0.01
_SAME_STEP_MM = 1e-3
#: Directions that agree to this many decimals are one direction.
_DIRECTION_DECIMALS = 4
_PHILIPS_SCALING = "Philips floating-point values, (stored × RS + RI) / (RS × SS)"


def dicom_volumes(paths: Sequence[Path], keys: HeaderKeys) -> list[Volume]:
    """The volumes in these files. Axes run along columns, rows from the last, and the slice normal, as in dcm2niix."""
    frames: list[Frame] = []
    faulty_files: list[FaultyFile] = []
    for path in track(paths, "Reading headers", len(paths)):
        content = read_frames(path, keys)
        if isinstance(content, FaultyFile):
            faulty_files.append(content)
        else:
            frames += content
    # A copy of a file is no second measurement.
    originals = [copies[0] for copies in grouped(frames, _identity)]
    volumes = []
    for series in grouped(originals, lambda frame: _series(frame.fields)):
        timed = with_inversion_times(series, _by_position(series)[0], keys)
        for alike in grouped(timed, _kind):
            for stack in _parallel_stacks(alike):
                volumes += _stack_volumes(stack)
    return _with_faults(volumes, faulty_files)


def _series(fields: headers.Fields) -> str:
    return f"{fields.get('SeriesInstanceUID')}/{fields.get('SeriesNumber')}"


def _kind(frame: Frame) -> Hashable:
    """Equal for the frames of a series that may be slices of one volume."""
    fields = frame.fields
    image_type = (*fields["ImageType"], *fields.get("ImageTypeText", ()))
    return image_type, headers.component(fields), frame.shape, tuple(frame.values.items())


def _identity(frame: Frame) -> Hashable:
    """Equal for a frame and its copies. Anonymisers may give one UID to many files, so that alone is not enough."""
    uid = frame.fields.get("SOPInstanceUID", frame.path)
    return uid, _series(frame.fields), frame.instance, frame.piece.index, tuple(frame.position), _kind(frame)


def _parallel_stacks(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames by their orientation and pixel size."""
    stacks: list[list[Frame]] = []
    for frame in frames:
        for stack in stacks:
            if np.abs(stack[0].steps - frame.steps)[:, :2].max() < _SAME_STEP_MM:
                stack.append(frame)
                break
        else:
            stacks.append([frame])
    return stacks


def _by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames at each position along the slice normal, each list in the order of acquisition."""
    normal = frames[0].steps[:, 2] / np.linalg.norm(frames[0].steps[:, 2])
    positions: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: frame.position @ normal):
        if not positions or (frame.position - positions[-1][0].position) @ normal > _SAME_POSITION_MM:
            positions.append([])
        positions[-1].append(frame)
    return [sorted(images, key=lambda frame: frame.instance) for images in positions]


def _direction(frame: Frame) -> Hashable:
    return None if frame.direction is None else tuple(frame.direction.round(_DIRECTION_DECIMALS))


def _stack_volumes(stack: Sequence[Frame]) -> list[Volume]:
    """The volumes of parallel slices with equal settings.

    Slices go together by their diffusion direction, where each direction covers every position, since the order of
    acquisition may have been lost.
    """
    positions = _by_position(stack)
    by_direction = [_by_position(frames) for frames in grouped(stack, _direction)]
    if any(len(covered) != len(positions) for covered in by_direction):
        return _repeats(positions)
    return [volume for covered in by_direction for volume in _repeats(covered)]


def _repeats(positions: Sequence[Sequence[Frame]]) -> list[Volume]:
    """The nth image at each position belongs to the nth volume."""
    fewest, most = min(positions, key=len), max(positions, key=len)
    fault = None
    if len(fewest) < len(most):
        fault = (
            f"The slice in {fewest[0].path} has {len(fewest)} images, but that in {most[0].path} has {len(most)}. "
            "Files are missing: copy the series again."
        )
    return [_volume(slices, fault or _uneven_spacing(slices)) for slices in zip(*positions, strict=False)]


def _slice_step(slices: Sequence[Frame]) -> np.ndarray:
    """The LPS millimetres (3,) from one slice to the next."""
    if len(slices) == 1:
        return slices[0].steps[:, 2]
    return (slices[-1].position - slices[0].position) / (len(slices) - 1)


def _uneven_spacing(slices: Sequence[Frame]) -> str | None:
    """The fault of slices that do not lie on a regular grid, or None."""
    step = _slice_step(slices)
    offsets = [frame.position - slices[0].position - index * step for index, frame in enumerate(slices)]
    if np.linalg.norm(offsets, axis=1).max() <= GRID_TOLERANCE * np.linalg.norm(step):
        return None
    before, after = max(
        itertools.pairwise(slices), key=lambda pair: np.linalg.norm(pair[1].position - pair[0].position)
    )
    return (
        f"Slices are unevenly spaced: one seems to be missing between {before.path} and {after.path}. "
        "Copy the series again."
    )


def _volume(slices: Sequence[Frame], fault: str | None) -> Volume:
    first = slices[0]
    to_next_column, to_next_row = first.steps[:, 0], first.steps[:, 1]
    last_row = first.position + to_next_row * (first.shape[1] - 1)
    affine = np.eye(4)
    affine[:3] = np.column_stack([to_next_column, -to_next_row, _slice_step(slices), last_row])
    return replace(
        _unplaced_volume(first.fields, first.values, tuple(frame.piece for frame in slices), fault),
        shape=(*first.shape, len(slices)),
        affine=_LPS_TO_RAS @ affine,
        instance=min(frame.instance for frame in slices),
        scaling=None if first.piece.factor == 1 else _PHILIPS_SCALING,
        direction=None if first.direction is None else _LPS_TO_RAS[:3, :3] @ first.direction,
        notes=first.notes,
    )


def _unplaced_volume(
    fields: headers.Fields, values: dict[str, float], pieces: tuple[Piece, ...], fault: str | None
) -> Volume:
    """A volume with what a header says of it, and no geometry."""
    return Volume(
        format="DICOM",
        pieces=pieces,
        shape=(),
        affine=None,
        fields=fields,
        values=values,
        component=headers.component(fields),
        is_map=headers.is_map(fields),
        study=str(fields.get("StudyInstanceUID")),
        series=_series(fields),
        title=str(fields.get("SeriesDescription", "")),
        fault=fault,
    )


def _with_faults(volumes: Sequence[Volume], faulty_files: Sequence[FaultyFile]) -> list[Volume]:
    """The volumes, each with the fault of any file of its series, and stand-ins for the series with no good file."""
    faults = {_series(file.fields): file.fault for file in reversed(faulty_files)}
    marked = [replace(volume, fault=faults.get(volume.series, volume.fault)) for volume in volumes]
    readable = {volume.series for volume in volumes}
    lost = [file for file in faulty_files if _series(file.fields) not in readable]
    for file, *_ in grouped(lost, lambda file: (_series(file.fields), *file.values.items())):
        no_pixels = Pixels(file.path, np.dtype(np.float32), partial(iter, ()))
        marked.append(_unplaced_volume(file.fields, file.values, (Piece(no_pixels, 0),), file.fault))
    return marked
