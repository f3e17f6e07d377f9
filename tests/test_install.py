"""spinplan installs and runs outside the checkout, with only its required dependencies."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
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


def test_the_readme_runs_with_every_dependency_at_its_minimum(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    (listed,) = extras["all"]
    needed = list(project["dependencies"])
    for extra in listed.removeprefix("spinplan[").removesuffix("]").split(","):
        needed += extras[extra]
    assert all(">=" in requirement for requirement in needed)
    run(sys.executable, "-m", "venv", "environment", folder=folder)
    oldest = [requirement.replace(">=", "==") for requirement in needed]
    run("environment/bin/pip", "install", "--no-compile", f"{ROOT}[all]", *oldest, folder=folder)

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    scripts = "".join(re.findall(r"(?<!-->\n)```sh\n(.*?)```", readme, re.DOTALL))  # not those marked "not run"
    for line in re.findall(r"^spinplan (.*)", scripts, re.MULTILINE):
        run("environment/bin/spinplan", *shlex.split(line, comments=True), folder=folder)
    for program in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        run("environment/bin/python", "-c", program, folder=folder)
    assert "T1rho" in (folder / "maps/report.html").read_text(encoding="utf-8")


def test_make_demo_in_a_fresh_clone(folder):
    run("git", "clone", ROOT, "clone", folder=folder)
    assert "Scan at 1, 47 and 48 ms" in run("make", "demo", folder=folder / "clone")
    assert (folder / "clone/demo/maps/T1rho.nii.gz").is_file()
