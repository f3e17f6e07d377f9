"""Scans that a plain model reads wrongly, from equations written here, fitted with no option."""

import numpy as np
import pytest

import spinplan as sp
from tests.io.made_files import save_dicom

MOLLI = np.array([100.0, 180, 1100, 1180, 2100, 2180, 3100, 4100])


def magnitudes(clean, snr, voxels=300, seed=0):
    draws = np.random.default_rng(seed).standard_normal((2, voxels, np.shape(clean)[-1])) / snr
    return abs(clean + draws[0] + 1j * draws[1])


def look_locker(T1, apparent):
    return 1 - (1 + T1 / apparent) * np.exp(-MOLLI / apparent)


@pytest.mark.parametrize("apparent", [1080, 900, 700])
def test_molli_is_seen_in_the_voxels(apparent):
    maps = sp.fit("t1-ir", magnitudes(look_locker(1200, apparent), 100), settings={"ti": MOLLI})
    assert maps.summary()["model"] == "t1-look-locker"
    assert np.nanmedian(maps["T1"]) == pytest.approx(1200, rel=0.01)
    assert np.nanmedian(maps["T1_apparent"]) == pytest.approx(apparent, rel=0.01)


def test_molli_is_seen_in_dicom_headers(tmp_path):
    for number, (ti, value) in enumerate(zip(MOLLI, abs(look_locker(1200, 900)), strict=True), 1):
        fields = {"InversionTime": ti, "RepetitionTime": 2.8, "EchoTime": 1.1, "InstanceNumber": number}
        save_dicom(tmp_path / "molli", 1, 2000 * value, ScanningSequence=["GR", "IR"], **fields)
    for as_named, model, T1 in [(False, "t1-look-locker", 1200), (True, "t1-ir", 900)]:
        maps = sp.fit("t1-ir", tmp_path / "molli", sigma=1, as_named=as_named)
        assert maps.scan.model.name == model
        assert maps["T1"][0, -1, 0] == pytest.approx(T1, rel=0.002)  # The other voxels have an offset.


def test_variable_flip_angles_say_what_they_assumed():
    scan = sp.Scan("t1-vfa", flip=[3, 17], tr=15)
    without_map = " ".join(sp.fit(scan, sp.simulate(scan, {}), sigma=1e-4).notes)
    with_map = " ".join(sp.fit(scan, sp.simulate(scan, {}), sigma=1e-4, known={"B1": 1}).notes)
    assert "no B1 map" in without_map
    assert "B1" not in with_map
    assert "Spoiling was taken as perfect" in with_map
