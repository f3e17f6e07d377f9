import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import spinplan as sp

B = np.array([1000, 778.80, 367.88, 135.34])


def save(path, data, affine=None, **sidecar):
    nibabel.save(nibabel.Nifti1Image(np.asarray(data, np.float32), np.eye(4) if affine is None else affine), path)
    if sidecar:
        Path(path.split(".")[0] + ".json").write_text(json.dumps(sidecar))


def load(path):
    return nibabel.load(path).get_fdata()


def test_design_prints_the_answer_first_and_saves_a_plan(command):
    printed = command.printed("design t1rho -o plan --no-report")
    assert printed.startswith("Scan at 1, 47 and 48 ms")
    assert "linear" in printed
    assert "log" in printed
    saved = json.loads(Path("plan/plan.json").read_text())
    assert (saved["format"], saved["settings"]) == (1, {"tsl": [1, 47, 48]})


def test_evaluate_reuses_a_plans_assumptions_and_fit_does_not(command):
    plan = command("design t1rho --count 4 --prior T1rho=30:50 --snr 100 --noise rician -o plan --no-report")
    assert command("evaluate plan/plan.json")["sd"] == pytest.approx(plan["sd"])
    assert command("evaluate plan --snr 200")["sd"]["T1rho"] == pytest.approx(plan["sd"]["T1rho"] / 2, rel=1e-3)
    command("simulate plan --snr 25 --noise complex -o phantom")
    summary = command("fit plan phantom")
    assert (summary["noise"], summary["sigma"]) == ("complex", pytest.approx([0.04], rel=0.03))


def test_evaluate_sets_schedules_side_by_side(command):
    summary = command(
        "evaluate t1rho --set tsl=1,20,40 --bounds T1rho=10:100 --estimator nls",
        "--schedule log --sweep T1rho=20:70:3 -o out --no-report",
    )
    assert summary["error"]["T1rho"]["mnae"] == pytest.approx(0.053, abs=0.002)
    assert summary["alternatives"]["log"]["settings"]["tsl"] == [1, 7, 55]
    assert summary["sweeps"]["T1rho"]["values"] == [20, 45, 70]
    assert json.loads(Path("out/summary.json").read_text()) == summary


def test_measurements_are_added_to_a_protocol(command):
    first = command("design t1rho --include tsl=10,20 --add 2 -o plan --no-report")["settings"]["tsl"]
    assert first[:3] == [1, 10, 20]
    second = command("design plan --add 1")["settings"]["tsl"]
    assert len(second) == 5
    assert set(first) <= set(second)


def test_the_same_times_by_every_route(command):
    save("series.nii.gz", np.tile(B, (3, 3, 2, 1)), EchoTime=[0, 0.01, 0.04, 0.08])
    np.save("middle.npy", np.tile(B[:, None], (3, 1, 5)))
    Path("times.csv").write_text(
        "Protocol 2\r\n\r\nEcho;TE (s)\r\n1;0\r\n2;0,01\r\n3;0,04\r\n4;0,08\r\n", encoding="utf-8-sig"
    )
    for route in (
        "series.nii.gz",
        "middle.npy --set te=0,10,40,80",
        "middle.npy --set te=0,.01,.04,.08 --unit te=s",
        "middle.npy --set te=times.csv",
    ):
        assert command("fit t2", route)["maps"]["T2"]["median"] == pytest.approx(40, rel=1e-4)


