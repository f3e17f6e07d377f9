import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import spinplan as sp
from spinplan import Status
from spinplan.noise import Complex, Gaussian, Rician

TSL = np.array([1.0, 10, 20, 30, 32, 40, 47, 55])
EIGHT = sp.Scan("t1rho", tsl=TSL)
FOUR = sp.Scan("t2", te=[0, 10, 40, 80])
B = np.array([1000, 778.80, 367.88, 135.34])


def tissue(count, seed=0):
    return np.random.default_rng(seed).uniform(20, 70, count)


def test_least_squares_and_its_errors_equal_scipy():
    data = sp.simulate(EIGHT, {"T1rho": tissue(200)}, noise=Gaussian(snr=20))
    maps = sp.fit(EIGHT, data, noise=Gaussian(sigma=0.05))
    options = {"sigma": np.full(8, 0.05), "absolute_sigma": True, "xtol": 1e-12, "ftol": 1e-12}
    exact = [optimize.curve_fit(lambda t, a, T: a * np.exp(-t / T), TSL, y, (1, 40), **options) for y in data]
    np.testing.assert_allclose(maps["T1rho"], [x[1] for x, _ in exact], rtol=1e-4)
    np.testing.assert_allclose(maps.sd["T1rho"], [c[1, 1] ** 0.5 for _, c in exact], rtol=0.02)


@pytest.mark.parametrize("kind", [Rician, Complex])
def test_maximum_likelihood_equals_scipy(kind):
    data = sp.simulate(EIGHT, {"S0": np.exp(2j), "T1rho": tissue(12)}, noise=kind(snr=12))

    def cost(x, y):
        signal = x[0] * np.exp(-TSL / x[1])
        return (
            -stats.rice.logpdf(12 * y, 12 * signal).sum()
            if kind is Rician
            else np.sum(abs(y - signal * np.exp(1j * x[2])) ** 2)
        )

    options = {"method": "Nelder-Mead", "options": {"xatol": 1e-5, "fatol": 1e-11}}
    exact = [optimize.minimize(cost, [1, 40, 2][: 2 + (kind is Complex)], (y,), **options).x[1] for y in data]
    np.testing.assert_allclose(sp.fit(EIGHT, data, noise=kind(sigma=1 / 12))["T1rho"], exact, rtol=3e-4)


@pytest.mark.parametrize("kind", [Gaussian, Complex, Rician])
@pytest.mark.parametrize(("scan", "snr"), [(EIGHT, 40), (EIGHT, 200), (sp.Scan("t1rho", tsl=[1, 47, 48]), 40)])
def test_intervals_cover_the_truth_with_sigma_from_the_data(kind, scan, snr):
    truth = tissue(60_000)
    maps = sp.fit(scan, sp.simulate(scan, {"T1rho": truth}, noise=kind(snr=snr)), noise=kind.name)
    assert maps.sigma == pytest.approx([1 / snr], rel=0.025)
    assert 0.94 < np.mean(abs(maps["T1rho"] - truth) < 1.96 * maps.sd["T1rho"]) < 0.96


@pytest.mark.parametrize("noise", [None, Rician(sigma=10)])
def test_each_failed_voxel_has_its_reason(noise):
    data = np.array([B, 0 * B, np.full(4, 500.0), B[::-1], [1000, np.nan, 367, 135], [14, 5, 17, 3], B])
    maps = sp.fit(FOUR, data, noise=noise, mask=[1, 1, 1, 1, 1, 1, 0])
    reasons = ["OK", "NO_SIGNAL", "AT_BOUND", "AT_BOUND", "INVALID_DATA", "NO_SIGNAL", "OUTSIDE_MASK"]
    assert [Status(code).name for code in maps.status] == reasons
    assert maps["T2"][0] == pytest.approx(40, rel=2e-3)
    assert all(np.isnan(values[1:]).all() for values in (*maps.values(), *maps.sd.values(), maps.snr))


@pytest.mark.parametrize("kind", [Gaussian, Complex, Rician])
def test_background_is_never_a_measurement(kind):
    amplitude = np.arange(100_000) % 10 < 3
    maps = sp.fit(EIGHT, sp.simulate(EIGHT, {"S0": amplitude * 1.0, "T1rho": tissue(100_000)}, noise=kind(snr=30)))
    assert maps.noise.name == kind.name
    assert (maps.status[amplitude] == 0).mean() > 0.9999
    assert (maps.status[~amplitude] == 0).mean() < 1e-4


