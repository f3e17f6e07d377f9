"""Scans that a plain model reads wrongly, from equations written here, fitted with no option."""

import json
from itertools import product

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import spinplan as sp
from tests.io.made_files import save_dicom

pytestmark = pytest.mark.long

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


def water_and_fat(te, fraction, tesla, shifts, shares):
    turns = np.exp(2j * np.pi * 42.577e-3 * tesla * np.outer(te, shifts)) @ shares
    return abs(1 - fraction + fraction * turns) * np.exp(-te / 25)


# The spectrum of the ISMRM's fat-water toolbox, which is not the model's default.
PEAKS = ([-3.8, -3.4, -2.6, -1.94, -0.39, 0.6], [0.087, 0.693, 0.128, 0.004, 0.039, 0.048])


@pytest.mark.parametrize(
    ("fraction", "tesla", "spectrum"), [(0.1, 3, PEAKS), (0.35, 3, PEAKS), (0.2, 1.5, PEAKS), (0.2, 3, ([-3.4], [1]))]
)
def test_fat_is_seen_in_the_voxels_at_any_field(fraction, tesla, spectrum):
    te = 1.2 + 1.3 * np.arange(12)
    maps = sp.fit("t2star", magnitudes(water_and_fat(te, fraction, tesla, *spectrum), 100), settings={"te": te})
    assert maps.summary()["model"] == "t2star-fat"
    assert np.nanmedian(maps["T2star"]) == pytest.approx(25, rel=0.02)
    assert np.nanmedian(maps["fat_fraction"]) == pytest.approx(fraction, abs=0.01)


def test_thirty_directions_give_the_mean_diffusivity(tmp_path):
    rng = np.random.default_rng(0)
    directions = np.vstack([np.zeros((2, 3)), Rotation.random(30, rng).apply([1, 0, 0])])
    b, eigenvalues = np.r_[0, 0, np.full(30, 1000)], np.array([1.75e-3, 3e-4, 3e-4])
    axes = Rotation.random(rng=rng).as_matrix()
    data = magnitudes(np.exp(-b * ((directions @ axes) ** 2 @ eigenvalues)), 50).reshape(10, 10, 3, -1)
    nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), tmp_path / "dwi.nii.gz")
    np.savetxt(tmp_path / "dwi.bval", b[None])
    np.savetxt(tmp_path / "dwi.bvec", directions.T)
    maps = sp.fit("adc", tmp_path / "dwi.nii.gz")
    assert (maps.summary()["model"], maps.targets) == ("dti", ("ADC",))
    assert np.median(maps["ADC"]) == pytest.approx(eigenvalues.mean(), rel=0.005)
    anisotropy = np.sqrt(1.5 * np.sum((eigenvalues - eigenvalues.mean()) ** 2) / np.sum(eigenvalues**2))
    assert np.median(maps["FA"]) == pytest.approx(anisotropy, rel=0.005)


def test_three_directions_show_no_tensor():
    settings = {"b": np.r_[0, np.repeat([500, 1000], 3)], "direction": np.vstack([[0, 0, 0], np.eye(3), np.eye(3)])}
    assert sp.fit("adc", magnitudes(np.exp(-settings["b"] * 1e-3), 50), settings=settings).scan.model.name == "adc"


def test_osipis_tissues(data_dir):
    tissues = json.loads((data_dir / "osipi-ivim/generic.json").read_text())
    b = tissues.pop("config")["bvalues"]
    maps = sp.fit("ivim", [tissue["data"] for tissue in tissues.values()], settings={"b": b})
    np.testing.assert_allclose(maps["D"], [tissue["D"] for tissue in tissues.values()], rtol=0.02)
    np.testing.assert_allclose(maps["f"], [tissue["f"] for tissue in tissues.values()], rtol=0.1)


@pytest.mark.parametrize(
    ("model", "setting", "times", "curve"),
    [
        ("t2", "te", 10.0 * np.arange(1, 9), lambda t, T: np.exp(-t / (50 * T))),
        ("t2star", "te", 1.2 + 2.6 * np.arange(8), lambda t, T: np.exp(-t / (25 * T))),
        ("t1-ir", "ti", MOLLI, lambda t, T: 1 - 2 * np.exp(-t / (1000 * T))),
    ],
)
def test_plain_data_is_refined_in_under_1_percent_of_trials(model, setting, times, curve):
    chosen = []
    for seed, (snr, voxels, _) in enumerate(product([4, 8, 15, 40, 200, 5000], [3, 10, 100, 2000], range(5))):
        tissue = np.random.default_rng(seed).uniform(0.5, 2, (voxels, 1))
        maps = sp.fit(model, magnitudes(curve(times, tissue), snr, voxels, seed), settings={setting: times})
        chosen += [(snr, voxels)] * (maps.scan.model.name != model)
    print(model, chosen)
    assert len(chosen) <= 1  # of 120
