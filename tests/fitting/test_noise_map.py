import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import spinplan as sp
from tests.fitting.scenes import DISC, EIGHT, FOUR, PLAN, RADIUS, X, Y, bias, coverage, decay, good, magnitudes

RING, CORE = (RADIUS > 0.6) & (RADIUS < 0.85), RADIUS <= 0.6
TE = EIGHT.settings["te"]


def fit(scan, data, **options):
    return sp.fit(scan, data, as_named=True, **options)


def check(maps, truth, sigma, tissue, air):
    assert abs(bias(maps, truth, tissue)) < 0.02
    assert 0.93 < coverage(maps, truth, tissue) < 0.97
    assert good(maps, air) < 0.002
    assert np.quantile((maps["sigma"] / sigma)[tissue], [0.02, 0.98]) == pytest.approx([1, 1], abs=0.1)


def two_pools():
    return 0.6 * np.exp(-TE / 150) + 0.4 * np.exp(-TE / 15)


def fat():
    share = np.random.default_rng(1).uniform(0.1, 0.4, (*X.shape, 1))
    return abs(1 - share + share * np.exp(0.86j * TE)) * np.exp(-TE / 40)


@pytest.mark.parametrize("core", [two_pools, fat])
def test_a_bright_tissue_that_misfits_leaves_a_dim_one_alone(core):
    data = magnitudes(decay(EIGHT, RING, 35) + 4 * CORE[..., None] * core(), 1 / 25)
    maps = fit(EIGHT, data)
    check(maps, 35, 1 / 25, RING, RADIUS > 0.85)
    assert good(maps, RING) > 0.99
    assert np.nanmedian(maps["misfit"][CORE]) > 2 > 1 > np.nanquantile(maps["misfit"][RING], 0.9)
    np.testing.assert_allclose(fit(EIGHT, data, mask=RING)["T2"][RING], maps["T2"][RING], rtol=1e-6)


def test_the_misfit_is_the_distance_beyond_noise_and_the_error_is_the_precision():
    signal = 4 * two_pools() * np.ones((4000, 1))
    maps = fit(EIGHT, magnitudes(signal, 0.01))
    curve = decay(EIGHT, np.mean(maps["S0"]), np.mean(maps["T2"]))
    assert np.median(maps["misfit"]) * 0.01 == pytest.approx(np.sqrt(np.sum((signal[0] - curve) ** 2) / 6), rel=0.03)
    assert np.median(maps.sd["T2"]) == pytest.approx(maps["T2"].std(), rel=0.1)


@pytest.mark.parametrize("amplitude", [DISC, np.ones(8000)], ids=["image", "list"])
def test_the_default_plan_keeps_its_voxels_at_low_snr(amplitude):
    data, tissue = magnitudes(decay(PLAN, amplitude, 20), 1 / 20), amplitude > 0
    maps = fit(PLAN, data)
    assert maps.sigma == pytest.approx([1 / 20], rel=0.1)
    assert good(maps, tissue) == pytest.approx(good(fit(PLAN, data, sigma=1 / 20), tissue), abs=0.04)
    assert good(maps, tissue) > 0.85


@pytest.mark.parametrize("shape", [1 + np.exp(-(RADIUS**2) / 0.18), 2**X], ids=["parallel imaging", "bias field"])
def test_intervals_hold_everywhere_when_the_noise_varies(shape):
    maps = fit(FOUR, magnitudes(decay(FOUR, DISC, 40), 0.015 * shape))
    check(maps, 40, 0.015 * shape, DISC, ~DISC)
    for part in (shape < np.quantile(shape[DISC], 0.25), shape > np.quantile(shape[DISC], 0.75)):
        assert 0.93 < coverage(maps, 40, DISC & part) < 0.97


