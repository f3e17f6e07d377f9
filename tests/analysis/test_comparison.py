import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import spinplan as sp
from spinplan.analysis.scores import error_map, error_scores, region_table, regress, rms_cv
from spinplan.base.errors import InputError


def test_scores_equal_a_hand_calculation():
    scores = error_scores([33, 36, np.nan, 5, 5], [30, 40, 50, np.nan, 0])
    assert (scores.mnae, scores.nrmse, scores.rmse, scores.bias) == pytest.approx((0.1, 0.1, 12.5**0.5, -0.5))
    assert (scores.count, scores.failed) == (2, 1)


def test_a_map_that_failed_everywhere_has_no_score():
    scores = error_scores([np.nan, np.inf], 40)
    assert np.isnan(scores.mnae)
    assert (scores.count, scores.failed) == (0, 2)


def test_error_map_is_signed_and_relative():
    np.testing.assert_allclose(error_map([33, 36, 1, np.inf], [30, 40, 0, np.inf]), [0.1, -0.1, np.nan, np.nan])


def test_rms_cv_equals_a_hand_calculation():
    result = rms_cv([[9, 11, 18, 5, 1], [11, 9, 22, np.nan, 9]], labels=[1, 1, 2, 2, 0])
    assert (result.voxelwise, result.regionwise) == pytest.approx((2**0.5 / 10, 0.1))
    assert (result.count, result.failed) == (3, 1)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_region_table_agrees_with_scipy(seed, regions):
    rng = np.random.default_rng(seed)
    values, labels = rng.normal(size=(20, 20)), rng.integers(0, regions + 1, (20, 20))
    rows = region_table(values, labels)
    index = [row.label for row in rows]
    assert index == list(range(1, regions + 1))
    np.testing.assert_allclose([row.mean for row in rows], ndimage.mean(values, labels, index))
    np.testing.assert_allclose([row.median for row in rows], ndimage.median(values, labels, index))
    np.testing.assert_allclose([row.sd for row in rows], [stats.tstd(values[labels == each]) for each in index])


def test_region_table_counts_failed_voxels():
    first, second = region_table([1, 2, 3, np.nan, np.nan], [4, 4, 4, 4, 7], {4: "femoral"})
    assert (first.name, first.voxels, first.valid, first.quartiles) == ("femoral", 4, 3, (1.5, 2.5))
    assert (second.name, second.voxels, second.valid) == ("7", 1, 0)
    assert region_table([1.0], [0]) == []


def test_regression_agrees_with_scipy():
    line, expected = (
        regress([14, 24, 31, np.nan, 50], [2, 3, 4, 5, 6]),
        stats.linregress([2, 3, 4, 6], [14, 24, 31, 50]),
    )
    assert (line.slope, line.intercept, line.r2) == pytest.approx(
        (expected.slope, expected.intercept, expected.rvalue**2)
    )
    assert (line.count, line.failed) == (4, 1)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (error_scores, (np.ones((3, 1)), np.ones(3)), "shapes differ"),
        (error_scores, ([1j], [1]), "real maps"),
        (rms_cv, ([[1, 2]],), "two or more maps"),
        (region_table, ([1, 2], [1, 1.5]), "whole numbers"),
        (regress, ([1, 2], [3, 3]), "two or more concentrations"),
    ],
)
def test_bad_input_is_refused(function, arguments, cause):
    with pytest.raises(InputError, match=cause):
        function(*arguments)


def test_each_region_has_its_own_error_and_bias():
    reference = np.array([10.0, 10, 20, 20, 99])
    estimate = np.array([11.0, 13, 18, np.nan, 0])
    result = sp.compare({"fit": estimate}, reference=reference, labels=np.array([1, 1, 4, 4, 0]), names={4: "deep"})
    first, second = result.summary()["region_errors"]["fit"]
    assert [first[key] for key in ("bias", "mnae", "rmse")] == pytest.approx([2, 0.2, 5**0.5])
    assert [second[key] for key in ("name", "bias", "mnae", "failed")] == ["deep", -2, 0.1, 1]
