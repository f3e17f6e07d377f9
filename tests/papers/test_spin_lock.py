import numpy as np
import pytest

import spinplan as sp
from spinplan.papers.reproducing import PAPERS
from spinplan.papers.spin_lock.experiment import BOUNDS, HIGH_SNR, LOW_SNR, PUBLISHED, error_of, noise_at, scan_at
from spinplan.papers.spin_lock.schedules import COUNTS, design_beside_paper

pytestmark = pytest.mark.long

each_row = pytest.mark.parametrize("paper", PUBLISHED["table1"], ids=lambda row: f"{row['schedule']}-{len(row['tsl'])}")


def points_above(paper, estimator):
    error = error_of(tuple(paper["tsl"]), estimator, LOW_SNR)
    return [100 * getattr(error, score) - paper[f"{score}_{estimator}"] for score in ("mnae", "nrmse")]


def findings(part):
    return PAPERS["spin-lock"].reproduce([part]).parts[part]


@each_row
def test_least_squares_lands_near_table1(paper):
    assert all(-0.6 <= points <= 0.2 for points in points_above(paper, "nls"))


@each_row
def test_network_is_at_most_three_tenths_of_a_point_above_table1(paper):
    assert max(points_above(paper, "ann")) <= 0.3


def test_table1_at_the_high_snr_has_no_published_values_and_meets_the_bound():
    low, high = (table.rows for table in findings("table1").tables.values())
    assert len(low) == len(high) == 32
    assert (low[0]["published_mnae_nls"], high[0]["published_mnae_nls"]) == (0.086, None)
    # At a high SNR least squares reaches the bound, and a normal error has a mean size of √(2/π) deviations.
    for row in high:
        bound = sp.evaluate(scan_at(row["tsl"]), noise=noise_at(HIGH_SNR)).relative_sd["T1rho"]
        assert row["mnae_nls"] == pytest.approx(bound * np.sqrt(2 / np.pi), rel=0.01)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("name", ["crlb", "modified-crlb"])
def test_designs_by_the_bounds_are_the_papers(name, count):
    row = design_beside_paper(name, count, LOW_SNR)
    assert row["tsl"] == row["paper_tsl"]


@pytest.mark.parametrize(("estimator", "count"), [*(("nls", count) for count in COUNTS), ("ann", 2)])
@pytest.mark.parametrize("criterion", ["msf-mse", "msf-mnae"])
def test_matched_designs_are_as_good_as_the_papers(criterion, estimator, count):
    assert design_beside_paper(f"{criterion}/{estimator}", count, LOW_SNR)["excess"] <= 0.005


@pytest.mark.parametrize("search", ["poss", "ponss"])
def test_the_papers_searches_come_near_its_schedules(search):
    options = {"count": 3, "noise": noise_at(LOW_SNR), "search": search}
    assert sp.design("t1rho", criterion="crlb", **options).scan.settings["tsl"].tolist() == [1, 55, 55]
    times = sp.design("t1rho", criterion="msf-mnae", bounds=BOUNDS, **options).scan.settings["tsl"]
    ours, theirs = (error_of(each, "nls", LOW_SNR).mnae for each in (tuple(times), (1, 46, 47)))
    assert ours <= 1.01 * theirs


def test_only_the_modified_bound_is_the_same_for_time_and_rate():
    best = {row["cost"]: row["best_tsl"] for row in findings("curves").tables["figure2_minima"].rows}
    assert (best["crlb, t1rho"], best["crlb, r1rho"]) == (53, 36)
    assert best["modified-crlb, t1rho"] == best["modified-crlb, r1rho"] == 45
    assert abs(best["msf-mnae, t1rho"] - 45) <= 3


def test_phantom_study_says_that_it_is_simulated_and_favours_optimised_times():
    found = findings("phantom")
    for name, result in {**found.tables, **found.figures}.items():
        assert "simulated" in name and "simulated" in result.title
    rows = {(row["schedule"], len(row["tsl"])): row for row in found.tables["table2_simulated"].rows}
    for count in (2, 3):
        assert rows["modified-crlb", count]["mnae_nls"] < rows["log", count]["mnae_nls"]
    assert np.all([[row["r2_nls"] > 0.999, row["r2_ann"] > 0.999] for row in rows.values()])
