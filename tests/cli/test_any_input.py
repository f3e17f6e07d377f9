"""Whatever is typed or stored gives a result or a clear refusal, and never a traceback."""

import copy
import json
import subprocess
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spinplan as sp
from spinplan.base.formula import calculate
from spinplan.cli import parsing
from spinplan.cli.assumed import Assumed
from spinplan.cli.subject import Subject
from spinplan.io.results.plans import load_scan
from spinplan.planning.design import make_brief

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
    subject = Subject(name)
    model = subject.model.with_channels(subject.model.default_channels)

    def read(option):
        return parsing.SettingReader(model, ()).values([text], option)

    def assumed(key):
        return Assumed(**{key: (text,)}).assumptions(model, subject, parsing.SettingReader(model, ()))

    for parse in (
        lambda: sp.Scan(model, **read("--set")),
        lambda: make_brief(model, vary=read("--vary")),
        lambda: make_brief(model, include=read("--include")),
        lambda: make_brief(model, bounds=parsing.bounds([text])),
        lambda: assumed("prior"),
        lambda: assumed("known"),
        lambda: assumed("target"),
        lambda: sp.noise.Rician(**parsing.noise(None, None, text)[1]),
        lambda: parsing.swept(text, "--sweep"),
        lambda: calculate(text, {"tsl": 1}),
        lambda: Subject(text).model,
    ):
        try:
            result = parse()
        except sp.InputError as error:
            result = str(error)
        assert result is not None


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


def test_a_format_1_plan_opens_whole(tmp_path):
    plan = sp.load_plan(FIXTURES / "plan-1.json")
    assert plan.scan.settings["tsl"].tolist() == json.loads((FIXTURES / "plan-1.json").read_text())["settings"]["tsl"]
    assert plan.assumptions.prior["T1rho"] == sp.LogUniform(20, 70)
    assert sp.evaluate(plan).sd == pytest.approx(plan.scored.evaluation.sd)
    assert sp.design("t1rho", **plan.brief.options()).cost == pytest.approx(plan.cost)
    sp.save(plan, tmp_path)
    assert sp.load_plan(tmp_path / "plan.json").summary() == plan.summary()


def test_a_format_1_network_still_fits():
    network, truth = sp.load_network(FIXTURES / "network-1.json"), np.linspace(25, 65, 9)
    data = sp.simulate(network.scan, {"S0": 1j, "T1rho": truth})
    np.testing.assert_allclose(
        sp.fit(network.scan, data, estimator=network, noise=sp.noise.Complex(snr=40))["T1rho"], truth, rtol=0.03
    )


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "plan.json").write_text('{"format": 2}')
    with pytest.raises(sp.InputError, match="upgrade"):
        sp.load_plan(tmp_path / "plan.json")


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
