import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from spinplan.base.engine import compiled
from spinplan.numerics.cholesky import solve, total
from spinplan.numerics.trust_region import Limits, Patience, Quadratic, minimise


@compiled
def bounded_linear(matrix, target):
    def expand(point):
        residual = target - jnp.einsum("sjv,jv->sv", matrix, jnp.stack(point))
        cost, normal = (residual**2).sum(0), jnp.einsum("siv,sjv->ijv", matrix, matrix)
        descent = list(jnp.einsum("siv,sv->iv", matrix, residual))
        return Quadratic(cost, cost, descent, [list(row[: i + 1]) for i, row in enumerate(normal)])

    start = [jnp.zeros(target.shape[1])] * 3
    return minimise(expand, start, Limits([-0.3] * 3, [0.3] * 3, [0.2] * 3), Patience(200, 0.0), start[0] == 0)


@given(st.integers(0, 2**31))
def test_bounded_problems_match_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(6, 3, 8)), rng.normal(size=(6, 8))
    found = bounded_linear(matrix, target)
    exact = [lsq_linear(matrix[..., v], target[:, v], (-0.3, 0.3), method="bvls").x for v in range(8)]
    assert found.converged.all()
    np.testing.assert_allclose(np.transpose(found.point), exact, atol=2e-3)


def test_unrolled_solve_matches_numpy():
    rng = np.random.default_rng(0)
    root, vector = rng.normal(size=(20, 5, 9)), rng.normal(size=(20, 5))
    matrix = root @ root.mT
    found = compiled(lambda a, b: solve(a, list(b), 0.0))(matrix.transpose(1, 2, 0), vector.T)
    np.testing.assert_allclose(np.transpose(found), np.linalg.solve(matrix, vector[..., None])[..., 0], rtol=1e-9)


@given(st.integers(1, 200))
def test_total_adds_every_term(count):
    assert total(np.arange(count)) == count * (count - 1) // 2
