"""What every model must do, with no code of its own outside its declaration."""

from functools import cache

import nibabel
import numpy as np
import pytest

import spinplan as sp
from spinplan.base.engine import compiled
from spinplan.core.information import sensitivities
from spinplan.core.tabulation import TOLERANCE
from spinplan.noise import Gaussian

pytestmark = [pytest.mark.long, pytest.mark.parametrize("name", list(sp.MODELS))]

#: So many scans of the phantom have 17,000 voxels of tissue, which measure a coverage to about 0.2%.
SCANS = 4


@cache
def scan_of(name):
    model = sp.MODELS[name]
    if "usual" in model.schedules or model.channels:
        return sp.standard_scan(name, "constant" if model.channels else "usual")
    return sp.standard_scan(name, "log", count=8 if len(model.parameters) < 7 else 16)


def typical(scan):
    return {name: parameter.centre for name, parameter in scan.model.parameters.items()}


def known_input(scan):
    shared = scan.model.input and not scan.model.input.measured
    return {name: typical(scan)[name] for name in scan.model.input_parameters} if shared else {}


def test_derivatives_match_finite_differences(name):
    scan = scan_of(name)
    values = typical(scan)
    free = [name for name, value in values.items() if value]
    slopes = compiled(lambda v: sensitivities(scan.model, free, v, scan.arrays, Gaussian(), np.ones(scan.channels))[0])
    for column, parameter in zip(slopes(values).T, free, strict=True):
        signals = sp.simulate(scan, {parameter: values[parameter] * np.array([1 - 1e-6, 1 + 1e-6])})
        difference = np.ravel(signals[1] - signals[0]) / (2e-6 * values[parameter])
        # Where the signal is at a peak, as in B1 = 1, the slope is 0 and the difference holds only rounding error.
        rounding = np.finfo(float).eps * abs(signals).max() / abs(1e-6 * values[parameter])
        np.testing.assert_allclose(column, difference, atol=1e-6 * abs(difference).max() + rounding)


def test_exact_data_gives_the_truth(name):
    scan = scan_of(name)
    targets = sp.evaluate(scan).assumptions.roles.targets
    derived = scan.model.derived
    varied = [name for target in targets for name in (derived[target].arguments if target in derived else [target])]
    truth = {name: typical(scan)[name] * np.linspace(0.7, 1.2, 9) for name in varied}
    maps = sp.fit(scan, sp.simulate(scan, truth), known=known_input(scan), noise=Gaussian(sigma=1e-4))
    for target in targets:
        expected = scan.model.derive(target, truth)
        np.testing.assert_allclose(maps[target], expected, rtol=TOLERANCE if scan.model.tabulate else 2e-6)


def test_the_fitter_reaches_the_bound(name):
    scan = scan_of(name)
    noise = Gaussian(sigma=sp.simulate(scan, {}).max() / 2000)
    role = "known" if known_input(scan) else None
    result = sp.evaluate(scan, prior=typical(scan), noise=noise, input=role, estimator="nls", trials=4000)
    for target in result.assumptions.roles.targets:
        assert result.error[target].rmse == pytest.approx(result.sd[target], rel=0.04)


def test_design_simulate_and_fit_by_command(name, command):
    plan = command("design", name, "-o plan")
    assert all(plan["cost"] <= other["cost"] for other in plan["alternatives"].values() if other["cost"])
    covered = {}
    for seed in range(SCANS):
        command(f"simulate plan/plan.json --seed {seed} -o phantom")
        summary = command("fit plan/plan.json phantom -o maps", "--no-report" if seed else "")
        tissue = nibabel.load("phantom/truth/labels.nii.gz").get_fdata() > 0
        status = nibabel.load("maps/status.nii.gz").get_fdata()
        assert (status[tissue] == 0).mean() > 0.99
        assert (status[~tissue] == 0).mean() < 1e-3
        for target in summary["targets"]:
            found, sd, truth = (
                nibabel.load(f"{path}.nii.gz").get_fdata()
                for path in (f"maps/{target}", f"maps/{target}_sd", f"phantom/truth/{target}")
            )
            covered.setdefault(target, []).extend((abs(found - truth) < 1.96 * sd)[tissue & (status == 0)])
    assert {target: np.mean(each) for target, each in covered.items()} == pytest.approx(
        dict.fromkeys(covered, 0.95), abs=0.01
    )
