"""A paper as named parts, each of which gives tables and figures."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError, choose
from spinplan.base.text import Block, TextTable, number
from spinplan.io.text import write_csv, write_json
from spinplan.papers.drawing import draw
from spinplan.papers.figures import PaperFigure

#: One row of a table, as JSON holds it: names, numbers and lists of numbers, by key.
Row = Mapping[str, Any]
#: Gives the text of one cell of a row.
Column = Callable[[Row], str]


def column(key: str, text: Callable[[Any], str] = number) -> Column:
    """A printed column that shows the entry `key` of each row, as `text` writes it."""
    return lambda row: text(row[key])


@dataclass(frozen=True)
class FindingsTable:
    """A table of results.

    Attributes:
        rows: The values in full, for JSON and CSV. All rows have the same keys, and ratios are fractions.
        columns: How to print the rows, by the heading of each column.
    """

    title: str
    rows: Sequence[Row]
    columns: Mapping[str, Column]

    def as_text(self) -> TextTable:
        """The rows as they are printed."""
        return TextTable(self.title, list(self.columns), [self._cells(row) for row in self.rows])

    def write(self, path: Path) -> None:
        """Write the rows as CSV. A list takes one cell, with spaces between its numbers."""
        write_csv(path, list(self.rows[0]), [_csv_cells(row) for row in self.rows])

    def _cells(self, row: Row) -> list[str]:
        return [cell_of(row) for cell_of in self.columns.values()]


@dataclass(frozen=True)
class Findings:
    """What one part of a paper gives: tables and figures by the stem of their file, and remarks for their reader."""

    tables: Mapping[str, FindingsTable] = field(default_factory=dict)
    figures: Mapping[str, PaperFigure] = field(default_factory=dict)
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Reproduction:
    """The result of running a paper's studies.

    Attributes:
        reference: The paper's citation.
        parts: The findings of each part that was run, by its name.
        notes: The parts that were left out, and how to run them.
    """

    reference: str
    parts: Mapping[str, Findings]
    notes: Sequence[str]

    def summary(self) -> dict[str, Any]:
        """The tables, remarks and notes, ready for JSON."""
        tables = {}
        for findings in self.parts.values():
            for name, table in findings.tables.items():
                tables[name] = {"title": table.title, "rows": table.rows}
        return {
            "reference": self.reference,
            "parts": list(self.parts),
            "tables": tables,
            "remarks": {part: list(findings.remarks) for part, findings in self.parts.items()},
            "notes": [as_options(note) for note in self.notes],
        }

    def blocks(self) -> list[Block]:
        """The reference, then each part's tables and remarks, for printing."""
        blocks: list[Block] = [self.reference]
        for findings in self.parts.values():
            blocks += [table.as_text() for table in findings.tables.values()]
            blocks += findings.remarks
        return blocks

    def write(self, folder: Path) -> None:
        """Write `summary.json`, a CSV file for each table, and for each figure a PNG file and a CSV of its curves."""
        write_json(folder / "summary.json", self.summary())
        for findings in self.parts.values():
            for name, table in findings.tables.items():
                table.write(folder / f"{name}.csv")
            for name, figure in findings.figures.items():
                draw(figure).savefig(folder / f"{name}.png", dpi=150)
                if points := figure.points():
                    write_csv(folder / f"{name}.csv", ["panel", "curve", "x", "y"], points)


@dataclass(frozen=True)
class Paper:
    """The studies of one paper, by name.

    Attributes:
        reference: The paper's citation.
        simulated: The parts that always run.
        slow: The parts that run only when they are named.
        measured: The parts that take the folder of the authors' data, and run when it is given.
    """

    reference: str
    simulated: Mapping[str, Callable[[], Findings]]
    slow: Mapping[str, Callable[[], Findings]] = field(default_factory=dict)
    measured: Mapping[str, Callable[[Path], Findings]] = field(default_factory=dict)

    def reproduce(self, only: Sequence[str] = (), data: Path | None = None) -> Reproduction:
        """Run the parts that `only` names, or else the usual ones.

        Args:
            only: The names of the parts to run.
            data: The folder of the authors' measured data, for the parts that use it.
        """
        names = self._chosen(only, data)
        found = {}
        # Measured parts come first, so that a wrong folder is refused before minutes of simulation.
        for name, run_on in self.measured.items():
            if name in names and data is not None:
                found[name] = run_on(data)
        for name, run in {**self.simulated, **self.slow}.items():
            if name in names:
                found[name] = run()
        notes = [] if only else self._left_out(data)
        return Reproduction(self.reference, {name: found[name] for name in names}, notes)

    def _chosen(self, only: Sequence[str], data: Path | None) -> list[str]:
        """The parts to run, in the paper's order. Data that is needed must be given, and data that is given, used."""
        parts = {**self.simulated, **self.slow, **self.measured}
        for name in only:
            choose(parts, name, "part")
            if name in self.measured and data is None:
                raise InputError(f"The part {name} needs the authors' data. Give `data=FOLDER`.")
        if only:
            names = [name for name in parts if name in only]
        elif data is None:
            names = list(self.simulated)
        else:
            names = [*self.simulated, *self.measured]
        if data is not None and set(names).isdisjoint(self.measured):
            raise InputError("Every part of this run is simulated, so leave out `data`.")
        return names

    def _left_out(self, data: Path | None) -> list[str]:
        notes = [f'{name} takes long, and runs only with `only=["{name}"]`.' for name in self.slow]
        if data is None:
            notes += [f"{name} needs the authors' data: give `data=FOLDER`." for name in self.measured]
        return notes


def published(package: str) -> dict[str, Any]:
    """The figures that a paper's authors published, with their credit, from `published.json` in its `package`."""
    text = files(package).joinpath("published.json").read_text(encoding="utf-8")
    return dict(json.loads(text))


def as_fraction(percentage: float) -> float:
    """A published percentage as a fraction, without the stray digits that the division leaves."""
    return round(percentage / 100, 6)


def _csv_cells(row: Row) -> list[object]:
    cells: list[object] = []
    for value in row.values():
        if isinstance(value, list | tuple):
            cells.append(" ".join(f"{each:g}" for each in value))
        else:
            cells.append(value)
    return cells
