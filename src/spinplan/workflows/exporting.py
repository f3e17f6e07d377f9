"""`export`: a plan's schedule in the scanner's units and steps."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.signatures import takes_fields_of
from spinplan.base.text import Block, TextTable, percent, to_html
from spinplan.base.units import factor
from spinplan.declaration.model import Model
from spinplan.io.results.plans import write_plan
from spinplan.io.sequences.definitions import SEQUENCE_FILE
from spinplan.io.sequences.options import SequenceOptions
from spinplan.io.sequences.protocol import check_exportable
from spinplan.io.text import write_csv
from spinplan.planning.export import rounded
from spinplan.planning.plan import Plan
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.model_source import ModelSource
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.sequences import CAUTION, ExportedSequence, sequence_for

#: The significant digits of an exported value: more than any scanner takes, and fewer than show rounding error.
_DIGITS = 10


class ExportedColumn(NamedTuple):
    """One setting of one channel: its name, its unit, and its value in each measurement as text."""

    label: str
    unit: str
    cells: list[str]

    @property
    def heading(self) -> str:
        """The name with the unit."""
        return f"{self.label} ({self.unit})"


@dataclass(frozen=True)
class Export:
    """A schedule as the scanner will play it.

    Attributes:
        plan: That of exactly the exported values, scored again. Give it to `fit`.
        designed: The plan before rounding.
        columns: The values, in the scanner's units.
        sequence: The Pulseq sequence that plays them, if one was asked for.
    """

    plan: Plan
    designed: Plan
    columns: list[ExportedColumn]
    sequence: ExportedSequence | None = None

    def _repr_html_(self) -> str:
        return to_html(self.blocks())

    def table(self) -> TextTable:
        """One row a measurement."""
        rows = list(zip(*(column.cells for column in self.columns), strict=True))
        return TextTable("Schedule", [column.heading for column in self.columns], rows)

    def blocks(self) -> list[Block]:
        """The schedule, and what rounding cost."""
        costs = [self._rounding_cost(name) for name in self.plan.assumptions.roles.targets]
        return [self.table(), *costs, *(self.sequence.blocks() if self.sequence else ())]

    def _rounding_cost(self, target: str) -> str:
        both = [plan.scored.evaluation for plan in (self.plan, self.designed)]
        is_whole = all(target in each.predicted for each in both)
        exported, designed = (each.predicted[target].rms if is_whole else each.relative_sd.get(target) for each in both)
        figure = "Relative RMS error" if is_whole else "Mean relative SD"
        return f"{figure} of {target}: {percent(exported)} as exported, {percent(designed)} as designed."

    def summary(self) -> dict[str, Any]:
        """The exported plan's summary with the values, ready for JSON."""
        exported = {column.heading: list(map(float, column.cells)) for column in self.columns}
        summary: dict[str, Any] = self.plan.summary() | {"designed_cost": self.designed.cost, "exported": exported}
        if self.sequence:
            summary |= {"sequence": self.sequence.summary(), "notes": [*summary["notes"], *self.sequence.notes]}
        return summary


@dataclass(frozen=True)
class ExportRequest(SequenceOptions):
    """The arguments of `export`.

    Attributes:
        plan: A `Plan`, or a saved one.
        output: The folder for the files. Without it nothing is written.
        units: The unit that the scanner takes for any setting, such as {"tsl": "us"} or {"flip": "rad"}.
        round: The step to round each setting to, in that unit; or one step for all that the design chose. No value is
            rounded out of the range that the design was allowed.
        user_model: The decorated function, or file.py:function, for a saved plan of your own model.
        truth: The same, for a saved plan whose tissue follows your own model.
        pulseq: Also make a Pulseq sequence, scan.seq. The options from `fov` on are for that.
        report: With a sequence, also write report.html.
    """

    plan: Plan | str | Path
    output: str | Path | None = None
    _: KW_ONLY
    units: Mapping[str, str] | None = None
    round: float | Mapping[str, float] | None = None
    user_model: str | Model | None = None
    truth: str | Model | None = None
    pulseq: bool = False
    report: bool = True


@takes_fields_of(ExportRequest)
def export(request: ExportRequest) -> Export:
    """A plan's schedule for the scanner: as CSV, as one number a line, and as a plan of exactly those values."""
    where = OutputOptions(output=request.output, report=request.report)
    where.check_output()
    is_folder = isinstance(request.plan, str) and Path(request.plan).is_dir()  # It may be named after its model.
    source = ModelSource(Path(str(request.plan)) if is_folder else request.plan, request.user_model, request.truth)
    if request.pulseq:
        check_exportable(source.model)
    elif unused := request.changed():
        raise InputError(f"`{unused[0]}` is an option of the sequence. Add `pulseq=True`.")
    designed = source.designed()
    units = source.model.units | GivenValues.of(source, request.units).units
    played = rounded(designed, _steps(request.round, designed), units)
    sequence = sequence_for(played, request) if request.pulseq else None
    if sequence:
        played = sequence.plan
    result = Export(played, designed, list(_columns(played, units)), sequence)
    save_export(result, where, source.files)
    return result


def save_export(result: Export, where: OutputOptions, inputs: Iterable[Path] = ()) -> None:
    """Write `plan.json`, `schedule.csv` and a text file for each column; and any sequence, with its report."""
    sequence = result.sequence

    def write(folder: Path) -> None:
        table = result.table()
        write_plan(folder / "plan.json", result.plan)
        write_csv(folder / "schedule.csv", table.header, [list(map(Decimal, row)) for row in table.rows])
        for column in result.columns:
            text = "".join(f"{cell}\n" for cell in column.cells)
            (folder / f"{column.label.replace(' ', '_')}.txt").write_text(text, encoding="ascii")
        if sequence:
            sequence.built.write(folder / SEQUENCE_FILE)

    def page(report: ModuleType, command: str | None) -> str:
        assert sequence
        built, notes = sequence.built, [CAUTION, *sequence.notes]
        blocks = [block for block in result.blocks() if block != CAUTION]
        errors = sequence.preparation_errors()
        return report.sequence_page(
            result.plan, blocks, built.waveforms, built.close_view, errors, notes, command=command
        )

    where.write("export", inputs, write, page if sequence else None)


def _steps(given: float | Mapping[str, float] | None, plan: Plan) -> Mapping[str, float]:
    """The step of each setting that is rounded. One number is for all that the design chose."""
    if isinstance(given, Mapping):
        return given
    return {} if given is None else dict.fromkeys(plan.problem.vary, given)


def _columns(plan: Plan, units: Mapping[str, str]) -> Iterator[ExportedColumn]:
    scan, model = plan.scan, plan.scan.model
    for name in scan.listed():
        if name not in model.scheduled_settings and name not in plan.problem.vary:
            continue
        setting = model.settings[name]
        values = scan.with_defaults[name] / factor(units[name], setting.unit)
        rows = {name: values}
        if name in model.sampled_settings and model.channels:
            rows = {f"{name} {channel}": row for channel, row in zip(model.channels, values, strict=True)}
        elif setting.size > 1:
            rows = {f"{name} {number}": row for number, row in enumerate(values.T, 1)}
        for label, row in rows.items():
            yield ExportedColumn(label, units[name], list(map(_as_text, np.broadcast_to(row, scan.count))))


def _as_text(value: float) -> str:
    return np.format_float_positional(value, _DIGITS, fractional=False, trim="-")