def test_maps_are_float32_on_the_inputs_grid_with_units(command):
    affine = np.array([[0, 2.0, 0, 5], [-1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]])
    save("series.nii", np.tile(B, (4, 3, 2, 1)), affine)
    mask = np.zeros((4, 3, 2))
    mask[0] = 1
    nibabel.save(nibabel.as_closest_canonical(nibabel.Nifti1Image(mask, affine)), "mask.nii")
    command("fit t1rho series.nii --set tsl=0,10,40,80 --mask mask.nii -o maps --no-report")
    image = nibabel.load("maps/T1rho.nii.gz")
    assert image.get_data_dtype() == np.float32
    np.testing.assert_allclose(image.affine, affine)
    np.testing.assert_allclose(image.get_fdata(), np.where(mask, 40, np.nan), rtol=1e-4)
    np.testing.assert_array_equal(load("maps/status.nii.gz"), 1 - mask)
    assert json.loads(Path("maps/T1rho_sd.json").read_text())["Units"] == "ms"


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        ("fit t2 four.npy --set te=0,0.01,0.04,0.08", ["--unit"]),
        ("fit t2 ten.nii --set te=20", ["10", "1"]),
        ("fit t2 ten.nii", ["--set te"]),
        ("fit t1rho ten.nii", ["--set tsl", "--tag"]),
        ("fit t2 four.npy --set te=20,20,20,20", ["4 measurement", "1 different"]),
        ("fit t2 square.npy --set te=0,10,40,80", ["--axis"]),
        ("fit t2 four.npy --set te=0,10,40,80 --mask ten.nii", ["ten.nii", "shape"]),
        ("fit t2 four.npy --set te=0,10,40,80 --exclude 5", ["--exclude"]),
        ("fit t2 missing.nii", ["missing.nii"]),
        ("fit missing.json four.npy", ["missing.json"]),
        ("design t1rho --vary tsl=1:1e9:1", ["limit"]),
        ("design t1rho --prior T1rho=70:20", ["lower first"]),
        ("design t1rho --count three", ["--count"]),
        ("design t1rho --snr 40 --sigma 1", ["not both"]),
        ("evaluate t1rho --set tsl=30,30", ["cannot be identified"]),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(command, arguments, causes):
    np.save("four.npy", np.tile(B, (3, 1)))
    np.save("square.npy", np.tile(B, (4, 1)))
    save("ten.nii", np.ones((2, 2, 2, 10)))
    message = command.refused(arguments, "-o out")
    assert all(cause in message for cause in causes), message


def test_a_plan_that_the_scanner_did_not_follow_is_refused(command):
    command("design t2 -o plan --no-report")
    save("series.nii", np.tile(B, (2, 2, 1, 1)), EchoTime=[0, 0.01, 0.04, 0.08])
    assert "not the plan's" in command.refused("fit plan series.nii")


def test_another_programs_file_is_never_replaced(command):
    np.save("data.npy", np.tile(B, (3, 1)))
    Path("maps").mkdir()
    Path("maps/T2.nii.gz").write_text("theirs")
    assert "T2.nii.gz" in command.refused("fit t2 data.npy --set te=0,10,40,80 -o maps --no-report")
    assert Path("maps/T2.nii.gz").read_text() == "theirs"


def test_a_first_echo_can_be_left_out(command):
    np.save("data.npy", np.exp(-np.arange(10, 81, 10) / 50) * [0.8, *[1] * 7])
    assert "--exclude 1 " in command("fit t2 data.npy --set te=10:80:10 --as-named")["notes"][0]
    assert command("fit t2 data.npy --set te=10:80:10 --exclude 1")["maps"]["T2"]["median"] == pytest.approx(
        50, rel=1e-4
    )


def test_b1_in_percent_is_refused_until_its_unit_is_named(command):
    save("data.nii", np.tile([39.578, 77.356], (3, 3, 1, 1)))
    save("b1.nii", np.full((3, 3, 1), 80))
    arguments = "fit t1-vfa data.nii --set flip=3,20 --set tr=15"
    assert "--unit B1=%" in command.refused(arguments, "--known B1=b1.nii")
    assert command(arguments, "--known B1=b1.nii --unit B1=%")["maps"]["T1"]["median"] == pytest.approx(1000, rel=1e-3)
    assert command(arguments)["maps"]["T1"]["median"] == pytest.approx(638, abs=1)


@pytest.mark.long
def test_from_a_pilot_scan_to_a_plan_in_two_commands(command):
    command("simulate t1rho --set tsl=1,10,25,40,55 --phantom knee --prior T1rho=15:35 --snr 100 -o pilot")
    command("fit t1rho pilot --noise-from mppca -o maps --no-report")
    plan = command("design t1rho --pilot maps --mask pilot/truth/labels.nii.gz")
    truth = {name: load(f"pilot/truth/{name}.nii.gz") for name in ("S0", "T1rho")}
    ideal = sp.design("t1rho", prior=truth, noise=sp.noise.Complex(sigma=0.01))
    np.testing.assert_allclose(plan["settings"]["tsl"], ideal.scan.settings["tsl"], atol=1)
    assert plan["cost"] == pytest.approx(ideal.cost, rel=0.05)
    assert np.nanmean(load("maps/snr.nii.gz")) == pytest.approx(100, rel=0.05)


