import re
import shutil

import nibabel
import numpy as np
import pytest

import spinplan as sp
from spinplan.base.text import number, percent

pytestmark = pytest.mark.long


def wait_for_viewer(screen):
    screen.tab.wait_for_selector('[data-part="maps"][aria-busy="false"] .viewer[aria-busy="false"]')


def commands(screen):
    return screen.part("map command").inner_text().splitlines()


def point(screen, row, column, shape):
    canvas = screen.tab.locator("canvas").first
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + box["width"] * column / shape[1], box["y"] + box["height"] * row / shape[0]


def draw(screen, corners, shape):
    screen.press("Draw a region")
    first, *rest = [point(screen, *corner, shape) for corner in corners]
    screen.tab.mouse.move(*first)
    screen.tab.mouse.down()
    for place in rest:
        screen.tab.mouse.move(*place)
    screen.tab.mouse.up()


@pytest.fixture
def mapping(screen):
    screen.go_to("Map")
    return screen


@pytest.fixture
def ramp(server):
    """A bare array with eight spin-lock times, 12 × 10 × 2, in which T1rho rises from voxel to voxel."""
    tsl = np.array([1, 5, 10, 20, 30, 40, 47, 55])
    noise = np.random.default_rng(0).normal(size=(12, 10, 2, 8, 2)) @ [1, 1j]
    data = 200 * np.exp(-tsl / np.linspace(20, 70, 240).reshape(12, 10, 2, 1)) + noise
    (server.folder / "ramp").mkdir(exist_ok=True)
    np.save(server.folder / "ramp/data.npy", data)
    return data


def fit_ramp(screen):
    screen.choose_model("t1rho")
    screen.unfold("Settings that the files do not state")
    screen.type("tsl (ms)", "1, 5, 10, 20, 30, 40, 47, 55")
    screen.type("Folder or file", "ramp/data.npy")
    screen.press("Fit")
    wait_for_viewer(screen)


def test_a_first_visit_needs_no_data(mapping, run, server):
    mapping.press("Simulated knee")
    wait_for_viewer(mapping)
    assert mapping.row("found", "SpinLockTime (ms)")["found"] == "1, 5, 10, 20, 30, 40, 47, 55"
    simulate, inspect, fit = commands(mapping)
    shutil.rmtree(server.folder / "spinplan-app/knee")
    run(simulate)
    assert mapping.row("found", "measurements")["found"] == str(run(inspect)["measurements"])
    femoral = run(fit)["regions"]["T1rho"][0]
    assert f"{number(femoral['median'])} ms in {femoral['name']}" in mapping.part("map headline").inner_text()
    mapping.tab.get_by_text("Take a label").click()
    mapping.tab.locator(".q-menu").get_by_text(femoral["name"]).click()
    mapping.wait_for("region tables", "chosen region")
    assert mapping.row("region tables", "chosen region", "T1rho")["median"] == number(femoral["median"])


def test_voxels_a_drawn_region_and_a_reload(mapping, ramp, run, server):
    fit_ramp(mapping)
    mapping.tab.locator("#slice").fill("1")
    mapping.tab.mouse.click(*point(mapping, 7.5, 2.5, (12, 10)))
    mapping.tab.get_by_text("Voxel [7, 2, 1]: ok").wait_for()
    run(commands(mapping)[-1])
    maps = sp.load_maps("maps")
    reading = mapping.tab.locator("#readings td").nth(1).inner_text()
    assert float(reading.split("±")[0]) == pytest.approx(maps["T1rho"][7, 2, 1], rel=1e-3)

    draw(mapping, [(2, 3), (2, 8), (6, 8), (6, 3)], (12, 10))
    mapping.wait_for("region tables", "20 of 20")
    line = commands(mapping)[-1]
    drawn = nibabel.load(re.search(r"--labels (\S+)", line)[1]).get_fdata()
    assert drawn[2:6, 3:8, 1].all()
    assert drawn.sum() == 20
    row, (region,) = mapping.row("region tables", "chosen region", "T1rho"), run(line)["regions"]["T1rho"]
    assert row["median"] == number(region["median"]) == number(np.median(maps["T1rho"][2:6, 3:8, 1]))
    chart = mapping.part("region charts").locator("> div")
    chart.locator("svg").wait_for()
    dots = chart.evaluate("chart => getElement(chart).chart.getOption().series[0].data")
    assert np.array(dots)[:, 1] == pytest.approx(abs(ramp[2:6, 3:8, 1].mean(axis=(0, 1))), rel=0.002)

    wait_for_viewer(mapping)
    mapping.type("Upper limit of T1rho (ms)", "99")
    mapping.tab.reload()
    mapping.tab.get_by_text("Voxel [7, 2, 1]: ok").wait_for()
    assert mapping.tab.get_by_label("Upper limit of T1rho (ms)").input_value() == "99"
    assert mapping.row("region tables", "chosen region", "T1rho") == row
    assert "chosen region" in mapping.tab.inner_text("#legend")

    mapping.type("Folder for the maps", "kept")
    mapping.press("Save the maps")
    mapping.wait_for("map news", "kept")
    np.testing.assert_array_equal(sp.load_maps("kept")["T1rho"], maps["T1rho"])


