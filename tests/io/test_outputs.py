import errno
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from spinplan.base.errors import InputError
from spinplan.base.progress import listener
from spinplan.io.outputs import check_output, exclusive, output_folder
from spinplan.io.text import write_csv, write_json


def run(folder, kind, files, inputs=()):
    with output_folder(folder, kind=kind, inputs=inputs) as staging:
        assert not list(staging.iterdir())
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def visible(folder):
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    return {name: file.read_text() for name, file in files.items() if not name.startswith(".")}


def test_a_rerun_replaces_its_own_kind_and_keeps_the_rest(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, "design", {"plan.json": "plan", "report.html": "design"})
    run(tmp_path, "fit", {"T2": "a", "more/T2": "a", "report.html": "first"})
    run(tmp_path, "fit", {"T1": "b", "report.html": "second"})
    assert visible(tmp_path) == {"notes.txt": "mine", "plan.json": "plan", "T1": "b", "report.html": "second"}
    run(tmp_path, "design", {"plan.json": "new"})
    assert visible(tmp_path)["report.html"] == "second"


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)]
)
def test_a_failure_leaves_nothing(tmp_path, failure, raised):
    with pytest.raises(raised), output_folder(tmp_path / "new" / "maps", kind="fit") as staging:
        (staging / "T2").write_text("half")
        raise failure
    assert not list(tmp_path.iterdir())


def test_foreign_and_edited_files_are_never_replaced_or_removed(tmp_path):
    run(tmp_path, "fit", {"T2": "a", "S0": "a"})
    (tmp_path / "T2").write_text("b")
    with pytest.raises(InputError, match="T2 exists"):
        run(tmp_path, "fit", {"T2": "c"})
    assert visible(tmp_path) == {"T2": "b", "S0": "a"}
    run(tmp_path, "fit", {"T1": "c"})
    assert visible(tmp_path) == {"T2": "b", "T1": "c"}


def test_inputs_are_never_replaced_or_removed(tmp_path):
    run(tmp_path, "fit", {"B1": "a"})
    with pytest.raises(InputError, match="is an input"):
        run(tmp_path, "fit", {"B1": "b"}, [tmp_path / "B1"])
    run(tmp_path, "fit", {"T1": "b"}, [tmp_path / "B1"])
    assert visible(tmp_path) == {"B1": "a", "T1": "b"}


@pytest.mark.parametrize("step", range(5))
def test_an_interruption_at_any_step_mixes_no_runs_and_a_rerun_completes(tmp_path, monkeypatch, step):
    old, new = dict.fromkeys(["T2", "z", "summary.json"], "old"), dict.fromkeys(["T1", "z", "summary.json"], "new")
    run(tmp_path, "fit", old)
    steps, replace = iter(range(5)), Path.replace

    def interrupted(file, target):
        if next(steps) == step:
            raise KeyboardInterrupt
        return replace(file, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        run(tmp_path, "fit", new)
    left = visible(tmp_path)
    assert left in (old, new) or ("summary.json" not in left and "old" not in left.values())
    (tmp_path / ".spinplan-fit@partial-killed").mkdir()
    run(tmp_path, "fit", new)
    assert {file.name for file in tmp_path.iterdir()} == {*new, ".spinplan-fit.json"}


@pytest.mark.parametrize("below", ["", "maps"])
def test_a_file_is_no_output_folder(tmp_path, below):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder"):
        check_output(tmp_path / "file" / below)


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a", {"a": np.array([1, np.nan]), np.int64(2): (np.float32(0.5), np.inf, np.True_)})
    assert json.loads((tmp_path / "a").read_text()) == {"a": [1, None], "2": [0.5, None, True]}


def test_text_in_a_table_is_no_formula(tmp_path):
    write_csv(tmp_path / "a", ["@name", "a", "b"], [["=1+1", np.float32(-0.1), np.nan], ["-x", -2, "a,b"]])
    assert (tmp_path / "a").read_text().splitlines() == ["'@name,a,b", "'=1+1,-0.1,", '\'-x,-2,"a,b"']


HOLDER = """
import sys
from pathlib import Path
from spinplan.io.outputs import output_folder
with output_folder(Path(sys.argv[1]), kind="fit") as staging:
    (staging / "T2").write_text("first")
    print(flush=True)
    input()
"""


@contextmanager
def another_process_writing(folder):
    """It publishes when it reads a line, and fails when its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", HOLDER, folder], **pipes) as process:
        assert process.stdout.readline()
        yield process


def names(folder):
    return {file.name for file in folder.iterdir()}


def test_a_second_run_says_that_it_waits_and_leaves_the_first_its_work(tmp_path):
    heard = []

    def second():
        listener.set(lambda label, *_: heard.append(label))
        run(tmp_path, "fit", {"T2": "second"})

    with ThreadPoolExecutor() as pool, another_process_writing(tmp_path) as first:
        waiting = pool.submit(second)
        while not heard and not waiting.done():
            time.sleep(0.05)
        assert "Waiting for another run" in heard[0]
        assert [file.read_text() for file in tmp_path.rglob("T2")] == ["first"]
        first.communicate(b"\n")
    waiting.result()
    assert first.returncode == 0
    assert visible(tmp_path) == {"T2": "second"}
    assert names(tmp_path) == {"T2", ".spinplan-fit.json"}


def test_a_waiting_run_outlives_the_failed_run_that_made_the_folder(tmp_path):
    folder = tmp_path / "new" / "maps"
    with ThreadPoolExecutor() as pool, another_process_writing(folder):
        waiting = pool.submit(run, folder, "fit", {"T2": "second"})
        assert not wait([waiting], timeout=0.2).done
    waiting.result()
    assert visible(folder) == {"T2": "second"}


def test_a_long_run_is_refused_at_once_and_a_killed_one_blocks_nothing(tmp_path):
    with another_process_writing(tmp_path) as first:
        with pytest.raises(InputError, match="Another run is writing"), exclusive(tmp_path):
            pass
        assert list(tmp_path.rglob("T2"))
        first.kill()
    assert all(name.startswith(".") for name in names(tmp_path))
    with exclusive(tmp_path):
        pass
    assert not names(tmp_path)


def test_a_held_folder_takes_its_own_run_and_its_workers_but_no_other_long_run(tmp_path):
    def another():
        with exclusive(tmp_path):
            pass

    with exclusive(tmp_path), ThreadPoolExecutor() as pool:
        run(tmp_path, "study", {"regions.csv": "table"})
        with another_process_writing(tmp_path / "sub-01") as worker:
            worker.communicate(b"\n")
        for attempt in (another, pool.submit(another).result):
            with pytest.raises(InputError, match="Another run"):
                attempt()
    assert names(tmp_path) == {"regions.csv", ".spinplan-study.json", "sub-01"}
    assert names(tmp_path / "sub-01") == {"T2", ".spinplan-fit.json"}


def test_a_failed_long_run_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), exclusive(tmp_path / "new" / "study"):
        raise KeyboardInterrupt
    assert not names(tmp_path)


def test_many_runs_take_turns(tmp_path):
    def add_one(_):
        with output_folder(tmp_path, kind="fit") as staging:
            (staging / "count").write_text((tmp_path / "count").read_text() + "I")

    run(tmp_path, "fit", {"count": ""})
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(60)))
    assert visible(tmp_path) == {"count": "I" * 60}


def test_a_file_system_without_locks_is_still_written(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    with exclusive(tmp_path):
        run(tmp_path, "fit", {"T2": "a"})
    assert names(tmp_path) == {"T2", ".spinplan-fit.json"}