def test_compare_scores_repeats_regions_and_subsets(command):
    for seed in (1, 2):
        command(f"simulate t1rho --set tsl=1,10,20,30,47,48 --seed {seed} -o scan{seed}")
        command(f"fit t1rho scan{seed} -o maps{seed} --no-report")
    Path("names.csv").write_text("label,name\n1,=1+1\n")
    regions = "--labels scan1/truth/labels.nii.gz --names names.csv --concentrations scan1/truth/concentrations.csv"
    summary = command("compare maps1 maps2 --reference scan1/truth", regions, "-o out --no-report")
    first, truth = load("maps1/T1rho.nii.gz"), load("scan1/truth/T1rho.nii.gz")
    assert summary["error"]["maps1"]["mnae"] == pytest.approx(np.nanmean(abs(first / truth - 1)))
    assert summary["repeatability"]["voxelwise"] == pytest.approx(np.nanstd(first / truth), rel=0.05)
    assert summary["regression"]["maps1"]["r2"] > 0.999
    assert next(csv.DictReader(Path("out/regions.csv").read_text().splitlines()))["name"] == "'=1+1"

    command("design t1rho -o plan --no-report")
    errors = command("compare t1rho scan1 --subset plan --subset 1,10,20 --subset log:3")["error"]
    assert errors["designed (1, 47, 48)"]["mnae"] < errors["chosen (1, 10, 20)"]["mnae"] / 2


def test_motion_is_corrected_in_fit_and_compare(command):
    pytest.importorskip("SimpleITK")
    x = np.linspace(-1, 1, 64)
    body = np.hypot(x / 0.75, x[:, None] / 0.5) < 1
    amplitude = ndimage.gaussian_filter(body * (1000 + 400 * np.sin(7 * x) * np.cos(9 * x[:, None])), 1)[..., None]
    data = amplitude[..., None] * B / 1000
    data[..., 2] = np.roll(data[..., 2], 2, axis=0)
    save("moved.nii", data)
    save("core.nii", ndimage.binary_erosion(body, iterations=5)[..., None])
    summary = command("fit t2 moved.nii --set te=0,10,40,80 --mask core.nii --motion")
    assert summary["motion"][2]["translation_mm"] == pytest.approx([2, 0, 0], abs=0.2)
    assert summary["maps"]["T2"]["quartiles"] == pytest.approx([40, 40], abs=0.2)

    save("first.nii", amplitude)
    save("second.nii", np.roll(amplitude, 2, axis=1))
    assert (
        command("compare second.nii --reference first.nii --mask core.nii --register")["error"]["second.nii"]["mnae"]
        < 0.005
    )


def test_export_rounds_scores_again_and_hands_the_same_values_to_fit(command):
    designed = command("design t1rho -o plan --no-report")
    exported = command("export plan --unit tsl=s --round 0.005 -o scanner")
    assert Path("scanner/tsl.txt").read_text().split() == ["0.005", "0.045", "0.05"]
    assert Path("scanner/schedule.csv").read_text().splitlines()[:2] == ["tsl (s)", "0.005"]
    assert exported["cost"] == pytest.approx(command("evaluate t1rho --set tsl=5,45,50")["relative_sd"]["T1rho"])
    assert exported["cost"] > designed["cost"]
    command("simulate scanner -o phantom")
    assert command("fit scanner phantom")["settings"]["tsl"] == [5, 45, 50]


@pytest.mark.long
def test_flip_tables_are_matched_to_channels_by_their_headings(command):
    Path("flips.csv").write_text("frame,lactate,pyruvate\n" + "".join(f"{n},30,10\n" for n in range(1, 21)))
    flip = command("evaluate pyruvate --set flip=flips.csv")["settings"]["flip"]
    assert flip == [[10] * 20, [30] * 20]


def test_models_lists_equations_units_and_defaults(command):
    printed = command.printed("models")
    assert all(name in printed for name in sp.MODELS)
    assert "S0 exp(−tsl / T1rho)" in printed
    assert command("models adc")["adc"]["parameters"]["ADC"]["unit"] == "mm²/s"
