"""`spinplan design`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.groups import ScanGroup
from spinplan.cli.options import Many, option
from spinplan.cli.planning_groups import PilotImagesGroup, WholeErrorGroup
from spinplan.planning import scan_time
from spinplan.planning.options import SearchOptions
from spinplan.planning.tables import plan_blocks, tradeoff_table
from spinplan.workflows import designing


@Parameter(name="*", group="Design")
@dataclass(frozen=True, kw_only=True)
class SearchGroup(SearchOptions):
    """These are typed as Python takes them, and get their help from there."""

    repeats: Annotated[bool | None, option("Allow a measurement to be repeated.", negative="--no-repeats")] = None


def design(
    model: options.ModelName,
    /,
    *,
    vary: Annotated[Many, option("NAME=LO:HI[:STEP], =LIST or =LO:HI,LO:HI by channel: a setting to choose.")] = (),
    scan: ScanGroup = ScanGroup(),
    tissue: WholeErrorGroup = WholeErrorGroup(),
    images: PilotImagesGroup = PilotImagesGroup(),
    choices: SearchGroup = SearchGroup(),
    include: Annotated[Many, option("NAME=VALUES: measurements that the schedule must have.")] = (),
    add: Annotated[int | None, option("Add this many to a plan, or to the included measurements.")] = None,
    precision: Annotated[str | None, option("Find the shortest scan with this relative SD, such as 3%.")] = None,
    tradeoff: Annotated[bool, option("Also give precision against scan time.")] = False,
    bounds: options.Bounds = (),
    start: Annotated[Many, option("NAME=VALUES: the first starting schedule. The others are random.")] = (),
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Choose the scan that measures a parameter best. With a plan as MODEL, its options are the defaults."""
    plan = designing.design(
        model,
        **scan.arguments(),
        **tissue.arguments(),
        **images.arguments(),
        **vars(choices),
        vary=parsing.ranges(vary),
        include=parsing.settings(include, "--include"),
        start=parsing.settings(start, "--start"),
        bounds=parsing.bounds(bounds),
        add=add,
        precision=parsing.number(precision, "--precision") if precision else None,
        output=output,
        report=report,
    )
    summary = plan.summary()
    blocks = plan_blocks(summary)
    if tradeoff:
        curve = scan_time.tradeoff(plan)["designed"]
        formula = plan.problem.duration
        summary["tradeoff"] = [point.figures() | {"duration": point.scan.duration(formula)} for point in curve]
        blocks.append(tradeoff_table(summary))
    show(summary, blocks, json=json)
