import numpy as np
import pytest
from scipy import integrate, stats

import spinplan as sp
from spinplan.noise import Complex


def test_constraints_are_kept():
    tsl = sp.design("t1rho", count=5, include={"tsl": [20.5]}, spacing=5).scan.settings["tsl"]
    assert 20.5 in tsl
    assert len(tsl) == 5
    assert np.diff(tsl).min() >= 5


def test_a_budget_chooses_the_count():
    plan = sp.design("t1rho", budget=800)
    assert plan.scan.settings["tsl"].tolist() == [1, 49, 50, 50]
    assert sp.design("t1rho", budget=770).scored.duration <= 770


def test_tr_varies_within_a_budget():
    vary = {"ti": sp.Grid(50, 3050, 250), "tr": sp.Grid(1000, 5000, 1000)}
    plan = sp.design("t1-ir", vary=vary, budget=14)
    assert (plan.scan.settings["ti"] < plan.scan.settings["tr"]).all()
    assert plan.scan.settings["tr"].sum() <= 14_000
    assert plan.cost <= sp.design("t1-ir", count=4, vary={"ti": vary["ti"]}, settings={"tr": 3500}).cost


def test_the_shortest_scan_just_reaches_the_precision():
    plan = sp.design("t1rho", precision=0.045)
    assert plan.scan.count == 5  # four give 4.79% at best
    assert plan.scored.evaluation.relative_sd["T1rho"] <= 0.045
    assert sp.design("t1rho", budget=plan.scored.duration - 0.3).scored.evaluation.relative_sd["T1rho"] > 0.045


def test_the_shortest_scan_may_use_the_whole_grid():
    options = {"repeats": False, "include": {"tsl": [10, 20]}, "vary": {"tsl": [1, 44, 46, 48]}}
    best = sp.design("t1rho", count=6, **options).scored.evaluation.precision
    assert sp.design("t1rho", precision=best * 1.001, **options).scan.count == 6


def test_tr_is_chosen_for_given_inversion_times():
    plan = sp.design("t1-ir", settings={"ti": [100, 500, 1000, 3500]}, vary={"tr": sp.Grid(4000, 6000, 500)})
    assert plan.scan.settings["ti"].tolist() == [100, 500, 1000, 3500]
    assert plan.lower_bound is None


def test_precision_improves_with_scan_time():
    curves = sp.tradeoff(sp.design("t1rho"))
    designed, linear = ([point.precision for point in curves[name]] for name in ("designed", "linear"))
    assert designed == sorted(designed, reverse=True)
    assert all(ours <= theirs for ours, theirs in zip(designed, linear, strict=True))


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (sp.Uniform(20, 70), stats.uniform(20, 50)),
        (sp.LogUniform(20, 70), stats.loguniform(20, 70)),
        (sp.Normal(45, 8), stats.truncnorm(-3, 3, 45, 8)),
        (sp.Samples(stats.beta(2, 3, 20, 50).ppf(np.linspace(0, 1, 9999))), stats.beta(2, 3, 20, 50)),
    ],
)
def test_each_prior_is_integrated(prior, density):
    def sd(t):
        return t**2 / 44 * np.sqrt(np.exp(2 / t) + np.exp(90 / t)) / 40 * density.pdf(t)

    found = sp.evaluate(sp.Scan("t1rho", tsl=[1, 45]), prior={"T1rho": prior}, noise=Complex(snr=40))
    assert found.sd["T1rho"] == pytest.approx(integrate.quad(sd, *density.support())[0], rel=2e-4)


def test_amplitude_and_time_are_drawn_together():
    time, noise = np.repeat([25.0, 65.0], 50), Complex(sigma=0.02)
    longest = [
        sp.design("t1rho", count=2, prior={"T1rho": time, "S0": s0}, noise=noise).scan.settings["tsl"][1]
        for s0 in (time / 65, 25 / time)
    ]
    assert longest[0] < longest[1] - 5  # the design leans toward the tissue that is dim


