import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinplan.base.errors import InputError
from spinplan.imaging.mppca import mppca_sigma
from spinplan.imaging.phantoms import PHANTOMS


def decays(shape, count, rng):
    """Voxels that share nothing with their neighbours: random amplitude, phase and time constant."""
    amplitude = rng.uniform(0.7, 1.3, shape) * np.exp(2j * np.pi * rng.random(shape))
    return amplitude[..., None] * np.exp(-np.linspace(1, 55, count) / rng.uniform(20, 70, shape)[..., None])


def noisy(signal, sigma, rng):
    return signal + sigma * (rng.normal(size=signal.shape) + 1j * rng.normal(size=signal.shape))


def disc(shape):
    x, y, _ = np.indices(shape)
    return (np.hypot(x - shape[0] / 2, y - shape[1] / 2) < 0.4 * shape[0])[..., None]


@pytest.mark.parametrize("count", [2, 3, 4, 8, 32])
@pytest.mark.parametrize("sigma", [0.005, 0.03])
def test_phantom_with_background(count, sigma):
    rng = np.random.default_rng(count)
    signal = decays((48, 48, 4), count, rng) * disc((48, 48, 4))
    assert mppca_sigma(noisy(signal, sigma, rng)) == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize("count", [5, 8, 32])
@pytest.mark.parametrize("shape", [(20, 20, 5), (2000,)])
def test_tissue_that_varies_at_random(count, shape):
    rng = np.random.default_rng(count)
    assert mppca_sigma(noisy(decays(shape, count, rng), 0.025, rng)) == pytest.approx(0.025, rel=0.05)


@given(st.integers(2, 12), st.floats(5, 500), st.integers(100, 4000), st.integers(0, 1000))
def test_the_answer_is_right_or_refused(count, snr, voxels, seed):
    rng = np.random.default_rng(seed)
    try:
        sigma = mppca_sigma(noisy(decays((voxels,), count, rng), 1 / snr, rng))
    except InputError as error:
        assert "too few" in str(error)
    else:
        assert sigma == pytest.approx(1 / snr, rel=0.05)


@pytest.mark.parametrize("name", PHANTOMS)
@pytest.mark.parametrize("times", [[1, 45], [1, 47, 48]])
@pytest.mark.parametrize("sigma", [0.005, 0.025, 0.06])
def test_smooth_signal_does_not_pass_for_noise(name, times, sigma):
    phantom = PHANTOMS[name]()
    signal = phantom.brightness[..., None] * np.exp(-np.array(times) / (20 + 50 * phantom.level[..., None]))
    assert mppca_sigma(noisy(signal, sigma, np.random.default_rng(0))) == pytest.approx(sigma, rel=0.05)


def test_two_measurements_of_unstructured_tissue_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="2 measurements"):
        mppca_sigma(noisy(decays((32, 32, 8), 2, rng), 0.025, rng))


@pytest.mark.parametrize("fill", [0, np.nan])
def test_masked_voxels_are_ignored(fill):
    rng = np.random.default_rng(0)
    data = np.where(disc((40, 40, 3)), noisy(decays((40, 40, 3), 8, rng), 0.02, rng), fill)
    assert mppca_sigma(data) == pytest.approx(0.02, rel=0.05)


def test_a_suppressed_background_is_ignored():
    rng = np.random.default_rng(0)
    data = noisy(decays((40, 40, 3), 8, rng), 0.02, rng) * np.where(disc((40, 40, 3)), 1, 0.001)
    assert mppca_sigma(data) == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("times", [[1, 30], [1, 47, 48], np.arange(10, 330, 10)])
def test_the_noise_floor_of_magnitudes_is_left_out(times):
    rng = np.random.default_rng(0)
    signal = disc((64, 64, 4)) * np.exp(-np.array(times) / 40)
    assert mppca_sigma(np.abs(noisy(signal, 0.02, rng))) == pytest.approx(0.02, rel=0.05)


def test_signed_real_data():
    rng = np.random.default_rng(0)
    assert mppca_sigma(noisy(decays((3000,), 8, rng), 0.02, rng).real) == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("data", [np.ones(9), np.ones((99, 1)), np.zeros((99, 4)), np.ones((2000, 4)), np.eye(4) * 1j])
def test_data_without_a_noise_floor_is_refused(data):
    with pytest.raises(InputError, match="MP-PCA"):
        mppca_sigma(data)


def test_noise_added_to_real_images_is_found(data_dir):
    files = sorted((data_dir / "kidney-t2-nifti").glob("*.nii*"))
    images = np.stack([nibabel.load(file).get_fdata() for file in files], axis=-1)
    sigma = 0.05 * images.max()
    assert mppca_sigma(noisy(images, sigma, np.random.default_rng(0))) == pytest.approx(sigma, rel=0.05)
