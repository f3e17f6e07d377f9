"""For every built-in model, an evaluation agrees with `simulate` followed by `fit`."""

import numpy as np
import pytest

import spinplan as sp
from spinplan.core.simulation import with_derived
from spinplan.noise import Gaussian

pytestmark = pytest.mark.long

VOXELS = 3000


def scan_of(name):
    model = sp.MODELS[name]
    if model.channels:
        return sp.standard_scan(name, "constant", count=16)
    if "usual" in model.schedules:
        return sp.standard_scan(name, "usual")
    return sp.standard_scan(name, "log", count=8 if len(model.parameters) < 7 else 16)


@pytest.mark.parametrize("name", list(sp.MODELS))
def test_bias_and_error_are_those_of_fit(name):
    scan = scan_of(name)
    # Whatever the fit holds is 4% lower in the tissue.
    tissue = {key: each.centre * (1 if each.default is None else 0.96) for key, each in scan.model.parameters.items()}
    noise = Gaussian(sigma=abs(sp.simulate(scan, tissue)).max() / 1000)
    estimator = "two-step" if scan.model.shares_input else "nls"
    result = sp.evaluate(scan, prior=tissue, noise=noise, estimator=estimator, trials=VOXELS)
    data = sp.simulate(scan, {key: np.full(VOXELS, value) for key, value in tissue.items()}, noise=noise, seed=7)
    maps = sp.fit(scan, data, noise=noise, as_named=True)

    truth = with_derived(scan.model, {key: np.array([value]) for key, value in tissue.items()})
    for target in result.assumptions.roles.targets:
        errors = maps[target].astype(float) - truth[target]
        # Four standard errors of the difference between two runs. The bound also covers that of a first step.
        chance = 4 * np.sqrt(2 / VOXELS) * max(errors.std(), result.sd[target])
        for figures in (result.error, result.predicted or result.error):
            assert figures[target].bias == pytest.approx(errors.mean(), abs=chance)
            assert figures[target].rmse == pytest.approx(np.sqrt(np.mean(errors**2)), abs=chance)
