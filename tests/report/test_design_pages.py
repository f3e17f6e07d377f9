from dataclasses import replace
from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest

import spinplan as sp
from spinplan.core.measurement_table import measurement_tables
from spinplan.planning.curves import DesignCurves, between
from spinplan.planning.evaluation import score
from spinplan.report import design_page, evaluation_page

pytestmark = pytest.mark.long


@sp.model(name="<i id=planted>")
def draining(
    rate: Annotated[sp.Array, sp.Parameter("$", bounds=(0.001, 1), typical=(0.02, 0.05))],
    wait: Annotated[sp.Array, sp.Setting("s", limits=(1, 20))],
) -> sp.Array:
    return jnp.exp(-rate * jnp.cumsum(wait))


def two_point_error(T1rho, first, second, snr):
    """The relative SD of a decay time from two samples, by propagating the noise through its closed form."""
    return T1rho / (second - first) * np.hypot(np.exp(first / T1rho), np.exp(second / T1rho)) / snr


def test_design_page_answers_first_and_ends_with_methods(show, plan):
    tab = show(design_page(plan, command="spinplan design t1rho"))
    assert tab.inner_text("h1") == plan.headline
    assert tab.locator("img").count() == 4
    assert tab.locator("h2").last.inner_text() == "Methods"
    for fact in ("S0 exp(−tsl / T1rho)", "modified-crlb", "20 to 70 ms", "SNR 42.43", sp.__version__):
        assert fact in tab.inner_text("#methods")
    assert tab.inner_text(".references") == plan.scan.model.reference


def test_flip_angles_are_a_table_by_frame():
    flips = np.linspace(5, 40, 16).reshape(2, 8)
    (table,) = measurement_tables({"flip": flips, "tr": np.full(20, 2)}, {"flip": "deg"}, ["pyruvate", "lactate"])
    assert table.header == ["frame", "pyruvate flip (deg)", "lactate flip (deg)"]
    assert (len(table.rows), table.rows[-1]) == (8, ["8", "21.33", "40"])


def test_the_scan_time_is_told_in_words(plan):
    told = "each measurement takes 190.4 to 196.4 s, which is 128 × (tsl + 486.4 + 1000) / 1000, with tsl in ms"
    assert plan.summary()["assumptions"]["duration"] == told


def test_constraints_and_the_worst_case_reach_the_methods():
    page = design_page(sp.design("t1rho", over="worst", repeats=False, include={"tsl": [10]}))
    assert "in the worst case" in page
    assert "1 measurement(s) fixed in advance and no repeats" in page


def test_evaluation_beside_a_useless_schedule_and_over_a_sweep(show, plan):
    useless, label = plan.scan.replace(tsl=[9, 9, 9]), "<b id=planted>$\\x$"
    sweep = sp.sweep({label: plan.scan, "flat": useless}, "snr", [20, 40])
    others = {"flat": score(useless, plan.assumptions)}
    tab = show(evaluation_page(replace(sp.evaluate(plan), label=label, alternatives=others, sweeps=[sweep])))
    assert "Error against snr" in tab.locator("h2").all_inner_texts()
    assert "not identifiable" in tab.inner_text("body")
    assert label in tab.inner_text("body")
    assert not tab.locator("#planted").count()


def test_errors_match_the_closed_form():
    curves = DesignCurves.of(sp.evaluate(sp.Scan("t1rho", tsl=[1, 40]), noise=sp.noise.Complex(snr=50)))
    x, y = curves.across_tissue["T1rho"]["given"]
    assert x[0] < 20 < 70 < x[-1]
    assert y == pytest.approx(two_point_error(x, 1, 40, 50))
    typical, moved = curves.sensitivity
    assert typical["T1rho"] == pytest.approx(two_point_error(45, 1, 40, 50))
    assert moved["T1rho"]["T1rho"].y == pytest.approx(two_point_error(np.array([20, 70]), 1, 40, 50))
    assert moved["noise"]["T1rho"].y == pytest.approx(typical["T1rho"] * np.array([0.8, 1.2]))
    assert curves.against_time.curves["T1rho"]["given"].y[-1] == pytest.approx(typical["T1rho"] / 2)


def test_the_plan_lies_on_its_curve_against_time(plan):
    x, y = DesignCurves.of(plan).against_time.curves["T1rho"]["designed"]
    assert y[x == plan.scored.duration] == pytest.approx([plan.scored.evaluation.relative_sd["T1rho"]])
    assert (np.diff(y) < 0).all()


def test_a_stopped_scan_is_as_precise_as_a_shorter_one():
    whole, short = (sp.evaluate(sp.Scan("pyruvate", flip=[15, 30], tr=2, count=count)) for count in (14, 10))
    timing = DesignCurves.of(whole).against_time
    x, y = timing.curves["kPL"]["given"]
    assert (timing.kind, x[9], y[0]) == ("stopped", 20, np.inf)
    assert y[[9, -1]] == pytest.approx([short.relative_sd["kPL"], whole.relative_sd["kPL"]], rel=1e-4)


def test_a_users_model_whose_measurements_depend_on_one_another(show):
    scan = sp.Scan(draining, wait=[2, 5, 9])
    assert between(scan, {"rate": 0.03}, 20) is None
    tab = show(evaluation_page(sp.evaluate(scan, noise=sp.noise.Gaussian(sigma=0.01))))
    assert "stopped early" in tab.inner_text("body")
    assert not tab.locator("#planted").count()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((name, {}) for name in sp.MODELS),
        ("t1rho", {"vary": {"tsl": sp.Grid(1, 55)}}),
        ("t1rho", {"criterion": "msf-mnae", "trials": 1024}),
        ("t1rho", {"budget": 900, "spacing": 3}),
        ("t1-ir", {"vary": {"ti": sp.Grid(100, 3000, 100), "tr": sp.Grid(1000, 5000, 1000)}}),
        ("pyruvate", {"count": 12, "channels": ("pyruvate", "lactate", "alanine"), "prior": {"kPL": (0.03, 0.1)}}),
    ],
)
def test_every_kind_of_design(show, model, options):
    plan = sp.design(model, **options)
    assert show(design_page(plan)).inner_text("h1") == plan.headline
