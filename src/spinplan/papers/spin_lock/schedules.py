"""Table 1: the errors of the paper's schedules, and spinplan's designs for the same criteria."""

from collections.abc import Sequence
from itertools import product

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import schedule
from spinplan.papers.spin_lock.experiment import (
    BOUNDS,
    ESTIMATORS,
    HIGH_SNR,
    LOW_SNR,
    NETWORK_BIAS,
    PRIOR,
    PUBLISHED,
    SCHEDULE_COLUMNS,
    TRIALS,
    error_of,
    noise_at,
    paper_times,
    score_columns,
    with_published,
)
from spinplan.papers.study import Findings, FindingsTable, Row, column

#: The numbers of spin-lock times in Table 1.
COUNTS = (2, 3, 4, 5)
_SCORES = ("mnae", "nrmse")


def table1() -> Findings:
    """Both fitters on each of the 32 schedules, at both SNRs."""
    tables = {}
    for snr, source in ((LOW_SNR, "published values in brackets"), (HIGH_SNR, "no published values")):
        published_rows = PUBLISHED["table1"]
        rows = [_errors(paper, snr) for paper in track(published_rows, f"Table 1 at SNR {snr}", len(published_rows))]
        title = f"Table 1 at the paper's SNR {snr} (snr {noise_at(snr).snr:.4g}), {TRIALS:,} trials; {source}"
        tables[f"table1_snr{snr}"] = FindingsTable(title, rows, SCHEDULE_COLUMNS | score_columns(*_SCORES))
    remark = (
        f"The paper's text gives errors for SNR {LOW_SNR} only. Those for SNR {HIGH_SNR} are in a supplement that "
        f"spinplan does not hold, so that table scores the schedules of SNR {LOW_SNR}."
    )
    return Findings(tables, remarks=[remark, NETWORK_BIAS])


def designs() -> Findings:
    """The designs by the two bounds, and those matched to least squares."""
    names = ("crlb", "modified-crlb", "msf-mse/nls", "msf-mnae/nls")
    return Findings({f"designs_snr{snr}": _designs(names, snr) for snr in (LOW_SNR, HIGH_SNR)})


def network_designs() -> Findings:
    """The designs matched to the network, which train one for every schedule that they try."""
    return Findings({"network_designs": _designs(("msf-mse/ann", "msf-mnae/ann"), LOW_SNR)})


def design_beside_paper(name: str, count: int, snr: float) -> Row:
    """A design for a criterion of Table 1, such as "msf-mse/nls", and its error beside that of the paper's schedule.

    Both are scored by the criterion's own fitter and its own kind of error, on noise that the search never saw.
    """
    criterion, _, matched = name.partition("/")
    plan = sp.design(
        "t1rho",
        count=count,
        vary={"tsl": sp.Grid(1, 55, 1)},
        prior=PRIOR,
        noise=noise_at(snr),
        criterion=criterion,
        estimator=matched or None,
        bounds=BOUNDS,
    )
    ours = tuple(int(time) for time in plan.scan.settings["tsl"])
    theirs = paper_times(name, count)
    score = "mnae" if plan.problem.criterion.relative else "nrmse"
    estimator = matched or "nls"
    error = getattr(error_of(ours, estimator, snr), score)
    paper_error = getattr(error_of(theirs, estimator, snr), score)
    return {
        "schedule": name,
        "tsl": ours,
        "paper_tsl": theirs,
        "score": score,
        "error": error,
        "paper_error": paper_error,
        "excess": error / paper_error - 1,
    }


def _errors(paper: Row, snr: float) -> Row:
    """Our errors for the schedule in one row of the `paper`'s Table 1, whose own are those at the low SNR."""
    scores = {}
    for score, estimator in product(_SCORES, ESTIMATORS):
        error = error_of(tuple(paper["tsl"]), estimator, snr)
        scores[f"{score}_{estimator}"] = getattr(error, score)
    theirs = paper if snr == LOW_SNR else {}
    return {"schedule": paper["schedule"], "tsl": paper["tsl"], **with_published(scores, theirs)}


def _designs(names: Sequence[str], snr: float) -> FindingsTable:
    jobs = list(product(names, COUNTS))
    rows = [design_beside_paper(name, count, snr) for name, count in track(jobs, f"Designing at SNR {snr}", len(jobs))]
    columns = {
        "paper's times (ms)": column("paper_tsl", schedule),
        "score": column("score", str.upper),
        "error": column("error", "{:.3%}".format),
        "with the paper's": column("paper_error", "{:.3%}".format),
        "relative difference": column("excess", "{:+.2%}".format),
    }
    title = f"Designs at the paper's SNR {snr} beside the schedules of Table 1, on the same fresh noise"
    return FindingsTable(title, rows, SCHEDULE_COLUMNS | columns)
