import csv
import json

import numpy as np
import pytest

from spinplan.cli import main
from spinplan.papers.drawing import draw
from spinplan.papers.figures import PaperFigure, Picture, Plot, PlottedCurve
from spinplan.papers.reproducing import PAPERS
from spinplan.papers.study import Findings, FindingsTable, Paper, column


def squares():
    table = FindingsTable("Squares", [{"sides": (1, 2), "area": 5.0}], {"total area": column("area")})
    plot = Plot("Area", "side", "area", [PlottedCurve("square", [1, 2], [1, 4], band=([0, 3], [2, 5]))], limits=(0, 6))
    picture = Picture("Map", "area", "m²", np.eye(2), (0, 1), anatomy=np.eye(4), opacity=np.eye(2))
    return Findings({"squares": table}, {"figure": PaperFigure("Figure", [plot, picture])}, ["A remark."])


@pytest.fixture
def small_paper(monkeypatch):
    paper = Paper("On squares.", {"squares": squares}, {"slow": Findings}, {"measured": lambda folder: Findings()})
    monkeypatch.setitem(PAPERS, "small", paper)


def read_csv(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


def test_writes_tables_curves_and_figures(small_paper, tmp_path, capsys):
    assert main(["reproduce", "small", "-o", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert "total area" in printed.out and "A remark." in printed.out
    assert "--only slow" in printed.err and "--data" in printed.err
    assert json.loads((tmp_path / "summary.json").read_text())["tables"]["squares"]["rows"][0]["area"] == 5
    assert read_csv(tmp_path / "squares.csv") == [["sides", "area"], ["1 2", "5.0"]]
    assert read_csv(tmp_path / "figure.csv")[1:] == [["Area", "square", "1", "1"], ["Area", "square", "2", "4"]]
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_logarithmic_axis_fits_its_curves():
    plot = Plot("Error", "noise", "error", [PlottedCurve("error", [1, 2], [1e-4, 0.1])], log="y")
    low, high = draw(PaperFigure("Figure", [plot])).axes[0].get_ylim()
    assert 1e-5 < low < 1e-4 and 0.1 < high < 1


@pytest.mark.parametrize(("second", "shared"), [("ab", True), ("ba", False), ("cd", False)])
def test_panels_share_a_legend_only_if_each_colour_has_one_meaning(second, shared):
    def plot(labels):
        return Plot("Area", "side", "area", [PlottedCurve(label, [1, 2], [1, 4]) for label in labels])

    figure = draw(PaperFigure("Figure", [plot("ab"), plot(second)]))
    assert bool(figure.legends) == shared
    assert [axes.get_legend() is None for axes in figure.axes] == [shared, shared]


@pytest.mark.parametrize(
    ("options", "parts"),
    [([], ["squares"]), (["--data", "."], ["squares", "measured"]), (["--only", "slow"], ["slow"])],
)
def test_chooses_the_parts(small_paper, capsys, options, parts):
    assert main(["reproduce", "small", "--json", *options]) == 0
    assert json.loads(capsys.readouterr().out)["parts"] == parts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["spinlock"], "Did you mean spin-lock?"),
        (["spin-lock", "--only", "table9"], "Choose from: table1"),
        (["spin-lock", "--data", "."], "leave out --data"),
        (["flip-angles", "--only", "mouse"], "Give --data"),
        (["flip-angles", "--data", "."], "lacks exp1_raw_data.mat"),
    ],
)
def test_refuses_bad_input_before_any_work(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", *arguments, "-o", "results"]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
