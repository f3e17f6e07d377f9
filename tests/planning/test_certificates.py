"""Proofs of optimality against brute force, with the costs written out again in NumPy."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import spinplan as sp
from spinplan.numerics.bessel import psi

pytestmark = pytest.mark.long

WEIGHTS = np.array([1, 0.3])


def brute_costs(schedules, tissue, criterion, over, kind):
    t, constant = schedules[:, None, :], tissue[:, None]
    signal = np.exp(-t / constant)
    slopes = np.stack([signal * t / constant**2, signal], axis=-1)
    weight = 20**2 * (psi(20 * signal) if kind is sp.noise.Rician else np.ones_like(signal))
    covariance = np.linalg.inv(np.einsum("sqk,sqki,sqkj->sqij", weight, slopes, slopes))
    scale = np.stack([1 / tissue, np.ones_like(tissue)], axis=-1)
    variances, relative = (
        np.diagonal(covariance, 0, -2, -1),
        covariance * (scale * WEIGHTS**0.5)[..., None] * (scale * WEIGHTS**0.5)[:, None],
    )
    each = {
        "crlb": variances @ WEIGHTS,
        "modified-crlb": (np.sqrt(variances) * scale) @ WEIGHTS,
        "d-optimal": np.sqrt(np.linalg.det(relative)),
        "e-optimal": np.linalg.eigvalsh(relative)[..., -1],
    }[criterion]
    return (
        each.max(axis=1)
        if over == "worst"
        else np.exp(np.log(each).mean(axis=1))
        if criterion == "d-optimal"
        else each.mean(axis=1)
    )


@pytest.mark.parametrize(
    ("criterion", "over", "kind"),
    [
        ("crlb", "mean", sp.noise.Gaussian),
        ("modified-crlb", "mean", sp.noise.Rician),
        ("modified-crlb", "worst", sp.noise.Complex),
        ("d-optimal", "mean", sp.noise.Complex),
        ("e-optimal", "worst", sp.noise.Rician),
    ],
)
@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**31), count=st.integers(2, 5), rule=st.sampled_from(["none", "repeats", "spacing", "budget"])
)
def test_the_bound_holds_and_the_design_reaches_the_optimum(criterion, over, kind, seed, count, rule):
    rng = np.random.default_rng(seed)
    grid, tissue = np.sort(rng.choice(np.arange(1.0, 100), 11, replace=False)), rng.uniform(20, 120, 4)
    schedules = np.array(list(combinations_with_replacement(grid, count)))
    budget = np.quantile((schedules + 20).sum(axis=1), 0.3) + 0.5
    options, allowed = {
        "none": ({}, True),
        "repeats": ({"repeats": False}, (np.diff(schedules) > 0).all(axis=1)),
        "spacing": ({"spacing": 9}, (np.diff(schedules) >= 9).all(axis=1)),
        "budget": ({"budget": budget, "duration": "tsl + 20"}, (schedules + 20).sum(axis=1) <= budget),
    }[rule]
    schedules = schedules[allowed & (np.ptp(schedules, axis=1) > 0)]
    assume(len(schedules))
    optimum = brute_costs(schedules, tissue, criterion, over, kind).min()
    target = {"T1rho": WEIGHTS[0], "S0": WEIGHTS[1]}
    plan = sp.design(
        "t1rho",
        count=count,
        vary={"tsl": grid},
        prior={"T1rho": sp.Samples(tissue)},
        noise=kind(snr=20),
        target=target,
        criterion=criterion,
        over=over,
        **options,
    )
    assert plan.lower_bound <= optimum * (1 + 1e-8)
    assert plan.cost == pytest.approx(optimum, rel=1e-7)


@pytest.mark.parametrize("count", [3, 6, 7, 13, 32])
def test_a_gap_of_a_thousandth_is_proved_on_a_grid_of_100(count):
    plan = sp.design("t1rho", count=count, vary={"tsl": sp.Grid(1, 100, 1)})
    assert plan.lower_bound <= plan.cost <= 1.001 * plan.lower_bound


@pytest.mark.parametrize("count", [13, 27])
def test_and_for_a_worst_case(count):
    plan = sp.design("t1rho", count=count, vary={"tsl": sp.Grid(1, 100, 1)}, over="worst")
    assert plan.lower_bound <= plan.cost <= 1.001 * plan.lower_bound


@pytest.mark.parametrize("count", [5, 12])
def test_a_gap_of_a_hundredth_is_proved_for_two_pools(count):
    plan = sp.design("t1rho-biexp", count=count)
    assert plan.lower_bound <= plan.cost <= 1.01 * plan.lower_bound


def test_a_long_scan_on_a_fine_grid_is_proved_and_beats_the_coarse_grid():
    coarse, fine = (sp.design("t1rho", count=256, vary={"tsl": sp.Grid(1, 55, step)}) for step in (1, 0.025))
    assert fine.lower_bound <= coarse.cost
    assert fine.cost < coarse.cost * 1.0008
    assert fine.cost < fine.lower_bound * 1.0008


def test_a_shortlist_of_a_fine_grid_keeps_the_closed_form_of_two_times():
    plan = sp.design("t1rho", count=2, prior={"T1rho": 40}, vary={"tsl": sp.Grid(0, 100, 0.02)})
    assert plan.scan.settings["tsl"] == pytest.approx([0, 1.1089 * 40], abs=0.5)
