"""Whole commands, start-up and all outputs included, with an empty and with a filled cache of compiled code."""

import shlex
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import spinplan as sp
from benchmarks.baseline import header, in_baseline, row, run_command
from spinplan.io.images import write_image

VOLUME = (256, 128, 64)
COMMANDS = (
    "--help",
    "models",
    "design t1rho -o plan",
    "design t1rho --criterion msf-mnae --count 5 -o matched",
    "design pyruvate -o flips",
    "design pyruvate --prior kPL=0.03:0.11 --prior t0=0:8 --prior B1=0.8:1.2 --measured B1",
    "evaluate plan --estimator nls -o evaluation",
    "export plan -o scanner",
    "export plan --pulseq -o sequence",
    "export plan --pulseq --matrix 256,128,64 --fov 140,140,128 -o slab",
    "simulate plan -o phantom",
    "inspect phantom",
    "fit plan phantom -o maps",
    "compare maps --reference phantom/truth -o comparison",
    "fit t1rho 100.nii.gz --set tsl=1,15,30,55 -o small",
    "fit t1rho volume.nii.gz --set tsl=1,15,30,55 -o large",
    "fit t1rho volume.nii.gz --set tsl=1,15,30,55 -o large --no-report",
    "fit t1rho complex.nii --set tsl=1:61:4 -o complex",
    "reproduce flip-angles --only table2",
)


def write_inputs(folder: Path) -> None:
    """Magnitudes of 100 and of 256 × 128 × 64 voxels with 4 times, and that volume as complex data with 16 (256 MB)."""
    tissue = {"S0": 1000, "T1rho": np.random.default_rng(0).uniform(20, 70, VOLUME)}
    data = sp.simulate(sp.Scan("t1rho", tsl=[1, 15, 30, 55]), tissue, noise=sp.noise.Rician(snr=40)).astype("float32")
    write_image(folder / "volume.nii.gz", data, np.eye(4))
    write_image(folder / "100.nii.gz", data[:10, :10, :1], np.eye(4))
    data = sp.simulate(sp.Scan("t1rho", tsl=np.arange(1, 62, 4)), tissue, noise=sp.noise.Complex(snr=40))
    write_image(folder / "complex.nii", data.astype("complex64"), np.eye(4))


def main() -> None:
    """Print the table, in baseline seconds."""
    header("`spinplan …`", "Cold", "Warm", "Peak MB")
    # A child starts with its parent's peak memory on record, so a small process starts the commands.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as starter:
        folder = Path(scratch)
        write_inputs(folder)
        for number, command in enumerate(COMMANDS):
            job = (shlex.split(command), folder, folder / f"cache{number}")
            (cold, peak), (warm, _) = (starter.submit(run_command, *job).result() for _ in range(2))
            row(f"`{command}`", in_baseline(cold), in_baseline(warm), f"{peak:,.0f}")
