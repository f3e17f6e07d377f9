import numpy as np
import pytest

import spinplan as sp
from spinplan.noise import Complex, Gaussian, Rician

pytestmark = pytest.mark.long

SCAN = sp.standard_scan("pyruvate", "rf-compensated")
INPUTLESS = sp.Scan("pyruvate-inputless", flip=SCAN.settings["flip"], tr=2)


def perfused(count, **tissue):
    return {"kTRANS": np.random.default_rng(0).uniform(0.03, 0.08, count), **tissue}


@pytest.mark.parametrize("kind", [Rician, Complex, Gaussian])
def test_two_steps_find_the_rates_and_the_input(kind):
    tissue = perfused(1500, kPL=0.04, R1L=0.03, t0=6.0)
    tissue["kTRANS"][1000:] = 0
    data = sp.simulate(SCAN, tissue, noise=kind(sigma=[150, 100]))
    maps = sp.fit(SCAN, data * np.exp([[1j], [-2j]]) if kind is Complex else data, input_roi=tissue["kTRANS"] > 0)
    assert (maps.noise.name, maps.estimator) == (kind.name, "two-step")
    assert maps.sigma == pytest.approx([150, 100], rel=0.03)
    assert (maps.status == np.where(tissue["kTRANS"] > 0, 0, sp.Status.NO_SIGNAL)).mean() > 0.998
    assert maps.known["R1L"] == pytest.approx(0.03, rel=0.03)
    assert 0.93 < np.mean((abs(maps["kPL"] - 0.04) < 1.96 * maps.sd["kPL"])[:1000]) < 0.97
    elapsed = np.maximum(2 * np.arange(1, 30) - 6.0, 0)
    bolus = 1.0411e4 * elapsed**2.143 * np.exp(-elapsed / 3.4658) * tissue["kTRANS"][:1000].mean() / 0.055
    assert (abs(maps.input.values["input"][:29] - bolus) < 4 * maps.input.sd["input"][:29] + 0.02 * bolus.max()).all()


@pytest.mark.parametrize("noise", [None, Rician(sigma=150)])
def test_a_region_of_mixed_tissue_does_not_bias_the_rates(noise):
    truth = np.random.default_rng(1).uniform(0.02, 0.12, 2000)
    maps = sp.fit(SCAN, sp.simulate(SCAN, perfused(2000, kPL=truth), noise=noise))
    assert np.median(maps["kPL"] / truth) == pytest.approx(1, abs=0.003)


def test_errors_include_those_of_the_first_step():
    roi, found = np.arange(12) < 3, []
    for seed in range(40):
        data = sp.simulate(SCAN, {"kPL": np.full(12, 0.07)}, noise=Gaussian(sigma=150), seed=seed)
        maps = sp.fit(SCAN, data, noise=Gaussian(sigma=150), input_roi=roi)
        found += list(((maps["kPL"] - 0.07) / maps.sd["kPL"])[~roi])
    assert np.sqrt(np.mean(np.square(found))) == pytest.approx(1, abs=0.2)


def test_a_joint_first_step_shares_r1l():
    other = sp.standard_scan("pyruvate", "max-snr")
    data = [
        sp.simulate(scan, perfused(9, R1L=0.03, t0=t0), noise=Gaussian(sigma=150))
        for scan, t0 in ((SCAN, 2), (other, 7))
    ]
    alone = [
        sp.fit(scan, values, noise=Gaussian(sigma=150)).input for scan, values in zip((SCAN, other), data, strict=True)
    ]
    joint = sp.fit(SCAN, data[0], noise=Gaussian(sigma=150), joint=[alone[1].region]).input
    weights = [1 / estimate.sd["R1L"] ** 2 for estimate in alone]
    assert joint.sd["R1L"] == pytest.approx(sum(weights) ** -0.5, rel=0.15)
    assert joint.values["R1L"] == pytest.approx(np.average([x.values["R1L"] for x in alone], weights=weights), rel=0.02)


def test_a_parametric_input_gives_the_arrival_and_a_threshold_masks():
    tissue = perfused(200, t0=5.0)
    data = sp.simulate(SCAN, tissue, noise=Rician(sigma=50))
    maps = sp.fit(SCAN, data, noise=Rician(sigma=50), input="parametric", threshold={"kTRANS": 0.04})
    assert maps.input.values["t0"] == pytest.approx(5, abs=0.1)
    assert np.nanmin(maps["kTRANS"]) >= 0.04
    assert (maps.status[tissue["kTRANS"] < 0.038] == sp.Status.BELOW_THRESHOLD).all()


