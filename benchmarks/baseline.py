"""The baseline, a loop over `scipy.optimize.curve_fit`, and timing against it."""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import curve_fit

TIMES = np.array([1.0, 10, 20, 30, 32, 40, 47, 55])


def decay(times: np.ndarray, amplitude: float, constant: float) -> np.ndarray:
    """The baseline's model."""
    return amplitude * np.exp(-times / constant)


def decays(voxels: int) -> np.ndarray:
    """The baseline's data: time constants of 20 to 70 ms at an SNR of 42."""
    rng = np.random.default_rng(0)
    return np.exp(-TIMES / rng.uniform(20, 70, (voxels, 1))) + rng.normal(size=(voxels, len(TIMES))) / 42


def loop(equation: Callable[..., np.ndarray], x: np.ndarray, data: np.ndarray, start: Sequence[float]) -> np.ndarray:
    """Parameters (voxels, parameters) by `curve_fit`, NaN where it gives up."""

    def one(values: np.ndarray) -> Any:
        try:
            return curve_fit(equation, x, values, start)[0]
        except RuntimeError:
            return np.full(len(start), np.nan)

    with warnings.catch_warnings(action="ignore"):
        return np.array([one(values) for values in data])


@cache
def baseline_rate() -> float:
    """Voxels a second."""
    data = decays(5000)
    return len(data) / timed(lambda: loop(decay, TIMES, data, (1, 40)), repeats=5)[0]


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The shortest time in seconds, and the result."""
    best = np.inf
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - began)
    return best, result


def in_baseline(seconds: float) -> str:
    """A time in baseline seconds: what the baseline takes for 5,000 voxels."""
    value = seconds * baseline_rate() / 5000
    return f"{value:.2g}" if value < 10 else f"{value:.0f}"


def run_command(arguments: Sequence[str], folder: Path, cache: Path) -> tuple[float, float]:
    """The seconds and peak megabytes of a `spinplan` command that keeps its compiled code in `cache`."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    began = time.perf_counter()
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "spinplan", *arguments], cwd=folder, env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"spinplan {' '.join(arguments)} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def header(*cells: str) -> None:
    """Start a Markdown table."""
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
