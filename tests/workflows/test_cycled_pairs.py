"""Phase-cycled pairs that reach `fit` as separate images."""

import json

import nibabel
import numpy as np
import pytest

import spinplan as sp

TIMES = np.array([1, 20, 45])
SCAN = sp.Scan("t1rho", tsl=TIMES)


def pairs(receiver, sigma=0.0):
    """T1rho 40 ms in 400 voxels, with regrowth of a fifth of the signal. `receiver` is the second image's sign."""
    prepared, regrown = np.exp(-TIMES / 40)[:, None] * [1, -1], 0.2
    noise = sigma * np.random.default_rng(0).normal(size=(20, 20, 1, 6, 2)) @ [1, 1j]
    return np.exp(0.7j) * np.ravel((prepared + regrown) * [1, receiver]) + noise


@pytest.mark.parametrize("receiver", [1, -1])
def test_regrowth_cancels_and_sigma_keeps_its_meaning(receiver):
    maps = sp.fit(SCAN, pairs(receiver, 0.01), cycled=True, sigma=0.01)
    assert maps["T1rho"].mean() == pytest.approx(40, rel=0.005)
    assert maps["T1rho"].std() == pytest.approx(maps.sd["T1rho"].mean(), rel=0.1)


def test_the_files_times_are_halved_with_the_images(command, tmp_path):
    nibabel.save(nibabel.Nifti1Image(pairs(1, 0.001).astype(np.complex64), np.eye(4)), "pairs.nii")
    (tmp_path / "pairs.json").write_text(json.dumps({"SpinLockTime": list(np.repeat(TIMES, 2) / 1000)}))
    summary = command("fit t1rho pairs.nii --cycled -o maps --no-report")
    assert summary["settings"]["tsl"] == [1, 20, 45]
    assert summary["maps"]["T1rho"]["median"] == pytest.approx(40, rel=0.002)
    (tmp_path / "pairs.json").write_text(json.dumps({"SpinLockTime": list(np.tile(TIMES, 2) / 1000)}))
    assert "another tsl" in command.refused("fit t1rho pairs.nii --cycled -o other")


def test_a_folder_of_pairs_is_not_taken_for_two_runs(tmp_path):
    images = np.moveaxis(pairs(1).astype(np.complex64), -1, 0)
    for number, (image, time) in enumerate(zip(images, np.repeat(TIMES, 2), strict=True)):
        nibabel.save(nibabel.Nifti1Image(image, np.eye(4)), tmp_path / f"image{number}.nii")
        (tmp_path / f"image{number}.json").write_text(json.dumps({"SpinLockTime": time / 1000}))
    combined = sp.read("t1rho", tmp_path, cycled=True)
    np.testing.assert_allclose(abs(combined.data[0, 0, 0]), 2**0.5 * np.exp(-TIMES / 40), rtol=1e-5)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(abs(pairs(1)), "lost the sign"), (pairs(1)[..., :5], "even number"), (pairs(1j), "no `cycled` pair")],
)
def test_what_is_no_pair_is_refused(data, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.fit(SCAN, data, cycled=True)
