"""The compiled fit of a block of voxels: estimates, standard errors and status."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from spinplan.base.engine import STATIC, Array, compiled, stored
from spinplan.core.information import is_identified, own_information
from spinplan.core.status import Status
from spinplan.fitting.kernel.equations import Chunk, Equations
from spinplan.fitting.kernel.rates import widened, without_phase_bias
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Rows
from spinplan.noise import Numbers, over_samples
from spinplan.numerics.cholesky import Vector, dot, invert
from spinplan.numerics.trust_region import RIDGE, Patience, Solution

#: A fit has found a signal where it lowers −2 log likelihood by this much: five standard deviations.
DETECTED = 25.0
#: Two minima are equally good if −2 log likelihood differs by less than this, which is two standard deviations. A
#: voxel is ambiguous if they put a target so many standard errors apart, where neither's interval meets the other's.
EQUALLY_GOOD, FAR_APART = 4.0, 4.0
#: The most starts that a voxel gets.
STARTS = 6
#: A sum of squares that noise exceeds with this probability is not noise.
_NOT_NOISE = 1e-6
#: With this standard error, the interval of a share spans all from 0 to 1.
_SHARE_UNKNOWN = 0.25
#: A phase turns only if what lies across it is this many times the misfit along it, and this share of the energy.
_TURNING_RATIO, _TURNING_SHARE = 5, 0.01


class Effort(NamedTuple):
    """How long a pass works on each chunk, and from how many starts. If `thorough`, every voxel gets them all."""

    patience: Patience
    starts: int
    thorough: bool


class Outcome(NamedTuple):
    """What a method found.

    Attributes:
        at_edge: The voxel ended on the edge of the allowed range.
        out_of_range: It is lost for that.
        rival: Where there may be several minima: another that is as good, or else the solution's own point.
    """

    solution: Solution
    at_edge: Array
    out_of_range: Array
    rival: Vector | None = None


class Method(Protocol):
    """A way from data to parameter values, inside compiled code."""

    #: The status of a voxel that is out of range.
    edge: ClassVar[Status]

    @property
    def restarts(self) -> bool:
        """Whether more starts can change the result."""

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> Outcome:
        """Fit each voxel of the chunk."""


class Estimates(NamedTuple):
    """Results with voxels last. A voxel that failed still holds the values at which it stopped.

    Attributes:
        values, sd: One row for each of the problem's `estimated` quantities.
        misfit: How far the data lies from the curve beyond noise, as an RMS in units of sigma.
        at_edge: The voxel ended on a bound.
        unfinished: More steps or starts may improve it.
    """

    values: Numbers
    sd: Numbers
    misfit: Numbers
    status: Numbers
    at_edge: Numbers
    unfinished: Numbers

    @classmethod
    def blank(cls, xp: ModuleType, rows: int, voxels: tuple[int, ...]) -> Estimates:
        """Zeros, as NumPy or JAX arrays."""
        numbers = [xp.zeros((rows, *voxels), "float32") for _ in range(2)]
        return cls(*numbers, *(xp.zeros(voxels, dtype) for dtype in ("float32", "uint8", "bool", "bool")))

    def take(self, which: np.ndarray | slice) -> Estimates:
        """Those of some voxels."""
        return Estimates(*(part[..., which] for part in self))

    def put(self, which: np.ndarray | slice, found: Estimates) -> None:
        """Fill in those of some voxels."""
        for whole, part in zip(self, found, strict=True):
            for row, values in zip(np.atleast_2d(whole), np.atleast_2d(part), strict=True):
                row[which] = values  # A row at a time is three times as fast.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Checks:
    """The thresholds that turn a solution into error bars and a status.

    Attributes:
        targets: For each estimated quantity, whether it must be identifiable.
        scales: A quantity whose standard error exceeds both its value and this is not identifiable.
        freedom: The degrees of freedom, by the number of samples that are left out; NaN for none.
        most_misfit: The largest sum of squares that noise explains, likewise.
        per_misfit: Turns a larger sum into the voxel's own variance, widened for its few degrees of freedom.
        most_across: The largest sum of squares that noise explains across the phase of complex data.
    """

    targets: tuple[bool, ...] = field(metadata=STATIC)
    scales: np.ndarray
    freedom: np.ndarray
    most_misfit: np.ndarray
    per_misfit: np.ndarray
    most_across: float

    @classmethod
    def of(cls, problem: FitProblem) -> Checks:
        """The thresholds for a problem."""
        samples = problem.scan.channels * problem.scan.count
        left = problem.freedom - np.arange(samples + 1)
        freedom = np.maximum(left, 1)
        widening = stdtrit(np.maximum(freedom, 2), 0.975) / ndtri(0.975)
        return cls(
            targets=tuple(name in problem.targets for name in problem.estimated),
            scales=np.array([_scale(problem, name) for name in problem.estimated]),
            freedom=np.where(left > 0, left, np.nan),
            most_misfit=chdtri(freedom, _NOT_NOISE),
            per_misfit=widening**2 / freedom,
            most_across=chdtri(samples, _NOT_NOISE),
        )


def _scale(problem: FitProblem, name: str) -> float:
    """Zero is a proper value for some parameters, so their errors are judged against the typical size too."""
    parameter = problem.model.parameters.get(name)
    if parameter is None or parameter.bounds[0] > 0:
        return 0.0
    if name in problem.rates and parameter.channel:  # A weak further channel must not cost the voxel its other maps.
        return np.inf
    return max(abs(parameter.centre), _SHARE_UNKNOWN * problem.is_share(name)) or np.inf


class _Estimate(NamedTuple):
    """One quantity. Its variance and own information are along a coordinate, which `stretch` turns into its unit."""

    value: Array
    variance: Array
    information: Array
    stretch: Numbers


def _estimates(equations: Equations, chunk: Chunk, solution: Solution) -> list[_Estimate]:
    point, matrix = solution.point, solution.quadratic.matrix
    values, inverse = equations.values(point), invert(matrix, len(point), RIDGE)
    diagonal = [matrix[i][i] for i in range(len(point))]
    stretches = equations.stretches(values)
    estimates = [_Estimate(value, inverse[i][i], diagonal[i], stretches[i]) for i, value in enumerate(values)]
    for value, slopes in equations.derived(point, chunk):
        variance = dot([dot(column, slopes) for column in inverse], slopes)
        estimates.append(_Estimate(value, variance, own_information(slopes, diagonal), 1))
    return estimates


def _fit_chunk(equations: Equations, method: Method, checks: Checks, effort: Effort, chunk: Chunk) -> Estimates:
    solution, at_edge, out_of_range, rival = method.solve(equations, chunk, effort)
    quadratic, converged, lost = solution.quadratic, solution.converged, chunk.lost
    # Misfit does not widen the error bars, which are the precision. But a signal must stand out of it to count.
    excess = jnp.where(quadratic.misfit > checks.most_misfit[lost], quadratic.misfit * checks.per_misfit[lost], 1)

    estimates = _estimates(equations, chunk, solution)
    errors = [jnp.sqrt(each.variance) * each.stretch for each in estimates]
    errors = list(widened(equations.scaled, equations.noise, [each.value for each in estimates], errors))
    identified, ambiguous = jnp.array(True), jnp.array(False)
    rivals = rival and [*equations.values(rival), *(each.value for each in equations.derived(rival, chunk))]
    for i in np.flatnonzero(checks.targets).tolist():
        identified &= is_identified(estimates[i].variance, estimates[i].information)
        identified &= errors[i] < jnp.maximum(abs(estimates[i].value), checks.scales[i])
        if rivals:
            ambiguous |= abs(rivals[i] - estimates[i].value) > FAR_APART * errors[i]

    energy = over_samples(chunk.data**2)
    explained = energy - quadratic.cost
    # What complex data holds across its fitted phase is noise, unless that phase turns and the fit is biased.
    across = quadratic.cost - quadratic.misfit if equations.noise.keeps_phase else jnp.zeros(())
    beyond_misfit = jnp.maximum(_TURNING_RATIO * quadratic.misfit, _TURNING_SHARE * energy)
    status = jnp.zeros(explained.shape, jnp.uint8)
    for failed, code in [  # the last that applies is reported
        (ambiguous, Status.AMBIGUOUS),
        (~converged, Status.NOT_CONVERGED),
        (~identified, Status.NOT_IDENTIFIABLE),
        (explained < DETECTED * excess, Status.POOR_FIT),
        (out_of_range, method.edge),
        (across > jnp.maximum(checks.most_across, beyond_misfit), Status.INCONSISTENT_PHASE),
        (explained < DETECTED, Status.NO_SIGNAL),
        (~jnp.isfinite(quadratic.cost), Status.NOT_CONVERGED),
    ]:
        status = jnp.where(failed, np.uint8(code), status)
    found = [each.value for each in estimates]
    if equations.rate_removal is not None:
        found, errors = without_phase_bias(equations.scaled, equations.rate_removal, found, errors)
    misfit = jnp.sqrt(jnp.maximum(quadratic.misfit / checks.freedom[lost] - 1, 0))
    values, sd, misfit = (each.astype(jnp.float32) for each in (jnp.stack(found), jnp.stack(errors), misfit))
    return Estimates(values, sd, misfit, status, at_edge, ~converged)


def _fit_block(
    equations: Equations, method: Method, checks: Checks, effort: Effort, rows: Rows, chunks: Array
) -> Estimates:
    """Fit the first `chunks` of `rows`, whose first two axes are chunks and voxels, one after another."""

    def one(index: Array, results: Estimates) -> Estimates:
        chunk = equations.chunk(jax.tree.map(lambda part: part[index], rows))
        found = stored(_fit_chunk(equations, method, checks, effort, chunk))
        return jax.tree.map(lambda block, part: block.at[..., index, :].set(part), results, found)

    blank = Estimates.blank(jnp, len(checks.targets), rows.data.shape[:2])
    results = jax.lax.fori_loop(0, chunks, one, blank)
    return jax.tree.map(lambda block: block.reshape(*block.shape[:-2], -1), results)


fit_block = compiled(_fit_block, one_core=True)
