"""Bringing a derivative up to date with its dataset."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.io.outputs import check_output
from spinplan.study.dataset import Study
from spinplan.study.derivative import check_owner, describe
from spinplan.study.folders import withdraw
from spinplan.study.job import Job
from spinplan.study.overview import KIND, Overview, check_overview, write_overview
from spinplan.study.records import SeriesRecord, current_record, load_record, recorded, without_folders
from spinplan.study.task import Task
from spinplan.study.workers import Workers


def run_study(
    study: Study,
    job: Job,
    output: Path,
    *,
    model: str,
    workers: Workers,
    say: Callable[[str], None],
    command: str | None,
) -> Overview:
    """Fit each chosen series whose maps are not current, and describe the study. `say` hears each failure at once."""
    task = Task(job, study.root, output.absolute(), Path.cwd())
    _check_folder(study, task, model)
    records: dict[str, SeriesRecord] = {}
    for series in track(study.series, "Checking", len(study.series)):
        if record := current_record(series, job, output):
            records[series.name] = record
    chosen, unchanged = set(study.chosen), set(records)
    pending = [series for series in study.series if series.subject in chosen and series.name not in records]
    sound, failures = [series for series in pending if not series.fault], {}

    with workers.started(len(sound), say) as run:
        describe(output, study.root)
        # Until the run ends there is no table or summary, so a study that was cut short does not look finished.
        notes = [*withdraw(output, KIND), *_tidy(study, output)]
        outcomes = chain(((series, series.fault) for series in pending if series.fault), run(task, sound))
        for series, outcome in track(outcomes, "Fitting the study", len(pending)):
            if isinstance(outcome, SeriesRecord):
                records[series.name] = outcome
                continue
            say(f"Failed: {series.name}: {outcome}")
            failures[series.name] = without_folders(outcome, study.root, task.output)
            notes += task.withdraw(series)
            for folder in (series.folder, *series.folder.parents[:-1]):
                with suppress(OSError):
                    (output / folder).rmdir()

    if lacking := sorted(chosen - {series.subject for series in study.series}):
        notes.append(f"No series to fit in {', '.join(lacking)}.")
    if left := [s.name for s in study.series if s.subject not in chosen and s.name not in records]:
        notes.append(f"{len(left)} series of other participants have no current maps, and are not in the table.")
    names = [series.name for series in study.series]
    overview = Overview(
        model=model,
        series=study.series,
        records={name: records[name] for name in names if name in records},
        failures={name: failures[name] for name in names if name in failures},
        fitted=[name for name in names if name in records and name not in unchanged],
        notes=notes,
    )
    write_overview(output, overview, command)
    return overview


def _check_folder(study: Study, task: Task, model: str) -> None:
    check_output(task.output)
    output, root = task.output.resolve(), study.root.resolve()
    if output == root or _in_a_subject(output, root):
        raise InputError(
            f"-o lies among the raw data. Give a folder such as {study.root / 'derivatives' / 'spinplan'}."
        )
    check_owner(task.output)
    check_overview(task.output)
    for series in study.series:
        for path in (*series.files, *task.job.choices(series)[1]):
            if _in_a_subject(path.resolve(), output):
                raise InputError(f"{path} is an input, but lies where the maps go. Give -o another folder.")
    for record in map(load_record, recorded(output)):
        if record and record.model != model:
            raise InputError(
                f"{task.output} holds maps of {record.model}. Give -o another folder for those of {model}."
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
