"""Arrays as short text for a page. `unpack.js` reads it."""

import base64
import zlib
from collections.abc import Mapping

import numpy as np

#: The bits after the leading one that a half-precision number has.
_HALF_BITS = 10
#: The largest value that is stored, in widths of a layer's limits. Rounding must not carry it to infinity.
_FARTHEST = 2.0**15
#: Traces are stored in this many steps of their peak, which is finer than a plot shows.
TRACE_STEPS = 1000
#: The step of a trace that is all zero: about the least that single precision holds.
_LEAST_SCALE = 1e-37


def encoded(array: np.ndarray) -> str:
    """The first byte of every element, then the second and so on, deflated, in base 64."""
    planes = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8).T
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return base64.b64encode(deflater.compress(planes.tobytes()) + deflater.flush()).decode()


def picture_scale(limits: tuple[float, float]) -> tuple[float, float]:
    """The origin and the unit of a stored picture, so that limits which are narrow and far from 0 keep their detail."""
    low, high = limits
    width = high - low
    return float(np.clip(0, low - width, high + width)), width


def packed_picture(values: np.ndarray, limits: tuple[float, float], bits: int) -> str:
    """A picture as half-precision numbers on `picture_scale`, rounded to so many `bits` after the leading one.

    Values beyond the limits are kept, so the reader can choose others.
    """
    origin, unit = picture_scale(limits)
    finite = np.isfinite(values)
    scaled = np.clip((np.where(finite, values, origin) - origin) / unit, -_FARTHEST, _FARTHEST)
    dropped = np.uint16(2 ** (_HALF_BITS - bits))
    rounded = (scaled.astype("<f2").view("<u2") + dropped // 2) // dropped * dropped
    return encoded(np.where(finite, rounded, np.float16(np.nan).view("<u2")))


def packed_traces(traces: np.ndarray) -> dict[str, str]:
    """Traces (voxels, channels, points), in whole steps of a scale that each has. Voxels are stored last."""
    finite = np.isfinite(traces)
    traces = np.where(finite, traces, 0)
    scales = np.maximum(abs(traces).max(axis=-1) / TRACE_STEPS, _LEAST_SCALE)
    missing = 2 * TRACE_STEPS  # beyond the peak, where no value can be
    steps = np.where(finite, np.rint(traces / scales[..., None]), missing)
    # Differences along a trace are small, so they compress well.
    differences = np.diff(steps, prepend=0)
    return {"scales": encoded(scales.T.astype("<f4")), "traces": encoded(np.moveaxis(differences, 0, -1).astype("<i2"))}


def size_of(packed: object) -> int:
    """The characters of text in something packed."""
    if isinstance(packed, Mapping):
        return size_of(list(packed.values()))
    if isinstance(packed, list):
        return sum(map(size_of, packed))
    return len(packed) if isinstance(packed, str) else 0
