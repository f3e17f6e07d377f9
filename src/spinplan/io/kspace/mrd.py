"""ISMRMRD files (Inati and others, Magn Reson Med 77:411, 2017)."""

import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError, import_extra
from spinplan.io.kspace.readouts import Encoding, Readout, assemble
from spinplan.io.text import reading
from spinplan.reconstruction.kspace import KSpace

_NOT_IMAGING = (
    "NAVIGATION_DATA",
    "PHASECORR_DATA",
    "HPFEEDBACK_DATA",
    "DUMMYSCAN_DATA",
    "RTFEEDBACK_DATA",
    "SURFACECOILCORRECTIONSCAN_DATA",
    "PHASE_STABILIZATION_REFERENCE",
    "PHASE_STABILIZATION",
)
# Rows are fetched in batches because a call into HDF5 costs far more than one row does.
_BATCH = 256
_READOUTS = limits.Limit("readouts", 2**22)


def read_mrd(path: Path) -> KSpace:
    """Read the first encoding. Contrasts, sets, phases and repetitions are measurements; averages are averaged."""
    ismrmrd, h5py = import_extra("ismrmrd", "raw"), import_extra("h5py", "raw")
    with reading(path, "an ISMRMRD file"), h5py.File(path, "r") as file:
        groups = [each for each in file.values() if isinstance(each, h5py.Group) and "xml" in each and "data" in each]
        if len(groups) != 1:
            raise InputError(f"{path} must hold one ISMRMRD dataset of raw data, but it holds {len(groups)}.")
        with warnings.catch_warnings(action="ignore"):
            header = ismrmrd.xsd.CreateFromDocument(groups[0]["xml"][0])
        space = header.encoding[0]
        if space.trajectory.value != "cartesian":
            raise InputError(f"{path} has a {space.trajectory.value} trajectory; only Cartesian ones can be read.")
        if getattr(space.parallelImaging, "multiband", None):
            raise InputError(f"{path} excites several slices at once, which cannot be reconstructed here.")
        encoding = Encoding(
            _triple(space.encodedSpace.matrixSize),
            _triple(space.encodedSpace.fieldOfView_mm),
            _triple(space.reconSpace.fieldOfView_mm),
        )
        rows = groups[0]["data"]
        _READOUTS.check(len(rows), path)
        imaging, calibration, noise = _sort(ismrmrd, rows, header.encoding)
        sequence = header.sequenceParameters
        names = {"EchoTime": "TE", "InversionTime": "TI", "RepetitionTime": "TR"}
        times = {name: [ms / 1000 for ms in getattr(sequence, key, ())] for name, key in names.items()}
        return assemble(path, encoding, imaging=imaging, calibration=calibration, noise=noise, times=times)


def _sort(ismrmrd: Any, rows: Any, encodings: list[Any]) -> tuple[list[Readout], list[Readout], list[Readout]]:
    """The imaging, calibration-only and noise readouts."""

    @lru_cache(maxsize=1)
    def batch(number: int) -> np.ndarray:
        return rows[number * _BATCH : (number + 1) * _BATCH]

    def flagged(head: np.void, *names: str) -> bool:
        return any(int(head["flags"]) >> (getattr(ismrmrd, f"ACQ_IS_{name}") - 1) & 1 for name in names)

    def readout(index: int, head: np.void) -> Readout:
        coils, count, first = int(head["active_channels"]), int(head["number_of_samples"]), int(head["discard_pre"])
        samples, reverse = count - first - int(head["discard_post"]), flagged(head, "REVERSE")

        def load() -> np.ndarray:
            stored = batch(index // _BATCH)["data"][index % _BATCH].view(np.complex64).reshape(coils, count)
            return stored[:, first : first + samples][:, :: -1 if reverse else 1]

        space, counter = encodings[head["encoding_space_ref"]], head["idx"]
        # Writers that do not set the centre sample leave it at 0.
        middle = int(head["center_sample"]) or count // 2
        return Readout(
            load,
            coils,
            samples,
            start=(count - first - samples if reverse else first) - middle,
            line=int(counter["kspace_encode_step_1"]) - _centre(space, 1),
            partition=int(counter["kspace_encode_step_2"]) - _centre(space, 2),
            slice=int(counter["slice"]),
            counters=tuple(int(counter[name]) for name in ("repetition", "phase", "set", "contrast")),
            reverse=reverse,
            dwell=float(head["sample_time_us"]),
            placement=np.array([head[name] for name in ("position", "read_dir", "phase_dir", "slice_dir")]),
        )

    imaging, calibration, noise = [], [], []
    fields = [_triple(each.encodedSpace.fieldOfView_mm) for each in encodings]
    for index in range(len(rows)):
        head = batch(index // _BATCH)["head"][index % _BATCH]
        if flagged(head, "NOISE_MEASUREMENT"):
            noise.append(readout(index, head))
        elif not flagged(head, *_NOT_IMAGING) and fields[head["encoding_space_ref"]] == fields[0]:
            if flagged(head, "PARALLEL_CALIBRATION") and not flagged(head, "PARALLEL_CALIBRATION_AND_IMAGING"):
                calibration.append(readout(index, head))
            elif head["encoding_space_ref"] == 0:
                imaging.append(readout(index, head))
    return imaging, calibration, noise


def _centre(space: Any, step: int) -> int:
    limit = getattr(space.encodingLimits, f"kspace_encoding_step_{step}", None)
    return limit.center if limit and limit.center else _triple(space.encodedSpace.matrixSize)[step] // 2


def _triple(size: Any) -> tuple[Any, ...]:
    return size.x, size.y, size.z
