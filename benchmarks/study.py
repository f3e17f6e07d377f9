"""Time `spinplan batch` and find its peak memory, over the number of subjects and the size of one."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.baseline import header, row
from spinplan.io.images import write_image

TIMES = (0.002, 0.012, 0.03, 0.055)
SMALL, PAPER = (64, 64, 16), (256, 128, 64)
CASES = [(10, SMALL), (30, SMALL), (100, SMALL), (1, PAPER), (1, (256, 128, 192)), (1, (256, 128, 640))]


def write_study(root: Path, subjects: int, shape: tuple[int, ...]) -> None:
    """Spin-lock magnitudes at an SNR of 40, with tissue in every voxel."""
    random = np.random.default_rng(0)
    for subject in range(subjects):
        folder, t1rho = root / f"sub-{subject}" / "anat", random.uniform(0.02, 0.07, shape).astype("float32")
        folder.mkdir(parents=True)
        for index, tsl in enumerate(TIMES, 1):
            real, imaginary = 25 * random.standard_normal((2, *shape), "float32")
            image = np.hypot(1000 * np.exp(-tsl / t1rho) + real, imaginary)
            write_image(folder / f"sub-{subject}_tsl-{index}_TSL.nii", image, np.eye(4), {"SpinLockTime": tsl})


def measure(folder: Path, expected: int) -> tuple[float, float, float, float]:
    """Wall and CPU seconds, and the peak resident megabytes of the command and of its largest worker."""
    command = [sys.executable, "-m", "spinplan", "batch", "t1rho", "raw", "-o", "out", "--workers", "1"]
    seconds, peaks, start = {}, {}, time.perf_counter()
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as parent:
        while parent.poll() is None:
            with suppress(psutil.Error):
                for process in (parent, *parent.children(recursive=True)):
                    seconds[process.pid] = sum(process.cpu_times()[:2])
                    peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss / 1e6)
            time.sleep(0.05)
    wall = time.perf_counter() - start
    assert len(json.loads((folder / "out" / "summary.json").read_text())["fitted"]) == expected
    return wall, sum(seconds.values()), peaks.pop(parent.pid), max(peaks.values(), default=0)


def main() -> None:
    """Print a Markdown table."""
    header("Subjects", "Voxels each", "Wall (s)", "CPU (s)", "Command (MB)", "Worker (MB)", "Second run, wall (s)")
    for number, (subjects, shape) in enumerate([(1, SMALL), *CASES]):
        with tempfile.TemporaryDirectory() as scratch:
            write_study(Path(scratch, "raw"), subjects, shape)
            figures = [*measure(Path(scratch), subjects), measure(Path(scratch), 0)[0]]
        if number:  # The first fills the cache of compiled code.
            row(subjects, " × ".join(map(str, shape)), *(f"{figure:,.0f}" for figure in figures))
