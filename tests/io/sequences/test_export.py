"""Exported files, judged by reading them back."""

import json
from functools import cache

import numpy as np
import pypulseq as pp
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import spinplan as sp
from spinplan.io.sequences.definitions import read_sequence
from tests.io.sequences import scanner

pytestmark = pytest.mark.long

GAMMA = 42.576e6
SMALL = {"matrix": (8, 8), "report": False}


@cache
def plan_of(model):
    return sp.design(model)


def with_settings(model, **values):
    plan = plan_of(model)
    return plan.rescored(plan.scan.replace(**values))


def pulses_of(sequence):
    """Rows of the start, length, peak and energy of each pulse, in s and Hz; and their uses."""
    rows, uses, now = [], [], 0
    for block in scanner.blocks(sequence):
        if (rf := block.rf) is not None:
            rows.append(
                [now + rf.delay, rf.shape_dur, abs(rf.signal).max(), np.mean(abs(rf.signal) ** 2) * rf.shape_dur]
            )
            uses.append(rf.use)
        now += block.block_duration
    return np.array(rows), np.array(uses)


@st.composite
def options(draw):
    model = draw(st.sampled_from(["t1rho", "t1rho-t2", "t1rho-bloch", "t2", "t1-ir"]))
    partitions = draw(st.sampled_from([1, 1, 2, 3]))
    chosen = {
        "matrix": (2 * draw(st.integers(4, 64)), draw(st.integers(8, 11)), partitions),
        "fov": (draw(st.floats(80, 400)), draw(st.floats(10, 400)), partitions * draw(st.floats(1, 10))),
        "lines": draw(st.integers(4, 40)),
        "flip_angle": draw(st.floats(2, 90)),
        "bandwidth": draw(st.floats(100, 900)),
        "recovery": draw(st.floats(100, 3000)),
        "max_gradient": draw(st.floats(10, 80)),
        "max_slew": draw(st.floats(20, 200)),
        "max_b1": draw(st.floats(10, 40)),
        "duty_cycle": draw(st.floats(0.01, 0.5)),
        "b1_rms": draw(st.floats(0.5, 6)),
        "rf_dead_time": draw(st.floats(0, 200)),
        "rf_ringdown": draw(st.floats(0, 100)),
        "adc_dead_time": draw(st.floats(0, 60)),
    }
    if model != "t1-ir":
        chosen["cycled"] = draw(st.booleans())
    if "t1rho" in model:
        chosen["preparation"] = draw(st.sampled_from(["plain", "refocused", "balanced"]))
        chosen["lock_frequency"] = draw(st.floats(50, 420))
    return model, draw(st.floats(1, 1.5)), chosen


@settings(max_examples=30)
@given(options())
def test_every_file_reads_back_in_time_and_within_its_limits(tmp_path_factory, drawn):
    model, stretch, chosen = drawn
    plan = with_settings(model, **{name: stretch * times for name, times in plan_of(model).scan.settings.items()})
    folder = tmp_path_factory.mktemp("sequence")
    try:
        result = sp.export(plan, folder, pulseq=True, report=False, **chosen)
    except sp.InputError as error:
        assert "The readout needs" in str(error) or "too short to hold" in str(error)
        reject()
    dead_times = {"rf_dead_time": "rf_dead_time", "rf_ringdown_time": "rf_ringdown", "adc_dead_time": "adc_dead_time"}
    sequence = pp.Sequence(pp.Opts(**{key: chosen[name] / 1e6 for key, name in dead_times.items()}))
    sequence.read(str(folder / "scan.seq"))
    assert sequence.check_timing() == (True, [])

    for block in scanner.blocks(sequence):
        # Summed as vectors, so that the limits hold for any tilt of the slice.
        gradients = [g for g in (block.gx, block.gy, block.gz) if g is not None]
        assert np.linalg.norm([g.amplitude for g in gradients]) / GAMMA <= chosen["max_gradient"] / 1000
        slews = [g.amplitude / min(g.rise_time, g.fall_time) for g in gradients]
        assert np.linalg.norm(slews) / GAMMA <= chosen["max_slew"]

    pulses, uses = pulses_of(sequence)
    duration = sequence.duration()[0]
    firsts = np.flatnonzero(uses == "saturation")[::3]
    # Every shot opens with the same delay before its first pulse.
    shots = np.diff([*pulses[firsts, 0], duration + sequence.get_block(17).rf.delay])
    on, energy = (np.add.reduceat(pulses[:, column], firsts) for column in (1, 3))
    found = {
        "duty_cycle": (on / shots).max(),
        "b1_rms": 1e6 * np.sqrt(energy / shots).max() / GAMMA,
        "b1_peak": 1e6 * pulses[:, 2].max() / GAMMA,
        "duration": duration,
    }
    limits = {"duty_cycle": chosen["duty_cycle"], "b1_rms": chosen["b1_rms"], "b1_peak": chosen["max_b1"]}
    assert [name for name, limit in limits.items() if found[name] > limit * (1 + 1e-9)] == []
    assert found == pytest.approx({name: result.summary()["sequence"][name] for name in found}, rel=1e-4)
    assert sp.load_plan(folder).scored.duration == pytest.approx(duration, abs=1e-6)
    assert max(map(len, (folder / "scan.seq").read_text().splitlines())) < 256


