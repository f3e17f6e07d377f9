"""`batch`: bringing a derivative up to date with its dataset."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.base.notes import WARNING
from spinplan.base.progress import announce, track
from spinplan.base.signatures import options_of, takes_fields_of
from spinplan.core.roles import target_names
from spinplan.declaration.model import Model
from spinplan.io.outputs import check_output, exclusive
from spinplan.io.tables.labels import read_labels
from spinplan.study.companions import with_field_maps, with_regions
from spinplan.study.conventions import Wanted
from spinplan.study.dataset import BidsSeries, Study, find_study
from spinplan.study.decisions import overruled
from spinplan.study.derivative import check_owner, describe
from spinplan.study.folders import withdraw
from spinplan.study.job import SeriesJob
from spinplan.study.overview import KIND, Overview, check_overview, write_overview
from spinplan.study.records import SeriesRecord, current_record, load_record, recorded, without_folders
from spinplan.study.task import Task
from spinplan.study.workers import Outcomes, Workers
from spinplan.workflows.fitting import MappingOptions
from spinplan.workflows.given_values import is_file
from spinplan.workflows.model_source import ModelOrPlan, ModelSource
from spinplan.workflows.series_reading import several


@dataclass(frozen=True)
class BatchRequest(MappingOptions):
    """The arguments of `batch`.

    Attributes:
        model: A model or a plan, as for `fit`.
        dataset: The top folder of a BIDS dataset.
        output: The folder for the derivative.
        participants: The subjects to fit, such as ["01", "02"]. By default, all.
        suffixes: Those of the images, where they are not the model's usual one.
        masks: A derivative with each subject's `*_mask` and `*_dseg` images.
        workers: The number of local Dask workers; 0 fits in this process. In a script, workers need the usual
            `if __name__ == "__main__":` guard.
        scheduler: The address of a Dask scheduler, as in tcp://HOST:8786.
        report: Also write index.html, and a page for each series.
    """

    model: ModelOrPlan
    dataset: str | Path
    output: str | Path
    _: KW_ONLY
    participants: Sequence[str] | str = ()
    suffixes: Sequence[str] | str = ()
    masks: str | Path | None = None
    workers: int | None = None
    scheduler: str | None = None
    report: bool = True


@takes_fields_of(BatchRequest)
def batch(request: BatchRequest) -> Overview:
    """Fit every subject of a BIDS study into a BIDS derivative. A second run redoes only what failed or changed.

    A path in any option may hold {subject}, {visit} or {series}, as in mask="masks/{subject}.nii.gz". A series that
    fails does not stop the others; the result's `failures` has each cause.
    """
    model, workers = ModelSource(request.model, request.user_model).model, Workers(request.scheduler, request.workers)
    job = SeriesJob(request.model, MappingOptions(**options_of(request, MappingOptions)))
    job.check()
    study = _find(request, model)
    task = Task(job, study.root, Path(request.output).absolute(), Path.cwd(), request.report)
    _check_folder(study, task, model.name)
    with exclusive(task.output):
        overview = _run(study, task, model.name, workers)
        write_overview(task.output, overview, request.report)
    return overview


def _find(request: BatchRequest, model: Model) -> Study:
    """The study's series, each with the mask, labels and field maps that the options do not name."""
    study = find_study(
        Path(request.dataset), Wanted.of(model, several(request.suffixes)), several(request.participants)
    )
    named = [role for role, given in (("mask", request.mask), ("labels", request.labels)) if given is not None]
    study = with_regions(study, None if request.masks is None else Path(request.masks), named)
    if request.names and request.labels is None and not any("labels" in series.companions for series in study.series):
        raise InputError("`names` names the regions of `labels`. Give both.")
    if is_file(request.names) and Path(request.names).is_file():
        read_labels(request.names)  # so that a faulty table is refused once, and not by every series
    given = {*(request.known or ()), *target_names(request.target)}
    held = [name for name, parameter in model.parameters.items() if parameter.default and name not in given]
    return with_field_maps(study, held)


