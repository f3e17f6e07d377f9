"""The work of one series, as a worker does it."""

import threading
from contextlib import chdir, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.core.status import Status
from spinplan.study.dataset import BidsSeries
from spinplan.study.derivative import write_series
from spinplan.study.folders import publishing, withdraw
from spinplan.study.job import Job
from spinplan.study.records import SeriesRecord, fingerprint, without_folders

# A fit uses every core by itself, and the working folder belongs to the whole process.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Task:
    """A job with its folders. `origin` is where the command ran, from which paths in its options start."""

    job: Job
    root: Path
    output: Path
    origin: Path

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
        fitted = self.job(series)
        if not (fitted.maps.status == Status.OK).any():
            counts = [f"{count:,} {label}" for label, count in fitted.maps.summary()["voxels"].items() if count]
            raise InputError(f"No voxel gave an estimate: {', '.join(counts)}.")
        fitted = replace(fitted, notes=[without_folders(note, self.root) for note in (*series.notes, *fitted.notes)])
        inputs = [*series.files, *self.job.choices(series)[1]]
        with publishing(self.output / series.folder, series.name, inputs) as staging:
            record = write_series(staging, series, fitted, self.root, taken)
        return record.model_copy(update={"notes": [*record.notes, *notes]})