@pytest.mark.parametrize(
    ("scan", "time", "coils", "snr"),
    [(FOUR, 25, 8, 20), (FOUR, 25, 8, 42), (PLAN, 25, 8, 42), (sp.Scan("t2", te=np.arange(1, 17, 2)), 5, 16, 40)],
)
def test_the_coils_of_a_sum_of_squares_are_found(scan, time, coils, snr):
    maps = fit(scan, magnitudes(decay(scan, DISC, time), 1 / snr, coils))
    assert maps.noise.coils == pytest.approx(coils, rel=0.05)
    check(maps, time, 1 / snr, DISC, ~DISC)


@pytest.mark.parametrize(("scan", "coils", "snr"), [(FOUR, 8, 20), (FOUR, 8, 42), (EIGHT, 4, 20), (FOUR, 2, 15)])
def test_without_air_the_tissue_shows_the_coils(scan, coils, snr):
    time = 25 + 5 * X
    data, box = magnitudes(decay(scan, DISC, time), 1 / snr, coils), np.s_[34:94, 34:94]
    whole = fit(scan, data)
    for part, where in ((data[box], box), (data[DISC], DISC), (data * DISC[..., None], ...)):
        maps = fit(scan, part)
        assert maps.noise.coils == pytest.approx(coils, abs=0.2)  # three standard errors in the smallest part
        assert np.nanmedian(maps["T2"]) == pytest.approx(np.nanmedian(whole["T2"][where]), rel=0.01)


def test_two_times_without_air_cannot_show_the_coils_and_say_so():
    data = magnitudes(decay(PLAN, DISC, 25), 1 / 42, 8)
    assert "`coils`" in fit(PLAN, data[DISC]).notes[0]
    assert fit(PLAN, data[DISC], coils=8).notes == fit(PLAN, data).notes == ()
    assert fit(PLAN, magnitudes(decay(PLAN, DISC, 25), 1 / 400)[DISC]).notes == ()


def test_neither_a_slow_pool_nor_a_restless_signal_is_taken_for_a_floor():
    restless = 1 + 0.05 * np.random.default_rng(1).standard_normal((*X.shape, 8))
    for signal in (two_pools() * np.ones((*X.shape, 1)), decay(EIGHT, np.ones(X.shape), 30) * restless):
        assert fit(EIGHT, magnitudes(signal, 1 / 40)).noise.coils is None


def test_a_noisy_coil_beside_the_tissue_does_not_raise_the_floor():
    sigmas = 0.03 * np.array([1] + [0.55] * 9)
    coils = np.random.default_rng(0).standard_normal((*X.shape, 4, 10, 2)) @ [1, 1j] * sigmas
    coils[..., 0] += decay(FOUR, DISC, 30)
    maps = fit(FOUR, np.linalg.norm(coils, axis=-1))
    assert maps.noise.coils * maps.sigma[0] ** 2 == pytest.approx(np.sum(sigmas**2), rel=0.1)
    check(maps, 30, sigmas[0], DISC, ~DISC)


def test_smoothing_that_keeps_every_component_is_seen_in_the_air():
    data = magnitudes(decay(FOUR, DISC, 40), 0.04)
    smooth = [ndimage.uniform_filter(data * part[..., None], (11, 11, 1)) for part in (DISC, ~DISC)]
    shares = [ndimage.uniform_filter(part * 1.0, 11)[..., None] + 1e-12 for part in (DISC, ~DISC)]
    maps = fit(FOUR, np.where(DISC[..., None], smooth[0] / shares[0], smooth[1] / shares[1]))
    assert "denoised" in maps.notes[0]
    assert np.isnan(maps.sd["T2"]).all()


def test_tissue_that_hardly_decays_is_not_taken_for_the_floor_of_many_coils():
    maps = fit(FOUR, magnitudes(decay(FOUR, np.ones(X.shape), 1500), 1 / 12))
    assert maps.noise.coils is None
    assert maps.sigma == pytest.approx([1 / 12], rel=0.1)


