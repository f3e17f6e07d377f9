"""Designs and evaluations for tissue that the fit does not describe."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import spinplan as sp
from spinplan.base.engine import compiled
from spinplan.planning.criteria import mean_absolute_error
from spinplan.planning.options import DesignOptions
from spinplan.planning.posing import pose_design
from spinplan.planning.search import continuous_space
from spinplan.planning.search.strategies import space_of

pytestmark = pytest.mark.long

TWO_POOLS = {"truth": "t1rho-biexp", "prior": {"fraction": (0.6, 0.9), "T1rho_long": (30, 80), "T1rho_short": (3, 10)}}
CLINICAL, DENSE = [0, 10, 40, 80], np.linspace(1, 55, 16)


def one_decay(times, signals):
    """The least-squares time constant of each row, by a search over a fine grid and a parabola."""
    logarithms = np.linspace(np.log(3), np.log(600), 600)
    shapes = np.exp(-np.asarray(times)[:, None] / np.exp(logarithms))
    match = abs(signals @ (shapes / np.linalg.norm(shapes, axis=0)))
    best = np.clip(match.argmax(axis=1), 1, len(logarithms) - 2)
    before, at, after = (match[np.arange(len(best)), best + step] for step in (-1, 0, 1))
    return np.exp(logarithms[best] + np.diff(logarithms)[0] * (before - after) / (2 * (before - 2 * at + after)))


def two_pool_error(times, protocol, snr, trials=30_000):
    rng = np.random.default_rng(5)
    share, long, short = (rng.uniform(*TWO_POOLS["prior"][name], (trials, 1)) for name in TWO_POOLS["prior"])

    def curves(times):
        return share * np.exp(-np.asarray(times) / long) + (1 - share) * np.exp(-np.asarray(times) / short)

    noise = rng.normal(size=(trials, len(times), 2)) @ [1, 1j] / snr
    return abs(one_decay(times, curves(times) + noise) / one_decay(protocol, curves(protocol)) - 1).mean()


@pytest.mark.parametrize(
    ("protocol", "snr", "best_found"),
    [(CLINICAL, 42.43, 0.064), (CLINICAL, 176.8, 0.018), (DENSE, 42.43, 0.051), (DENSE, 176.8, 0.015)],
)
def test_two_pools_reach_the_best_known_errors(protocol, snr, best_found):
    match = {"tsl": protocol} if protocol is CLINICAL else None  # The dense schedule is the default.
    plan = sp.design("t1rho", **TWO_POOLS, match=match, snr=snr)
    error = two_pool_error(plan.scan.settings["tsl"], protocol, snr)
    print(plan.scan.settings["tsl"], error, plan.cost)
    assert error <= 1.05 * best_found
    assert plan.cost == pytest.approx(error, rel=0.03)
    assert plan.lower_bound is None
    assert "bias and noise together, not proved optimal" in plan.headline


@given(st.floats(-5, 5), st.floats(0.01, 5))
def test_the_mean_absolute_error_is_that_of_a_folded_normal(bias, sd):
    expected = stats.foldnorm(abs(bias) / sd, scale=sd).mean()
    assert compiled(mean_absolute_error)(bias, sd) == pytest.approx(expected, rel=1e-9)


def test_the_bias_is_that_of_scipys_fit():
    times = np.array([1.0, 10, 30, 55])
    curve = 0.9 * np.exp(-times / 45) + 0.1 * np.exp(-times / 500)
    (_, fitted), _ = optimize.curve_fit(lambda t, size, time: size * np.exp(-t / time), times, curve, (1, 45))
    found = sp.evaluate(sp.Scan("t1rho", tsl=times), truth="t1rho-fluid", prior={"T1rho": 45, "fluid_fraction": 0.1})
    assert found.error["T1rho"].bias == pytest.approx(fitted - 45, rel=1e-4)


VFA = sp.Scan("t1-vfa", flip=[3, 17], tr=15)


@pytest.mark.parametrize(
    ("options", "ratio"),
    [
        ({"prior": {"B1": 0.9}}, 0.9),
        ({"prior": {"B1": 0.9}, "measured": "B1"}, 1),
        ({"prior": {"B1": 0.9}, "known": ["B1"]}, 1),
        ({"known": {"B1": 0.9}}, 1),
        ({"known": {"B1": 1.1}, "prior": {"B1": 0.9}}, 0.9 / 1.1),
    ],
)
def test_the_fit_holds_what_it_is_not_given(options, ratio):
    options = options | {"prior": {"T1": 1000, **options.get("prior", {})}}
    result = sp.evaluate(VFA, **options, snr=20_000, estimator="nls", trials=2000)
    expected = 1000 * (ratio**2 - 1)  # At small angles, T1 goes with the square of the error in B1.
    assert result.error["T1"].bias == pytest.approx(expected, abs=4)
    assert result.assumptions.is_biased == (ratio != 1)
    if ratio != 1:
        assert result.predicted["T1"].bias == pytest.approx(result.error["T1"].bias, abs=0.3)


def test_a_first_level_is_estimated_where_the_tissue_has_one():
    scan = sp.Scan("pyruvate-inputless", flip=20, tr=3, count=8)
    result = sp.evaluate(scan, prior={"L0": 2e4}, noise=sp.noise.Gaussian(sigma=20), estimator="nls", trials=500)
    assert not result.assumptions.is_biased
    assert result.error["kPL"].rmse < 0.01 * 0.07


def test_a_sweep_moves_the_tissue_and_not_what_the_fit_holds():
    sweep = sp.evaluate(VFA, known={"B1": 0.9}, prior={"T1": 1000}, sweep={"B1": [0.9, 1.0]}).sweeps[0]
    right, wrong = sweep.results["given"]
    assert not right.predicted
    assert wrong.predicted["T1"].relative_bias == pytest.approx(1 / 0.81 - 1, abs=0.005)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("t1rho", {"vary": {"tsl": (1, 55)}, **TWO_POOLS}),
        ("pyruvate-inputless", {"count": 8, "prior": {"B1": (0.8, 1.2)}}),
        ("pyruvate", {"count": 8, "prior": {"B1": 0.8}}),
    ],
)
def test_the_gradient_matches_finite_differences(model, options):
    space = space_of(pose_design(model, DesignOptions(**options)))
    rng = np.random.default_rng(0)
    point = rng.uniform(0.1, 0.4, len(space.first_point()))
    direction = rng.normal(size=len(point))

    def at(step):
        return continuous_space._slope(*space._search, point + step * direction, 1.0, 1.0)

    assert at(0)[1] @ direction == pytest.approx((at(1e-3)[0] - at(-1e-3)[0]) / 2e-3, rel=0.01)


def test_a_plan_with_a_truth_opens_whole_and_can_be_changed(command):
    options = "--truth t1rho-bloch --set preparation=refocused --prior B0=-100:100 --match tsl=0,10,40,80"
    summary = command("design t1rho", options, "--starts 3 -o plan --no-report")
    stored = json.loads(Path("plan/plan.json").read_text())
    assert stored["format"] == 2
    plan = sp.load_plan("plan")
    assert plan.headline == summary["headline"]
    assert plan.alternatives["matched protocol"].scan.settings["tsl"].tolist() == CLINICAL
    assert "preparation = refocused" in summary["assumptions"]["tissue"]
    assert command("evaluate plan")["predicted"] == summary["predicted"]
    assert command("evaluate plan --set preparation=plain")["predicted"] != summary["predicted"]
    assert sp.design(plan, truth="t1rho").headline == sp.design("t1rho").headline


def test_the_fewest_measurements_that_match_a_protocol():
    options = {"truth": "t1rho-fluid", "match": {"tsl": CLINICAL}, "starts": 2}
    plan = sp.design("t1rho", precision=0.065, **options)
    fewer = sp.design("t1rho", count=plan.scan.count - 1, **options)
    errors = [each.scored.evaluation.predicted["T1rho"].rms for each in (plan, fewer)]
    assert errors[0] <= 0.065 < errors[1]


def test_a_phantom_can_follow_another_model(command):
    command("simulate t1rho --truth t1rho-fluid --set tsl=1,47,48 --prior T1rho=45 --snr 1000 -o phantom")
    fitted = command("fit t1rho phantom --no-report")["maps"]["T1rho"]["median"]
    assert fitted == pytest.approx(45 * 1.167, rel=0.03)  # as the exposure to 10% fluid says


OWN_TRUTH = """
from typing import Annotated
import jax.numpy as jnp
import spinplan as sp