@pytest.mark.long
def test_magnitudes_near_the_noise_floor_are_unbiased_by_default():
    scan = sp.Scan("t2", te=np.arange(10, 321, 10))
    data = sp.simulate(scan, {"S0": 1000, "T2": np.full(40_000, 20)}, noise=Rician(sigma=30))
    maps = sp.fit(scan, data)
    assert maps["T2"].mean() == pytest.approx(20, abs=0.15)
    assert sp.fit(scan, data, noise="gaussian")["T2"].mean() == pytest.approx(21.75, abs=0.1)

    data[:20, -1] = -3  # as resampling leaves them
    again = sp.fit(scan, data)
    assert again.noise.name == "rician"
    np.testing.assert_allclose(again["T2"][20:], maps["T2"][20:], rtol=1e-3)


def test_a_suppressed_background_does_not_shrink_the_errors():
    data = sp.simulate(EIGHT, {"S0": np.repeat([1.0, 0], 5000), "T1rho": 40}, noise=Rician(sigma=0.02))
    data[5000:] /= 100
    maps = sp.fit(EIGHT, data)
    assert np.nanmedian(maps.sd["T1rho"]) == pytest.approx(np.nanstd(maps["T1rho"]), rel=0.05)


@pytest.mark.parametrize("source", ["residuals", "background", "mppca", "neighbours"])
def test_every_source_of_sigma_agrees(source):
    x = np.linspace(-1, 1, 96)
    amplitude = np.where(np.hypot(x, x[:, None]) < 0.7, 1.5 + x, 0)
    data = sp.simulate(EIGHT, {"S0": amplitude, "T1rho": 60}, noise=Rician(sigma=0.02))
    assert sp.fit(EIGHT, data, noise_from=source).sigma == pytest.approx(
        [0.02], rel=0.1 if source == "neighbours" else 0.05
    )
    assert sp.fit(EIGHT, data, noise_roi=amplitude == 0).sigma == pytest.approx([0.02], rel=0.02)


def test_a_noise_map_scales_each_voxels_error():
    sigma = np.repeat([0.005, 0.03], 3000)
    data = (
        sp.simulate(EIGHT, {"T1rho": np.full(6000, 40)})
        + np.random.default_rng(0).normal(size=(6000, 8, 2)) @ [1, 1j] * sigma[:, None]
    )
    maps = sp.fit(EIGHT, data, noise_map=sigma)
    for part in (slice(3000), slice(3000, None)):
        assert np.median(maps.sd["T1rho"][part]) == pytest.approx(maps["T1rho"][part].std(), rel=0.05)


def test_without_a_noise_level_there_are_no_error_bars():
    maps = sp.fit(sp.Scan("t1-vfa", flip=[3, 20], tr=15), [39.578, 77.356], known={"B1": 0.8})
    assert maps["T1"] == pytest.approx(1000, rel=1e-3)
    assert maps.sigma is None
    assert np.isnan(maps.sd["T1"])


def test_a_phase_that_turns_with_echo_time_does_not_shorten_t2star():
    scan = sp.Scan("t2star", te=np.arange(4, 36, 4))
    turn = np.exp(2j * np.pi * np.random.default_rng(0).uniform(-0.02, 0.02, (3000, 1)) * scan.settings["te"])
    maps = sp.fit(scan, sp.simulate(scan, {"T2star": np.full(3000, 30)}, noise=Complex(snr=50)) * turn)
    assert maps.noise.name == "rician"
    assert "phase" in maps.notes[0]
    assert maps["T2star"].mean() == pytest.approx(30, rel=0.01)


def test_a_phase_that_turns_in_a_few_voxels_is_dropped_only_there():
    scan = sp.Scan("t2star", te=[3, 6, 9, 12, 18, 24])
    data = sp.simulate(scan, {"T2star": np.full(1000, 30)}, noise=Complex(snr=50))
    data[:15] *= np.exp(2j * np.pi * 0.015 * scan.settings["te"])
    maps = sp.fit(scan, data)
    assert maps.noise.name == "complex"
    assert "15 voxel" in maps.notes[0]
    assert maps["T2star"][:15].mean() == pytest.approx(30, rel=0.04)


@pytest.mark.parametrize("bright", [[8000, 6400, 2800, 1150], [32767] * 4])
def test_a_few_bright_voxels_do_not_set_the_noise(bright):
    data = sp.simulate(FOUR, {"S0": 1000, "T2": np.full(4000, 40)}, noise=Rician(sigma=20))
    data[:12] = bright
    maps = sp.fit(FOUR, data)
    assert maps.sigma == pytest.approx([20], rel=0.03)
    assert np.median(maps["T2"][12:]) == pytest.approx(40, rel=0.005)


def test_a_small_object_in_a_large_background():
    maps = sp.fit(FOUR, sp.simulate(FOUR, {"S0": 1000.0 * (np.arange(20_000) < 200), "T2": 40}, noise=Rician(sigma=10)))
    assert maps.sigma == pytest.approx([10], rel=0.1)
    assert (maps.status == 0).sum() == 200


