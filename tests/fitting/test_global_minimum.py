"""Fits against SciPy from several starts, with the equations written out again."""

import numpy as np
import pytest
from scipy.optimize import leastsq

import spinplan as sp

pytestmark = pytest.mark.long

T = np.array([1, 4, 8, 16, 30, 45, 70, 100.0])
TI, FLIP = np.array([50, 200, 400, 800, 1600, 3200.0]), np.array([2, 5, 10, 15, 25.0])


def spoiled(a, t1):
    return a * np.sin(np.radians(FLIP)) * (1 - np.exp(-15 / t1)) / (1 - np.exp(-15 / t1) * np.cos(np.radians(FLIP)))


CASES = {  # settings, equation, ranges of the truth, SNR, starts besides the truth
    "t1rho": ({"tsl": T}, lambda a, t: a * np.exp(-T / t), {"T1rho": (10, 100)}, 20, [[10], [200]]),
    "r1rho": ({"tsl": T}, lambda a, r: a * np.exp(-T * r / 1000), {"R1rho": (10, 80)}, 20, [[5], [100]]),
    "t2": ({"te": T}, lambda a, t: a * np.exp(-T / t), {"T2": (10, 200)}, 20, [[10], [200]]),
    "t2star": ({"te": T}, lambda a, t: a * np.exp(-T / t), {"T2star": (5, 60)}, 20, [[5], [100]]),
    "adc": ({"b": 15 * T}, lambda a, d: a * np.exp(-15 * T * d), {"ADC": (5e-4, 3e-3)}, 20, [[3e-4], [4e-3]]),
    "t1-vfa": ({"flip": FLIP, "tr": 15}, spoiled, {"T1": (400, 2500)}, 400, [[300], [3000]]),
    "t1-ir": (
        {"ti": TI},
        lambda a, t, e: abs(a * (1 - (1 + e) * np.exp(-TI / t))),
        {"T1": (200, 2500), "efficiency": (0.8, 1)},
        40,
        [[t, 0.95] for t in (150, 430, 850, 1700, 3200)],
    ),
    "t1rho-stretched": (
        {"tsl": T},
        lambda a, t, b: a * np.exp(-((T / t) ** b)),
        {"T1rho": (20, 70), "beta": (0.5, 1)},
        40,
        [[15, 0.5], [90, 1.2]],
    ),
    "t1rho-biexp": (
        {"tsl": T},
        lambda a, f, long, short: a * (f * np.exp(-T / long) + (1 - f) * np.exp(-T / short)),
        {"fraction": (0.3, 0.8), "T1rho_long": (30, 80), "T1rho_short": (2, 10)},
        100,
        [[0.5, 40, 1.5], [0.3, 120, 15], [0.8, 30, 5]],
    ),
}


@pytest.mark.parametrize("count", [400, 10_000])
@pytest.mark.parametrize("name", CASES)
def test_few_voxels_end_above_a_multi_start_fit(name, count):
    settings, equation, ranges, snr, starts = CASES[name]
    rng, scan = np.random.default_rng(0), sp.Scan(name, **settings)
    truth = np.array([np.ones(count), *(rng.uniform(*limits, count) for limits in ranges.values())])
    data = abs(equation(*truth[..., None]) + rng.normal(size=(count, scan.count, 2)) @ [1, 1j] / snr)
    maps = sp.fit(scan, data, noise="gaussian")
    ours = ((equation(*(maps[key].astype(float)[:, None] for key in ("S0", *ranges))) - data) ** 2).sum(axis=1)
    low, high = np.transpose(list(maps.bounds.values()))

    def lowest(y, true):
        with np.errstate(all="ignore"):
            ends = [
                leastsq(lambda x: np.nan_to_num(equation(*x) - y, nan=9), start, full_output=True)[0]
                for start in [true, *([1, *s] for s in starts)]
            ]
            return min(
                (((equation(*x) - y) ** 2).sum() for x in ends if ((x > low) & (x < high)).all()), default=np.inf
            )

    assert (maps.status == 0).mean() > 0.98
    assert np.mean(ours > 1.0001 * np.array([lowest(y, true) for y, true in zip(data, truth.T, strict=True)])) < 0.005


def test_magnitude_inversion_recovery_finds_the_right_polarity():
    scan = sp.Scan("t1-ir", ti=[50, 100, 200, 400, 600, 800])
    assert sp.fit(scan, [693.0, 433.1, 26.8, 472.8, 729.3, 861.0])["T1"] == pytest.approx(300, rel=1e-3)


@pytest.mark.parametrize("kind", [sp.noise.Gaussian, sp.noise.Complex, sp.noise.Rician])
def test_inversion_recovery_whose_tr_varies(kind):
    scan = sp.Scan("t1-ir", ti=[50, 100, 200, 400, 600, 800], tr=[1000, 1000, 1000, 1260, 1860, 2460])
    truth = np.geomspace(60, 1200, 500)
    maps = sp.fit(scan, sp.simulate(scan, {"T1": truth}, noise=kind(snr=1000)))
    assert maps.noise.name == kind.name
    assert (abs(maps["T1"] - truth) < 4 * maps.sd["T1"]).all()
    assert (maps.sd["T1"] < 0.1 * truth).all()
