"""`spinplan evaluate`."""

from typing import Annotated

from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.groups import ScanGroup
from spinplan.cli.options import Many, option
from spinplan.cli.planning_groups import PilotImagesGroup, StudyGroup, WholeErrorGroup
from spinplan.planning.tables import evaluation_blocks
from spinplan.workflows import evaluating


def evaluate(
    model: options.ModelName,
    /,
    *,
    scan: ScanGroup = ScanGroup(),
    schedule: Annotated[Many, option("A usual schedule by name, or a plan, to score as well.")] = (),
    vary: Annotated[Many, option("NAME=LO:HI[:STEP]: the range that a usual schedule covers.")] = (),
    count: options.Count = None,
    tissue: WholeErrorGroup = WholeErrorGroup(),
    images: PilotImagesGroup = PilotImagesGroup(),
    study: StudyGroup = StudyGroup(),
    estimator: options.Estimator = None,
    bounds: options.Bounds = (),
    shared: Annotated[
        Many, option("A parameter that two-step takes from its first step, or none. By default, as fit.")
    ] = (),
    sweep: Annotated[Many, option("NAME=LO:HI[:COUNT] or NAME=LIST: repeat over a parameter, sigma or snr.")] = (),
    trials: Annotated[int | None, option("The number of simulated voxels.")] = None,
    seed: options.Seed = 0,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Score a scan by the Cramér-Rao bound, by any bias and, with --estimator, by the error of the real fitter."""
    evaluation = evaluating.evaluate(
        model,
        **scan.arguments(),
        **tissue.arguments(),
        **images.arguments(),
        **study.arguments(),
        schedules=parsing.words(schedule),
        vary=parsing.ranges(vary),
        count=count,
        estimator=estimator,
        bounds=parsing.bounds(bounds),
        shared=[name for name in parsing.words(shared) if name != "none"] if shared else None,
        sweep={name: parsing.swept(text, f"--sweep {name}") for name, text in parsing.pairs(sweep, "--sweep").items()},
        trials=trials,
        seed=seed,
        output=output,
        report=report,
    )
    summary = evaluation.summary()
    show(summary, evaluation_blocks(summary), json=json)
