"""A whole knee from DICOM to maps and a report. It needs the public data that SPINPLAN_DATA names."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pydicom

from benchmarks.baseline import header, in_baseline, row, run_command

REPEATS = 10


def write_knee(source: Path, folder: Path) -> None:
    """Stack the eight slices of the real knee ten times: 320 files, and 21 million voxels."""
    images = [pydicom.dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    positions = np.unique([image.ImagePositionPatient for image in images], axis=0)
    slab = (positions[-1] - positions[0]) * len(positions) / (len(positions) - 1)
    folder.mkdir()
    for number, image in enumerate(images):
        first = np.array(image.ImagePositionPatient)
        for repeat in range(REPEATS):
            image.ImagePositionPatient = (first + repeat * slab).round(4).tolist()
            image.InstanceNumber = 1 + repeat * len(images) + number
            image.SOPInstanceUID = pydicom.uid.generate_uid()
            image.save_as(folder / f"{image.InstanceNumber:03}.dcm")


def main() -> None:
    """Print the table, in baseline seconds."""
    source = Path(os.environ.get("SPINPLAN_DATA", ""), "knee-t1rho")
    if not source.is_dir():
        print("Set SPINPLAN_DATA to the folder of public scanner data.")
        return
    header("`spinplan …`", "Cold", "Warm", "Peak MB")
    # A child starts with its parent's peak memory on record, so a small process starts the commands.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as starter:
        folder = Path(scratch)
        write_knee(source, folder / "knee")
        command = "fit t1rho knee --tag tsl=EchoTime -o maps"
        job = (command.split(), folder, folder / "cache")
        (cold, _), (warm, peak) = (starter.submit(run_command, *job).result() for _ in range(2))
        row(f"`{command}`", in_baseline(cold), in_baseline(warm), f"{peak:,.0f}")
