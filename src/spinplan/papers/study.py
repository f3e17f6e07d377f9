"""A paper as named parts, each of which gives tables and charts."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError, choose
from spinplan.base.text import TextTable, number
from spinplan.io.outputs import write_csv, write_json
from spinplan.papers.charts import Chart, draw

Row = Mapping[str, Any]
Column = Callable[[Row], str]


def column(key: str, text: Callable[[Any], str] = number) -> Column:
    """A printed column that shows one entry of each row."""
    return lambda row: text(row[key])


@dataclass(frozen=True)
class FindingsTable:
    """Rows of figures for JSON and CSV, and the `columns` that print them, by heading. Ratios are fractions."""

    title: str
    rows: Sequence[Row]
    columns: Mapping[str, Column]

    def table(self) -> TextTable:
        """The rows as text."""
        return TextTable(
            self.title, list(self.columns), [[cell(row) for cell in self.columns.values()] for row in self.rows]
        )


@dataclass(frozen=True)
class Findings:
    """Tables and charts by file name, with what a reader of them should know."""

    sheets: Mapping[str, FindingsTable] = field(default_factory=dict)
    charts: Mapping[str, Chart] = field(default_factory=dict)
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Reproduction:
    """The findings of each part that was run."""

    reference: str
    parts: Mapping[str, Findings]
    notes: Sequence[str]

    def summary(self) -> dict[str, Any]:
        """The tables, ready for JSON."""
        return {
            "reference": self.reference,
            "parts": list(self.parts),
            "tables": {
                name: {"title": sheet.title, "rows": sheet.rows}
                for findings in self.parts.values()
                for name, sheet in findings.sheets.items()
            },
            "remarks": {part: list(findings.remarks) for part, findings in self.parts.items()},
            "notes": list(self.notes),
        }

    def blocks(self) -> list[str | TextTable]:
        """The tables and remarks, for printing."""
        blocks: list[str | TextTable] = [self.reference]
        for findings in self.parts.values():
            blocks += [*(sheet.table() for sheet in findings.sheets.values()), *findings.remarks]
        return blocks

    def write(self, folder: Path) -> None:
        """Write `summary.json`, a CSV file for each table, and for each chart a PNG file and the CSV of its curves."""
        write_json(folder / "summary.json", self.summary())
        for findings in self.parts.values():
            for name, sheet in findings.sheets.items():
                cells = ([_cell(value) for value in row.values()] for row in sheet.rows)
                write_csv(folder / f"{name}.csv", list(sheet.rows[0]), cells)
            for name, chart in findings.charts.items():
                draw(chart).savefig(folder / f"{name}.png", dpi=130)
                if points := chart.points():
                    write_csv(folder / f"{name}.csv", ["panel", "curve", "x", "y"], points)


@dataclass(frozen=True)
class Paper:
    """The studies of one paper, by name.

    Attributes:
        simulated: The parts that always run.
        slow: The parts that run only when they are named.
        measured: The parts that take the folder of the authors' data, and run when it is given.
    """

    reference: str
    simulated: Mapping[str, Callable[[], Findings]]
    slow: Mapping[str, Callable[[], Findings]] = field(default_factory=dict)
    measured: Mapping[str, Callable[[Path], Findings]] = field(default_factory=dict)

    def reproduce(self, only: Sequence[str] = (), data: Path | None = None) -> Reproduction:
        """Run the parts that `only` names, or else the usual ones."""
        for name in only:
            choose({**self.simulated, **self.slow, **self.measured}, name, "part")
            if name in self.measured and data is None:
                raise InputError(f"The part {name} needs the authors' data. Give --data FOLDER.")
        # Measured parts come first, so that a wrong folder is refused before minutes of simulation.
        runs = {name: partial(run, data) for name, run in self.measured.items() if data} | {**self.simulated}
        names = list(dict.fromkeys(only or runs))
        if data is not None and not set(names) & set(self.measured):
            raise InputError("Every part of this run is simulated, so leave out --data.")
        notes = [f"{name} takes long, and runs only with --only {name}." for name in self.slow]
        notes += [f"{name} needs the authors' data: give --data FOLDER." for name in self.measured if data is None]
        runs |= self.slow
        found = {name: runs[name]() for name in sorted(names, key=lambda name: name not in self.measured)}
        ordered = {name: found[name] for name in (*self.simulated, *self.slow, *self.measured) if name in found}
        return Reproduction(self.reference, ordered, [] if only else notes)


def published(package: str) -> dict[str, Any]:
    """The figures that a paper's authors published, with their credit."""
    return dict(json.loads(files(package).joinpath("published.json").read_text(encoding="utf-8")))


def _cell(value: Any) -> Any:
    return " ".join(f"{each:g}" for each in value) if isinstance(value, list | tuple) else value
