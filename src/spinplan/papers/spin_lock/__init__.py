"""Zibetti and others: spin-lock times by Cramér-Rao bounds and by matched sampling-fitting."""

from spinplan.models.decay import KNEE
from spinplan.papers.spin_lock.curves import curves
from spinplan.papers.spin_lock.phantom import phantom
from spinplan.papers.spin_lock.schedules import designs, network_designs, table1
from spinplan.papers.study import Paper

PAPER: Paper = Paper(
    str(KNEE["reference"]),
    simulated={"table1": table1, "designs": designs, "curves": curves, "phantom": phantom},
    slow={"network-designs": network_designs},
)
