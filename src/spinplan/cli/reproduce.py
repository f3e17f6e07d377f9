"""`spinplan reproduce`."""

from pathlib import Path
from typing import Annotated

from spinplan.cli import options
from spinplan.cli.console import show
from spinplan.cli.options import Many, option
from spinplan.papers import reproducing

_PARTS = " ".join(
    f"{name}: {', '.join([*paper.simulated, *paper.slow, *paper.measured])}."
    for name, paper in reproducing.PAPERS.items()
)


def reproduce(
    paper: Annotated[str, option(f"{' or '.join(reproducing.PAPERS)}.", "PAPER")],
    /,
    *,
    only: Annotated[Many, option(f"A part to run alone; may be repeated. {_PARTS}")] = (),
    data: Annotated[Path | None, option("The folder of the authors' measured data, for the parts that use it.")] = None,
    output: options.Output = None,
    json: options.Json = False,
) -> None:
    """Run a paper's studies, and print the results beside the published ones. With -o, also write the figures."""
    result = reproducing.reproduce(paper, only=only, data=data, output=output)
    show(result.summary(), result.blocks(), json=json)