@pytest.mark.parametrize("scan", [SCAN, INPUTLESS])
def test_lactate_without_pyruvate_is_not_identifiable(scan):
    signal = sp.simulate(SCAN, perfused(50))
    signal[0, 0] = 0
    data = abs(signal + np.random.default_rng(0).normal(size=(*signal.shape, 2)) @ [150, 150j])
    maps = sp.fit(scan, data, noise=Rician(sigma=150))
    assert maps.status[:3].tolist() == [sp.Status.NOT_IDENTIFIABLE, 0, 0]


def test_further_products_are_fitted_by_both_models():
    channels, truth = (
        ["pyruvate", "lactate", "alanine"],
        {"kPL": 0.05, "kPA": 0.012, "R1P": 1 / 30, "R1L": 0.04, "R1A": 0.04},
    )
    scans = [
        sp.Scan(name, flip=[10, 25, 25], tr=2, count=24, channels=channels)
        for name in ("pyruvate", "pyruvate-inputless")
    ]
    data = sp.simulate(scans[0], perfused(4, **truth))
    for scan in scans:
        maps = sp.fit(scan, data, noise=Gaussian(sigma=1), known={"R1P": 1 / 30})
        np.testing.assert_allclose([maps["kPL"], maps["kPA"]], [[0.05] * 4, [0.012] * 4], rtol=1e-3)


def test_inputless_is_exact_with_zero_flips_and_gives_the_area_ratio():
    flip = np.array(SCAN.settings["flip"])
    flip[0, 0], flip[1, :8] = 0, [0, 0.1, -0.2, 0, 0, 0, 0, 0]
    truth = np.array([0.005, 0.05, 0.15])
    data = sp.simulate(SCAN.replace(flip=flip), {"kPL": truth, "R1P": 1 / 30, "R1L": 1 / 25})
    maps = sp.fit(INPUTLESS.replace(flip=flip), data, noise=Gaussian(sigma=1))
    np.testing.assert_allclose(maps["kPL"], truth, rtol=1e-3)
    np.testing.assert_allclose(maps["AUC_ratio"], data[:, 1].sum(axis=1) / data[:, 0].sum(axis=1), rtol=1e-6)


def test_constant_flips_take_their_number_of_frames_from_the_data():
    data = sp.simulate(sp.Scan("pyruvate", flip=[20, 30], tr=3, count=3), {"R1P": 1 / 30, "R1L": 1 / 25, "t0": 0})
    assert sp.fit(sp.Scan("pyruvate-inputless", flip=[20, 30], tr=3), data)["kPL"] == pytest.approx(0.07, rel=1e-4)


def test_a_lactate_reading_that_lags_is_modelled():
    a, b = 0.05 + 1 / 30, 1 / 25
    pyruvate, lactate, data = 1000.0, 0.0, []

    def wait(seconds):
        return pyruvate * np.exp(-a * seconds), lactate * np.exp(-b * seconds) + pyruvate * 0.05 * (
            np.exp(-b * seconds) - np.exp(-a * seconds)
        ) / (a - b)

    for _ in range(3):
        first, pyruvate = pyruvate * np.sin(np.radians(20)), pyruvate * np.cos(np.radians(20))
        pyruvate, lactate = wait(1)
        data.append([first, lactate / 2])
        lactate *= np.cos(np.radians(30))
        pyruvate, lactate = wait(2)
    scan = sp.Scan("pyruvate-inputless", flip=[20, 30], tr=3, count=3, offset=[0, 1])
    assert sp.fit(scan, np.transpose(data))["kPL"] == pytest.approx(0.05, rel=1e-4)


@pytest.mark.parametrize("noise", [None, Rician(sigma=50)])
def test_a_late_start_frees_the_first_lactate_level(noise):
    whole = sp.Scan("pyruvate", flip=15, tr=2, count=38)
    data = sp.simulate(whole, perfused(300, kPL=0.04, R1P=1 / 30, R1L=1 / 25), noise=noise)
    scan = INPUTLESS.replace(flip=np.full(30, 15))
    late = sp.fit(scan, data[..., 8:], noise=noise)
    assert np.median(late["kPL"]) == pytest.approx(0.04, rel=0.01 if noise else 1e-3)
    assert "L0" in late
    assert "L0" not in sp.fit(scan, data[..., :30], noise=noise)


def test_noisy_pyruvate_has_its_own_sigma_and_widens_the_errors():
    tissue = perfused(3000, kPL=0.04, R1P=1 / 30, R1L=1 / 25)
    maps = sp.fit(INPUTLESS, sp.simulate(SCAN, tissue, noise=Gaussian(sigma=[300, 30])))
    assert maps.sigma == pytest.approx([300, 30], rel=0.05)
    assert np.nanstd((maps["kPL"] - 0.04) / maps.sd["kPL"]) == pytest.approx(1, abs=0.15)
