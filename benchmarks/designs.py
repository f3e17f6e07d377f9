"""`sp.design`, `sp.evaluate` and `sp.simulate` from Python."""

from functools import partial

import numpy as np

import spinplan as sp
from benchmarks.baseline import header, in_baseline, row, timed

HUNDRED = {"tsl": sp.Grid(1, 100, 1)}
TI_AND_TR = {"ti": sp.Grid(25, 5000, 25), "tr": sp.Grid(500, 8000, 250)}
MATCHED = {"criterion": "msf-mnae", "bounds": {"T1rho": (10, 100)}}
TWO_POOLS = {"truth": "t1rho-biexp", "prior": {"fraction": (0.6, 0.9)}}
CLINICAL = {"match": {"tsl": [0, 10, 40, 80]}}
ROBUST = {"prior": {"kPL": (0.03, 0.11), "t0": (0, 8), "B1": (0.8, 1.2)}}
DESIGNS = {
    "t1rho, 3 times": ("t1rho", {}),
    "t1rho, 5 times": ("t1rho", {"count": 5}),
    "t1rho, 32 times on a grid of 100": ("t1rho", {"count": 32, "vary": HUNDRED}),
    "t1rho, 32 times, worst case": ("t1rho", {"count": 32, "vary": HUNDRED, "over": "worst"}),
    "t1rho, shortest scan for 4%": ("t1rho", {"precision": 0.04}),
    "t1rho, shortest scan for 1%": ("t1rho", {"precision": 0.01}),
    "t1rho, 256 times on a grid of 2,000": ("t1rho", {"count": 256, "vary": {"tsl": sp.Grid(0.05, 100, 0.05)}}),
    "t1rho, 256 times on a grid of 20,000": ("t1rho", {"count": 256, "vary": {"tsl": sp.Grid(0.005, 100, 0.005)}}),
    "t1-ir over TI and TR, within 30 s": ("t1-ir", {"vary": TI_AND_TR, "budget": 30}),
    "t1rho, 5 times, matched to least squares": ("t1rho", {"count": 5, **MATCHED}),
    "t1rho-biexp, 9 times": ("t1rho-biexp", {"count": 9}),
    "t1rho-biexp, 12 times": ("t1rho-biexp", {"count": 12}),
    **{name: (name, {}) for name in sp.MODELS if name not in ("t1rho", "t1rho-biexp")},
    "pyruvate, robust, B1 measured": ("pyruvate", {**ROBUST, "measured": "B1"}),
    "pyruvate, robust, B1 unknown": ("pyruvate", ROBUST),
    "pyruvate-inputless, robust, B1 unknown": ("pyruvate-inputless", ROBUST),
    **{
        f"t1rho for two pools at SNR {snr}, to match {label}": ("t1rho", {**TWO_POOLS, **match, "snr": snr})
        for label, match in {"four times": CLINICAL, "a dense scan": {}}.items()
        for snr in (42.43, 176.8)
    },
}


def main() -> None:
    """Print the table, in baseline seconds."""
    header("Work", "First call", "Warm", "Result")
    for label, (model, options) in DESIGNS.items():
        work = partial(sp.design, model, **options)
        (first, _), (warm, plan) = timed(work), timed(work)
        row(f"Design {label}", in_baseline(first), in_baseline(warm), plan.verdict)

    long_scan = sp.Scan("t1rho-biexp", tsl=np.linspace(0, 80, 11))
    curves = sp.simulate(long_scan, {"T1rho_long": np.linspace(30, 80, 10_000)}, noise=sp.noise.Complex(snr=150))
    work = partial(sp.design, "t1rho", pilot=sp.read("t1rho", curves, settings=long_scan.settings))
    (first, _), (warm, plan) = timed(work), timed(work)
    row("Design t1rho, 3 of a pilot's 11 times", in_baseline(first), in_baseline(warm), plan.verdict)

    scan, flips = sp.Scan("t1rho", tsl=[1, 47, 48]), sp.standard_scan("pyruvate", "rf-compensated")
    for subject, estimator in ((scan, "nls"), (scan, "ann"), (flips, "two-step")):
        work = partial(sp.evaluate, subject, estimator=estimator)
        (first, _), (warm, result) = timed(work), timed(work)
        target = result.assumptions.roles.targets[0]
        figure = f"MNAE {result.error[target].mnae:.2%} in {result.trials:,} trials"
        row(f"Evaluate {subject.model.name} by {estimator}", in_baseline(first), in_baseline(warm), figure)
    work = partial(sp.simulate, scan, {"T1rho": np.linspace(20, 70, 2_000_000)}, noise=sp.noise.Complex(snr=40))
    row("Simulate 2 million complex voxels", in_baseline(timed(work)[0]), in_baseline(timed(work)[0]), "")
