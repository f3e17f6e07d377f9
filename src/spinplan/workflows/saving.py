"""`save`: any result into a folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from spinplan.analysis.comparison import Comparison
from spinplan.base.errors import InputError
from spinplan.fitting.maps import Maps
from spinplan.fitting.model_choice import ModelChoice
from spinplan.fitting.network import Network
from spinplan.io.results.networks import write_network
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.phantom import SimulatedPhantom
from spinplan.planning.plan import Plan
from spinplan.workflows.choosing import save_choice
from spinplan.workflows.comparing import save_comparison
from spinplan.workflows.designing import save_plan
from spinplan.workflows.evaluating import save_evaluation
from spinplan.workflows.exporting import Export, save_export
from spinplan.workflows.fitting import save_maps
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.reconstructing import ReconstructedSeries, save_reconstruction
from spinplan.workflows.simulating import save_phantom

Result = Plan | Evaluation | SimulatedPhantom | Maps | Comparison | ModelChoice | Export | ReconstructedSeries | Network


def save(result: Result, folder: str | Path, affine: np.ndarray | None = None, *, report: bool = True) -> None:
    """Write the files that the command would write for this result, together or not at all.

    Args:
        result: What a verb gave, or a trained network.
        folder: It is made if need be. The files of an earlier run of the same verb are replaced, and no others.
        affine: For maps or a comparison of bare arrays, from voxel indices to RAS millimetres.
        report: Also write report.html, where the verb has one.
    """
    where = OutputOptions(output=folder, report=report)
    if affine is not None and isinstance(result, Maps | Comparison | ModelChoice):
        result = replace(result, affine=affine)
    match result:
        case Plan():
            save_plan(result, where)
        case Evaluation():
            save_evaluation(result, where)
        case SimulatedPhantom():
            save_phantom(result, where)
        case Maps():
            save_maps(result, where)
        case Comparison():
            save_comparison(result, where)
        case ModelChoice():
            save_choice(result, where)
        case Export():
            save_export(result, where)
        case ReconstructedSeries():
            save_reconstruction(result, where)
        case Network() as network:
            where.write("network", (), lambda staging: write_network(staging / "network.json", network))
        case _:
            raise InputError(f"Only the result of a verb or a network can be saved, not a {type(result).__name__}.")
