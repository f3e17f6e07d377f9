"""Designs whose answer is published or has a closed form."""

import numpy as np
import pytest
from scipy.optimize import brentq

import spinplan as sp
from spinplan.noise import Complex, Gaussian, Rician

TABLE_1 = {
    "crlb": [[1, 53], [1, 55, 55], [1, 55, 55, 55], [1, 55, 55, 55, 55]],
    "modified-crlb": [[1, 45], [1, 47, 48], [1, 49, 50, 50], [1, 51, 51, 51, 52]],
}


def times(model="t1rho", **options):
    return sp.design(model, **options).scan.settings["tsl"].tolist()


@pytest.mark.parametrize(("criterion", "expected"), [(name, tsl) for name, rows in TABLE_1.items() for tsl in rows])
def test_table_1(criterion, expected):
    plan = sp.design(
        "t1rho",
        count=len(expected),
        vary={"tsl": sp.Grid(1, 55, 1)},
        prior={"T1rho": sp.Uniform(20, 70)},
        criterion=criterion,
    )
    assert plan.scan.settings["tsl"].tolist() == expected
    assert plan.verdict == "optimal"


@pytest.mark.parametrize(("count", "cost"), [(2, 3.19481), (3, 2.38347), (5, 1.82725), (8, 1.43755)])
def test_modified_crlb_values(count, cost):
    assert sp.design("t1rho", count=count, noise=Complex(snr=1)).cost == pytest.approx(cost, abs=6e-6)


def test_rates_change_the_crlb_but_not_the_modified_one():
    assert [times("r1rho", count=count, criterion="crlb") for count in (2, 3)] == [[1, 36], [1, 38, 38]]
    assert [times("r1rho", count=count) for count in (2, 3)] == TABLE_1["modified-crlb"][:2]


def test_worst_case_schedules():
    assert [times(count=count, over="worst") for count in (2, 3)] == [[1, 39], [1, 31, 54]]


def test_two_points_lie_1_109_time_constants_apart():
    spacing = brentq(lambda x: (x - 1) * np.exp(2 * x) - 1, 1, 2)
    assert spacing == pytest.approx(1.109, abs=5e-4)
    assert times(count=2, vary={"tsl": sp.Grid(0, 200)}, prior={"T1rho": 50}) == pytest.approx(
        [0, 50 * spacing], abs=0.02
    )


def test_d_optimal_points_lie_one_time_constant_apart():
    found = times(
        count=4, vary={"tsl": sp.Grid(0, 100, 1)}, prior={"T1rho": 40}, target=["S0", "T1rho"], criterion="d-optimal"
    )
    assert found == [0, 0, 40, 40]


def test_two_flip_angles_give_71_percent_of_the_ernst_signal():
    plan = sp.design("t1-vfa", count=2, vary={"flip": sp.Grid(0.5, 60)}, settings={"tr": 15}, prior={"T1": 1000})
    left = np.exp(-15 / 1000)
    shares = sp.simulate(plan.scan, {"T1": 1000}) / np.sqrt((1 - left) / (1 + left))
    np.testing.assert_allclose(shares, 0.71, atol=0.01)


def test_the_bound_is_the_closed_form():
    scan, decay = sp.Scan("t2", te=[0, 50]), np.exp(-50 / 40)
    expected = 40**2 / 50 * np.sqrt(1 + decay**-2) / 30
    for kind in (Gaussian, Complex):
        assert sp.evaluate(scan, prior={"T2": 40}, noise=kind(snr=30)).sd["T2"] == pytest.approx(expected, rel=1e-9)
    assert sp.evaluate(scan, prior={"T2": 40}, noise=Gaussian(snr=30), known={"S0": 1}).sd["T2"] == pytest.approx(
        40**2 / 50 / decay / 30
    )


def test_rician_noise_shortens_the_times_at_low_snr():
    assert times(count=2, noise=Rician(snr=5))[1] < times(count=2, noise=Gaussian(snr=5))[1] - 3


@pytest.mark.long
def test_the_flip_angle_design_beats_the_authors_from_every_start():
    plan = sp.design("pyruvate", starts=4)
    flip = plan.scan.settings["flip"]
    assert plan.objective == pytest.approx(-13.0192, abs=3e-4)
    assert plan.agreement == (4, 4)
    roughness = np.linalg.norm(np.diff(np.radians(flip)))
    assert 2 * np.log(sp.evaluate(plan.scan).sd["kPL"]) + 0.1 * roughness == pytest.approx(plan.objective, abs=1e-6)


@pytest.mark.parametrize(
    ("schedule", "unknown", "known"),
    [("constant", 0.0032805, 0.0020325), ("rf-compensated", 0.0028227, 0.0020046), ("max-snr", 0.0039745, 0.0018926)],
)
def test_bounds_of_the_standard_flip_schedules(schedule, unknown, known):
    scan = sp.standard_scan("pyruvate", schedule)
    assert sp.evaluate(scan).sd["kPL"] == pytest.approx(unknown, rel=2e-3)
    assert sp.evaluate(scan, input="known").sd["kPL"] == pytest.approx(known, rel=2e-3)
