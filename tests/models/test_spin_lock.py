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
