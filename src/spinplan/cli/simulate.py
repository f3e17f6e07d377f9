"""`spinplan simulate`."""

from typing import Annotated

from spinplan.cli import options
from spinplan.cli.console import show
from spinplan.cli.groups import ScanGroup, TissueGroup
from spinplan.cli.options import option
from spinplan.io.arrays import shape_text
from spinplan.workflows.simulating import simulate_phantom


def simulate(
    model: options.ModelName,
    /,
    *,
    output: options.NeededOutput,
    scan: ScanGroup = ScanGroup(),
    count: options.Count = None,
    phantom: Annotated[str, option("tubes (default): five agar tubes. knee: cartilage with varying SNR.")] = "tubes",
    tissue: TissueGroup = TissueGroup(),
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Scan a digital phantom whose tissue spans the prior. fit reads the folder; truth/ holds the true maps."""
    arguments = scan.arguments() | tissue.arguments()
    result = simulate_phantom(model, phantom, **arguments, count=count, seed=seed, output=output)
    size = f"{shape_text(result.phantom.labels.shape)} voxels and {result.scan.count} measurements"
    show(result.summary(), [f"Simulated {phantom}, {size}, in {output}."], json=json)
