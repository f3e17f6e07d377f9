"""ISMRMRD files (Inati and others, Magn Reson Med 77:411, 2017)."""

import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError, import_extra
from spinplan.io.kspace.geometry import Placement, siemens_placement
from spinplan.io.kspace.pulseq import assemble_played
from spinplan.io.kspace.readouts import Encoding, Readout, assemble
from spinplan.io.sequences.definitions import PlayedSequence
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
#: The standard counters that tell measurements apart, from the slowest to the fastest.
_COUNTERS = ("repetition", "phase", "set", "contrast")
#: siemens_to_ismrmrd keeps the scanner's free loops, Ida to Ide, in the first five user counters.
_SIEMENS_LOOPS = 5
#: The header's times in ms, by BIDS name.
_TIMES = {"EchoTime": "TE", "InversionTime": "TI", "RepetitionTime": "TR"}
# Rows are fetched in batches because a call into HDF5 costs far more than one row does.
_BATCH = 256
_READOUTS = limits.Limit("readouts", 2**22)


def read_mrd(path: Path, sequence: PlayedSequence | None = None) -> KSpace:
    """Read the first encoding.

    Contrasts, sets, phases, repetitions and a sequence's own counters are measurements; averages are averaged.
    An exported `sequence` gives the grid and the times in place of the header.
    """
    ismrmrd = import_extra("ismrmrd", "raw")
    h5py = import_extra("h5py", "raw")
    with reading(path, "an ISMRMRD file"), h5py.File(path, "r") as file:
        groups = [each for each in file.values() if isinstance(each, h5py.Group) and "xml" in each and "data" in each]
        if len(groups) != 1:
            raise InputError(f"{path} must hold one ISMRMRD dataset of raw data, but it holds {len(groups)}.")
        with warnings.catch_warnings(action="ignore"):
            header = ismrmrd.xsd.CreateFromDocument(groups[0]["xml"][0])
        rows = groups[0]["data"]
        _READOUTS.check(len(rows), path)
        if not len(rows):
            raise InputError(f"{path} holds no imaging readouts.")
        imaging, calibration, noise = _readouts(ismrmrd, rows, header)
        if sequence:
            return assemble_played(path, sequence, imaging, noise)
        encoding = _encoding(path, header.encoding[0])
        return assemble(path, encoding, imaging=imaging, calibration=calibration, noise=noise, times=_times(header))


def _encoding(path: Path, space: Any) -> Encoding:
    if space.trajectory.value != "cartesian":
        raise InputError(f"{path} has a {space.trajectory.value} trajectory; only Cartesian ones can be read.")
    if getattr(space.parallelImaging, "multiband", None):
        raise InputError(f"{path} excites several slices at once, which cannot be reconstructed here.")
    return Encoding(
        grid=_triple(space.encodedSpace.matrixSize),
        encoded=_triple(space.encodedSpace.fieldOfView_mm),
        wanted=_triple(space.reconSpace.fieldOfView_mm),
    )


def _times(header: Any) -> dict[str, list[float]]:
    """Times in seconds."""
    return {name: np.divide(getattr(header.sequenceParameters, key, ()), 1000).tolist() for name, key in _TIMES.items()}


def _readouts(ismrmrd: Any, rows: Any, header: Any) -> tuple[list[Readout], list[Readout], list[Readout]]:
    """The imaging, calibration-only and noise readouts."""

    @lru_cache(maxsize=1)
    def batch(number: int) -> np.ndarray:
        return rows[number * _BATCH : (number + 1) * _BATCH]

    def stored(index: int) -> np.ndarray:
        row = batch(index // _BATCH)[index % _BATCH]
        return row["data"].view(np.complex64).reshape(row["head"]["active_channels"], row["head"]["number_of_samples"])

    # The copies let go of each batch's samples.
    heads = np.concatenate([batch(start // _BATCH)["head"].copy() for start in range(0, len(rows), _BATCH)])

    def flagged(*names: str) -> np.ndarray:
        bits = sum(1 << (getattr(ismrmrd, f"ACQ_IS_{name}") - 1) for name in names)
        return (heads["flags"] & np.uint64(bits)) != 0

    fields = [_triple(each.encodedSpace.fieldOfView_mm) for each in header.encoding]
    same_field = np.array([field == fields[0] for field in fields])[heads["encoding_space_ref"]]
    noise = flagged("NOISE_MEASUREMENT")
    signal = same_field & ~noise & ~flagged(*_NOT_IMAGING)
    calibration = signal & flagged("PARALLEL_CALIBRATION") & ~flagged("PARALLEL_CALIBRATION_AND_IMAGING")
    imaging = signal & ~calibration & (heads["encoding_space_ref"] == 0)

    reverse = flagged("REVERSE")
    loops = _user_loops(heads["idx"][imaging], _from_siemens(header))

    def chosen(which: np.ndarray) -> list[Readout]:
        indices = np.flatnonzero(which).tolist()
        return [_readout(heads[i], partial(stored, i), header, bool(reverse[i]), loops) for i in indices]

    return chosen(imaging), chosen(calibration), chosen(noise)


def _user_loops(counters: np.ndarray, siemens: bool) -> list[int]:
    """Which user counters tell measurements apart, from the slowest to the fastest.

    The format leaves their meaning open. One counts if a line recurs with another value of it, and no standard
    counter says why. One that only numbers the shots of an image does not.
    """
    names = ("kspace_encode_step_1", "kspace_encode_step_2", "slice", "average", *_COUNTERS)
    places = [counters[name].tolist() for name in names]
    lines = len(set(zip(*places, strict=True)))
    loops = []
    for number, values in enumerate(counters["user"].T.tolist()):
        is_scanner_loop = siemens and number < _SIEMENS_LOOPS
        if is_scanner_loop or len(set(zip(*places, values, strict=True))) > lines:
            loops.append(number)
    return loops[::-1]


def _readout(head: np.void, stored: Callable[[], np.ndarray], header: Any, reverse: bool, loops: list[int]) -> Readout:
    space = header.encoding[head["encoding_space_ref"]]
    counter = head["idx"]
    length = int(head["number_of_samples"])
    return Readout(
        stored=stored,
        coils=int(head["active_channels"]),
        length=length,
        discarded=(int(head["discard_pre"]), int(head["discard_post"])),
        centre=int(head["center_sample"]) or length // 2,  # Writers that do not set it leave it at 0.
        line=int(counter["kspace_encode_step_1"]) - _centre(space, 1),
        partition=int(counter["kspace_encode_step_2"]) - _centre(space, 2),
        slice=int(counter["slice"]),
        counters=(*counter["user"][loops].tolist(), *(int(counter[name]) for name in _COUNTERS)),
        reverse=reverse,
        dwell=float(head["sample_time_us"]),
        placement=_placement(head, _from_siemens(header)),
    )


def _from_siemens(header: Any) -> bool:
    vendor = getattr(header.acquisitionSystemInformation, "systemVendor", None) or ""
    return "siemens" in vendor.lower()


def _placement(head: np.void, siemens: bool) -> Placement:
    directions = [head["read_dir"], head["phase_dir"], head["slice_dir"]]
    if siemens:
        return siemens_placement(head["position"], directions)
    return np.array([head["position"], *directions])


def _centre(space: Any, step: int) -> int:
    """The counter of the central line (`step` 1) or partition (2)."""
    limit = getattr(space.encodingLimits, f"kspace_encoding_step_{step}", None)
    return limit.center if limit and limit.center else _triple(space.encodedSpace.matrixSize)[step] // 2


def _triple(size: Any) -> tuple[Any, ...]:
    return size.x, size.y, size.z
