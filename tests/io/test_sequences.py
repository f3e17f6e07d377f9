"""What the headers say of the sequence, and of times that it keeps in other fields."""

import pytest

from spinplan.base.errors import InputError
from spinplan.io.scanner.series import read_series
from tests.io.made_files import SIGNAL, curve, save_dicom, save_echoes, save_nifti

ECHO, INVERSION, SPIN_LOCK = ["EchoTime"], ["InversionTime", "RepetitionTime"], ["SpinLockTime"]
MOLLI_TIMES = [100, 1100, 2100, 3100, 4100, 180, 1180, 2180]
READOUT = {"ScanningSequence": ["GR", "IR"], "RepetitionTime": 2.8}


@pytest.mark.parametrize(
    ("folder", "words", "tesla"),
    [
        ("nist-phantom/t2-philips", ["echo-train", "spin-echo"], 3),
        ("nist-phantom/t2-siemens", ["echo-train", "spin-echo"], 1.5),
        ("nist-phantom/t1-siemens", ["spin-echo"], 1.5),
        ("kidney-t2-nifti", ["echo-train", "spin-echo"], 3),
        ("kidney-t2star", ["fat-suppressed", "gradient-echo"], 3),
        ("philips-enhanced/dicom", ["gradient-echo"], 3),
        ("knee-t1rho", ["fat-suppressed"], 3),
    ],
)
def test_real_sequences(data_dir, folder, words, tesla):
    series = read_series(data_dir / folder)
    assert series.description["sequence"] == words
    assert set(series.header["MagneticFieldStrength"]) == {tesla}


@pytest.mark.parametrize(
    ("name", "sidecar", "words"),
    [
        ("sub-1_MESE.nii", {}, ["echo-train", "spin-echo"]),
        ("sub-1_MEGRE.nii", {}, ["gradient-echo"]),
        ("a.nii", {"PulseSequenceType": "SSFP"}, ["gradient-echo", "ssfp"]),
        ("a.nii", {"ScanningSequence": "SE", "EchoTrainLength": 1}, ["spin-echo"]),
        ("a.nii", {"ScanningSequence": "SE_EP", "ScanOptions": "PFP_FS"}, ["fat-suppressed", "spin-echo"]),
        ("a.nii", {"SeriesDescription": "Mollie Green, response"}, []),
    ],
)
def test_sequences_in_sidecars_and_names(tmp_path, name, sidecar, words):
    path = save_nifti(tmp_path / name, SIGNAL, EchoTime=[0.01, 0.02, 0.03, 0.04], **sidecar)
    assert read_series(path, keys=ECHO).description["sequence"] == words


def test_one_scan_for_each_echo_time_is_no_train(tmp_path):
    for number in (1, 2, 3):
        save_dicom(tmp_path, number, 0, EchoTime=20 * number, ScanningSequence="SE", EchoNumbers=1, EchoTrainLength=7)
    assert read_series(tmp_path, keys=ECHO).description["sequence"] == ["spin-echo"]


def test_constants_never_count_as_varying(tmp_path):
    for echo in (1, 2, 3):
        constants = {"MagneticFieldStrength": 15000 + echo - 1, "RefocusingFlipAngle": 150 + 10 * echo}
        save_nifti(tmp_path / f"a_e{echo}.nii", 1.0, EchoTime=echo / 100, **constants)
    series = read_series(tmp_path, keys=["MagneticFieldStrength", "EchoTime"])
    assert series.header["MagneticFieldStrength"].tolist() == [1.5] * 3
    assert series.header["RefocusingFlipAngle"].tolist() == [160] * 3
    assert series.units == {"EchoTime": "ms", "MagneticFieldStrength": "T", "RefocusingFlipAngle": "deg"}


def test_a_trains_large_flip_angle_is_its_refocusing_angle(tmp_path):
    save_echoes(tmp_path, ScanningSequence="SE", FlipAngle=150)
    assert read_series(tmp_path, keys=ECHO).header["RefocusingFlipAngle"].tolist() == [150] * 3


@pytest.mark.parametrize(
    "fields",
    [
        lambda time: {"InversionTime": time, "TriggerTime": 700 + time / 1000, **READOUT},
        lambda time: {"InversionTime": 100, "TriggerTime": time, **READOUT},
        lambda time: {"TriggerTime": time, "SeriesDescription": "T1_MOLLI_5(3)3"},
        lambda time: {"Manufacturer": "Philips", "TriggerTime": 700, "private": [(0x20051572, "FL", time)], **READOUT},
    ],
)
def test_molli_times_wherever_they_are(tmp_path, fields):
    for time in MOLLI_TIMES:
        for z in (0, 1):
            save_dicom(tmp_path, 1, time, z=z, **fields(time))
    series = read_series(tmp_path, keys=INVERSION)
    assert curve(series) == series.header["InversionTime"].tolist() == sorted(MOLLI_TIMES)
    assert "look-locker" in series.description["sequence"]


def test_molli_times_in_a_converters_sidecars(tmp_path):
    for time in MOLLI_TIMES:
        save_nifti(tmp_path / f"molli_t{time}.nii", 1.0, SeriesNumber=5, ProtocolName="MOLLI", TriggerDelayTime=time)
    assert read_series(tmp_path, keys=INVERSION).header["InversionTime"].tolist() == sorted(MOLLI_TIMES)


@pytest.mark.parametrize(
    "fields",
    [
        lambda beat, z: {"TriggerTime": 50 + 50 * beat, "ScanningSequence": "GR"},  # A cine.
        lambda beat, z: {"TriggerTime": 6000 * beat, **READOUT},  # Dynamics.
        lambda beat, z: {"TriggerTime": 700 + beat, "SeriesDescription": "MOLLI"},
        lambda beat, z: {"TriggerTime": 10 + 500 * z, **READOUT},
    ],
)
def test_other_trigger_times_are_no_inversion_times(tmp_path, fields):
    for beat in range(4):
        for z in (0, 1):
            save_dicom(tmp_path, 1, 0, z=z, **fields(beat, z))
    assert "InversionTime" not in read_series(tmp_path, keys=INVERSION).header


def test_slices_with_their_own_times_are_refused_with_the_cause(tmp_path):
    for time in MOLLI_TIMES:
        for z in (0, 1):
            save_dicom(tmp_path, 1, 0, z=z, InversionTime=time + 7 * z, **READOUT)
    with pytest.raises(InputError, match="one slice at a time"):
        read_series(tmp_path, keys=INVERSION)


@pytest.mark.parametrize(
    ("title", "hints"),
    [("Smith T1rho", {"SpinLockTime": "EchoTime"}), ("t1_RHO", {"SpinLockTime": "EchoTime"}), ("T1 right", {})],
)
def test_a_series_that_calls_itself_t1rho_hints_at_its_echo_times(tmp_path, title, hints):
    save_echoes(tmp_path, SeriesDescription=title)
    assert read_series(tmp_path, keys=SPIN_LOCK).hints == hints
    assert read_series(tmp_path, keys=SPIN_LOCK, tags={"SpinLockTime": "EchoTime"}).hints == {}


def test_the_real_knee_has_the_hint(data_dir):
    assert read_series(data_dir / "knee-t1rho", keys=SPIN_LOCK).hints == {"SpinLockTime": "EchoTime"}
