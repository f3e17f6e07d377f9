"""From a design problem to its plan."""

from dataclasses import replace

from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.planning.evaluation import check_identified
from spinplan.planning.plan import MATCHED, UNREVEALING, Plan, Scored, plan_of
from spinplan.planning.problem import DesignProblem
from spinplan.planning.schedules import usual_scans
from spinplan.planning.search.candidate_grid import CandidateGrid, separation
from spinplan.planning.search.strategies import SEARCHES, Space, space_of


def solve_design(problem: DesignProblem) -> Plan:
    """Search for the best scan, and score it beside the usual schedules of its length."""
    space = space_of(problem)
    found = SEARCHES[problem.search](space)
    scored = Scored.of(problem, found.scan)
    check_identified(scored.evaluation)
    others = usual_scans(problem, found.scan.count, found.scan.settings)
    if problem.assumptions.match is not None:
        others[MATCHED] = problem.assumptions.match
    if problem.reveal_misfit:
        others[UNREVEALING] = _unrevealing(space, found.scan)
    alternatives = {name: Scored.of(problem, scan) for name, scan in others.items()}
    return plan_of(problem, scored, found.lower_bound, found.agreement, alternatives)


def _unrevealing(space: Space, revealing: Scan) -> Scan:
    """The best scan that need not reveal a misfit, once it is clear that the design does."""
    assert isinstance(space, CandidateGrid)
    problem = space.problem
    if not space.reveals_misfit(revealing):
        wanted = problem.settings_to_reveal
        raise InputError(
            f"To reveal a misfit, {problem.model.name} needs {wanted} measurements that lie {separation(wanted):.0%} "
            "of the range apart or more. The count, the budget or the allowed values leave no room for them."
        )
    free = replace(problem, reveal_misfit=False)
    return SEARCHES[problem.search](space.for_problem(free)).scan