def test_noise_is_screened_even_where_sigma_is_unknown():
    scan = sp.Scan("t1rho", tsl=[1, 45])
    maps = sp.fit(scan, sp.simulate(scan, {"S0": np.repeat([1.0, 0], [50, 20])}, noise=Rician(snr=40)))
    assert maps.status.tolist() == [0] * 50 + [Status.NO_SIGNAL] * 20


@pytest.mark.long
def test_stray_negative_values_leave_inversion_recovery_folded():
    scan = sp.Scan("t1-ir", ti=[50, 100, 200, 400, 600, 800])
    data = sp.simulate(scan, {"S0": 1000, "T1": np.full(1200, 300)}, noise=Rician(sigma=10))
    data[0, 2], data[1000:] = -20, np.random.default_rng(0).normal(0, 3, (200, 6))
    for noise in (None, "gaussian"):
        assert np.nanmedian(sp.fit(scan, data, noise=noise, mask=np.arange(1200) < 1000)["T1"]) == pytest.approx(
            300, rel=0.01
        )


def test_low_snr_alone_is_no_misfit():
    assert not sp.fit(FOUR, sp.simulate(FOUR, {"S0": 100, "T2": np.full(4000, 40)}, noise=Rician(sigma=20))).notes


def test_a_low_first_echo_is_reported():
    scan = sp.Scan("t2", te=np.arange(10, 81, 10))
    data = sp.simulate(scan, {"T2": 50}) * [0.8, *[1] * 7]
    assert "Misfit" in sp.fit(scan, data, as_named=True).notes[0]
    assert sp.fit(scan.select(range(1, 8)), data[1:])["T2"] == pytest.approx(50, rel=1e-4)


def test_a_b1_map_is_used_voxel_by_voxel():
    scan, b1 = sp.Scan("t1-vfa", flip=[3, 10, 20], tr=15), np.array([0.7, 1.0, 1.3, 1.0])
    data = sp.simulate(scan, {"T1": 1000, "B1": b1})
    maps = sp.fit(scan, data, known={"B1": b1 * [1, 1, 1, 0]})
    np.testing.assert_allclose(maps["T1"], [1000, 1000, 1000, np.nan], rtol=1e-4)
    with pytest.raises(sp.InputError, match="percent"):
        sp.fit(scan, data, known={"B1": 100 * b1})


@settings(max_examples=10)
@given(st.floats(1e-12, 1e12), st.integers(0, 100))
def test_scale_and_memory_order_do_not_matter(scale, seed):
    data = sp.simulate(EIGHT, {"T1rho": tissue(600, seed).reshape(10, 12, 5)}, noise=Rician(snr=30), seed=seed)
    plain, other = sp.fit(EIGHT, data), sp.fit(EIGHT, np.asfortranarray(data * scale))
    np.testing.assert_allclose(other["T1rho"], plain["T1rho"], rtol=1e-4)
    np.testing.assert_allclose(other.sd["S0"], plain.sd["S0"] * scale, rtol=1e-2)


def test_the_chunks_of_an_accelerator_give_the_same_maps(monkeypatch):
    data = sp.simulate(EIGHT, {"T1rho": tissue(3000)}, noise=Gaussian(snr=30))
    small = sp.fit(EIGHT, data, noise=Gaussian(sigma=1 / 30))
    monkeypatch.setattr("spinplan.fitting.kernel.batching.on_accelerator", lambda: True)
    np.testing.assert_allclose(sp.fit(EIGHT, data, noise=Gaussian(sigma=1 / 30))["T1rho"], small["T1rho"], rtol=1e-5)


def test_a_voxel_does_not_depend_on_its_company():
    data = sp.simulate(EIGHT, {"T1rho": tissue(40_000)}, noise=Rician(snr=8))
    whole, part = (sp.fit(EIGHT, rows, noise=Rician(sigma=1 / 8)) for rows in (data, data[::7]))
    np.testing.assert_array_equal(whole["T1rho"][::7], part["T1rho"])


@pytest.mark.parametrize(
    ("scan", "data", "options", "cause"),
    [
        (sp.Scan("t2", te=[20] * 4), B, {}, "4 measurement.* 1 different"),
        (sp.Scan("t2", te=20), np.ones((3, 10)), {}, r"\(3, 10\).* 1 measurement"),
        (FOUR, np.ones((3, 4)), {"mask": np.ones(5)}, "mask has shape"),
        (FOUR, np.ones((3, 4)), {"mask": np.zeros(3)}, "no voxels"),
        (FOUR, B, {"noise": "complex"}, "real"),
        (FOUR, -B, {"noise": "rician"}, "signed"),
        (FOUR, B, {"bounds": {"T2": (50, 10)}}, "bounds"),
        (FOUR, B, {"known": {"T1": 3}}, "Unknown parameter"),
        (FOUR, B, {"estimator": "two-step"}, "needs none"),
    ],
)
def test_bad_calls_are_refused(scan, data, options, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.fit(scan, data, **options)
