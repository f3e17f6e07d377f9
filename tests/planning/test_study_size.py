"""Sample sizes against statsmodels, and the least detectable change against the QIBA cartilage profile."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.power import TTestIndPower, TTestPower

import spinplan as sp
from spinplan.planning.study_size import subjects_needed

SCAN = sp.Scan("t1rho", tsl=[1, 47, 48])


@given(st.floats(0.05, 1.5), st.floats(0.6, 0.99), st.sampled_from([0.01, 0.05, 0.1]), st.sampled_from([1, 2]))
def test_sample_sizes_are_the_least_with_the_power(effect, power, level, groups):
    reached = (TTestPower if groups == 1 else TTestIndPower)().power
    subjects = subjects_needed(effect, power, level, groups)
    assert reached(effect, subjects, level) >= power
    assert subjects == 2 or reached(effect, subjects - 1, level) < power


def test_a_study_through_the_command(command):
    options = "--region-voxels 100 --repeatability 4% --between-subjects 10% --change 5% --power 90%"
    summary = command("evaluate t1rho --set tsl=1,47,48", options)
    study, within = summary["study"]["T1rho"], math.hypot(summary["relative_sd"]["T1rho"] / 10, 0.04)
    assert study["within_subject"] == pytest.approx(within)
    paired = TTestPower().solve_power(0.05 / (within * 2**0.5), alpha=0.05, power=0.9)
    groups = TTestIndPower().solve_power(0.05 / math.hypot(within, 0.1), alpha=0.05, power=0.9)
    assert (study["paired_subjects"], study["subjects_per_group"]) == (math.ceil(paired), math.ceil(groups))
    assert "subjects in each of two groups" in command.printed("evaluate t1rho --set tsl=1,47,48", options)


def test_5_percent_within_a_subject_detects_14():
    study = sp.evaluate(SCAN, region_voxels=1e9, repeatability=0.05).study["T1rho"]
    assert round(study.least_detectable_change, 2) == 0.14
    assert study.paired_subjects is None


def test_a_huge_change_needs_two_subjects():
    assert sp.evaluate(SCAN, region_voxels=1e6, change=0.5).study["T1rho"].paired_subjects == 2


@pytest.mark.parametrize(
    "options", [{"repeatability": 4}, {"change": 0}, {"change": 1e-9}, {"power": 80}, {"region_voxels": 0}]
)
def test_impossible_studies_name_the_option(options):
    with pytest.raises(sp.InputError, match=next(iter(options))):
        sp.evaluate(SCAN, **options)
