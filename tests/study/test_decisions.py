"""The series of one protocol get one model."""

import json

import numpy as np
import pytest

pytestmark = pytest.mark.long

TIMES = (0.1, 0.2, 0.6, 1.1, 2.1, 4.1)


def recovery(dataset, subject, apparent, times=TIMES):
    """A Look-Locker curve of T1 1.2 s, which is a plain one if `apparent` is that too."""
    for n, ti in enumerate(times, 1):
        signal = 1000 * (1 - (1 + 1.2 / apparent) * np.exp(-ti / apparent))
        dataset.image(f"{subject}_inv-{n}_IRT1", signal, noise=1, InversionTime=ti)


def model_of(dataset, subject):
    return json.loads((dataset.output / subject / "anat" / f"{subject}_T1map.json").read_text())["Model"]


def test_a_protocol_is_decided_once_and_again_when_subjects_are_added(dataset, batch):
    recovery(dataset, "sub-01", 1.17)  # Too mild to show by itself.
    recovery(dataset, "sub-02", 1.2, TIMES[1:])
    assert batch("t1-ir", "--no-report").status == 0
    assert model_of(dataset, "sub-01") == "t1-ir"

    recovery(dataset, "sub-03", 0.9)
    run = batch("t1-ir", "--no-report")
    assert run.fitted == ["sub-01_IRT1", "sub-03_IRT1"]
    assert [model_of(dataset, f"sub-0{n}") for n in (1, 2, 3)] == ["t1-look-locker", "t1-ir", "t1-look-locker"]
    assert dataset.median("sub-01_T1map") == pytest.approx(1.2, rel=0.002)
    assert any(note.startswith("1 series got the model") for note in run.notes)
    assert batch("t1-ir", "--no-report").fitted == []

    assert batch("t1-ir", "--no-report", "--as-named").status == 0
    assert dataset.median("sub-03_T1map") == pytest.approx(0.9, rel=0.002)
