"""The studies of the two papers, run on the same library that any other design or fit uses."""

from spinplan.papers import flip_angles, spin_lock
from spinplan.papers.study import Paper

PAPERS: dict[str, Paper] = {"spin-lock": spin_lock.PAPER, "flip-angles": flip_angles.PAPER}
