"""The command and the library in surroundings that are not a desktop's."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from spinplan.cli import main

#: A user whom the system does not know, as in a container, has no home folder to look up.
HOMELESS = """
import pwd, sys
from spinplan.cli import main

def unknown(uid):
    raise KeyError(uid)

pwd.getpwuid = unknown
sys.exit(main())
"""
FORKING = """
import multiprocessing, sys
import spinplan as sp

def t2(_=None):
    try:
        return round(sp.fit(sp.Scan("t2", te=[0, 50, 100]), [[100, 36.788, 13.534]], sigma=0.01)["T2"].item())
    except RuntimeError as error:
        return error

for _ in range(2):  # before and after this process has fitted
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(t2).get(timeout=200))
    print(t2())
"""
FIT = ["fit", "t1rho", "curves.npy", "--set", "tsl=0,10,40,80", "-o", "maps"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture
def python(tmp_path):
    np.save(tmp_path / "curves.npy", np.outer([90, 100, 110], np.exp(-np.array([0, 10, 40, 80]) / 40)))

    def run(*arguments, environment=os.environ):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=500, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_fit_with_no_estimate_fails_with_the_cause(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("curves.npy", np.tile([100.0, 200, 300, 400], (3, 1)))
    assert main([*FIT, "--sigma", "1", "--no-report"]) == 1
    assert "No voxel gave an estimate: 3 at bound" in capsys.readouterr().err
    assert Path("maps/status.nii.gz").is_file()


@pytest.mark.long
@pytest.mark.parametrize("code_page", ["cp1252", "cp437"])
def test_output_in_a_legacy_code_page(python, tmp_path, code_page):
    legacy = {"PYTHONIOENCODING": code_page, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for arguments, word in [(["--help"], "evaluate"), (["models"], "t1rho"), (FIT, "Voxels")]:
        assert word in python("-m", "spinplan", *arguments, environment=os.environ | legacy).decode(code_page)
    assert "T1rho" in (tmp_path / "maps/report.html").read_text(encoding="utf-8")


@posix
@pytest.mark.long
@pytest.mark.parametrize("home", [{}, {"HOME": os.devnull}], ids=["unset", "unusable"])
def test_no_home_folder(python, tmp_path, home):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("HOME", "XDG", "JAX", "MPL"))}
    python("-c", HOMELESS, *FIT, environment=environment | home)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["curves.npy", "maps"]
    assert (tmp_path / "maps/report.html").is_file()


@posix
@pytest.mark.long
def test_a_forked_process_fits_or_says_why_it_cannot(python):
    early_child, parent, late_child, parent_again = python("-c", FORKING).decode().splitlines()
    assert [early_child, parent, parent_again] == ["50"] * 3
    assert "spawn" in late_child
