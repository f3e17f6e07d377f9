"""Each model against a value that is computed another way: a round trip would pass with a wrong equation."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

import spinplan as sp

B = [1000, 778.80, 367.88, 135.34]
TIMES = np.array([0, 10, 40, 80])


@pytest.mark.parametrize(
    ("model", "settings", "tissue", "expected"),
    [
        ("t1rho", {"tsl": TIMES}, {"T1rho": 40}, B),
        ("r1rho", {"tsl": TIMES}, {"R1rho": 25}, B),
        ("t2", {"te": TIMES}, {"T2": 40}, B),
        ("t2star", {"te": TIMES}, {"T2star": 40}, B),
        ("adc", {"b": TIMES * 25}, {"ADC": 1e-3}, B),
        ("t1rho-stretched", {"tsl": [0, 10, 160]}, {"T1rho": 40, "beta": 0.5}, [1000, 606.53, 135.34]),
        ("t1rho-biexp", {"tsl": [0, 10]}, {"fraction": 0.75, "T1rho_long": 40, "T1rho_short": 5}, [1000, 617.93]),
        ("t1-ir", {"ti": [50, 200, 800]}, {"T1": 300, "efficiency": 1}, [-692.96, -26.83, 861.03]),
        ("t1-vfa", {"flip": [3, 20], "tr": 15}, {"T1": 1000, "B1": 0.8}, [39.578, 77.356]),
    ],
)
def test_tabulated_signals(model, settings, tissue, expected):
    np.testing.assert_allclose(sp.simulate(sp.Scan(model, **settings), {"S0": 1000, **tissue}), expected, atol=0.006)


def test_inversion_recovery_is_the_steady_state_of_the_bloch_equation():
    ti, tr, t1, efficiency, m = 400, 1260, 900, 0.9, 1.0
    for _ in range(3):
        signal = 1 + (-efficiency * m - 1) * np.exp(-ti / t1)
        m = 1 - np.exp(-(tr - ti) / t1)
    found = sp.simulate(sp.Scan("t1-ir", ti=ti, tr=tr), {"T1": t1, "efficiency": efficiency})
    assert found == pytest.approx([signal])


def pulse_by_pulse(flip, tr, offset, rates, relaxations, inflow, scales):
    """Exchange by matrix exponentials from one event to the next. The last state is the constant inflow."""
    size = len(flip)
    generator = np.diag([*(-np.array(relaxations)), 0.0])
    generator[0, 0] -= sum(rates)
    generator[1:size, 0], generator[0, size] = rates, 1
    events = sorted((n * tr + offset[c], c, n) for c in range(size) for n in range(flip.shape[1]))
    signal = np.zeros(flip.shape[:2])
    for scale in scales:
        state, now = np.zeros(size + 1), events[0][0]
        for time, channel, frame in events:
            state, now = expm(generator * (time - now)) @ state, time
            for angle in np.radians(flip[channel, frame]) * scale:
                signal[channel, frame] += np.sin(angle) * state[channel] / flip.shape[2] / len(scales)
                state[channel] *= np.cos(angle)
            state[size] = inflow[frame] if channel == 0 else state[size]
    return signal


@pytest.mark.long
@pytest.mark.parametrize(
    ("offset", "pulses", "profile", "r1l"),
    [
        ([0, 0], 1, [1.0], 0.04),
        ([0, 0], 1, [1.0], 0.12),  # the two rates of loss are equal
        ([0, 0.7], 3, [1.0], 0.04),
        ([1.2, 0, 1.9, 0.4], 1, [1.0], 0.04),
        ([0, 0], 1, np.exp(-(np.linspace(-2, 2, 41) ** 2)), 0.04),
    ],
)
def test_pyruvate_matches_matrix_exponentials(offset, pulses, profile, r1l):
    rng, size = np.random.default_rng(0), len(offset)
    flip, inflow = rng.uniform(0, 50 / pulses, (size, 12, pulses)), rng.uniform(0, 100, 12)
    rates, relaxations = [0.07, 0.02, 0.01][: size - 1], [0.05, r1l, 0.03, 0.06][:size]
    tissue = dict(zip(["kPL", "kPB", "kPA"], rates, strict=False)) | dict(
        zip(["R1P", "R1L", "R1B", "R1A"], relaxations, strict=False)
    )
    scan = sp.Scan("pyruvate", flip=flip, tr=2, offset=offset, profile=profile)
    found = sp.simulate(scan, {**tissue, "kTRANS": 0.05, "B1": 0.9, "input": inflow})
    expected = pulse_by_pulse(flip, 2, offset, rates, relaxations, 0.05 * inflow, 0.9 * np.array(profile))
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-9)


def test_the_bolus_is_the_papers():
    scan = sp.Scan("pyruvate", flip=15, tr=2, count=6)
    samples = [0.0, 4415.29, 40955.41, 74426.97, 88861.78, 87081.53]
    np.testing.assert_allclose(sp.simulate(scan, {}), sp.simulate(scan, {"input": samples}), rtol=2e-4)


def test_inputless_propagates_the_measured_pyruvate_exactly():
    flip = np.random.default_rng(0).uniform(3, 12, (3, 10, 4))
    inflow = np.array([0, 50, 90, 60, 30, 10, 5, 2, 1, 1.0])
    data = pulse_by_pulse(flip, 3, [0, 1, 2], [0.05, 0.01], [1 / 30, 1 / 25, 1 / 15], inflow, [1.0])
    scan = sp.Scan("pyruvate-inputless", flip=flip, tr=3, offset=[0, 1, 2])
    np.testing.assert_allclose(sp.simulate(scan, {"kPL": 0.05, "kPB": 0.01, "input": data[0]}), data, atol=1e-9)


@pytest.mark.long
@pytest.mark.parametrize(
    "case", json.loads((Path(__file__).parents[1] / "fixtures/vascular_pyruvate.json").read_text())
)
def test_vascular_pyruvate_gives_the_curves_and_the_rate_of_its_authors(case):
    """The curves are from mda-mrsl/HP-C1Pyr-PK (MIT licence), which leaves the tissue out of the last frame."""
    scan = sp.Scan("pyruvate-vascular", flip=20, tr=2, count=31)
    expected, blood = np.array(case["signal"])[:, :31], 1000 * stats.gamma.pdf(2 * np.arange(31) - 6, 2.8, scale=4.5)
    found = sp.simulate(scan, {"kPL": case["kpl"], "kve": case["kve"], "vb": case["vb"], "input": blood})
    assert (abs(found - expected).max(axis=1) < 0.01 * expected.max(axis=1)).all()
    maps = sp.fit(scan, expected, known={"input": blood, "vb": case["vb"]})
    assert maps["kPL"] == pytest.approx(case["kpl"], rel=0.03)
