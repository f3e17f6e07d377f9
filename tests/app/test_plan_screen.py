import json
import re

import pytest

from spinplan.base.text import percent

pytestmark = pytest.mark.long

ERRORS = "Mean relative error"


@pytest.fixture
def knee(screen):
    screen.choose_model("t1rho")
    screen.design("design t1rho ")
    return screen


def drag(screen, handle, pixels):
    handle.hover()
    box = handle.bounding_box()
    screen.tab.mouse.down()
    screen.tab.mouse.move(box["x"] + box["width"] / 2 + pixels, box["y"] + box["height"] / 2, steps=6)
    screen.tab.mouse.up()


def assert_agrees(screen, summary, target="T1rho"):
    assert screen.part("plan headline").inner_text() == summary["headline"]
    assert screen.row("plan tables", "designed", ERRORS)[f"{target} SD"] == percent(summary["relative_sd"][target])


def test_sliders_give_the_design_of_the_command_and_the_python_that_are_shown(knee, run):
    picture = knee.part("plan charts").locator("svg").last.inner_html()
    knee.type("SNR", "25")
    knee.design("--snr 25 ")
    knee.type("time budget (s)", "1000")
    knee.design("--budget 1000 ")
    knee.part("T1rho").locator(".q-slider__thumb").first.press("PageUp")
    (line,) = knee.design("--prior T1rho=30:70 ")
    summary = run(line)
    assert_agrees(knee, summary)
    for departure in summary["exposure"].values():
        shown = knee.row("plan tables", departure["description"], "Exposure")["designed"]
        assert float(shown.rstrip("%")) == pytest.approx(100 * departure["shift"]["designed"]["T1rho"], abs=0.051)
    assert summary["exposure"]
    assert 800 < summary["duration"] <= 1000
    assert (
        knee.tab.get_by_label("measurements", exact=True).input_value() == str(len(summary["settings"]["tsl"])) == "5"
    )
    assert knee.part("plan charts").locator("svg").last.inner_html() != picture
    made = {}
    exec(knee.part("plan python").inner_text(), made)
    assert made["plan"].headline == summary["headline"]


def test_the_present_protocol_is_typed_dragged_and_scored(knee, run):
    knee.type("Present tsl (ms)", "1, 10, 30, 55")
    knee.design("--set tsl=1,10,30,55")
    length = knee.part("strip tsl").bounding_box()["width"]
    drag(knee, knee.tab.get_by_role("slider", name="Present tsl 3"), 10 / 54 * length)
    design, evaluate = knee.design("--set tsl=1,10,40,55")
    assert knee.tab.get_by_label("Present tsl (ms)").input_value() == "1, 10, 40, 55"
    assert_agrees(knee, run(design))
    error = percent(run(evaluate)["relative_sd"]["T1rho"])
    assert knee.row("plan tables", "present", ERRORS)["T1rho SD"] == error
    assert error in knee.part("verdict").inner_text()


def test_faults_stand_beside_their_cause_and_leave_no_answer(knee):
    knee.type("Present tsl (ms)", "20, 20")
    assert "T1rho" in knee.wait_for("fault present", re.compile(r"\w"))
    assert knee.part("plan headline").is_visible()
    knee.type("T1rho (ms) to", "9000")
    assert "outside its bounds" in knee.wait_for("fault T1rho", "9000")
    assert not knee.part("answer").is_visible()
    knee.type("T1rho (ms) to", "90")
    knee.design("T1rho=20:90 ")
    assert knee.part("fault T1rho").text_content() == ""


def test_quick_changes_never_show_a_stale_answer(knee, run):
    # Each time that the page changes, note what was asked and what is shown as current.
    knee.tab.evaluate("""() => {
        window.seen = new Map();
        const text = (name) => document.querySelector(`[aria-busy=false] [data-part="${name}"]`)?.textContent;
        const note = () => text("plan command") && seen.set(text("plan command") + "|" + text("plan headline"));
        new MutationObserver(note).observe(document.body, { subtree: true, attributes: true, characterData: true });
    }""")
    typed = [200, 35, 150, 25, 120, 30]
    for high in typed:
        knee.type("T1rho (ms) to", str(high))
    (line,) = knee.design("T1rho=20:30 ")
    assert_agrees(knee, run(line))
    seen = [each.split("|") for each in knee.tab.evaluate("[...seen.keys()]") if "--prior" in each]
    order = [typed.index(int(re.search(r"20:(\d+)", command)[1])) for command, _ in seen]
    assert order == sorted(order)
    assert all(run(command)["headline"] == headline for command, headline in seen)


