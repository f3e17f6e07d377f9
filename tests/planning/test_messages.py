"""What planning says, where it could mislead."""

import time

import nibabel
import numpy as np
import pytest

import spinplan as sp
from spinplan.base import progress
from spinplan.cli import console
from spinplan.planning.design import solve_design
from spinplan.workflows import designing


def test_a_small_budget_names_the_time_of_one_measurement(command):
    message = command.refused("design t1rho --budget 360")
    assert "One measurement takes at least 190.4 s" in message
    assert "more measurements" not in message


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 770},
        {"budget": 575, "count": 3},
        {"count": 5, "include": {"tsl": [20.5]}, "spacing": 5},
        {"count": 12, "repeats": False},
    ],
)
def test_usual_schedules_keep_the_constraints(options):
    plan = sp.design("t1rho", **options)
    assert set(plan.alternatives) == {"linear", "log"}
    for other in plan.alternatives.values():
        times = other.scan.settings["tsl"]
        assert other.duration <= options.get("budget", np.inf)
        assert np.diff(times).min() >= options.get("spacing", 1 - options.get("repeats", True))
        assert set(options.get("include", {}).get("tsl", [])) <= set(times)
        assert other.cost >= plan.lower_bound
    assert (
        sp.evaluate(plan, schedules=["linear"]).alternatives["linear"].sd == plan.alternatives["linear"].evaluation.sd
    )


@pytest.mark.parametrize("budget", [None, 14])
def test_usual_schedules_step_through_every_varied_setting(budget):
    vary = {"ti": sp.Grid(50, 3050, 250), "tr": sp.Grid(1000, 5000, 1000)}
    plan = sp.design("t1-ir", vary=vary, count=5, budget=budget)
    for name in ("linear", "log"):
        other = plan.alternatives[name]
        assert set(other.scan.varying_settings) == {"ti", "tr"}
        assert other.duration <= (budget or np.inf)
        assert plan.lower_bound <= other.cost < np.inf


def test_a_wide_normal_prior_is_not_blamed_on_its_unit(command):
    message = command.refused("design t1rho --prior T1rho=normal:45:16")
    assert "-3 to 93" in message
    assert "unit" not in message
    assert "unit" in command.refused("design t1rho --prior T1rho=normal:0.045:0.008")


def test_a_schedule_can_be_a_plans_folder(command):
    planned = command("design t1rho --count 4 -o four --no-report")
    others = command("evaluate t1rho --set tsl=1,20,40 --schedule four")["alternatives"]
    assert others["four"]["sd"] == pytest.approx(planned["sd"])


def test_a_design_shows_progress_while_its_search_is_silent(capsys, monkeypatch):
    printed = []

    def silent_search(problem):
        for _ in range(600):  # A generous wait for the clock, which is due at once.
            printed.append(capsys.readouterr().err)
            if any(printed):
                break
            time.sleep(0.05)
        progress.listener.set(None)
        return solve_design(problem)

    monkeypatch.setattr(designing, "solve_design", silent_search)
    monkeypatch.setattr(console, "_QUIET_AT_FIRST", 0)
    with console.running([]):
        sp.design("t1rho")
    assert "".join(printed).startswith("Designing: ")


def test_an_export_gives_each_target_its_own_figure(command):
    planned = command("design t1rho-stretched -o plan --no-report")["relative_sd"]
    printed = command.printed("export plan")
    for name in ("T1rho", "beta"):
        assert f"Mean relative SD of {name}: {100 * planned[name]:.3g}% as exported" in printed


def test_a_truth_that_is_a_train_is_not_designed_echo_by_echo(command):
    assert "Design t2-epg itself" in command.refused("design t2 --truth t2-epg")


def test_a_plans_folder_may_bear_its_models_name(command):
    planned = command("design t1rho -o t1rho --no-report")
    assert command("export t1rho")["exported"] == {"tsl (ms)": planned["settings"]["tsl"]}
    assert command("evaluate ./t1rho")["label"] == "plan"
    assert command("evaluate ./t1rho --set tsl=1,20,40")["label"] == "given"


def test_a_design_says_that_it_resampled_its_mask(tmp_path):
    values, mask = tmp_path / "T1rho.nii", tmp_path / "mask.nii"
    nibabel.save(nibabel.Nifti1Image(np.linspace(20, 70, 64).reshape(4, 4, 4), np.diag([2.0, 2, 2, 1])), values)
    nibabel.save(nibabel.Nifti1Image(np.ones((8, 8, 8), np.uint8), np.eye(4)), mask)
    summary = sp.evaluate(sp.Scan("t1rho", tsl=[1, 47, 48]), prior={"T1rho": values}, mask=mask).summary()
    assert any("resampled" in note for note in summary["notes"])
