"""Where the settings of a command come from."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest

TIMES = np.array([0, 10, 40, 80])


def save(path, **sidecar):
    data = 1000 * np.exp(-TIMES / 40) + np.random.default_rng(0).normal(size=(12, 12, 2, 4))
    nibabel.save(nibabel.Nifti1Image(data.astype(np.float32), np.eye(4)), path)
    Path(path).with_suffix(".json").write_text(json.dumps({key: x.tolist() for key, x in sidecar.items()}))


def median(summary):
    return summary["maps"]["T1rho"]["median"]


@pytest.mark.parametrize(("unit", "scale"), [("s", 1e-3), ("ms", 1)])
def test_a_unit_is_that_of_the_numbers_in_a_sidecar(command, unit, scale):
    save("a.nii", SpinLockTime=TIMES * scale)
    assert median(command(f"fit t1rho a.nii --unit tsl={unit}")) == pytest.approx(40, rel=1e-3)


def test_a_value_that_varies_can_be_ignored(command):
    save("a.nii", SpinLockTime=TIMES / 1e3, RepetitionTime=1 + TIMES / 1e3)
    assert "--ignore RepetitionTime" in command.refused("fit t1rho a.nii")
    summary = command("fit t1rho a.nii --ignore tr")
    assert median(summary) == pytest.approx(40, rel=1e-3)
    assert any("ignored on request" in note for note in summary["notes"])


def test_inspect_tells_frames_from_channels(command):
    command("simulate pyruvate --set flip=15,30 --set tr=2 --count 30 --sigma 100 -o carbon")
    summary = command("inspect pyruvate carbon")
    assert (summary["shape"], summary["measurements"]) == ([64, 64, 4], 30)
    assert summary["channels"] == ["pyruvate", "lactate"]
    assert summary["sigma"] == pytest.approx({"background": 100, "mppca": 100}, rel=0.05)
    np.save("lactate.npy", nibabel.load("carbon/data.nii.gz").get_fdata()[..., 1])
    assert command("inspect pyruvate lactate.npy")["measurements"] == 30


def test_inspect_takes_a_settings_name_without_a_model(command):
    save("a.nii", Lock=TIMES / 1e3)
    assert command("inspect a.nii --tag tsl=Lock")["header"]["SpinLockTime"] == TIMES.tolist()


def test_a_uniform_series_is_fitted_unmoved(command):
    save("a.nii", SpinLockTime=TIMES / 1e3)
    summary = command("fit t1rho a.nii --motion")
    assert median(summary) == median(command("fit t1rho a.nii"))
    assert summary["notes"][-1].endswith("measurement 1, 2, 3, 4.")


@pytest.mark.long
def test_a_simulated_folder_gives_settings_that_no_header_holds(command):
    simulated = command("simulate pyruvate-inputless --set flip=15 --set tr=3 --count 8 -o phantom")
    assert command("fit pyruvate-inputless phantom")["settings"] == simulated["settings"]


def test_a_plan_may_hold_only_a_scan(command):
    Path("own.json").write_text(json.dumps({"format": 1, "model": "t1rho", "settings": {"tsl": [1, 20, 40]}}))
    assert command("evaluate own.json")["sd"] == command("evaluate t1rho --set tsl=1,20,40")["sd"]
    assert command("simulate own.json -o phantom")["settings"] == {"tsl": [1, 20, 40]}
    assert "spinplan design" in command.refused("export own.json")


def test_an_edited_plan_is_scored_again(command):
    command("design t1rho -o plan --no-report")
    assert command("export plan")["lower_bound"]
    edited = json.loads(Path("plan/plan.json").read_text()) | {"settings": {"tsl": [1, 5, 10]}}
    Path("edited.json").write_text(json.dumps(edited))
    exported = command("export edited.json")
    assert exported["sd"] == pytest.approx(command("evaluate t1rho --set tsl=1,5,10")["sd"])
    assert exported["lower_bound"] is None


@pytest.mark.parametrize(
    ("arguments", "table", "cause"),
    [
        ("t1rho --set tsl=a.csv", "index,tsl\n1,\n2,\n3,\n", "only counts"),
        ("pyruvate --set flip=a.csv", "frame,pyruvate flip\n1,10\n2,10\n3,10\n", "pyruvate alone"),
        ("pyruvate --set flip=a.csv", "lactate\n10\n10\n10\n", "lactate alone"),
    ],
)
def test_a_table_that_has_lost_a_column_is_refused(command, arguments, table, cause):
    Path("a.csv").write_text(table)
    assert cause in command.refused("evaluate", arguments)


def test_a_report_names_no_folder_and_only_a_fit_replaces_it(command):
    Path("SECRET").mkdir()
    save("SECRET/a.nii", SpinLockTime=TIMES / 1e3)
    command("fit t1rho SECRET --output=SECRET-maps")
    assert "SECRET" not in Path("SECRET-maps/report.html").read_text(encoding="utf-8")
    assert "belongs to a fit" in command.refused("evaluate t1rho --set tsl=1,20,40 --no-report -o SECRET-maps")


def test_a_prior_takes_a_unit(command):
    np.save("b1.npy", np.full((3, 3), 80))
    np.save("ratio.npy", np.full((3, 3), 0.8))
    scan = "evaluate t1-vfa --set flip=3,20 --set tr=15"
    expected = pytest.approx(command(scan, "--prior B1=ratio.npy --prior T1=600:900")["sd"])
    assert command(scan, "--prior B1=b1.npy --unit B1=% --prior T1=0.6:0.9 --unit T1=s")["sd"] == expected
    designed = command("design t1rho --prior T1rho=0.02:0.07 --unit T1rho=s")
    assert designed["settings"] == {"tsl": [1, 47, 48]}
