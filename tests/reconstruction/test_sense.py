from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spinplan as sp
from benchmarks.recon import simulated_kspace
from spinplan.base.errors import InputError
from spinplan.reconstruction.sampling import alias_groups
from spinplan.reconstruction.sense import KSpace, reconstruct
from spinplan.reconstruction.unfolding import unfold

pytestmark = pytest.mark.long

DECAY = np.array([1, 0.4])
SIGMA = 0.01


def noise(shape, rng):
    return rng.normal(size=(*shape, 2)) @ [1, 1j]


def scene(shape, multislice=False, coils=8, image=None):
    """An object, and a function that samples its k-space with correlated noise."""
    x, y, z = np.meshgrid(*((np.arange(n) - n // 2) / (n / 2) for n in shape), indexing="ij")
    z = z * (0.3 if multislice else 1)
    if image is None:
        image = (np.hypot(np.hypot(x, y), 0.9 * z) < 0.75) * np.where(y > 0.3, 0.6, 1) * np.exp(1j * (x - y))
    angles = 2 * np.pi * np.arange(coils) / coils
    along = np.cos(angles) * y[..., None] + np.sin(angles) * (z + 0.5 * x)[..., None]
    maps = np.exp(1.5 * along + 1j * (angles + along + np.cos(2 * angles) * y[..., None]))
    maps /= np.linalg.norm(maps, axis=-1, keepdims=True)
    axes = (0, 1) if multislice else (0, 1, 2)
    images = (image[..., None] * maps)[..., None] * DECAY
    clean = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes)
    colour = SIGMA * (np.eye(coils) + 0.4j * np.eye(coils, k=1)) * np.linspace(0.6, 1.4, coils)

    def acquire(pattern=True, seed=0, separate=False):
        rng = np.random.default_rng(seed)
        full = clean + (noise((*shape, 2, coils), rng) @ colour).swapaxes(3, 4)
        data = full * np.broadcast_to(pattern, shape[1:])[:, :, None, None]
        lines = noise((8000, coils), rng) @ colour
        calibration = (clean[..., :1] + (noise((*shape, coils), rng) @ colour)[..., None]) if separate else None
        return KSpace(data, lines, calibration, multislice=multislice)

    return np.abs(image), acquire


def check(result, truth):
    """The magnitude is right, the decay is real and unbiased, and the noise map is the scatter about that decay."""
    inside = truth > 0
    first, second = result.images[inside].T
    sigma = result.sigma[inside]
    assert np.sqrt(np.mean(((np.abs(first) - truth[inside]) / sigma) ** 2)) < 1.15
    assert np.sum(second) / np.sum(first) == pytest.approx(DECAY[1], abs=0.003)
    scatter = (second - DECAY[1] * first) / np.linalg.norm(DECAY) / sigma
    assert np.sqrt(np.mean(np.abs(scatter) ** 2) / 2) == pytest.approx(1, abs=0.05)


Y, Z = np.indices((36, 24))
CENTRE = (np.abs(Y - 17.5) < 8) & (np.abs(Z - 11.5) < 8)
PATTERNS = {
    "full": (True, False),
    "twofold": (Y % 2 == 0, True),
    "threefold, odd lines": (Y % 3 == 1, True),
    "twofold with a band": ((Y % 2 == 0) | (np.abs(Y - 17.5) < 8), False),
    "both directions": ((Y % 2 == 0) & (Z % 2 == 0), True),
    "sheared": ((Y + Z) % 2 == 0, True),
    "both directions with a block": (((Y % 2 == 0) & (Z % 2 == 0)) | CENTRE, False),
    "random": ((np.random.default_rng(0).random(Y.shape) < 0.6) | CENTRE | (Y % 35 + Z % 23 == 0), False),
}


@pytest.fixture(scope="module")
def volume():
    return scene((14, 36, 24))


@pytest.mark.parametrize("name", PATTERNS)
def test_volumes(volume, name):
    truth, acquire = volume
    pattern, separate = PATTERNS[name]
    result = reconstruct(acquire(pattern, separate=separate))
    assert result.images.dtype == np.complex64
    check(result, truth)


@pytest.mark.parametrize("step", [1, 2, 3])
def test_slices_of_odd_size(step):
    truth, acquire = scene((45, 55, 3), multislice=True)
    lines = np.arange(55)[:, None]
    check(reconstruct(acquire((lines % step == 0) | (np.abs(lines - 27) < 10))), truth)


def test_oversampling_is_removed():
    truth, acquire = scene((64, 48, 2), multislice=True)
    check(reconstruct(replace(acquire(), matrix=(32, 40, 2))), truth[16:48, 4:44])


def test_dim_tissue_is_unfolded():
    x, y = np.meshgrid(*[np.linspace(-1, 1, 64, endpoint=False)] * 2, indexing="ij")
    dim = np.hypot(x, y - 0.5) < 0.2
    truth = ((np.hypot(x, y + 0.45) < 0.35) + 0.05 * dim)[..., None]
    result = reconstruct(scene(truth.shape, True, image=truth)[1](np.arange(64)[:, None] % 2 == 0, separate=True))
    assert np.isfinite(result.sigma[dim]).all()
    assert result.images[dim, 0, 0].mean() == pytest.approx(0.05, abs=0.005)


def test_one_coil():
    truth, acquire = scene((48, 48, 2), multislice=True, coils=1)
    check(reconstruct(acquire()), truth)


@pytest.mark.parametrize("step", [1, 2])
def test_the_noise_map_of_partial_fourier_data(step):
    truth, acquire = scene((64, 64, 2), multislice=True)
    lines = np.arange(64)[:, None]
    first, second = (acquire((lines >= 16) & (lines % step == 0), seed, separate=True) for seed in (0, 1))
    first.data[:12] = second.data[:12] = 0
    first, second = reconstruct(first), reconstruct(replace(second, calibration=first.calibration))
    scatter = (first.images - second.images)[truth > 0] / first.sigma[truth > 0, None]
    assert np.sqrt(np.mean(np.abs(scatter) ** 2) / 4) == pytest.approx(1, abs=0.05)
    assert "filled with zeros" in first.notes[0]


@pytest.mark.parametrize(("scale", "cause"), [(None, "no noise lines"), (0.01, "times that"), (30, "times that")])
def test_missing_or_misscaled_noise_lines_are_replaced(scale, cause):
    truth, acquire = scene((96, 96, 4), multislice=True)
    kspace = acquire()
    result = reconstruct(replace(kspace, noise=scale and scale * kspace.noise))
    assert cause in result.notes[0]
    check(result, truth)


def test_too_little_data_gives_no_noise_map():
    result = reconstruct(replace(scene((16, 16, 1), multislice=True)[1](), noise=None))
    assert result.sigma is None
    assert "no noise map" in result.notes[0]


def test_a_dead_coil_is_left_out():
    truth, acquire = scene((48, 48, 2), multislice=True)
    kspace = acquire()
    data, lines = np.insert(kspace.data, 2, 0, axis=3), np.insert(kspace.noise, 2, 0, axis=1)
    check(reconstruct(replace(kspace, data=data, noise=lines)), truth)


@pytest.mark.parametrize("acceleration", [1, 2])
def test_a_fit_reaches_the_bound(acceleration):
    truth = simulated_kspace((24, 48, 8), acceleration=acceleration, calibration_lines=16)
    inside = truth.amplitude > 0
    result = reconstruct(truth.kspace)
    fitted = sp.fit(sp.Scan("t1rho", tsl=truth.tsl), result.images, noise_map=result.sigma)["T1rho"][inside]
    errors = (fitted - truth.t1rho[inside]) / np.stack([truth.bound(x) for x in range(24)])[inside]
    assert np.sqrt(np.mean(errors**2)) < 1.05
    assert abs(np.mean(errors)) < 0.1


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(1, 6), st.sampled_from(["random", "rows", "sheared"]))
def test_unfolding_equals_dense_least_squares(seed, ny, nz, kind):
    rng = np.random.default_rng(seed)
    y, z = np.indices((ny, nz))
    weights = {"random": rng.integers(1, 4, y.shape), "rows": y % 2 == 0, "sheared": (y + z) % 2 == 0}[kind]
    maps, folded = (noise((1, ny, nz, last), rng).astype(np.complex64) for last in (12, 2))
    fourier = np.kron(*(np.fft.fftshift(np.fft.fft(np.eye(n), norm="ortho"), 0) for n in (ny, nz)))
    encoding = np.vstack([np.sqrt(weights.reshape(-1, 1) * 1.0) * fourier * coil for coil in maps.reshape(-1, 12).T])
    inverse = np.linalg.inv(encoding.conj().T @ encoding)
    images, variance, _ = unfold(maps, weights, folded)
    np.testing.assert_allclose(images.reshape(-1, 2), inverse @ folded.reshape(-1, 2), atol=1e-4)
    np.testing.assert_allclose(variance.ravel(), inverse.diagonal().real, rtol=1e-4)


def test_regular_patterns_alias_in_small_groups():
    assert alias_groups((Y % 3 == 0) & (Z % 2 == 0)).shape == (144, 6)


def test_data_that_cannot_be_unfolded_is_refused():
    _, acquire = scene((16, 36, 1), multislice=True, coils=2)
    with pytest.raises(InputError, match="`calibration`"):
        reconstruct(acquire(Y[:, :1] % 2 == 0))
    with pytest.raises(InputError, match="needs as many coils"):
        reconstruct(acquire(Y[:, :1] % 4 == 0, separate=True))
    kspace = acquire()
    with pytest.raises(InputError, match="Measurement 2 has no samples"):
        reconstruct(replace(kspace, data=kspace.data * [1, 0]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": np.ones((8, 8, 1, 2, 1))}, "must be complex"),
        ({"data": np.full((8, 8, 1, 2, 1), np.nan * 1j)}, "NaN"),
        ({"noise": np.ones((99, 3), complex)}, "3 coils"),
        ({"calibration": np.ones((8, 9, 1, 2, 1), complex)}, "does not match"),
        ({"matrix": (9, 8, 1)}, "cannot be cut"),
    ],
)
def test_mismatched_parts_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        KSpace(**{"data": np.ones((8, 8, 1, 2, 1), complex), **change})
