"""RF limits in a design, held to the sequence that is then exported."""

import numpy as np
import pytest

import spinplan as sp


def test_no_lock_is_longer_than_the_limit():
    assert sp.design("t1rho", longest_lock=30.5).scan.settings["tsl"].tolist() == [1, 30, 30]
    assert sp.design("t1rho", vary={"tsl": [0, 20, 40]}, longest_lock=30).scan.settings["tsl"].max() == 20


def test_a_rest_enters_the_budget_and_shortens_the_best_locks():
    free, limited = (sp.design("t1rho", budget=1200, **limit) for limit in ({}, {"b1_rms": 1.5}))
    times = limited.scan.settings["tsl"]
    # A lock of 500 Hz is 11.74 µT. The other pulses have the energy of 6.5 ms of it.
    shots = np.maximum(times + 1486.4, (times + 6.5) * (11.74 / 1.5) ** 2)
    assert limited.scored.duration == pytest.approx(128 * shots.sum() / 1000, rel=2e-3)
    assert limited.scored.duration <= 1200 < free.scan.duration(limited.problem.duration)
    assert times.max() < free.scan.settings["tsl"].max()


@pytest.mark.parametrize("limit", [{"b1_rms": 1.2, "lock_frequency": 400}, {"duty_cycle": 0.05}])
def test_the_export_keeps_the_plans_limits_and_takes_the_time_that_it_allowed(tmp_path, limit):
    sp.design("t1rho", duration="2 * (tsl + 1500) / 1000", shots=2, output=tmp_path, report=False, **limit)
    planned = sp.load_plan(tmp_path)
    sequence = sp.export(tmp_path, tmp_path / "out", pulseq=True, matrix=(128, 64), report=False).summary()["sequence"]
    name = next(iter(limit))
    assert sequence[name] == pytest.approx(limit[name], rel=1e-3)
    assert sequence["lock_frequency"] == [limit.get("lock_frequency", 500)] * 3
    assert sequence["duration"] == pytest.approx(planned.scored.duration, rel=0.015)
    again = sp.design(tmp_path / "out", count=3)
    assert again.scored.duration == pytest.approx(sequence["duration"], rel=0.015)


def test_a_sequence_over_its_budget_says_so():
    plan = sp.design("t1rho", duration="tsl / 1000 + 1", budget=3.5)
    (note,) = sp.export(plan, pulseq=True, matrix=(8, 8)).summary()["notes"]
    assert "over the plan's budget" in note


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("t1rho --longest-lock 0.05", "It is in ms"),
        ("t1rho --longest-lock 30 --include tsl=50", "50 ms is longer"),
        ("t1rho --duty-cycle 5", "a fraction"),
        ("t1rho --b1-rms 2 --duration tsl+9", "--shots"),
        ("t1rho --b1-rms 2 --shots 0", "1 or more"),
        ("t1rho-bloch --lock-frequency 300", "--set fsl="),
        ("t2 --longest-lock 30", "no spin lock"),
        ("t2 --b1-rms 2", "--duration"),
        ("adc --b1-rms 2", "which pulses"),
    ],
)
def test_limits_that_cannot_hold_are_refused(command, arguments, cause):
    assert cause in command.refused("design", arguments)
