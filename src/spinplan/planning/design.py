"""From a design problem to its plan."""

from spinplan.planning.evaluation import check_identified
from spinplan.planning.plan import Plan, Scored, plan_of
from spinplan.planning.problem import DesignProblem
from spinplan.planning.schedules import schedule_names, usual_scan
from spinplan.planning.search.strategies import SEARCHES, space_of


def solve_design(problem: DesignProblem) -> Plan:
    """Search for the best scan, and score it beside the usual schedules of its length."""
    found = SEARCHES[problem.search](space_of(problem))
    scored = Scored.of(problem, found.scan)
    check_identified(scored.evaluation)
    usual = {name: usual_scan(problem, name, found.scan.count, found.scan.settings) for name in schedule_names(problem)}
    alternatives = {name: Scored.of(problem, scan) for name, scan in usual.items()}
    return plan_of(problem, scored, found.lower_bound, found.agreement, alternatives)
