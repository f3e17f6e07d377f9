import json

import nibabel
import numpy as np
import pytest

from spinplan.base.errors import InputError
from spinplan.cli.recon import recon


def test_recon_writes_images_that_point_to_their_noise_map(tmp_path, capsys):
    rng = np.random.default_rng(0)
    truth = np.pad(np.ones((16, 16)), 8)[..., None, None] * np.outer([0.6, 0.8j], [1, 0.5])
    data = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(truth, (0, 1)), axes=(0, 1), norm="ortho"), (0, 1))
    np.save(tmp_path / "scan.npy", data + 0.01 * rng.normal(size=(*data.shape, 2)) @ [1, 1j])
    np.save(tmp_path / "noise.npy", 0.01 * rng.normal(size=(4000, 2, 2)) @ [1, 1j])
    out = tmp_path / "out"
    options = {"noise": str(tmp_path / "noise.npy"), "axes": "xycm", "voxel_size": (1, 2, 3)}
    recon(str(tmp_path / "scan.npy"), output=out, json=True, **options)

    assert json.loads(capsys.readouterr().out) == json.loads((out / "summary.json").read_text())
    images = nibabel.load(out / "images.nii.gz")
    assert (images.shape, images.get_data_dtype()) == ((32, 32, 1, 2), np.complex64)
    assert images.header.get_zooms()[:3] == (1, 2, 3)
    np.testing.assert_allclose(np.asarray(images.dataobj)[8:24, 8:24, 0].mean(axis=(0, 1)), [1, 0.5], atol=0.005)
    sigma = nibabel.load(out / json.loads((out / "images.json").read_text())["NoiseMap"])
    np.testing.assert_allclose(sigma.get_fdata(), 0.01, rtol=0.05)


def test_recon_keeps_the_times_of_a_scanner_file(data_dir, tmp_path):
    recon(str(data_dir / "kspace/gre.dat"), output=tmp_path / "out")
    assert json.loads((tmp_path / "out/images.json").read_text())["EchoTime"] == 0.003


def test_bad_input_leaves_no_output(tmp_path):
    np.save(tmp_path / "scan.npy", np.ones((8, 8, 1, 2, 1)))
    with pytest.raises(InputError, match=r"scan\.npy.*must be complex"):
        recon(str(tmp_path / "scan.npy"), output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
