"""`save`: a result into a folder, from Python."""

from pathlib import Path

import numpy as np

from spinplan.fitting.maps import Maps
from spinplan.fitting.network import Network
from spinplan.io.outputs import output_folder, write_json
from spinplan.io.results.maps import write_maps
from spinplan.io.results.networks import write_network
from spinplan.io.results.plans import write_plan
from spinplan.planning.plan import Plan


def save(result: Plan | Maps | Network, folder: str | Path, affine: np.ndarray | None = None) -> None:
    """Write `plan.json`, NIfTI maps on the grid of `affine`, or `network.json`, as the command does."""
    kind = "design" if isinstance(result, Plan) else "fit" if isinstance(result, Maps) else "network"
    with output_folder(Path(folder), kind=kind) as staging:
        if isinstance(result, Plan):
            write_plan(staging / "plan.json", result)
        elif isinstance(result, Maps):
            write_maps(staging, result, affine)
            write_json(staging / "summary.json", result.summary())
        else:
            write_network(staging / "network.json", result)
