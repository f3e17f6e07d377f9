"""Tables in place of a costly model."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import spinplan as sp
from spinplan.core.simulation import predict
from spinplan.core.tabulation import TOLERANCE, tabulated_scan
from spinplan.numerics.splines import halfway_along

pytestmark = pytest.mark.long


def swinging(
    S0: Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)],
    T: Annotated[sp.Array, sp.Parameter("ms", bounds=(5, 500), typical=(20, 80))],
    speed: Annotated[sp.Array, sp.Parameter("1/ms", bounds=(0, 0.02), typical=(0.005, 0.015))],
    delay: Annotated[sp.Array, sp.Setting("ms")],
):
    return S0 * jnp.exp(-delay / T) * (2 + jnp.sin(speed * delay))


DELAYS = np.arange(5.0, 200, 25)
TABLED = sp.Scan(sp.model(swinging, tabulate=True), delay=DELAYS)


@given(st.lists(st.floats(-1, 1), min_size=5, max_size=20))
def test_the_spline_is_scipys(values):
    nodes = np.arange(len(values))
    expected = CubicSpline(nodes, values, bc_type="not-a-knot")(nodes[1:] - 0.5)
    np.testing.assert_allclose(halfway_along(np.array(values), 0), expected, atol=1e-10)


def test_the_table_keeps_its_tolerance_everywhere():
    table = tabulated_scan(TABLED, {"T": (5, 500), "speed": (0, 0.02)}, {})
    assert table.model is not TABLED.model
    rng = np.random.default_rng(0)
    tissue = {"S0": 1.0, "T": 5 * 100 ** rng.random(2000), "speed": rng.uniform(0, 0.02, 2000)}
    exact = predict(TABLED, tissue)
    assert abs(predict(table, tissue) - exact).max() < 2 * TOLERANCE * exact.max()  # one share from each axis


def test_a_function_that_no_table_follows_is_used_as_it_is():
    assert tabulated_scan(TABLED, {"T": (5, 500), "speed": (0, 50)}, {}) is TABLED


@pytest.mark.parametrize("known", [{}, {"speed": np.linspace(0.005, 0.015, 50)}])
def test_a_fit_from_the_table_is_that_from_the_function(known):
    noise = sp.noise.Gaussian(sigma=0.01)
    data = sp.simulate(TABLED, {"T": 60, "speed": np.linspace(0.005, 0.015, 50)}, noise=noise)
    tabled = sp.fit(TABLED, data, noise=noise, known=known)
    direct = sp.fit(sp.Scan(sp.model(swinging), delay=DELAYS), data, noise=noise, known=known)
    assert tabled.scan is TABLED
    np.testing.assert_allclose(tabled["T"], direct["T"], rtol=1e-3)
    np.testing.assert_allclose(tabled.sd["T"], direct.sd["T"], rtol=1e-2)
