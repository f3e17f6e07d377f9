"""Siemens raw data (`.dat`), through twixtools."""

import contextlib
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from spinplan.base.errors import InputError, import_extra
from spinplan.io.kspace.geometry import Placement, siemens_placement
from spinplan.io.kspace.pulseq import assemble_played
from spinplan.io.kspace.readouts import Encoding, Readout, assemble
from spinplan.io.sequences.definitions import PlayedSequence
from spinplan.io.text import reading
from spinplan.reconstruction.kspace import KSpace

# The protocol's codes for ucTrajectory, ucDimension and ucInversion.
_CARTESIAN = 1
_THREE_DIMENSIONAL = 4
_NO_INVERSION = 4
_READOUT_OVERSAMPLING = 2
# Noise lines have dwell times of their own, which are not recorded. These are siemens_to_ismrmrd's, in µs: fixed for
# an adjustment scan, and otherwise the duration of a line shared among its samples.
_ADJUSTMENT_DWELLS = {"AdjCoilSens": 5.0, "AdjQuietCoilSens": 4.0}
_NOISE_LINE_DURATION = 7680
#: What tells measurements apart, from the slowest to the fastest.
_COUNTERS = ("Ide", "Idd", "Idc", "Idb", "Ida", "Rep", "Phs", "Set", "Eco")


def read_siemens(path: Path, sequence: PlayedSequence | None = None) -> KSpace:
    """Read the file's last scan. Its noise lines, or else those of the adjustment scan before it, give the noise.

    An exported `sequence` gives the grid and the times in place of the header.
    """
    twixtools = import_extra("twixtools", "raw")
    # The library prints its warnings, and standard output is kept for results.
    with (
        reading(path, "Siemens raw data"),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        _check_length(twixtools, path)
        scans = twixtools.read_twix(
            str(path), parse_pmu=False, parse_geometry=False, verbose=False, keep_acqend=True, keep_syncdata=False
        )
        header = scans[-1]["hdr"]
        blocks = scans[-1]["mdb"]
        if not blocks or not blocks[-1].is_flag_set("ACQEND"):
            raise InputError(f"{path} is truncated: the scan has no end mark. Copy it from the scanner again.")
        protocol = header["MeasYaps"]
        if protocol["sKSpace"].get("ucTrajectory", _CARTESIAN) != _CARTESIAN:
            raise InputError(f"{path} is not Cartesian; only Cartesian trajectories can be read.")
        if protocol.get("sSliceAcceleration", {}).get("lMultiBandFactor", 1) > 1:
            raise InputError(f"{path} excites several slices at once, which cannot be reconstructed here.")
        dwell = protocol["sRXSPEC"]["alDwellTime"][0] / 1000  # From ns to µs.
        imaging = [_readout(block, dwell) for block in blocks if block.is_image_scan()]
        calibration = [_readout(block, dwell) for block in blocks if _is_calibration_only(block)]
        noise = _latest_noise(scans)
        if sequence:
            return assemble_played(path, sequence, imaging, noise)
        encoding = _encoding(header, imaging)
        return assemble(path, encoding, imaging=imaging, calibration=calibration, noise=noise, times=_times(protocol))


def _check_length(twixtools: Any, path: Path) -> None:
    """Refuse a file that ends before its table of scans says, which the library would read in part."""
    with path.open("rb") as file:
        has_table, count = twixtools.helpers.idea_version_check(file)
    if has_table:
        scans = np.fromfile(path, twixtools.hdr_def.MultiRaidFileHeader, count=1)[0]["entry"][:count]
        if (scans["off_"] + scans["len_"]).max() > path.stat().st_size:
            raise InputError(f"{path} is truncated. Copy it from the scanner again.")


def _is_calibration_only(block: Any) -> bool:
    others = ("PATREFANDIMASCAN", "PHASCOR", "NOISEADJSCAN", "PHASESTABSCAN", "REFPHASESTABSCAN", "RTFEEDBACK")
    return bool(block.is_flag_set("PATREFSCAN")) and not any(map(block.is_flag_set, others))


def _latest_noise(scans: list[dict[str, Any]]) -> list[Readout]:
    """The noise lines of the last scan that has any."""
    for scan in reversed(scans):
        blocks = [block for block in scan["mdb"] if block.is_flag_set("NOISEADJSCAN")]
        if blocks:
            fixed = _ADJUSTMENT_DWELLS.get(scan["hdr"]["MeasYaps"].get("tProtocolName"))
            return [_readout(block, fixed or _NOISE_LINE_DURATION / block.mdh.SamplesInScan) for block in blocks]
    return []


def _readout(block: Any, dwell: float) -> Readout:
    head = block.mdh
    return Readout(
        stored=lambda: block.data,
        coils=head.UsedChannels,
        length=head.SamplesInScan,
        discarded=(head.CutOff.Pre, head.CutOff.Post),
        centre=head.CenterCol,
        line=head.Counter.Lin - head.CenterLin,
        partition=head.Counter.Par - head.CenterPar,
        slice=head.Counter.Sli,
        counters=tuple(getattr(head.Counter, name) for name in _COUNTERS),
        reverse=bool(block.is_flag_set("REFLECT")),
        dwell=dwell,
        placement=_placement(head.SliceData),
    )


def _placement(slice_data: Any) -> Placement:
    quaternion = list(slice_data.Quaternion)
    rotation = Rotation.from_quat(quaternion, scalar_first=True).as_matrix() if any(quaternion) else np.zeros((3, 3))
    phase, read, normal = rotation.T
    position = slice_data.SlicePos
    return siemens_placement([position.Sag, position.Cor, position.Tra], [read, phase, normal])


def _encoding(header: dict[str, Any], imaging: list[Readout]) -> Encoding:
    kspace = header["MeasYaps"]["sKSpace"]
    slab = header["MeasYaps"]["sSliceArray"]["asSlice"][0]
    volume = kspace["ucDimension"] == _THREE_DIMENSIONAL
    wanted = (slab["dReadoutFOV"], slab["dPhaseFOV"], slab["dThickness"])
    extra_phase = header["Meas"].get("flPhaseOS") or kspace.get("dPhaseOversamplingForDialog", 0)
    extra_slab = header["Meas"].get("flSliceOS") or kspace.get("dSliceOversamplingForDialog", 0)
    factors = (_READOUT_OVERSAMPLING, 1 + float(extra_phase), 1 + float(extra_slab) if volume else 1)
    grid = (
        _READOUT_OVERSAMPLING * kspace["lBaseResolution"],
        _length(kspace["lPhaseEncodingLines"], [each.line for each in imaging]),
        _length(kspace["lPartitions"], [each.partition for each in imaging]) if volume else 1,
    )
    return Encoding(grid, tuple(np.multiply(wanted, factors)), wanted)


def _length(declared: int, offsets: list[int]) -> int:
    """The declared length of an axis, or the least that holds all these offsets from its centre."""
    return max(declared, -2 * min(offsets, default=0), 2 * max(offsets, default=0) + 1)


def _times(protocol: dict[str, Any]) -> dict[str, list[float]]:
    """Times in seconds. The protocol keeps values for echoes and inversions that were not played."""
    inverted = protocol.get("sPrepPulses", {}).get("ucInversion", _NO_INVERSION) != _NO_INVERSION
    microseconds = {
        "EchoTime": protocol.get("alTE", [])[: protocol.get("lContrasts", 1)],
        "InversionTime": protocol.get("alTI", []) if inverted else [],
        "RepetitionTime": protocol.get("alTR", [])[:1],
    }
    return {name: [value / 1e6 for value in values] for name, values in microseconds.items()}