@sp.model
def floored(
    S0: Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)],
    T1rho: Annotated[sp.Array, sp.Parameter("ms", bounds=(1, 500), typical=(20, 70))],
    tsl: Annotated[sp.Array, sp.Setting("ms", limits=(1, 55), step=1)],
):
    return S0 * (jnp.exp(-tsl / T1rho) + 0.02)
"""


def test_a_plan_for_your_own_truth_needs_it_named(command):
    Path("own.py").write_text(OWN_TRUTH)
    planned = command("design t1rho --truth own.py:floored --starts 1 -o plan --no-report")
    assert "Name it as --truth" in command.refused("export plan")
    assert command("export plan --truth own.py:floored")["cost"] == planned["cost"]


def test_a_plan_of_format_1_still_gives_the_fit_its_b1(tmp_path):
    sp.save(sp.design("t1-vfa", prior={"B1": (0.8, 1.2)}, measured="B1"), tmp_path, report=False)
    stored = json.loads((tmp_path / "plan.json").read_text())
    assert stored["format"] == 1
    stored["design"]["known"] = []  # as 0.1.0 wrote it
    (tmp_path / "plan.json").write_text(json.dumps(stored))
    plan = sp.load_plan(tmp_path)
    assert (plan.cost, plan.verdict, plan.aim) == (stored["cost"], "optimal", "noise alone")


def test_exposure_is_the_shift_that_a_fit_shows(command):
    plan = sp.design("t1rho")
    assert plan.headline.endswith("optimal for noise alone.")
    assert list(plan.exposure) == ["short pool", "fluid", "B0", "B1"]
    for label, scan in {"designed": plan.scan, "log": plan.alternatives["log"].scan}.items():
        times = scan.settings["tsl"]
        for name, share, time in (("fluid", 0.1, 500), ("short pool", 0.25, 6)):
            curve = (1 - share) * np.exp(-times / 45) + share * np.exp(-times / time)
            shift = one_decay(times, curve[None])[0] / 45 - 1
            assert plan.exposure[name]["shift"][label]["T1rho"] == pytest.approx(shift, abs=1e-4)
    assert "10% fluid" in command.printed("design t1rho")


def test_a_measured_parameter_has_no_exposure():
    def shift(**options):
        return sp.evaluate(VFA, **options).exposure["B1"]["shift"]["given"]["T1"]

    assert shift() == pytest.approx(1.2**2 - 1, abs=0.02)
    assert shift(measured="B1") == pytest.approx(0, abs=1e-6)


def test_revealing_a_misfit_keeps_separate_times_and_says_the_cost(command):
    plan, usual = sp.design("t1rho", reveal_misfit=True), sp.design("t1rho")
    for scored in (plan.scored, plan.alternatives["linear"], plan.alternatives["log"]):
        assert np.diff(scored.scan.settings["tsl"]).min() >= 13.5
    assert plan.cost_of_revealing == pytest.approx(plan.cost / usual.cost - 1)
    assert 0 < plan.cost_of_revealing < 0.05
    assert len(set(sp.design("t1rho", count=8, reveal_misfit=True).scan.settings["tsl"])) < 8
    assert "reveal a misfit adds" in command.printed("design t1rho --reveal-misfit")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("t1rho", {"truth": "adc"}, "says nothing of a scan"),
        ("t1rho", {"truth": "pyruvate"}, "different channels"),
        ("t1rho", {"truth": "t1rho-biexp", "prior": {"T1rho": 40}}, "parameter of t1rho-biexp"),
        ("t1rho", {"measured": "B1"}, "parameter of t1rho"),
        ("t1-vfa", {"measured": "B1", "known": {"B1": 1}}, "both held"),
        ("t1rho", {"match": "t2"}, "takes a plan for t1rho"),
        ("t1rho", {"match": {"tsl": [10]}, **TWO_POOLS}, "cannot be identified"),
        ("t1rho", {"count": 2, "reveal_misfit": True}, "needs 3 measurements"),
        ("t1rho", {"tag": {"tsl": "EchoTime"}}, "need a `pilot`"),
    ],
)
def test_impossible_requests_say_why(model, options, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.design(model, **options)


def inputless_data(flips, kPL, arrival, B1, steps=30):
    """Pyruvate and lactate by small Euler steps, with a bolus that flows in without pause."""
    pools, frames = np.zeros((2, len(kPL))), []
    for frame, angles in enumerate(np.radians(flips).T):
        frames.append(pools * np.sin(angles[:, None] * B1))
        pools = pools * np.cos(angles[:, None] * B1)
        for time in 3 * (frame + (np.arange(steps) + 0.5) / steps):
            since = np.maximum(time + 1.5 - arrival, 0)
            inflow = 0.055 * 1.0411e4 * since**2.143 * np.exp(-since / 3.4658)
            slopes = [inflow - (1 / 30 + kPL) * pools[0], kPL * pools[0] - pools[1] / 25]
            pools = pools + 3 / steps * np.array(slopes)
    return np.transpose(frames, (2, 1, 0))


def test_with_b1_unknown_the_design_beats_the_best_constant_pair():
    rng = np.random.default_rng(1)
    prior = {"kPL": (0.01, 0.03), "t0": (0, 10), "B1": (0.8, 1.2)}
    kPL, arrival, B1 = (rng.uniform(*limits, 6000) for limits in prior.values())
    sigma = 0.01 * inputless_data(np.full((2, 20), 20), np.array([0.02]), 5, 1)[0, 0].max()
    noise = sp.noise.Gaussian(sigma=sigma)
    plan = sp.design("pyruvate-inputless", count=20, settings={"tr": 3}, prior=prior, noise=noise)

    def rms(flips):
        data = inputless_data(flips, kPL, arrival, B1) + sigma * rng.normal(size=(len(kPL), 2, 20))
        found = sp.fit(sp.Scan("pyruvate-inputless", flip=flips, tr=3), data, noise=noise)["kPL"]
        assert np.isfinite(found).all()
        return np.sqrt(np.mean((found / kPL - 1) ** 2))

    designed, constant = rms(plan.scan.settings["flip"]), rms(plan.alternatives["best-constant"].scan.settings["flip"])
    print(designed, constant, rms(np.full((2, 20), 10)), plan.scored.evaluation.predicted["kPL"].rms)
    assert designed < min(constant, rms(np.full((2, 20), 10)), 0.032)
    assert plan.scored.evaluation.predicted["kPL"].rms == pytest.approx(designed, rel=0.15)
