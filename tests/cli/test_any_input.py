"""Whatever is typed or stored gives a result or a clear refusal, and never a traceback."""

import copy
import json
import subprocess
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path

import nibabel
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spinplan as sp
from spinplan.base.formula import calculate
from spinplan.cli import parsing
from spinplan.cli.groups import ScanGroup, TissueGroup
from spinplan.io.results.plans import load_scan
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.options import DesignOptions
from spinplan.planning.posing import pose_design
from spinplan.planning.problem import DesignProblem
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.model_source import ModelSource
from spinplan.workflows.tissue import PilotOptions, assumptions_for

FIXTURES = Path(__file__).parent.parent / "fixtures"
PIECES = [
    "1",
    "0",
    "-3",
    "55",
    "2.5",
    "1e9",
    "1e-9",
    "1e400",
    "nan",
    "inf",
    ":",
    ":",
    ",",
    ",",
    ";",
    "=",
    " ",
    "%",
    "normal",
    "log",
    "s",
    ".txt",
    "(",
    "*",
    "tsl",
    "\0",
]
VALUES = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(max_size=8)
TYPED = (
    st.builds(
        "{}={}".format, st.sampled_from(["tsl", "T1rho", "S0", "flip", "tr", "kPL", "input", "pulses", ""]), VALUES
    )
    | VALUES
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 10**20)
    | st.floats()
    | st.sampled_from(["", "t2", "pyruvate", "crlb", "T1rho", "s", "free"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["tsl", "T1rho", "low", "values", "x"]), inner, max_size=2)
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(TYPED, st.sampled_from(["t1rho", "pyruvate"]))
def test_options(text, name):
    source = ModelSource(name)
    model, given = source.scanned(None), GivenValues.of(source, None)

    def listed():
        return given.settings(ScanGroup(set=(text,)).arguments()["settings"])

    def assumed(**typed):
        return assumptions_for(model, source, PilotOptions(**TissueGroup(**typed).arguments()), given)

    for expected, parse in (
        (sp.Scan, lambda: sp.Scan(model, **listed())),
        (DesignProblem, lambda: pose_design(model, DesignOptions(vary=given.settings(parsing.ranges([text]))))),
        (DesignProblem, lambda: pose_design(model, DesignOptions(include=listed()))),
        (DesignProblem, lambda: pose_design(model, DesignOptions(bounds=parsing.bounds([text])))),
        (Assumptions, lambda: assumed(prior=(text,))),
        (Assumptions, lambda: assumed(known=(text,))),
        (Assumptions, lambda: assumed(target=(text,))),
        (Assumptions, lambda: assumed(sigma=text)),
        (list, lambda: parsing.swept(text, "--sweep")),
        (float, lambda: float(calculate(text, {"tsl": 1}))),
        (sp.Model, lambda: ModelSource(text).model),
    ):
        try:
            assert isinstance(parse(), expected)
        except sp.InputError as error:
            assert len(str(error).split()) >= 3, "A refusal is a sentence."


def places(content, path=()):
    children = (
        content.items() if isinstance(content, dict) else enumerate(content[:2]) if isinstance(content, list) else ()
    )
    return [path] * bool(path) + [place for key, child in children for place in places(child, (*path, key))]


@pytest.mark.parametrize(
    ("file", "load"), [("plan-1.json", sp.load_plan), ("plan-1.json", load_scan), ("network-1.json", sp.load_network)]
)
@settings(max_examples=300)
@given(data=st.data())
def test_damaged_files(file, load, tmp_path_factory, data):
    content = copy.deepcopy(json.loads((FIXTURES / file).read_text()))
    *parents, key = data.draw(st.sampled_from(places(content)))
    parent = reduce(lambda node, step: node[step], parents, content)
    if data.draw(st.booleans()):
        parent[key] = data.draw(JSON)
    else:
        del parent[key]
    path = tmp_path_factory.getbasetemp() / file
    path.write_text(json.dumps(content))
    with suppress(sp.InputError):
        assert repr(load(path))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with ulimit")
@pytest.mark.parametrize(
    "arguments",
    ["fit t2 huge.nii --set te=10,20,30,40", "design t1rho --vary tsl=1:1000000000:1", "evaluate deep.json"],
)
def test_enormous_input_is_refused_within_4_gb(arguments, tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000, 30_000, 30_000, 4))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(1000))
    (tmp_path / "deep.json").write_text('{"format": 1, "settings": ' + "[" * 10**6 + "]" * 10**6 + "}")
    script = f'ulimit -v 4000000; "$0" -m spinplan {arguments}'
    done = subprocess.run(
        ["bash", "-c", script, sys.executable], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 2
    assert "the limit is" in done.stderr
