"""`reproduce`: a paper's studies, run again and set beside its published figures."""

from collections.abc import Sequence
from pathlib import Path

from spinplan.base.errors import choose
from spinplan.papers.flip_angles import PAPER as FLIP_ANGLES
from spinplan.papers.spin_lock import PAPER as SPIN_LOCK
from spinplan.papers.study import Paper, Reproduction
from spinplan.workflows.output import OutputOptions

PAPERS: dict[str, Paper] = {"spin-lock": SPIN_LOCK, "flip-angles": FLIP_ANGLES}


def reproduce(
    paper: str, *, only: Sequence[str] = (), data: str | Path | None = None, output: str | Path | None = None
) -> Reproduction:
    """Run a paper's studies.

    Args:
        paper: "spin-lock" or "flip-angles".
        only: The parts to run. By default, all that are quick.
        data: The folder of the authors' measured data, for the parts that use it.
        output: The folder for the tables and figures.
    """
    studies, where = choose(PAPERS, paper, "paper"), OutputOptions(output=output)
    where.check_output()
    result = studies.reproduce(only, None if data is None else Path(data))
    where.write("reproduce", (), result.write)
    return result
