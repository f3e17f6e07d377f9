"""DICOM slices stacked into volumes."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spinplan.base.progress import track
from spinplan.io.images import GRID_TOLERANCE
from spinplan.io.scanner import headers
from spinplan.io.scanner.dicom_frames import Frame, read_frames
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Volume

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_POSITION_MM = 0.01


def dicom_volumes(paths: Sequence[Path], keys: HeaderKeys) -> list[Volume]:
    """The volumes in these files. Axes run along columns, rows from the last, and the slice normal, as in dcm2niix."""
    stacks: dict[tuple[object, ...], list[list[Frame]]] = defaultdict(list)
    seen = set()
    for path in track(paths, "Reading headers", len(paths)):
        for frame in read_frames(path, keys):
            fields = frame.fields
            kind = (_series(frame), *fields["ImageType"], headers.component(fields), frame.shape, *frame.values.items())
            # A copy of a file is no second measurement.
            identity = (fields.get("SOPInstanceUID", path), frame.instance, frame.piece.index, *frame.position, kind)
            if identity in seen:
                continue
            seen.add(identity)
            parallel = (stack for stack in stacks[kind] if np.abs(stack[0].steps - frame.steps)[:, :2].max() < 1e-3)
            if (stack := next(parallel, None)) is None:
                stacks[kind].append([frame])
            else:
                stack.append(frame)
    return [volume for group in stacks.values() for stack in group for volume in _repeats(stack)]


def _series(frame: Frame) -> str:
    return f"{frame.fields.get('SeriesInstanceUID')}/{frame.fields.get('SeriesNumber')}"


def _repeats(frames: Sequence[Frame]) -> list[Volume]:
    """Slices with equal acquisition values: the nth image at each position belongs to the nth volume."""
    normal = frames[0].steps[:, 2] / np.linalg.norm(frames[0].steps[:, 2])
    positions: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: frame.position @ normal):
        if not positions or (frame.position - positions[-1][0].position) @ normal > _SAME_POSITION_MM:
            positions.append([])
        positions[-1].append(frame)
    for images in positions:
        images.sort(key=lambda frame: frame.instance)
    fewest, most = min(positions, key=len), max(positions, key=len)
    fault = None
    if len(fewest) < len(most):
        fault = (
            f"The slice in {fewest[0].piece.pixels.path} has {len(fewest)} images, but that in "
            f"{most[0].piece.pixels.path} has {len(most)}. Files are missing: copy the series again."
        )
    return [_volume(slices, fault) for slices in zip(*positions, strict=False)]


def _volume(slices: Sequence[Frame], fault: str | None) -> Volume:
    first = slices[0]
    affine = np.eye(4)
    affine[:3, :3] = first.steps * (1, -1, 1)
    affine[:3, 3] = first.position + first.steps[:, 1] * (first.shape[1] - 1)
    if len(slices) > 1:
        step = affine[:3, 2] = (slices[-1].position - first.position) / (len(slices) - 1)
        offsets = [frame.position - first.position - index * step for index, frame in enumerate(slices)]
        if np.linalg.norm(offsets, axis=1).max() > GRID_TOLERANCE * np.linalg.norm(step):
            gap = max(itertools.pairwise(slices), key=lambda pair: np.linalg.norm(pair[1].position - pair[0].position))
            fault = fault or (
                f"Slices are unevenly spaced: one seems to be missing between {gap[0].piece.pixels.path} and "
                f"{gap[1].piece.pixels.path}. Copy the series again."
            )
    scaling = "Philips floating-point values, (stored × RS + RI) / (RS × SS)" if first.piece.factor != 1 else None
    return Volume(
        format="DICOM",
        pieces=tuple(frame.piece for frame in slices),
        shape=(*first.shape, len(slices)),
        affine=_LPS_TO_RAS @ affine,
        fields=first.fields,
        values=first.values,
        component=headers.component(first.fields),
        is_map=headers.is_map(first.fields),
        study=str(first.fields.get("StudyInstanceUID")),
        series=_series(first),
        title=str(first.fields.get("SeriesDescription", "")),
        instance=min(frame.instance for frame in slices),
        scaling=scaling,
        rescaled=first.rescaled,
        fault=fault,
        direction=None if first.direction is None else _LPS_TO_RAS[:3, :3] @ first.direction,
    )
