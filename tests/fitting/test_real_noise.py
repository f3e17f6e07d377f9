"""Error bars on public scans, against the scatter that those scans show. All regions here are model-labelled."""

import numpy as np
import pytest
from scipy import ndimage, stats

import spinplan as sp
from tests.io.made_files import PATTERN, save_dicom

pytestmark = pytest.mark.long


def spread(differences):
    """The standard deviation of one value, from differences between two. It ignores outliers and lost voxels."""
    return np.nanmedian(abs(differences)) / stats.norm.ppf(0.75) / np.sqrt(2)


def error_and_scatter(maps, region, axes, distance):
    name = maps.targets[0]
    values = np.where(region, maps[name], np.nan)
    scatter = spread(np.array([values - np.roll(values, distance, axis) for axis in axes]))
    error = np.nanmedian(maps.sd[name][region])
    print(f"{name}: median {np.nanmedian(values):.4g}, error {error:.3g}, scatter {scatter:.3g}")
    return error, scatter


@pytest.fixture(scope="module")
def knee(data_dir):
    return sp.fit("t1rho", data_dir / "knee-t1rho", tag={"tsl": "EchoTime"})


@pytest.mark.parametrize("box", [np.s_[:, 130:165, 20:100], np.s_[:, 300:370, 380:480]], ids=["near", "far"])
def test_muscle_near_to_and_far_from_the_coil(knee, box):
    muscle = np.zeros(knee.status.shape, bool)
    muscle[box] = True
    assert np.mean(knee.status[muscle] == 0) > 0.99
    error, scatter = error_and_scatter(knee, muscle, (1, 2), 4)  # Nearer voxels share their noise.
    assert error == pytest.approx(scatter, rel=0.25)


@pytest.mark.parametrize("box", [np.s_[:, 130:165, 20:100], np.s_[:, 300:370, 380:480]], ids=["near", "far"])
def test_muscle_that_is_cut_out_of_the_knee_shows_the_same_floor(knee, box):
    alone = sp.fit(knee.scan, knee.data[box])
    assert np.nanmedian(alone["T1rho"]) == pytest.approx(np.nanmedian(knee["T1rho"][box]), rel=0.02)


@pytest.mark.parametrize("name", ["t1-siemens", "t1-siemens-signed", "t1-philips", "t2-siemens", "t2-philips"])
def test_water_in_the_system_phantom(data_dir, name):
    maps = sp.fit("t1-ir" if name.startswith("t1") else "t2", data_dir / "nist-phantom" / name)
    size = abs(maps.data[:, :, 0]).max(axis=-1)
    is_long = ndimage.median_filter(np.nan_to_num(maps[maps.targets[0]][..., 0]), 3) > 1200
    # The rings beside each edge are no noise, and reach far in.
    water = ndimage.binary_erosion(is_long & (size > 0.1 * np.quantile(size, 0.9)), iterations=10)
    assert water.sum() > 300
    error, scatter = error_and_scatter(maps, water[..., None], (0, 1), 2)
    assert error == pytest.approx(scatter, rel=0.25)


def test_a_uniform_phantom_in_interpolated_complex_images(data_dir):
    maps = sp.fit("t1-ir", data_dir / "ge-ir-complex")
    inside = ndimage.binary_erosion(maps.status[..., 0] == 0, iterations=4)
    error, scatter = error_and_scatter(maps, inside[..., None], (0, 1), 4)
    assert error == pytest.approx(scatter, rel=0.25)


def test_repeats_of_a_dual_echo_scan(data_dir):
    maps = sp.fit("t2star", data_dir / "siemens-mosaic")
    first, second = maps.data[..., :3].astype(float), maps.data[..., 3:]
    brain = (first[..., 0] > np.quantile(maps.data, 0.99) / 2) & (maps["T2star"] > 30) & (maps["T2star"] < 80)
    repeats = np.ptp(maps.scan.settings["te"]) / np.log(first[brain] / second[brain])
    error, scatter = np.median(maps.sd["T2star"][brain]), spread(np.diff(repeats)) / np.sqrt(3)
    print(f"T2star: median {np.median(repeats):.4g}, error {error:.3g}, scatter {scatter:.3g}")
    assert error == pytest.approx(scatter, rel=0.25)


def test_the_shortest_sphere_keeps_the_voxels_whose_efficiency_is_on_its_bound(data_dir):
    maps = sp.fit("t1-ir", data_dir / "nist-phantom" / "t1-siemens")
    centre = np.linalg.solve(maps.affine, [16.4, 53.8, -21.5, 1])[:2].round()
    sphere = np.hypot(*(np.indices(maps.status.shape[:2]) - centre[:, None, None])) <= 3
    assert (sphere.sum(), np.sum(maps.status[sphere] == 0)) == (29, 29)
    assert np.median(maps["T1"][sphere]) == pytest.approx(22.6, rel=0.03)


def test_a_clipped_sample_is_left_out_of_its_voxel(command, tmp_path):
    amplitude = 3000 + 3000 * PATTERN / PATTERN.max()
    for b in (0, 300, 600, 1000):
        stored = np.minimum(amplitude * np.exp(-3e-3 * b), 4095).round().astype(np.uint16)
        pixels = {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0, "PixelData": stored.tobytes()}
        save_dicom(tmp_path / "dicom", 1, 0, DiffusionBValue=b, **pixels)
    assert (amplitude > 4500).any()
    command("fit adc dicom -o maps --no-report")
    np.testing.assert_allclose(sp.load_maps("maps")["ADC"], 3e-3, rtol=0.005)
