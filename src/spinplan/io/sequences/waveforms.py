"""Blocks as the lines of a sequence diagram."""

import numpy as np

from spinplan.base.units import HZ_PER_MICROTESLA
from spinplan.io.sequences.shot import Event, TimedBlock

_CHANNELS = {
    "rf": "B1 (µT)",
    "phase": "RF phase (°)",
    "x": "Gx (mT/m)",
    "y": "Gy (mT/m)",
    "z": "Gz (mT/m)",
    "adc": "ADC",
}
#: A shaped pulse is drawn through about so many points.
_POINTS = 32


def waveforms_of(blocks: list[TimedBlock]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each channel's corner points, as (ms, values), by its label. The phase is NaN where there is no RF."""
    points: dict[str, list[np.ndarray]] = {channel: [] for channel in _CHANNELS}
    now = 0.0
    for block in blocks:
        for event in block.events:
            for channel, (seconds, values) in _corners(event).items():
                points[channel].append(np.array([now + 1000 * (event.delay + seconds), values]))
        now += block.length / 1000
    waveforms = {}
    for channel, label in _CHANNELS.items():
        idle = np.nan if channel == "phase" else 0
        times, values = np.column_stack([np.array([0, idle]), *points[channel], np.array([now, idle])])
        waveforms[label] = times, values
    return waveforms


def _corners(event: Event) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Seconds from the event's start, and values."""
    box = np.array([0, 1, 1, 0])
    if event.type == "trap":
        seconds = np.cumsum([0, event.rise_time, event.flat_time, event.fall_time])
        return {event.channel: (seconds, box * event.amplitude / (1000 * HZ_PER_MICROTESLA))}
    if event.type == "adc":
        return {"adc": (np.repeat([0, event.num_samples * event.dwell], 2), box)}
    if event.type != "rf":
        return {}
    every = max(len(event.t) // _POINTS, 1)
    seconds = np.r_[0, event.t[::every], event.shape_dur]
    field = np.r_[0, event.signal[::every], 0] / HZ_PER_MICROTESLA
    phase = np.where(box, np.degrees(event.phase_offset), np.nan)
    return {"rf": (seconds, field), "phase": (np.repeat([0, event.shape_dur], 2), phase)}
