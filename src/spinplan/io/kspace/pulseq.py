"""Raw data of an exported sequence. Its header describes the interpreter, so the `.seq` file overrules that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.kspace.readouts import Encoding, Readout, assemble
from spinplan.io.scanner.headers import SETTINGS
from spinplan.io.sequences.definitions import OVERSAMPLING, PlayedSequence
from spinplan.reconstruction.kspace import KSpace


def assemble_played(
    path: Path, sequence: PlayedSequence, imaging: Sequence[Readout], noise: Sequence[Readout]
) -> KSpace:
    """K-space with the sequence's grid and times. Averaging a pair's two lines is what combines them."""
    _check_match(path, sequence, imaging)
    x, y, z = sequence.matrix
    samples = OVERSAMPLING * x
    first_line, first_partition = np.min([(each.line, each.partition) for each in imaging], axis=0).tolist()
    centred = [
        replace(
            each,
            centre=samples // 2,
            line=each.line - first_line - y // 2,
            partition=each.partition - first_partition - z // 2,
        )
        for each in imaging
    ]
    # The sequence's own noise lines have the images' dwell time, whatever a converter assumed for them.
    own_noise = [replace(each, dwell=imaging[0].dwell) for each in noise if each.length == samples]
    encoding = Encoding((samples, y, z), (OVERSAMPLING * sequence.fov[0], *sequence.fov[1:]), sequence.fov)
    times = {key: np.atleast_1d(values).tolist() for key, values in sequence.fields.items() if key in SETTINGS}
    kspace = assemble(path, encoding, imaging=centred, calibration=[], noise=own_noise or noise, times=times)
    pairs = " Its phase-cycled pairs were combined." if sequence.cycled else ""
    return replace(
        kspace, notes=(f"The grid and the settings are those of {sequence.path.name}.{pairs}", *kspace.notes)
    )


def _check_match(path: Path, sequence: PlayedSequence, imaging: Sequence[Readout]) -> None:
    x, y, z = sequence.matrix
    repeats = Counter((each.counters, each.line, each.partition) for each in imaging)
    found = {
        "samples a line": ({each.length for each in imaging}, OVERSAMPLING * x),
        "measurements": ({len({each.counters for each in imaging})}, sequence.count),
        "lines": ({len({each.line for each in imaging})}, y),
        "partitions": ({len({each.partition for each in imaging})}, z),
        "readouts of a line": (set(repeats.values()), 2 if sequence.cycled else 1),
        "different lines in all": ({len(repeats)}, sequence.count * y * z),
    }
    for what, (counts, expected) in found.items():
        if wrong := counts - {expected}:
            raise InputError(
                f"{path} has {min(wrong)} {what}, but {sequence.path} plays {expected}. Was the scan stopped, or is "
                "it another sequence's? Name the right file with `sequence`, or move this one away."
            )