@pytest.mark.parametrize("scan", [FOUR, PLAN, sp.Scan("t1rho", tsl=[1, 45])], ids=lambda scan: str(scan.count))
@pytest.mark.parametrize(("radius", "snr"), [(0.113, 8), (0.113, 20), (0.357, 8)])
def test_very_little_tissue_is_fitted_as_with_a_mask(scan, radius, snr):
    tissue = radius > RADIUS
    data = magnitudes(decay(scan, tissue, 40), 1 / snr)
    maps, told = fit(scan, data), fit(scan, data, mask=tissue, sigma=1 / snr)
    assert maps.sigma == pytest.approx([1 / snr], rel=0.05)
    assert good(maps, ~tissue) < 0.002
    assert good(maps, tissue) == pytest.approx(good(told, tissue), abs=0.03)
    assert abs(bias(maps, told[maps.targets[0]], tissue)) < 0.005


def test_a_constant_phase_in_very_little_tissue_is_consistent():
    noise = np.random.default_rng(0).standard_normal((*X.shape, 4, 2)) @ [1, 1j]
    maps = fit(FOUR, decay(FOUR, RADIUS < 0.113, 40) * np.exp(1j) + noise / 8)
    assert (maps.noise.name, maps.notes) == ("complex", ())


@pytest.mark.parametrize("left", [0, 0.01, 0.3])
@pytest.mark.parametrize("scan", [FOUR, sp.Scan("t1rho", tsl=[1, 45])], ids=lambda scan: str(scan.count))
def test_a_suppressed_background_is_ignored(scan, left):
    time = 40 + 10 * Y
    data = magnitudes(decay(scan, DISC * (1.5 + X), time), 0.02) * np.where(DISC, 1, left)[..., None]
    check(fit(scan, data), time, 0.02, DISC, ~DISC)


def test_an_interpolated_image():
    coarse = np.random.default_rng(0).standard_normal((80, 64, 4, 2)) @ [1, 1j]
    noise = np.fft.ifft2(np.fft.ifftshift(np.pad(coarse, [(24, 24), (32, 32), (0, 0)]), (0, 1)), axes=(0, 1))
    maps = fit(FOUR, abs(decay(FOUR, DISC, 40) + 0.02 * noise / noise.real.std()))
    check(maps, 40, 0.02, DISC, ~DISC)
    assert maps.means.sharing == pytest.approx(128 / 80 * 128 / 64, rel=0.3)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("stored", [np.float32, np.round], ids=["floats", "integers"])
def test_denoised_data_gets_no_error_bars_of_its_own(rank, stored):
    time = 50 + 20 * X
    data = magnitudes(decay(EIGHT, 1000 * DISC, time), 40)
    axes = np.linalg.svd(data.reshape(-1, 8), full_matrices=False)[2][:rank]
    data = stored(abs(data @ axes.T @ axes))
    maps = fit(EIGHT, data)
    assert "denoised" in maps.notes[0]
    assert maps.sigma is None
    assert np.isnan(maps.sd["T2"]).all()
    assert good(maps, DISC) > 0.99
    assert good(maps, ~DISC) < 0.002
    assert abs(bias(maps, time, DISC)) < 0.02
    assert np.isfinite(fit(EIGHT, data, sigma=40).sd["T2"][DISC]).all()


def test_exact_data_keeps_its_dim_voxels():
    time = np.random.default_rng(0).uniform(100, 400, X.shape)
    maps = fit(EIGHT, decay(EIGHT, 10.0**X, time))
    np.testing.assert_allclose(maps["T2"], time, rtol=1e-4)


@pytest.mark.long
def test_one_voxel_with_three_measurements_has_honest_intervals():
    data = magnitudes(decay(PLAN, np.ones(300), 40), 0.005)
    fits = [fit(PLAN, voxel) for voxel in data]
    inside = [abs(maps["T1rho"] - 40) < 1.96 * maps.sd["T1rho"] for maps in fits]
    assert 0.92 < np.mean(inside) < 0.98  # 95%, give or take 2.4 standard errors of 300 trials


