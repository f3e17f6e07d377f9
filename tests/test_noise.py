import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import spinplan as sp
from spinplan.noise import Complex, Gaussian, Rician, in_phase
from spinplan.numerics import bessel


def test_rational_forms_match_scipy():
    z = np.concatenate([[0], np.geomspace(1e-8, 1e14, 20_000)])
    np.testing.assert_allclose(bessel.ratio(z), special.i1e(z) / special.i0e(z), rtol=1e-6)
    np.testing.assert_allclose(bessel.i0e_squared(z), special.i0e(z) ** 2, rtol=1e-6)


def test_psi_matches_quadrature_values():
    expected = [0.0099012, 0.2016958, 0.5214469, 0.8526321, 0.9795619, 0.9949745, 0.9994441]
    np.testing.assert_allclose(bessel.psi(np.array([0.1, 0.5, 1, 2, 5, 10, 30])), expected, atol=1e-6)


@given(st.floats(0.01, 30), st.floats(0.01, 30), st.floats(0.01, 30))
def test_rician_cost_is_scipys_likelihood(measured, first, second):
    cost = Rician().compare(np.array([[[first, second]]]), np.full((1, 1, 1, 2), measured)).cost
    exact = -2 * (
        np.log(special.i0e(measured * np.array([first, second]))) - (measured - np.array([first, second])) ** 2 / 2
    )
    np.testing.assert_allclose(cost, exact, atol=2e-6)
    if max(abs(measured - first), abs(measured - second)) < 8:
        assert cost[0] - cost[1] == pytest.approx(
            -2 * np.diff(stats.rice.logpdf(measured, [second, first]))[0], abs=1e-5
        )


@pytest.mark.parametrize("kind", [Gaussian, Rician])
@pytest.mark.parametrize("snr", [0.7, 2.0, 10.0])
def test_information_is_the_variance_of_the_score(kind, snr):
    signal = np.full((1, 1, 400_000), snr)
    data = kind().corrupt(signal, np.random.default_rng(0).standard_normal((2, *signal.shape)), 1)
    score = kind().compare(signal, data[None]).residual
    assert score.mean() == pytest.approx(0, abs=0.006)
    assert score.var() == pytest.approx(kind().information(snr), rel=0.01)


def test_rician_mean():
    snr = np.array([0.01, 1, 3, 8])
    np.testing.assert_allclose(Rician().mean(snr), stats.rice.mean(snr), rtol=1e-6)


@given(st.floats(-np.pi, np.pi))
def test_complex_noise_ignores_a_common_phase(phase):
    signal = np.array([5.0, 3.0, -1.0])[None, :, None]
    data = (signal + np.array([0.1, -0.2, 0.1])[:, None]) * np.exp(1j * phase)
    parts = np.array([data.real, data.imag])
    assert Complex().compare(signal, parts).cost == pytest.approx(0.06)
    np.testing.assert_allclose(in_phase(parts), (data * np.exp(-1j * phase)).real, atol=1e-12)


@pytest.mark.parametrize("kind", [Gaussian, Complex, Rician])
def test_sigma_is_that_of_one_real_channel(kind):
    data = sp.simulate(sp.Scan("t2", te=[0, 0]), {"S0": np.full(50_000, 800.0)}, noise=kind(snr=40))
    assert data.real.std() == pytest.approx(20, rel=0.01)


def test_each_channel_has_its_own_sigma():
    scan = sp.Scan("pyruvate", flip=15, tr=2)
    data = sp.simulate(scan, {"kTRANS": np.zeros(2000)}, noise=Gaussian(sigma=[100, 10]))
    np.testing.assert_allclose(data.std(axis=(0, 2)), [100, 10], rtol=0.02)


@pytest.mark.parametrize("level", [{"sigma": 0}, {"snr": -1}, {"sigma": np.nan}, {"sigma": 1, "snr": 1}])
def test_bad_levels_are_refused(level):
    with pytest.raises(sp.InputError):
        Rician(**level)


ORDERS = [1.3, 2, 3.7, 8, 32, 150]


@pytest.mark.parametrize("coils", ORDERS)
def test_the_likelihood_of_several_coils_is_scipys(coils):
    noise, signal = Rician(coils=coils), np.geomspace(0.2, 60, 50)
    measured = np.sqrt(signal**2 + 2 * coils) + 0.7

    def exact(signal):
        return -2 * stats.ncx2.logpdf(measured**2, 2 * coils, signal**2)

    here, there = (noise.compare(x[None, None], measured[None, None, None]) for x in (signal, signal + 0.3))
    np.testing.assert_allclose(there.cost - here.cost, exact(signal + 0.3) - exact(signal), atol=1e-3)
    slope = (exact(signal + 1e-5) - exact(signal - 1e-5)) / 2e-5
    np.testing.assert_allclose(here.residual[0, 0], -slope / 2, atol=1e-3)


@pytest.mark.parametrize("coils", ORDERS)
@pytest.mark.parametrize("snr", [0.5, 3.0, 20.0])
def test_samples_mean_and_information_of_several_coils(coils, snr):
    noise, squares = Rician(coils=coils), stats.ncx2(2 * coils, snr**2)
    lengths = np.sqrt(squares.ppf((np.arange(4000) + 0.5) / 4000))
    score = noise.compare(np.full((1, 1, 4000), snr), lengths[None, None, None]).residual
    assert noise.information(snr) == pytest.approx(score.var(), rel=2e-3)
    assert noise.mean(snr) == pytest.approx(lengths.mean(), rel=1e-4)
    drawn = noise.corrupt(np.full(20_000, 3 * snr), np.random.default_rng(0).standard_normal((2, 20_000)), 3)
    assert stats.kstest((drawn / 3) ** 2, squares.cdf).pvalue > 0.001


@pytest.mark.long
def test_coils_reach_every_verb(command):
    one, eight = (command(f"design t1rho --snr 20 --coils {coils} -o plan --no-report") for coils in (1, 8))
    assert eight["relative_sd"]["T1rho"] > 1.05 * one["relative_sd"]["T1rho"]
    scored = command("evaluate plan --estimator nls --prior T1rho=40 --trials 4000")
    assert scored["error"]["T1rho"]["rmse"] == pytest.approx(scored["sd"]["T1rho"], rel=0.05)
    command("simulate plan -o phantom")
    command("fit plan phantom --coils 8 --sigma 0.05 -o maps --no-report")
    assert abs(command("compare maps --reference phantom/truth")["error"]["maps"]["bias"]) < 0.9


@pytest.mark.parametrize("options", [{"coils": 0.5}, {"coils": np.nan}, {"coils": 8, "noise": "complex"}])
def test_impossible_coils_are_refused(options):
    with pytest.raises(sp.InputError, match="coils"):
        sp.evaluate("t1rho", settings={"tsl": [0, 40]}, **options)
