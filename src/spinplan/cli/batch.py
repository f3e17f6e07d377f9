"""`spinplan batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from spinplan.cli import options, parsing
from spinplan.cli.acquisition import Reading
from spinplan.cli.batch_job import FitJob
from spinplan.cli.console import command_line, complain, say, show
from spinplan.cli.fitted import Fitting
from spinplan.cli.options import Many, option
from spinplan.cli.regions import label_names
from spinplan.cli.subject import Subject
from spinplan.study.companions import with_field_maps, with_regions
from spinplan.study.conventions import Wanted
from spinplan.study.dataset import find_study
from spinplan.study.run import run_study
from spinplan.study.workers import Workers


def batch(
    model: options.ModelName,
    dataset: Annotated[Path, option("The top folder of a BIDS dataset.", "BIDS_DIR")],
    /,
    *,
    output: Annotated[Path, option("The folder for the derivative.", "--output", "-o")],
    participant: Annotated[
        Many, option("Fit only these subjects, as in 01,02.", "--participant", "--participant-label")
    ] = (),
    suffix: Annotated[Many, option("The suffix of the images, where it is not the model's usual one.")] = (),
    masks: Annotated[Path | None, option("A derivative with each subject's *_mask and *_dseg images.")] = None,
    workers: Annotated[int | None, option("The number of local workers; 0 fits in this process.")] = None,
    scheduler: Annotated[str | None, option("The address of a Dask scheduler, as in tcp://HOST:8786.")] = None,
    reading: Reading = Reading(),  # noqa: B008
    fitting: Fitting = Fitting(),  # noqa: B008
    labels: options.Labels = None,
    names: options.Names = None,
    user_model: options.UserModel = None,
    report: Annotated[bool, option("Write index.html.", negative="--no-report")] = True,
    json: options.Json = False,
) -> int:
    """Fit every subject of a BIDS study. A second run redoes only what failed or changed.

    A path in any option may hold {subject}, {visit} or {series}, as in --mask 'masks/{subject}.nii.gz'.
    """
    declared, crew = Subject(model, user_model).model, Workers(scheduler, workers)
    job = FitJob(model, user_model, reading, fitting, labels, str(names) if names else None)
    job.check()
    study = find_study(dataset, Wanted.of(declared, _listed(suffix)), _listed(participant))
    study = with_regions(study, masks, [role for role, path in (("mask", fitting.mask), ("labels", labels)) if path])
    if names and "{" not in str(names):
        label_names(names, labels or next((s for s in study.series if "labels" in s.companions), None))
    given = {*parsing.pairs(fitting.known, "--known"), *(parsing.targets(fitting.target) or ())}
    study = with_field_maps(study, [n for n, p in declared.parameters.items() if p.default and n not in given])

    command = command_line() if report else None
    overview = run_study(study, job, output, model=declared.name, workers=crew, say=say, command=command)
    for note, count in Counter(note for name in overview.fitted for note in overview.records[name].notes).items():
        say(f"Note ({count} of {len(overview.fitted)} series): {note}")
    show(overview.summary(), overview.blocks(), json=json)
    causes = list(overview.failures.values())
    if len(causes) > 1 and len(set(causes)) == 1 and not overview.records and "--" in causes[0]:
        complain(f"Every series failed for the same reason. {causes[0]}")
        return 2
    return 1 if causes else 0


def _listed(texts: Many) -> list[str]:
    return [word for text in texts for word in text.replace(",", " ").split()]