@settings(max_examples=8)
@given(st.integers(0, 1000), st.floats(15, 60), st.floats(20, 60), st.floats(3, 30))
def test_no_mask_crop_order_or_other_tissue_moves_a_median(seed, snr, time, brightness):
    own, other = np.hypot(X + 0.4, Y) < 0.35, np.hypot(X - 0.5, Y) < 0.45
    alone = magnitudes(decay(EIGHT, own, time), 1 / snr, seed=seed)
    data = magnitudes(decay(EIGHT, own, time) + brightness * other[..., None] * two_pools(), 1 / snr, seed=seed)
    order, box = np.random.default_rng(seed).permutation(own.size), np.s_[16:61, 42:86]
    found = [
        fit(EIGHT, data)["T2"][own],
        fit(EIGHT, data, mask=own)["T2"][own],
        fit(EIGHT, data[box])["T2"][own[box]],
        fit(EIGHT, data[own])["T2"],
        fit(EIGHT, data.reshape(-1, 8)[order])["T2"][own.ravel()[order]],
    ]
    expected = np.nanmedian(fit(EIGHT, alone)["T2"][own])
    assert [np.nanmedian(values) for values in found] == pytest.approx([expected] * 5, rel=0.01)


def test_the_command_writes_the_noise_the_misfit_and_the_coils(command):
    sigma = 0.015 * 2**X
    data = magnitudes(decay(FOUR, DISC, 40), sigma, coils=4)
    nibabel.save(nibabel.Nifti1Image(data[:, :, None].astype("float32"), np.eye(4)), "data.nii")
    summary = command("fit t2 data.nii --set te=0,10,40,80 -o maps --no-report")
    assert summary["coils"] == pytest.approx(4, rel=0.05)
    np.testing.assert_allclose(nibabel.load("maps/sigma.nii.gz").get_fdata()[DISC, 0], sigma[DISC], rtol=0.1)
    loaded = sp.load_maps("maps")
    assert loaded.noise.coils == summary["coils"]
    np.testing.assert_array_equal(np.isfinite(loaded["misfit"]), loaded.status == 0)


@pytest.mark.parametrize("sigma", [25, 5])
@pytest.mark.parametrize("scan", [FOUR, PLAN], ids=lambda scan: str(scan.count))
def test_a_dim_fluid_in_an_image_without_air_is_not_taken_for_air(scan, sigma):
    fluid = RADIUS < 0.3
    maps = fit(scan, magnitudes(decay(scan, np.where(fluid, 250, 1000), np.where(fluid, 1000, 60)), sigma))
    assert maps.noise.coils is None
    assert maps.sigma == pytest.approx([sigma], rel=0.05)
    assert abs(bias(maps, 60, ~fluid)) < 0.005


@pytest.mark.parametrize("air", [0, 0.2, 1])
def test_an_echo_that_is_clipped_in_all_the_tissue_leaves_the_others_to_show_the_noise(air):
    data = magnitudes(decay(FOUR, 4500 * DISC, 40), 50) * np.where(DISC, 1, air)[..., None]
    check(fit(FOUR, np.ma.masked_greater(data, 4095)), 40, 50, DISC, ~DISC)


def test_a_few_bright_voxels_of_air_do_not_outvote_the_rest():
    assert fit(FOUR, magnitudes(decay(FOUR, 0 * X, 40), 25)).sigma == pytest.approx([25], rel=0.03)


@pytest.mark.parametrize("fill", [1, -9999, 1e20])
def test_a_background_of_one_value_is_no_data(fill):
    data = np.where(DISC[..., None], magnitudes(decay(FOUR, 1000 * DISC, 40), 25), fill)
    check(fit(FOUR, data, mask=DISC), 40, 25, DISC, ~DISC)


def test_a_noise_region_of_integers():
    data = magnitudes(decay(FOUR, 2000 * DISC, 40), 100).round().astype("int16")
    assert fit(FOUR, data, noise_roi=RADIUS > 0.8).sigma == pytest.approx([100], rel=0.02)