def test_two_tabs_keep_apart_and_a_reload_loses_nothing(knee, open_tab):
    other = open_tab()
    other.choose_model("t1rho")
    other.design("design t1rho ")
    knee.type("SNR", "20")
    other.type("SNR", "80")
    knee.type("Present tsl (ms)", "1, 20, 40")
    lines, tables = knee.design("tsl=1,20,40"), knee.part("plan tables").inner_text()
    assert "--snr 20 " in lines[0]
    assert len(other.design("--snr 80 ")) == 1
    knee.tab.reload()
    assert (knee.design("--snr 20 "), knee.part("plan tables").inner_text()) == (lines, tables)
    assert knee.tab.get_by_label("Present tsl (ms)").input_value() == "1, 20, 40"


def test_a_duplicated_tab_starts_alike_and_then_goes_its_own_way(knee):
    knee.type("SNR", "20")
    knee.design("--snr 20 ")
    with knee.tab.expect_popup() as opened:
        knee.tab.evaluate("void window.open(location.href)")
    twin = type(knee)(opened.value)
    twin.design("--snr 20 ")
    twin.type("SNR", "80")
    twin.design("--snr 80 ")
    knee.tab.reload()
    assert "--snr 20 " in knee.design("--snr")[0]


def test_a_users_model_gets_its_controls(screen, run):
    screen.design("design own.py:washout")
    screen.type("tau (s) to", "30")
    screen.type("Present wait (s)", "0, 10, 20")
    screen.design("--set wait=0,10,20")
    design, evaluate = screen.design("--prior tau=5:30 ")
    assert_agrees(screen, run(design), "tau")
    assert screen.row("plan tables", "present", ERRORS)["tau SD"] == percent(run(evaluate)["relative_sd"]["tau"])
    assert not screen.tab.get_by_role("button", name="Save the sequence").count()


def test_the_plan_and_the_schedule_are_saved_only_inside(knee, server, run):
    knee.type("Folder for the plan", "../escaped")
    knee.press("Save the plan")
    knee.wait_for("fault folder", "outside the folder")
    assert not (server.outside / "escaped").exists()
    knee.type("Folder for the plan", "saved")
    knee.press("Save the schedule")
    knee.wait_for("plan news", "saved/schedule")
    design, export = knee.design("spinplan export")
    files = [server.folder / "saved" / name for name in ("plan.json", "schedule/schedule.csv")]
    written = [file.read_text() for file in files]
    assert (server.folder / "saved/report.html").is_file()
    assert json.loads(written[0])["settings"] == run(design)["settings"]
    run(export)
    assert [file.read_text() for file in files] == written


def test_the_sequence_is_saved(knee, server, run):
    knee.type("Folder for the plan", "played")
    knee.press("Save the sequence")
    knee.wait_for("plan news", "played/sequence")
    file = server.folder / "played/sequence/scan.seq"
    written = file.read_text()
    run(knee.design("--pulseq")[1])
    assert file.read_text() == written


def test_flip_angles(screen, run):
    screen.choose_model("pyruvate")
    screen.design("design pyruvate ")
    screen.type("Present flip (deg)", "10, 20")
    design, evaluate = screen.design("--set flip=10,20")
    summary = run(design)
    assert_agrees(screen, summary, "kPL")
    assert screen.row("plan tables", "present", ERRORS)["kPL SD"] == percent(run(evaluate)["relative_sd"]["kPL"])
    frame = screen.row("plan tables", "7", "by frame")
    assert float(frame["lactate flip (deg)"]) == pytest.approx(summary["settings"]["flip"][1][6], rel=1e-3)