@pytest.mark.parametrize("shape", [(16, 9, 1), (8, 8, 3)])
def test_labels_name_the_place_in_k_space_and_shots_start_at_its_centre(tmp_path, shape):
    fov = np.array([200, 150, 30])
    sp.export(plan_of("t1rho"), tmp_path, pulseq=True, matrix=shape, fov=fov, lines=5, report=False)
    sequence = scanner.read(tmp_path / "scan.seq")
    labels = {name: values[16:] for name, values in sequence.evaluate_labels(evolution="adc").items()}
    steps = sequence.calculate_kspace()[0].reshape(3, -1, 2 * shape[0])[:, 16:] * fov[:, None, None] / 1000
    assert abs(steps[0] - (np.arange(2 * shape[0]) - shape[0]) / 2).max() < 1e-3
    assert abs(steps[1] - (labels["LIN"] - shape[1] // 2)[:, None]).max() < 1e-3
    assert abs(steps[2] - (labels["PAR"] - shape[2] // 2)[:, None]).max() < 1e-3
    assert (labels["LIN"][0], labels["PAR"][0]) == (shape[1] // 2, shape[2] // 2)
    assert (np.diff(np.hypot(steps[1, :5, 0] / shape[1], steps[2, :5, 0] / shape[2])) > -1e-3).all()
    played = set(zip(*(labels[name] for name in ("LIN", "PAR", "REP", "AVG")), strict=True))
    assert len(played) == len(labels["LIN"]) == shape[1] * shape[2] * 3 * 2


def test_the_plan_beside_the_sequence_holds_the_times_that_are_played(tmp_path):
    plan = with_settings("t1rho-bloch", tsl=[0, 20.013, 47.777])
    sp.export(plan, tmp_path, pulseq=True, preparation="balanced", lock_frequency=300, max_b1=20, **SMALL)
    played = {"tsl": [0, 20, 47.76], "fsl": 300, "preparation": "balanced", "pulse": 0.3, "gap": 0.13, "cycled": "yes"}
    assert sp.load_plan(tmp_path).scan.listed() == played
    assert (tmp_path / "tsl.txt").read_text().split() == ["0", "20", "47.76"]
    pulses, uses = pulses_of(scanner.read(tmp_path / "scan.seq"))
    resets = np.flatnonzero(uses == "saturation")
    locks = np.add.reduceat(np.where(pulses[:, 2] == 300, pulses[:, 1], 0), resets[::3])
    np.testing.assert_allclose(1000 * locks, np.repeat(played["tsl"], 2), atol=1e-9)
    centres = pulses[:, 0] + pulses[:, 1] / 2
    np.testing.assert_allclose(centres[resets[2::3] + 1] - centres[resets[2::3]], 1, atol=1e-5)


def test_rf_limits_add_a_rest_and_leave_the_recovery_alone():
    free, limited = (sp.export(plan_of("t1rho"), pulseq=True, b1_rms=b1, **SMALL).summary() for b1 in (9, 1))
    assert free["sequence"]["rest"] == [0, 0, 0]
    assert limited["sequence"]["rest"][0] == 0 < limited["sequence"]["rest"][1]
    assert limited["sequence"]["recovery"] == [1000] * 3
    assert limited["duration"] == pytest.approx(free["duration"] + 2 * sum(limited["sequence"]["rest"]) / 1000)


def test_a_long_schedule_is_defined_over_several_lines(tmp_path):
    times = np.arange(1, 41) * 1.24
    sp.export(with_settings("t1rho", tsl=times), tmp_path, pulseq=True, cycled=False, **SMALL)
    np.testing.assert_allclose(read_sequence(tmp_path / "scan.seq").fields["SpinLockTime"], times / 1000)


def test_the_command_writes_the_sequence_and_says_what_it_does_not_promise(command, tmp_path):
    sp.save(plan_of("t1rho"), "plan", report=False)
    printed = command.printed("export plan --pulseq --lock-frequency 400 --matrix 16,16 -o out")
    page = (tmp_path / "out/report.html").read_text()
    for text in (printed, page):
        for words in ("B1 RMS", "B1 peak", "no SAR calculation", "own checks decide", "No scanner has yet run"):
            assert words in text
    assert page.count("<img") == 2
    assert read_sequence(tmp_path / "out/scan.seq").fields["SpinLockFrequency"] == [400] * 3
    assert json.loads((tmp_path / "out/plan.json").read_text())["settings"] == {"tsl": [1, 47, 48]}


def test_an_inversion_is_timed_from_the_reset_to_the_first_excitation(tmp_path):
    sp.export(with_settings("t1-ir", ti=[50.004, 700, 2000], tr=3000), tmp_path, pulseq=True, matrix=(8, 8))
    assert sp.load_plan(tmp_path).scan.listed() == {"ti": [50, 700, 2000], "tr": 3000}
    pulses, uses = pulses_of(scanner.read(tmp_path / "scan.seq"))
    centres, inversions = 1000 * (pulses[:, 0] + pulses[:, 1] / 2), np.flatnonzero(uses == "inversion")
    np.testing.assert_allclose(centres[inversions + 1] - centres[inversions], [50, 700, 2000])
    np.testing.assert_allclose(centres[inversions + 1] - centres[inversions - 1], 3000)
    assert (tmp_path / "report.html").read_text().count("<img") == 1


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        ("t2star", "--pulseq", "t2star cannot be exported"),
        ("t1rho", "--lock-frequency 300", "Add --pulseq"),
        ("t1rho", "--pulseq --lock-frequency 2000", "47 µT"),
        ("t1rho", "--pulseq --lock-frequency 0.5", "from 10 to"),
        ("t1rho", "--pulseq --longest-lock 40", "48 ms is longer than --longest-lock"),
        ("t1rho", "--pulseq --duty-cycle 10", "a fraction"),
        ("t1rho", "--pulseq --b1-rms nan", "positive"),
        ("t1rho", "--pulseq --preparation adiabatic", "plain, refocused"),
        ("t1rho", "--pulseq --fov 0.16,0.16,0.005", "three sizes"),
        ("t1rho", "--pulseq --matrix 127,128", "is even"),
        ("t1rho", "--pulseq --matrix 64,64,32", "needs --fov"),
        ("t1rho", "--pulseq --matrix 512,512,512 --fov 500,500,500", "the limit is"),
        ("t1rho", "--pulseq --matrix 512,64", "Lower --bandwidth"),
        ("t2", "--pulseq --lock-frequency 300", "no spin lock"),
        ("t2", "--pulseq --max-b1 2", "echo time of 10 ms is too short"),
        ("t1-ir", "--pulseq --cycled", "no tip-up"),
    ],
)
def test_what_cannot_be_played_is_refused(command, model, arguments, cause):
    sp.save(plan_of(model), "plan", report=False)
    assert cause in command.refused("export plan -o out", arguments)
