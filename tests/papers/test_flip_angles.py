import numpy as np
import pytest
from scipy.stats import qmc

import spinplan as sp
from spinplan.papers.flip_angles.experiment import FISHER, paper_scans
from spinplan.papers.reproducing import PAPERS
from spinplan.planning.evaluation import bound_at

# Pyruvate and lactate angles in the schedules that the authors stored (github.com/maidens/TMI-2015).
# One row serves both metabolites, and one angle all frames.
STORED = {
    "constant": [
        "15",
    ],
    "rf-compensated": [
        "10.52 10.70 10.89 11.10 11.31 11.54 11.78 12.04 12.31 12.60 12.92 13.26 13.63 14.04 14.48 14.96 15.50 "
        "16.10 16.78 17.55 18.43 19.47 20.70 22.21 24.09 26.57 30.00 35.26 45.00 90.00",
    ],
    "t1-effective": [
        "0.17 0.20 0.24 0.29 0.35 0.42 0.50 0.60 0.72 0.86 1.03 1.24 1.48 1.77 2.12 2.54 3.05 3.65 4.38 5.26 6.33 "
        "7.64 9.24 11.23 13.75 17.03 21.52 28.17 39.87 90.00",
        "13.70 13.83 13.96 14.10 14.26 14.42 14.60 14.79 15.00 15.23 15.48 15.75 16.05 16.37 16.74 17.14 17.60 "
        "18.12 18.71 19.38 20.17 21.11 22.23 23.62 25.38 27.72 31.00 36.08 45.57 90.00",
    ],
    "max-snr": [
        "25.25 25.25 25.25 25.26 25.27 25.29 25.31 25.34 25.37 25.40 25.45 25.51 25.57 25.66 25.77 25.90 26.06 "
        "26.26 26.52 26.84 27.25 27.78 28.46 29.37 30.62 32.38 35.01 39.34 47.86 89.72",
        "25.25 25.25 25.25 25.26 25.27 25.29 25.31 25.34 25.37 25.40 25.45 25.51 25.57 25.66 25.77 25.90 26.06 "
        "26.26 26.52 26.84 27.25 27.78 28.46 29.37 30.62 32.38 35.01 39.33 47.86 89.92",
    ],
}


def rows(part, table, data=None):
    found = PAPERS["flip-angles"].reproduce([part], data).parts[part]
    return {row["schedule"]: row for row in found.tables[table].rows}


@pytest.mark.parametrize("name", STORED)
def test_standard_schedules_are_the_authors(name):
    stored = np.array([np.array(row.split(), float) for row in STORED[name]])
    assert abs(paper_scans()[name].settings["flip"] - stored).max() <= 0.3


@pytest.mark.long
def test_bounds_of_the_five_schedules_and_a_design_that_beats_them():
    found = rows("schedules", "schedules")
    # From an independent implementation, with the input unknown and known.
    expected = {
        FISHER: (0.0014443, 0.00139),
        "constant": (0.0032805, 0.0020325),
        "rf-compensated": (0.0028227, 0.0020046),
        "t1-effective": (0.015514, 0.0114157),
        "max-snr": (0.0039745, 0.0018926),
    }
    for name, bounds in expected.items():
        assert (found[name]["sd_input_free"], found[name]["sd_input_known"]) == pytest.approx(bounds, rel=0.002)
    assert found["spinplan"]["objective"] <= -13.018 < found[FISHER]["objective"]


@pytest.mark.long
def test_fisher_designs_have_the_lowest_error_at_the_noise_of_table1():
    found = rows("estimates", "kPL_error")
    designs = [found.pop(FISHER), found.pop("spinplan")]
    # The trials are enough to tell: the 95% intervals of both designs lie wholly below that of every rival.
    assert all(row["low"] < row["rmse"] < row["high"] for row in [*designs, *found.values()])
    assert max(row["high"] for row in designs) < min(row["low"] for row in found.values())


@pytest.mark.long
def test_gains_at_the_lowest_noise_are_those_of_the_bounds():
    found = rows("table2", "table2")
    for name, predicted in {"t1-effective": 0.88, "rf-compensated": 0.31, "constant": 0.32, "max-snr": 0.27}.items():
        row = found[name]
        assert row["lowest_noise_gain"] == pytest.approx(predicted, abs=0.05)
        assert row["lowest_noise_gain"] == pytest.approx(row["lowest_noise_bound"], abs=0.05)
        assert 0 < row["low"] < row["gain"] < row["high"]


@pytest.mark.long
def test_robust_design_beats_the_authors_on_fresh_points():
    prior = {"kPL": (0.03, 0.11), "t0": (0, 8), "B1": (0.8, 1.2)}
    plan = sp.design("pyruvate", prior=prior, measured="B1")
    points = qmc.scale(qmc.Sobol(3, rng=1).random(1024), *np.transpose(list(prior.values())))
    tissue = {name: np.full(len(points), value) for name, value in plan.assumptions.typical.items()}
    tissue |= dict(zip(prior, points.T, strict=True))
    ours, theirs = (
        bound_at(scan, plan.assumptions, tissue)["kPL"] / tissue["kPL"] for scan in (plan.scan, paper_scans()[FISHER])
    )
    print(f"mean {ours.mean():.3%} against {theirs.mean():.3%}; worst {ours.max():.3%} against {theirs.max():.3%}")
    assert ours.mean() <= 0.99 * theirs.mean()
    assert ours.max() <= 0.95 * theirs.max()


@pytest.mark.long
def test_mouse_gives_table3_and_the_rates_of_an_independent_fit(data_dir):
    found = rows("mouse", "table3", data_dir / "mouse-13c")
    for name, rate in {FISHER: 0.0237, "t1-effective": 0.0167, "rf-compensated": 0.0175}.items():
        row = found[name]
        for channel in ("pyruvate", "lactate"):
            assert round(row[f"variance_{channel}"], -2) == row[f"published_variance_{channel}"]
        assert row["kPL"] == pytest.approx(rate, rel=0.12)
