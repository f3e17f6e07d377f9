"""The [DEFINITIONS] of an exported file: what a reconstruction and a fit need to know. Reading needs no pypulseq."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import MEASUREMENTS
from spinplan.base.units import factor
from spinplan.declaration.model import SequencePart
from spinplan.io.sequences.protocol import UNITS, Protocol
from spinplan.io.text import reading

#: The name of the exported file.
SEQUENCE_FILE = "scan.seq"
#: Each readout has so many samples a voxel, so that nothing folds in along it.
OVERSAMPLING = 2
#: The key of each part, in the definitions and in the sidecar that `recon` writes. Times are in seconds in both.
KEYS: dict[SequencePart, str] = {
    "spin lock": "SpinLockTime",
    "lock frequency": "SpinLockFrequency",
    "T2 preparation": "EchoTime",
    "inversion": "InversionTime",
    "repetition": "RepetitionTime",
    "lock preparation": "SpinLockPreparation",
    "lock overhead": "SpinLockOverhead",
    "pulse length": "PreparationPulseLength",
    "pulse gap": "PreparationPulseGap",
    "phase cycle": "PhaseCycled",
}
#: The definition that marks a file as spinplan's, with the format of the others as its value.
_MARK, _FORMAT = "Spinplan", 1
#: Interpreters read lines of up to 256 characters, so a long list goes on under KEY_2, KEY_3 and so on.
_VALUES_A_LINE = 16
#: The definitions end within so many characters, even for the longest scan.
_HEAD = 2**19


@dataclass(frozen=True)
class PlayedSequence:
    """What an exported file says of its raw data.

    Attributes:
        path: The file.
        matrix: The voxels along x, y and z.
        fov: The field of view along them, in mm.
        count: The number of measurements.
        cycled: Whether each line was read twice, as a phase-cycled pair.
        fields: What each part played, by its key in `KEYS`: a list with one value a measurement, a number or a name.
    """

    path: Path
    matrix: tuple[int, ...]
    fov: tuple[float, ...]
    count: int
    cycled: bool
    fields: Mapping[str, Any]


def definitions_of(protocol: Protocol, echo_time: float, repetition_time: float) -> dict[str, Any]:
    """The definitions of a protocol whose readout has these times in ms."""
    x, y, z = protocol.options.shape
    fov = [size / 1000 for size in protocol.options.fov]
    played = {
        KEYS[part]: (values * _to_file(part) if part in UNITS else values) for part, values in protocol.parts.items()
    }
    definitions = {
        _MARK: _FORMAT,
        "Name": "spinplan",
        "FOV": fov,
        "Matrix": [x, y, z],
        "Measurements": protocol.scan.count,
        "ReadoutOversamplingFactor": OVERSAMPLING,
        "kSpaceCenterLine": y // 2,
        "kSpaceCenterPartition": z // 2,
        "SliceThickness": fov[2],
        "FlipAngle": float(protocol.options.flip_angle),
        # Converters copy these three to the raw data's header. Where a setting has the same name there, it goes first.
        "TE": played.get(KEYS["T2 preparation"], echo_time / 1000),
        "TR": played.get(KEYS["repetition"], repetition_time / 1000),
        **({"TI": played[KEYS["inversion"]]} if "inversion" in protocol.parts else {}),
        **played,
    }
    return {name: line for key, values in definitions.items() for name, line in _lines(key, values).items()}


def find_sequence(raw: Path, named: str | Path | None) -> PlayedSequence | None:
    """The sequence that is `named` by its file or folder; else spinplan's beside the raw data, if there is one."""
    if named is not None:
        path = Path(named, SEQUENCE_FILE) if Path(named).is_dir() else Path(named)
        if sequence := read_sequence(path):
            return sequence
        raise InputError(f"{path} was not written by spinplan export, so it does not say what was played.")
    beside = (path for path in (raw.with_suffix(".seq"), raw.with_name(SEQUENCE_FILE)) if path.is_file())
    return next(map(read_sequence, beside), None)


def read_sequence(path: Path) -> PlayedSequence | None:
    """What a `.seq` file says; None if spinplan did not write it."""
    with reading(path, "a Pulseq file from spinplan export"):
        with path.open(encoding="utf-8", errors="replace") as file:
            section = file.read(_HEAD).partition("[DEFINITIONS]\n")[2].partition("\n\n")[0]
        words = {key: values for key, *values in map(str.split, section.splitlines())}
        if _MARK not in words:
            return None
        if words[_MARK] != [str(_FORMAT)]:
            raise InputError(f"{path} is from a newer spinplan. Upgrade this one.")
        count = int(words["Measurements"][0])
        MEASUREMENTS.check(count, path)
        fields = {key: _field(path, part, _whole_list(words, key), count) for part, key in KEYS.items() if key in words}
        x, y, z = map(int, words["Matrix"])
        fov = 1000 * np.array(words["FOV"], float).reshape(3)
        return PlayedSequence(path, (x, y, z), tuple(fov), count, fields[KEYS["phase cycle"]] == "yes", fields)


def file_unit(part: SequencePart) -> str:
    """The unit that files have for a part that is a quantity."""
    return "s" if UNITS[part] == "ms" else UNITS[part]


def _to_file(part: SequencePart) -> float:
    return factor(UNITS[part], file_unit(part))


def _lines(key: str, values: Any) -> dict[str, Any]:
    values = np.asarray(values).tolist()
    if not isinstance(values, list):
        return {key: values}
    pieces = [values[start : start + _VALUES_A_LINE] for start in range(0, len(values), _VALUES_A_LINE)]
    return dict(zip(_continued(key), pieces, strict=False))


def _continued(key: str) -> Iterator[str]:
    return itertools.chain([key], (f"{key}_{number}" for number in itertools.count(2)))


def _whole_list(words: Mapping[str, list[str]], key: str) -> list[str]:
    names = itertools.takewhile(lambda name: name in words, _continued(key))
    return [word for name in names for word in words[name]]


def _field(path: Path, part: SequencePart, words: list[str], count: int) -> Any:
    if part not in UNITS:
        (name,) = words
        return name
    values = np.array(words, float)
    if len(values) not in (1, count) or not np.isfinite(values).all():
        raise InputError(f"{path} has {count} measurements, but not as many numbers for {KEYS[part]}.")
    return values.tolist() if len(values) > 1 else float(values[0])
