import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import nibabel
import numpy as np
import pytest

psutil = pytest.importorskip("psutil")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.long

SUBJECTS = 12


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def maps(folder):
    return {path.name: nibabel.load(path).get_fdata() for path in folder.glob("sub-*/anat/*.nii.gz")}


def finished(folder):
    return len(list(folder.glob("sub-*/anat/*[0-9]_T2map.nii.gz")))


@pytest.fixture
def expected(dataset, batch, tmp_path):
    for n in range(SUBJECTS):
        dataset.echoes(f"sub-{n}", 0.03 + n / 500, shape=(48, 48, 16))
    np.save(tmp_path / "mask.npy", np.broadcast_to(np.arange(16) > 0, (48, 48, 16)))
    assert batch("t2", "--mask", tmp_path / "mask.npy", output=tmp_path / "in-process").status == 0
    return maps(tmp_path / "in-process")


@pytest.fixture
def start(tmp_path):
    """Starts a module in a process of its own, which ends with the test."""
    with ExitStack() as stack:

        def run(*arguments, cwd=tmp_path):
            log = stack.enter_context((tmp_path / "log").open("a"))
            command = [sys.executable, "-m", *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture
def command(start):
    return lambda *options: start("spinplan", "batch", "t2", "raw", "-o", "out", "--mask", "mask.npy", *options)


@pytest.fixture
def cluster(start, tmp_path):
    """A scheduler and two workers on loopback, in another working folder than the command's."""
    home, loopback = tmp_path / "cluster", ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    home.mkdir()
    file = home / "scheduler.json"
    scheduler = start("dask", "scheduler", *loopback, "--no-dashboard", "--port", 0, "--scheduler-file", file, cwd=home)
    wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
    address = json.loads(file.read_text())["address"]
    options = [*loopback, "--no-dashboard", "--no-nanny", "--nthreads", 1, "--local-directory", home]
    workers = [start("dask", "worker", address, *options, cwd=home) for _ in range(2)]
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    return address, scheduler, workers


def test_a_cluster_gives_the_same_maps_though_a_worker_is_killed(dataset, expected, cluster, command):
    address, _, workers = cluster
    running = command("--scheduler", address)
    wait_for(lambda: finished(dataset.output) >= 3)
    workers[0].kill()
    assert finished(dataset.output) < SUBJECTS
    assert running.wait(120) == 0
    np.testing.assert_equal(maps(dataset.output), expected)


def test_a_lost_scheduler_ends_the_command_and_a_rerun_completes(dataset, expected, cluster, command, tmp_path):
    address, scheduler, _ = cluster
    running = command("--scheduler", address)
    wait_for(lambda: finished(dataset.output))
    scheduler.kill()
    assert running.wait(120) == 1
    assert "The cluster did not finish it" in (tmp_path / "log").read_text()
    assert command("--workers", 0).wait(120) == 0
    np.testing.assert_equal(maps(dataset.output), expected)


def test_the_command_can_be_killed_at_any_moment(dataset, expected, command):
    output = dataset.output
    moments = [
        lambda: (output / "dataset_description.json").exists(),
        lambda: any(name.startswith("draft") for _, _, names in os.walk(output) for name in names),
        lambda: finished(output) >= 4,
    ]
    for moment in moments:
        running = command()
        wait_for(moment)
        family = [parent := psutil.Process(running.pid), *parent.children(recursive=True)]
        addresses = {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"}
        running.kill()
        running.wait()
        assert addresses == {"127.0.0.1"}
        wait_for(lambda family=family: not any(map(alive, family)))
        assert not (output / "summary.json").exists()
        np.testing.assert_equal(left := maps(output), {name: expected[name] for name in left})
    assert command("--workers", 2).wait(120) == 0
    np.testing.assert_equal(maps(output), expected)
    assert len(json.loads((output / "summary.json").read_text())["up_to_date"]) >= 3


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_series_that_kills_its_workers_takes_no_other_with_it(start, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    (tmp_path / "deadly.py").write_text(
        "import json, os\n"
        "if __name__ == '__main__':\n"
        "    from spinplan.study.workers import Workers\n"  # Here, so that each new worker does not load JAX.
        "    with Workers(count=1).started(4, print) as run:\n"
        "        outcomes = dict(run(lambda name: os._exit(1) if name == 'a' else 'done', 'abcd'))\n"
        "    json.dump(outcomes, open('outcomes.json', 'w'))\n"
    )
    assert start("deadly").wait(120) == 0
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    assert "died" in outcomes.pop("a")
    assert outcomes == dict.fromkeys("bcd", "done")