def test_a_region_becomes_the_pilot(mapping, ramp, run):
    mapping.go_to("Plan")
    mapping.choose_model("t1rho")
    mapping.type("Present tsl (ms)", "1, 20, 40")
    mapping.go_to("Map")
    fit_ramp(mapping)
    draw(mapping, [(1, 1), (1, 9), (7, 9), (7, 1)], (12, 10))
    mapping.wait_for("region tables", "48 of 48")
    mapping.press("Plan with this region as the pilot")
    line, kept = mapping.design("--pilot ramp/data.npy")
    assert kept.endswith("--set tsl=1,20,40")
    assert mapping.tab.evaluate("scrollY") == 0
    assert "48 voxels" in mapping.part("pilot").inner_text()
    summary = run(line)
    assert mapping.part("plan headline").inner_text() == summary["headline"]
    row = mapping.row("plan tables", "designed", "Mean relative error")
    assert row["T1rho SD"] == percent(summary["relative_sd"]["T1rho"])
    mapping.type("Present tsl (ms)", "1, 10, 30")
    present = run(mapping.design("--set tsl=1,10,30")[1])
    assert (
        f"RMS error in T1rho of {percent(present['predicted']['T1rho']['rms'])}" in mapping.part("verdict").inner_text()
    )


def test_a_plan_gives_the_settings(mapping, ramp, run):
    run("spinplan design t1rho --count 8 --no-repeats --vary tsl=1,5,10,20,30,40,47,55 -o eight")
    mapping.choose_model("t1rho")
    mapping.unfold("A plan, a mask, labels, anatomy")
    mapping.type("A plan that gives the settings", "eight")
    mapping.type("Folder or file", "ramp/data.npy")
    mapping.press("Fit")
    wait_for_viewer(mapping)
    assert number(run(commands(mapping)[-1])["maps"]["T1rho"]["median"]) in mapping.part("map headline").inner_text()


def test_faults_stand_beside_their_cause(mapping, ramp, server):
    np.save(server.outside / "private.npy", ramp)
    mapping.choose_model("t1rho")
    mapping.unfold("A plan, a mask, labels, anatomy")
    mapping.type("Folder or file", "../private.npy")
    mapping.press("Open")
    mapping.wait_for("fault data", "outside the folder")

    mapping.press("Browse for data")
    mapping.part("browser").get_by_text("ramp/").click()
    mapping.part("browser").get_by_text("data.npy").click()
    mapping.tab.wait_for_function("() => [...document.querySelectorAll('input')].some(x => x.value == 'ramp/data.npy')")
    mapping.press("Fit")
    mapping.wait_for("fault settings tsl", "its values under “tsl (ms)”")  # Its group opens by itself.
    mapping.type("tsl (ms)", "1, 5, 10, 20, 30, 40, 47, 55")
    mapping.type("Mask", str(server.outside / "private.npy"))
    mapping.press("Fit")
    mapping.wait_for("fault mask", "outside the folder")

    (server.folder / "planted.py").write_text("open('ran', 'w')")
    mapping.type("Mask", "")
    mapping.type("A plan that gives the settings", "planted.py:model")
    mapping.press("Fit")
    mapping.wait_for("fault plan", "planted.py")
    assert not (server.folder / "ran").exists()


def test_a_fit_outlives_a_reload_and_can_be_cancelled(mapping, ramp, server):
    mapping.unfold("Settings that the files do not state")
    mapping.type("wait (s)", "1, 2, 3, 4, 5, 6, 7, 8")
    mapping.type("Folder or file", "ramp/data.npy")
    hold = server.folder / "hold"  # The user's model waits while this exists.
    hold.touch()
    try:
        mapping.press("Fit")
        mapping.wait_for("map progress", "Fitting")
        mapping.tab.reload()
        mapping.wait_for("map progress", "Fitting")
        mapping.press("Cancel")
        mapping.part("map progress").wait_for(state="hidden")
    finally:
        hold.unlink()
    mapping.press("Open")
    mapping.wait_for("found", "Recognised")
    assert not mapping.part("maps").is_visible()


def test_the_carbon_example(mapping, run):
    mapping.press("Simulated ¹³C pyruvate")
    wait_for_viewer(mapping)
    assert mapping.tab.locator("#plot svg").count() == 2
    spread = run(commands(mapping)[-1])["maps"]["kPL"]
    assert mapping.row("map tables", "kPL (1/s)")["median"] == number(spread["median"])


def test_a_real_knee(mapping, run, server, data_dir):
    shutil.copytree(data_dir / "knee-t1rho", server.folder / "knee")
    mapping.choose_model("t1rho")
    mapping.unfold("Settings that the files do not state")
    mapping.type("Header of tsl", "EchoTime")
    mapping.type("Folder or file", "knee")
    mapping.press("Open")
    mapping.wait_for("found", "1, 10, 30, 60")
    mapping.press("Fit")
    wait_for_viewer(mapping)
    assert mapping.tab.get_attribute("#slice", "max") == "7"
    spread = run(commands(mapping)[-1])["maps"]["T1rho"]
    assert mapping.row("map tables", "T1rho (ms)")["median"] == number(spread["median"])
