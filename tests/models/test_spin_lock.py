"""The spin-lock models against BMCTool 1.0.3, whose results are in the fixture."""

import json
from pathlib import Path

import numpy as np
import pytest

import spinplan as sp

BMCTOOL = json.loads((Path(__file__).parents[1] / "fixtures/spin_lock_bmctool.json").read_text())


@pytest.mark.parametrize("preparation", ["plain", "composite", "witschey", "balanced"])
def test_each_preparation_leaves_what_bmctool_finds(preparation):
    expected = BMCTOOL[preparation]
    b0, b1 = np.transpose(expected["b0_hz_b1"])
    scan = sp.Scan("t1rho-bloch", tsl=expected["tsl_ms"], fsl=500, preparation=preparation)
    found = sp.simulate(scan, {"T1rho": 45, "B0": b0, "B1": b1})
    np.testing.assert_allclose(found, expected["mz"], atol=0.01)


def test_a_preparation_is_named_or_refused():
    assert sp.Scan("t1rho-bloch", tsl=[1, 40], preparation="balanced").listed()["preparation"] == "balanced"
    for wrong in ("adiabatic", 1.5, 9):
        with pytest.raises(sp.InputError, match="plain, refocused"):
            sp.Scan("t1rho-bloch", tsl=[1, 40], preparation=wrong)


def test_dispersion_recovers_bmctools_curve():
    frequencies, rates, _ = np.transpose(BMCTOOL["dispersion"])
    tsl = np.repeat([1, 25, 50], len(rates))
    scan = sp.Scan("t1rho-dispersion", tsl=tsl, fsl=np.tile(frequencies, 3))
    maps = sp.fit(scan, np.exp(-tsl * np.tile(rates, 3) / 1000)[None], noise=sp.noise.Gaussian(sigma=1e-4))
    np.testing.assert_allclose(maps["R0"] + maps["Rex"] / (1 + (frequencies / maps["Fc"]) ** 2), rates, rtol=0.001)


@pytest.mark.long
def test_the_dispersion_design_beats_a_grid_of_three_by_four():
    plan = sp.design("t1rho-dispersion")
    grids = (
        (np.linspace(1, 55, 3), np.linspace(100, 1000, 4)),
        (np.linspace(1, 55, 3), np.geomspace(100, 1000, 4)),
        (np.linspace(1, 55, 4), np.linspace(100, 1000, 3)),
    )
    for times, frequencies in grids:
        tsl, fsl = map(np.ravel, np.meshgrid(times, frequencies))
        assert plan.cost < 0.75 * plan.rescored(plan.scan.replace(tsl=tsl, fsl=fsl)).cost


def test_t1rho_and_t2_share_their_first_image():
    scan = sp.Scan("t1rho-t2", tsl=[0, 40, 0], te=[0, 0, 30], overhead=1.5)
    expected = np.exp([-1.5 / 30, -1 - 1.5 / 30, -1])
    np.testing.assert_allclose(sp.simulate(scan, {"T1rho": 40, "T2": 30}), expected)
    tsl, te = sp.design("t1rho-t2", count=3).scan.listed().values()
    assert sorted(zip(np.sign(tsl), np.sign(te), strict=True)) == [(0, 0), (0, 1), (1, 0)]
