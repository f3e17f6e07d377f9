"""spinplan installs and runs outside the checkout, with only its required dependencies."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = [pytest.mark.long, pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")]


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # an environment is large


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_fresh_environment_designs_simulates_and_fits(route, folder):
    source = f"git+{ROOT.resolve().as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, folder=folder)
        (source,) = folder.glob("spinplan-*.whl")
    run(sys.executable, "-m", "venv", "environment", folder=folder)
    run("environment/bin/pip", "install", source, folder=folder)
    for arguments in ("design t1rho -o plan", "simulate plan -o phantom", "fit plan phantom -o maps"):
        run("environment/bin/spinplan", *arguments.split(), folder=folder)
    assert "1, 47 and 48 ms" in (folder / "plan/report.html").read_text()
    assert "T1rho" in (folder / "maps/report.html").read_text()


def test_make_demo_in_a_fresh_clone(folder):
    run("git", "clone", ROOT, "clone", folder=folder)
    assert "Scan at 1, 47 and 48 ms" in run("make", "demo", folder=folder / "clone")
    assert (folder / "clone/demo/maps/T1rho.nii.gz").is_file()
