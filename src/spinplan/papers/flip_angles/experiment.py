"""The paper's experiment. The defaults of the model are its Table I."""

from functools import cache

import numpy as np

import spinplan as sp
from spinplan.papers.study import published

PUBLISHED = published(__package__)
#: The name of the authors' optimised schedule.
FISHER = "fisher"
#: The time between frames, and the time of each, in s.
TR = 2.0
TIMES = TR * np.arange(len(PUBLISHED["flip"][0]))
TIME_AXIS = "time (s)"


@cache
def paper_scans() -> dict[str, sp.Scan]:
    """The five schedules that the paper compares, the authors' own first."""
    # The authors' T1-effective schedule has net rates of loss of 0.09 and −0.01 /s, which are not those of Table I.
    priors = {"t1-effective": {"kPL": 0.04, "R1P": 0.05, "R1L": 0.03}}
    usual = {name: sp.standard_scan("pyruvate", name, prior=priors.get(name)) for name in PUBLISHED["table2"]}
    return {FISHER: sp.Scan("pyruvate", flip=PUBLISHED["flip"], tr=TR), **usual}


@cache
def own_plan() -> sp.Plan:
    """The design that spinplan finds for the paper's problem."""
    return sp.design("pyruvate")


def all_scans() -> dict[str, sp.Scan]:
    """The paper's five schedules, then spinplan's."""
    return {**paper_scans(), "spinplan": own_plan().scan}
