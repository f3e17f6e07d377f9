"""Other Python fitters on the baseline's data, in their own environment.

python -m venv .venv-peers && .venv-peers/bin/pip install torchsim mrpro qmrpy
SPINPLAN_PEERS=.venv-peers/bin/python python -m benchmarks peers
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import spinplan as sp
from benchmarks.baseline import TIMES, baseline_rate, decay, decays, header, loop, row, timed

#: The voxels that each gets: enough for its rate to level off.
PEERS = {"qmrpy": 3000, "torchsim": 100_000, "mrpro": 100_000}


def main() -> None:
    """Print each fitter's rate, and how far its answers are from `curve_fit`'s."""
    data = decays(1_000_000)
    exact = loop(decay, TIMES, data[:3000], (1, 40))[:, 1]

    def report(name: str, rate: float, found: np.ndarray) -> None:
        row(
            name,
            f"{rate:,.0f}",
            f"{rate / baseline_rate():.3g}",
            f"{np.quantile(abs(found[:3000] / exact - 1), 0.99):.0e}",
        )

    header("Fitter", "Voxels a second", "× baseline", "99% of differences from `curve_fit` below")
    seconds, maps = timed(lambda: sp.fit(sp.Scan("t1rho", tsl=TIMES), data, noise="gaussian"), 4)
    report("spinplan, with errors and status", len(data) / seconds, maps["T1rho"])
    seconds, line = timed(lambda: np.polyfit(TIMES, np.log(np.maximum(data, 1e-3)).T, 1), 2)
    report("Log-linear `numpy.polyfit`", len(data) / seconds, -1 / line[0])
    if not (python := os.environ.get("SPINPLAN_PEERS")):
        print("\nSet SPINPLAN_PEERS to run the other packages; benchmarks/peers.py says how.")
        return
    for name, voxels in PEERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(file := Path(scratch, "data.npz"), times=TIMES, data=data[:voxels])
            subprocess.run([python, "-I", Path(__file__).with_name("peer_fits.py"), name, file], check=True)
            result = np.load(file)
            report(f"{name} {result['version']}", voxels / result["seconds"], result["found"])
