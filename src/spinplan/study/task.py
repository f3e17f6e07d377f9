"""The work of one series, as a worker does it."""

import threading
from collections.abc import Mapping
from contextlib import chdir, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.fitting.refining import Decision
from spinplan.io.outputs import output_folder
from spinplan.study.dataset import BidsSeries
from spinplan.study.decisions import protocol_of
from spinplan.study.derivative import write_page, write_series
from spinplan.study.folders import withdraw
from spinplan.study.job import SeriesJob
from spinplan.study.records import SeriesRecord, fingerprint, without_folders

# A fit uses every core by itself, and the working folder belongs to the whole process.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Task:
    """A job with its folders. `origin` is where the command ran, from which paths in its options start.

    With `report`, each series gets a page. `overruled` has, by name, the series that are fitted again: each with its
    own decision, and that of its protocol.
    """

    job: SeriesJob
    root: Path
    output: Path
    origin: Path
    report: bool
    overruled: Mapping[str, tuple[Decision, Decision]] = field(default_factory=dict)

    def __call__(self, series: BidsSeries) -> SeriesRecord | str:
        """Fit a series and publish its maps. The result is their record, or why there are none."""
        try:
            with _ONE_AT_A_TIME, chdir(self.origin) if self.origin.is_dir() else nullcontext():
                return self._fit(series)
        except InputError as error:
            return as_options(str(error))
        except MemoryError:
            return "There is not enough memory to fit it."
        except Exception as error:  # Whatever is wrong with one series must not cost the others.
            return f"{type(error).__name__}: {error}"

    def withdraw(self, series: BidsSeries) -> list[str]:
        """Take away the maps of an earlier run."""
        return withdraw(self.output / series.folder, series.name)

    def _fit(self, series: BidsSeries) -> SeriesRecord:
        notes = self.withdraw(series)
        # Taken before the fit, so that a file which changes meanwhile is fitted again next time.
        taken = fingerprint(series, self.job)
        own, joint = self.overruled.get(series.name, (None, None))
        maps = self.job(series, joint)
        model = self.job.named_model()
        how = {
            "model": model.name,
            "played": protocol_of(model, maps),
            "own_decision": own or Decision.of(maps),
            "decision": joint or Decision.of(maps),
        }
        if maps.failure:
            raise InputError(maps.failure)
        kept = [without_folders(as_options(note), self.root) for note in (*series.notes, *maps.notes)]
        with output_folder(
            self.output / series.folder, kind=series.name, inputs=[*series.files, *maps.files]
        ) as staging:
            maps = replace(maps, notes=tuple(kept))
            if self.report:
                write_page(staging, series, maps)
            record = write_series(staging, series, maps, self.root, taken, numbered=self.job.has_labels(series), **how)
        return record.model_copy(update={"notes": [*record.notes, *notes]})
