"""The compiled fit of a block of voxels: estimates, standard errors and status."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from spinplan.base.engine import STATIC, Array, compiled
from spinplan.core.information import is_identified
from spinplan.core.status import Status
from spinplan.declaration.model import Values
from spinplan.fitting.kernel.equations import Chunk, Equations
from spinplan.fitting.problem import FitProblem
from spinplan.noise import over_samples
from spinplan.numerics.cholesky import invert
from spinplan.numerics.trust_region import RIDGE, Patience, Solution

#: A fit has found a signal where it lowers −2 log likelihood by this much: five standard deviations.
DETECTED = 25.0


#: The most starts that a voxel gets.
STARTS = 6


class Effort(NamedTuple):
    """How long a pass works on each chunk, and from how many starts. If `thorough`, every voxel gets them all."""

    patience: Patience
    starts: int
    thorough: bool


class Method(Protocol):
    """A way from data to parameter values, inside compiled code."""

    #: The status of a voxel that ends at the edge of the allowed range.
    edge: ClassVar[Status]

    @property
    def restarts(self) -> bool:
        """Whether more starts can change the result."""

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> tuple[Solution, Array]:
        """The solution, and which voxels are at the edge."""


class Estimates(NamedTuple):
    """Results with voxels last. A voxel that failed still holds the values at which it stopped."""

    values: Any
    sd: Any
    status: Any
    at_edge: Any
    unfinished: Any

    @classmethod
    def blank(cls, xp: ModuleType, parameters: int, voxels: tuple[int, ...]) -> "Estimates":
        """Zeros, as NumPy or JAX arrays."""
        numbers = [xp.zeros((parameters, *voxels), "float32") for _ in range(2)]
        return cls(*numbers, *(xp.zeros(voxels, dtype) for dtype in ("uint8", "bool", "bool")))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Checks:
    """The thresholds that turn a solution into error bars and a status.

    Attributes:
        targets: For each free parameter, whether it must be identifiable.
        scales: A parameter whose standard error exceeds both its value and this is not identifiable.
        most_misfit: Noise of the stated sigma exceeds this sum of squares in one voxel in a million.
        most_across: The same, for the part of complex data that lies across its phase.
        per_misfit: Turns a larger sum into the voxel's own variance, widened for its few degrees of freedom.
    """

    targets: tuple[bool, ...] = field(metadata=STATIC)
    scales: np.ndarray
    most_misfit: float
    most_across: float
    per_misfit: float

    @classmethod
    def of(cls, problem: FitProblem) -> "Checks":
        """The thresholds for a problem."""
        parameters, freedom = problem.model.parameters, max(problem.freedom, 1)
        # Zero is a proper value for some parameters, so their errors are judged against the typical size too.
        scales = [
            0.0 if parameters[name].bounds[0] > 0 else abs(parameters[name].centre) or np.inf for name in problem.free
        ]
        widening = stdtrit(max(freedom, 2), 0.975) / ndtri(0.975)
        targets = tuple(name in problem.targets for name in problem.free)
        most_misfit, most_across = chdtri([freedom, problem.scan.channels * problem.scan.count], 1e-6)
        return cls(targets, np.array(scales), most_misfit, most_across, widening**2 / freedom)


def _fit_chunk(equations: Equations, method: Method, checks: Checks, effort: Effort, chunk: Chunk) -> Estimates:
    (point, quadratic, converged), at_edge = method.solve(equations, chunk, effort)
    values, inverse = equations.values(point), invert(quadratic.matrix, len(point), RIDGE)
    excess = jnp.where(quadratic.misfit > checks.most_misfit, quadratic.misfit * checks.per_misfit, 1)
    sd, identified = [], jnp.array(True)
    for i, value in enumerate(values):
        sd.append(jnp.sqrt(inverse[i][i] * excess) * (value if equations.logarithmic[i] else 1))
        if checks.targets[i]:
            identified &= is_identified(inverse[i][i], quadratic.matrix[i][i])
            # Scatter far beyond sigma may be noise alone that happens to look like a signal, so ask more of it.
            identified &= sd[i] * jnp.where(excess > 400, 3, 1) < jnp.maximum(abs(value), checks.scales[i])
    energy = over_samples(chunk.data**2)
    explained = energy - quadratic.cost
    # What complex data holds across its fitted phase is noise, unless that phase turns and the fit is biased.
    across = quadratic.cost - quadratic.misfit if len(chunk.data) == 2 else jnp.zeros(())
    turning = across > jnp.maximum(checks.most_across, jnp.maximum(5 * quadratic.misfit, 0.01 * energy))
    status = jnp.zeros(explained.shape, jnp.uint8)
    for failed, code in [  # the last that applies is reported
        (~converged, Status.NOT_CONVERGED),
        (~identified, Status.NOT_IDENTIFIABLE),
        (explained < DETECTED * excess, Status.NO_SIGNAL),
        (at_edge, method.edge),
        (turning, Status.INCONSISTENT_PHASE),
        (explained < DETECTED, Status.NO_SIGNAL),
        (~jnp.isfinite(quadratic.cost), Status.NOT_CONVERGED),
    ]:
        status = jnp.where(failed, np.uint8(code), status)
    return Estimates(
        jnp.stack(values).astype(jnp.float32), jnp.stack(sd).astype(jnp.float32), status, at_edge, ~converged
    )


def _fit_block(
    equations: Equations, method: Method, checks: Checks, effort: Effort, rows: Array, maps: Values, chunks: Array
) -> Estimates:
    """Fit the first `chunks` of `rows` (chunks, voxels, channels, measurements, parts), one after another."""

    def one(index: Array, results: Estimates) -> Estimates:
        chunk = equations.chunk(rows[index], {name: values[index] for name, values in maps.items()})
        found = _fit_chunk(equations, method, checks, effort, chunk)
        return jax.tree.map(lambda block, part: block.at[..., index, :].set(part), results, found)

    results = jax.lax.fori_loop(0, chunks, one, Estimates.blank(jnp, len(equations.free), rows.shape[:2]))
    return jax.tree.map(lambda block: block.reshape(*block.shape[:-2], -1), results)


fit_block = compiled(_fit_block)
