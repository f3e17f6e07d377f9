"""Two models compared in each voxel."""

import nibabel
import numpy as np
import pytest
from scipy.optimize import curve_fit

from spinplan import InputError
from spinplan.workflows.choosing import compare_models

TSL = np.array([1.0, 4, 8, 16, 30, 45, 70, 100])
MODELS, SIGMA = ["t1rho", "t1rho-biexp"], 0.004


def one_pool(t, size, time):
    return size * np.exp(-t / time)


def two_pools(t, size, share, long, short):
    return one_pool(t, size * share, long) + one_pool(t, size * (1 - share), short)


@pytest.fixture(scope="module")
def data():
    """Rows of one pool, of two, and of nothing."""
    curves = np.array([one_pool(TSL, 1, 40), two_pools(TSL, 1, 0.7, 50, 6), 0 * TSL])
    return curves[:, None] + np.random.default_rng(0).normal(0, SIGMA, (3, 400, len(TSL)))


@pytest.mark.long
def test_each_voxel_supports_its_own_model(data):
    found = compare_models(MODELS, data, settings={"tsl": TSL}, sigma=SIGMA)
    assert [np.mean(row == code) > 0.98 for row, code in zip(found.choice, [1, 2, 0], strict=True)] == [True] * 3
    squares = [
        np.sum((model(TSL, *curve_fit(model, TSL, data[1, 0], start)[0]) - data[1, 0]) ** 2)
        for model, start in [(one_pool, (1, 40)), (two_pools, (1, 0.7, 50, 6))]
    ]
    assert found.evidence[1, 0] == pytest.approx((squares[0] - squares[1]) / SIGMA**2, rel=1e-3)


def test_the_command_in_either_order_and_with_no_sigma(data, command):
    np.save("data.npy", data)
    np.save("labels.npy", np.array([[1], [2], [0]]) * np.ones(400, int))
    summary = command(
        "compare t1rho-biexp t1rho data.npy --labels labels.npy -o out --set", "tsl=1,4,8,16,30,45,70,100"
    )
    assert summary["regions"][0]["voxels"]["t1rho"] > 385
    assert summary["regions"][1]["voxels"]["t1rho-biexp"] > 395
    assert np.median(nibabel.load("out/choice.nii.gz").get_fdata()[1]) == 1


@pytest.mark.parametrize(
    ("models", "message"), [(["t1rho"], "two models"), (["t2", "t2"], "different"), (["t2", "pyruvate"], "input")]
)
def test_models_that_cannot_be_compared_are_refused(data, models, message):
    with pytest.raises(InputError, match=message):
        compare_models(models, data)
