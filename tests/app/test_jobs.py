import asyncio
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spinplan as sp
from spinplan.app.calls import Call
from spinplan.app.jobs import Fault, Job, blaming
from spinplan.base.progress import track


def test_a_cancelled_job_ends_at_its_next_step():
    job, shares = Job("Starting"), []

    def work():
        for step in track(range(10), "Counting", 10):
            shares.append(job.share)
            if step == 2:
                job.cancel()
        return "finished"

    assert asyncio.run(job.run(work, str)) is None
    assert (job.label, shares) == ("Counting", [0, 0.1, 0.2])


def test_a_fault_keeps_the_innermost_control():
    def work():
        with blaming("outer"), blaming("mask"):
            raise sp.InputError("Give `noise_roi`.")

    assert asyncio.run(Job("").run(work, str)) == Fault("mask", "Give `noise_roi`.")


@given(st.text(st.characters(codec="utf-8"), min_size=1), st.floats(-1e9, 1e9))
def test_any_name_stays_one_argument_in_the_command_and_in_python(name, value):
    call = Call("fit", ["t2", name], {"mask": name, "known": {"S0": value}, "series": ""})
    *words, known = shlex.split(call.command)
    assert words == ["spinplan", "fit", "t2", name, "--mask", name, "--known"]
    assert float(known.removeprefix("S0=")) == pytest.approx(value, rel=1e-9)
    recorder = type("Recorder", (), {"fit": staticmethod(lambda *data, mask, known: (data, mask))})
    assert eval(call.python, {"sp": recorder}) == (("t2", name), name)
