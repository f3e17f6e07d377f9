"""`spinplan batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from spinplan.base.notes import headed
from spinplan.cli import options
from spinplan.cli.console import complain, say, show
from spinplan.cli.groups import FitGroup, ReadGroup, ScanGroup
from spinplan.cli.options import Many, option
from spinplan.study import run


def batch(
    model: options.ModelName,
    dataset: Annotated[Path, option("The top folder of a BIDS dataset.", "BIDS_DIR")],
    /,
    *,
    output: options.NeededOutput,
    participant: Annotated[
        Many, option("Fit only these subjects (01,02).", "--participant", "--participant-label")
    ] = (),
    suffix: Annotated[Many, option("The suffix of the images, where it is not the model's usual one.")] = (),
    masks: Annotated[Path | None, option("A derivative with each subject's *_mask and *_dseg images.")] = None,
    workers: Annotated[int | None, option("The number of local workers; 0 fits in this process.")] = None,
    scheduler: Annotated[str | None, option("The address of a Dask scheduler, as in tcp://HOST:8786.")] = None,
    scan: ScanGroup = ScanGroup(),
    reading: ReadGroup = ReadGroup(),
    choices: FitGroup = FitGroup(),
    report: options.Report = True,
    json: options.Json = False,
) -> int:
    """Fit every subject of a BIDS study. A second run redoes only what failed or changed.

    A path in any option may hold {subject}, {visit} or {series}, as in --mask 'masks/{subject}.nii.gz'.
    """
    overview = run.batch(
        model,
        dataset,
        output,
        **scan.arguments(),
        **reading.arguments(),
        **choices.arguments(),
        participants=_listed(participant),
        suffixes=_listed(suffix),
        masks=masks,
        workers=workers,
        scheduler=scheduler,
        report=report,
    )
    for note, count in Counter(note for name in overview.fitted for note in overview.records[name].notes).items():
        kind, _, text = headed(note).partition(": ")
        say(f"{kind} ({count} of {len(overview.fitted)} series): {text}")
    show(overview.summary(), overview.blocks(), json=json)
    causes = list(overview.failures.values())
    if len(causes) > 1 and len(set(causes)) == 1 and not overview.records and "--" in causes[0]:
        complain(f"Every series failed for the same reason. {causes[0]}")
        return 2
    return 1 if causes else 0


def _listed(texts: Many) -> list[str]:
    return [word for text in texts for word in text.replace(",", " ").split()]
