import json

import jax
import numpy as np
import pytest

import spinplan as sp
from spinplan.base.engine import compiled
from spinplan.planning.criteria import CRITERIA
from spinplan.planning.objective import Objective, cost_of
from tests.fitting.bolus_simulation import curves

pytestmark = pytest.mark.long

SCAN = sp.Scan("pyruvate-inputless", flip=[20, 30], tr=3, count=20)


def test_snr_is_the_peak_of_pyruvate_under_the_reference_schedule():
    peak = sp.simulate(SCAN, {"kPL": 0.02})[0].max()
    for scan in (SCAN, SCAN.replace(flip=[5, 60])):
        assumed = sp.evaluate(scan, prior={"kPL": 0.02}, snr=50).assumptions
        assert assumed.sigma == pytest.approx([peak / 50] * 2)


def test_a_descent_follows_the_slope_of_the_full_bound():
    scan = sp.Scan("pyruvate", flip=np.random.default_rng(0).uniform(10, 40, (2, 8)), tr=3)
    assumed = sp.evaluate(scan, prior={"kPL": (0.02, 0.1)}, target=["kPL", "R1L"]).assumptions
    objective = Objective.of(assumed, CRITERIA["crlb"], False, scan.count)
    change = np.random.default_rng(1).normal(size=scan.arrays["flip"].shape)

    def played(step):
        return {**scan.arrays, "flip": scan.arrays["flip"] + step * change}

    def descended(objective, step):
        return objective.log_cost(objective.tissue.information_to_descend(played(step)))

    value, slope = compiled(jax.value_and_grad(descended, 1), exclusive=True)(objective, 0.0)
    below, at, above = (np.log(cost_of(objective, played(step))) for step in (-0.01, 0, 0.01))  # Shorter is noisy.
    assert value == pytest.approx(at, abs=1e-6)
    assert slope == pytest.approx((above - below) / 0.02, rel=1e-4)


def test_a_pilot_predicts_its_own_error_in_any_unit(tmp_path):
    signal = np.linspace(40, 80, 300)[:, None, None] * curves(arrival=5)
    data = 3e7 * (signal + np.random.default_rng(0).normal(size=signal.shape))
    maps = sp.fit(SCAN, data, sigma=3e7, output=tmp_path / "maps", report=False)
    for pilot in (maps, tmp_path / "maps"):
        predicted = sp.evaluate(SCAN, pilot=pilot)
        assert predicted.relative_sd["kPL"] == pytest.approx(np.mean(maps.sd["kPL"] / maps["kPL"]), rel=0.1)


def test_each_metabolite_keeps_its_own_flip_limit(command, tmp_path):
    command("design pyruvate-inputless --count 8 --starts 1 --vary flip=0:12,0:47 -o plan --no-report")
    stored = json.loads((tmp_path / "plan/plan.json").read_text())
    assert np.max(stored["settings"]["flip"], axis=1) == pytest.approx([12, 47])
    for other in stored["alternatives"].values():
        assert (np.max(other["settings"]["flip"], axis=1) <= [12, 47]).all()
    assert sp.load_plan(tmp_path / "plan").problem.vary["flip"] == sp.Grid(0, 47, highs=(12, 47))
    assert "2 channel" in command.refused("design pyruvate-inputless --vary flip=0:12,0:47,0:60")