@pytest.mark.long
def test_a_matched_design_is_repeatable_and_scored_on_fresh_noise():
    options = {"count": 2, "criterion": "msf-mnae", "bounds": {"T1rho": (10, 100)}, "trials": 20_000}
    plan, again = sp.design("t1rho", **options), sp.design("t1rho", **options)
    assert plan.summary() == again.summary()
    assert abs(plan.scan.settings["tsl"][1] - 44) <= 4
    fresh = sp.evaluate(plan, estimator="nls", bounds=options["bounds"], trials=400_000, seed=9).error["T1rho"].mnae
    low, high = plan.scored.cost_interval
    assert low < fresh < high


@pytest.mark.parametrize("search", ["poss", "ponss"])
def test_the_papers_searches_reach_the_optimum_of_an_exact_cost(search):
    plan = sp.design("t1rho", search=search)
    assert plan.scan.settings["tsl"].tolist() == [1, 47, 48]
    assert plan.verdict == "optimal"


@pytest.mark.long
@pytest.mark.parametrize("model", ["t1rho-biexp", "t1rho-stretched"])
def test_designs_for_richer_models_beat_the_usual_spacings_by_monte_carlo(model):
    plan = sp.design(model)

    def error(scan):
        errors = sp.evaluate(scan, estimator="nls", trials=8000).error
        return sum(errors[name].mnae for name in plan.assumptions.roles.targets)

    assert error(plan.scan) < 0.95 * min(error(other.scan) for other in plan.alternatives.values())


@pytest.mark.long
def test_the_options_of_a_flip_angle_design():
    short = {"count": 16, "vary": {"flip": sp.Grid(0, 40), "tr": sp.Grid(1, 4)}}
    tied = sp.design("pyruvate", tie=True, settings={"profile": [0.3, 0.8, 1, 0.8, 0.3]}, **short)
    flip = tied.scan.settings["flip"]
    assert flip.max() <= 40
    assert (flip[0] == flip[1]).all()
    assert 1 <= tied.scan.settings["tr"] <= 4

    measured = np.exp(-((np.arange(16) - 5) ** 2) / 8) * 8e4
    both = sp.design(
        "pyruvate", known={"input": measured}, target=["kPL", "kTRANS"], channels=["pyruvate", "lactate", "bicarbonate"]
    )
    assert both.scan.settings["flip"].shape == (3, 16)
    assert both.cost < min(other.cost for other in both.alternatives.values())

    ranges = {"count": 16, "prior": {"kPL": (0.03, 0.11), "B1": (0.8, 1.2)}, "measured": "B1"}
    mean, worst = (sp.design("pyruvate", over=over, **ranges).scored.evaluation for over in ("mean", "worst"))
    assert worst.worst_relative_sd["kPL"] < mean.worst_relative_sd["kPL"]
    assert mean.relative_sd["kPL"] < worst.relative_sd["kPL"]


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("t1rho", {"count": 1}, "T1rho cannot be identified"),
        ("t1rho", {"vary": {"tsl": [30]}}, "T1rho cannot be identified"),
        ("pyruvate", {"target": "kTRANS"}, "kTRANS cannot be identified"),
        ("pyruvate", {"repeats": False}, "independent measurements"),
        ("t1rho", {"count": 9, "spacing": 10}, "No schedule meets"),
        ("t1rho", {"prior": {"T1rho": (0.02, 0.07)}}, "unit"),
        ("t1rho", {"vary": {"tsl": sp.Grid(0.001, 0.055, 0.001)}}, "`units="),
        ("t1rho", {"prior": {"T1rho": [20, 70]}}, "ambiguous"),
        ("t1rho", {"vary": {"tsl": (1, 55, 1)}}, "ambiguous"),
        ("t1rho", {"vary": {"tsl": (1, 55)}, "start": {"tsl": [1, 2]}}, "start has 2"),
        ("t1rho", {"budget": 10}, "at least 190"),
        ("t1rho", {"criterion": "best"}, "Choose from"),
        ("t1rho", {"count": 10**6}, "limit"),
        ("t2", {"budget": 100}, "`duration="),
        ("t1rho", {"precision": 1e-4}, "Raise the SNR"),
    ],
)
def test_impossible_designs_say_why(model, options, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.design(model, **options)
