"""Maidens and others: flip angles that maximise the Fisher information about kPL."""

from spinplan.models.hyperpolarized.pyruvate import pyruvate
from spinplan.papers.flip_angles.mouse import mouse
from spinplan.papers.flip_angles.schedules import schedules
from spinplan.papers.flip_angles.simulations import estimates, robustness, table2
from spinplan.papers.study import Paper

PAPER: Paper = Paper(
    str(pyruvate.reference),
    simulated={"schedules": schedules, "estimates": estimates, "table2": table2, "robustness": robustness},
    measured={"mouse": mouse},
)