def _run(study: Study, task: Task, model: str, workers: Workers) -> Overview:
    """Fit each chosen series whose maps are not current."""
    records: dict[str, SeriesRecord] = {}
    for series in track(study.series, "Checking", len(study.series)):
        if record := current_record(series, task.job, task.output, task.report):
            records[series.name] = record
    unchanged = set(records)
    pending = [series for series in study.series if series.subject in study.chosen and series.name not in records]
    sound = [series for series in pending if not series.fault]
    faults = [(series, series.fault) for series in pending if series.fault]

    failures = {}
    notes = list(study.notes)

    def keep(outcomes: Outcomes, label: str, count: int) -> None:
        for series, outcome in track(outcomes, label, count):
            unchanged.discard(series.name)
            if isinstance(outcome, SeriesRecord):
                records[series.name] = outcome
                continue
            announce(f"Failed: {series.name}: {outcome}")
            records.pop(series.name, None)
            failures[series.name] = without_folders(outcome, study.root, task.output)
            notes.extend(_cleared(series, task))

    with workers.started(len(sound), announce) as run:
        describe(task.output, study.root)
        # Until the run ends there is no table or summary, so a study that was cut short does not look finished.
        notes += [*withdraw(task.output, KIND), *_tidy(study, task.output)]
        keep(chain(faults, run(task, sound)), "Fitting the study", len(pending))
        decisions = {name: (records[name].own_decision, joint) for name, joint in overruled(records).items()}
        again = [series for series in study.series if series.name in decisions and series.subject in study.chosen]
        keep(run(replace(task, overruled=decisions), again), "Giving each protocol one model", len(again))
    notes += _decision_notes(records)

    names = [series.name for series in study.series]
    return Overview(
        model=model,
        series=study.series,
        records={name: records[name] for name in names if name in records},
        failures={name: failures[name] for name in names if name in failures},
        fitted=[name for name in names if name in records and name not in unchanged],
        notes=[*notes, *_gaps(study, records)],
    )


def _decision_notes(records: dict[str, SeriesRecord]) -> Iterator[str]:
    if count := sum(record.decision != record.own_decision for record in records.values()):
        yield f"{count} series got the model that their protocol calls for as a whole, and not their own best."
    if left := overruled(records):
        yield f"{WARNING}{len(left)} series of other participants lack their protocol's model. Run them all again."


def _cleared(series: BidsSeries, task: Task) -> list[str]:
    """Take away a failed series' maps, and the folders that are then empty."""
    notes = task.withdraw(series)
    for folder in (series.folder, *series.folder.parents[:-1]):
        with suppress(OSError):
            (task.output / folder).rmdir()
    return notes


def _gaps(study: Study, records: dict[str, SeriesRecord]) -> Iterator[str]:
    """Notes on what the table lacks."""
    chosen = set(study.chosen)
    if lacking := sorted(chosen - {series.subject for series in study.series}):
        yield f"No series to fit in {', '.join(lacking)}."
    if left := [series for series in study.series if series.subject not in chosen and series.name not in records]:
        yield f"{len(left)} series of other participants have no current maps, and are not in the table."


def _check_folder(study: Study, task: Task, model: str) -> None:
    check_output(task.output)
    output, root = task.output.resolve(), study.root.resolve()
    if output == root or _in_a_subject(output, root):
        raise InputError(
            f"`output` lies among the raw data. Give a folder such as {study.root / 'derivatives' / 'spinplan'}."
        )
    check_owner(task.output)
    check_overview(task.output)
    for series in study.series:
        for path in (*series.files, *task.job.files(series)):
            if _in_a_subject(path.resolve(), output):
                raise InputError(f"{path} is an input, but lies where the maps go. Give `output` another folder.")
    for record in map(load_record, recorded(output)):
        if record and record.model != model:
            raise InputError(
                f"{task.output} holds maps of {record.model}. Give `output` another folder for those of {model}."
            )


def _in_a_subject(path: Path, dataset: Path) -> bool:
    return path.is_relative_to(dataset) and path.relative_to(dataset).as_posix().startswith("sub-")


def _tidy(study: Study, output: Path) -> Iterator[str]:
    """Withdraw the maps of series that a chosen subject no longer has. Those of a subject that is gone are kept."""
    names, chosen, subjects = {series.name for series in study.series}, set(study.chosen), set(study.subjects)
    gone = set()
    for path, name in recorded(output).items():
        subject = path.relative_to(output).parts[0]
        if subject not in subjects:
            gone.add(subject)
        elif name not in names and subject in chosen:
            yield f"{name} is no longer in the dataset, so its maps were removed."
            yield from withdraw(path.parent, name)
    if gone:
        yield f"The dataset no longer has {', '.join(sorted(gone))}. The maps are kept, but are not in the table."
