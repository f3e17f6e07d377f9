"""Designs on the real curves of a pilot."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import spinplan as sp

pytestmark = pytest.mark.long

TIMES = np.array([0.0, 4, 8, 14, 22, 32, 44, 56, 68, 80])
TISSUE = {"fraction": (0.6, 0.9), "T1rho_long": (30, 80), "T1rho_short": (3, 10)}
SNR = 176.8


@pytest.fixture(scope="module")
def pilot():
    rng = np.random.default_rng(0)
    tissue = {name: rng.uniform(*limits, 900) for name, limits in TISSUE.items()}
    data = sp.simulate(sp.Scan("t1rho-biexp", tsl=TIMES), tissue, noise=sp.noise.Gaussian(snr=SNR))
    return sp.read("t1rho", data, settings={"tsl": TIMES})


@pytest.fixture(scope="module")
def plan(pilot):
    return sp.design("t1rho", pilot=pilot, noise="gaussian", starts=4)


def least_squares(times, curves):
    def fitted(curve):
        return optimize.curve_fit(lambda t, size, time: size * np.exp(-t / time), times, curve, (1, 40))[0][1]

    return np.array([fitted(curve) for curve in curves])


def test_the_error_is_that_of_unseen_voxels(plan):
    curves = plan.assumptions.pilot
    unseen, chosen = curves.signals[curves.is_unseen, 0], np.isin(TIMES, plan.scan.settings["tsl"])
    assert chosen.sum() == 3
    error = abs(least_squares(TIMES[chosen], unseen[:, chosen]) / least_squares(TIMES, unseen) - 1).mean()
    assert plan.cost == pytest.approx(error, rel=1e-3)
    assert plan.cost < min(other.cost for other in plan.alternatives.values())
    assert "optimal" not in plan.headline


def test_the_unseen_voxels_have_no_say(plan):
    curves = plan.assumptions.pilot
    spoiled = replace(
        curves, signals=np.where(curves.is_unseen[:, None, None], curves.signals[..., ::-1], curves.signals)
    )
    again = sp.design(
        replace(plan, problem=replace(plan.problem, assumptions=replace(plan.assumptions, pilot=spoiled)))
    )
    np.testing.assert_array_equal(again.scan.settings["tsl"], plan.scan.settings["tsl"])
    assert again.cost > 0.5


def test_a_plan_keeps_its_curves(plan, tmp_path):
    sp.save(plan, tmp_path)
    assert sp.load_plan(tmp_path).summary() == plan.summary()
    assert "never saw" in (tmp_path / "report.html").read_text()
    assert sp.rounded(plan, {"tsl": 5}).cost < 0.1
    content = json.loads((tmp_path / "plan.json").read_text())
    content["pilot"]["sigma"].pop()
    (tmp_path / "plan.json").write_text(json.dumps(content))
    with pytest.raises(sp.InputError, match="damaged"):
        sp.load_plan(tmp_path)


def test_settings_that_the_pilot_lacks_are_bridged(pilot):
    bridged = sp.design("t1rho", pilot=pilot, vary={"tsl": sp.Grid(1, 55, 2)})
    truth = {"truth": "t1rho-biexp", "prior": TISSUE, "match": {"tsl": TIMES}, "noise": sp.noise.Gaussian(snr=SNR)}
    best = sp.design("t1rho", vary={"tsl": sp.Grid(1, 55, 2)}, **truth)
    reached = sp.evaluate(bridged.scan, **truth).predicted["T1rho"].mnae
    print(bridged.headline, bridged.cost, best.headline, best.cost, reached)
    assert reached < 1.15 * best.cost
    assert bridged.cost == pytest.approx(reached, rel=0.25)


def test_maps_that_misfit_give_no_optimal_design(pilot):
    misfitted = sp.design("t1rho", pilot=sp.fit(pilot))
    assert "optimal" not in misfitted.headline
    assert "Give `pilot` the images" in misfitted.summary()["notes"][0]
    exact = sp.simulate(pilot.scan, {"T1rho": np.linspace(30, 60, 900)}, noise=sp.noise.Gaussian(snr=SNR))
    assert "optimal for noise alone" in sp.design("t1rho", pilot=sp.fit(pilot.scan, exact)).headline


def test_a_pilot_of_an_array_takes_its_settings(pilot, plan, command):
    np.save("pilot.npy", pilot.data)
    times = ",".join(map(str, TIMES))
    assert command(f"design t1rho --pilot pilot.npy --set tsl={times} --noise gaussian --starts 4")[
        "cost"
    ] == pytest.approx(plan.cost)
    assert "--pilot-settings tsl=" in command.refused("evaluate t1rho --pilot pilot.npy --set tsl=0,32,80")
    scored = command(
        f"evaluate t1rho --pilot pilot.npy --noise gaussian --pilot-settings tsl={times} --set tsl=0,44,80"
    )
    assert scored["error"]["T1rho"]["mnae"] == pytest.approx(plan.alternatives["linear"].cost)
    assert "leave out --prior" in command.refused(f"design t1rho --pilot pilot.npy --set tsl={times} --prior T1rho=40")
