import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Workers and commands share what they compile. With a size limit, JAX locks the folder while it writes.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / ".pytest_cache" / "jax")
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2**31)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public scanner data, which is not part of the project."""
    folder = os.environ.get("SPINPLAN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set SPINPLAN_DATA to the folder of public scanner data")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def browser():
    """Chromium, with its own traffic turned off."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder. It gives the JSON summary; `.refused` gives the message of a refusal."""
    from spinplan.cli import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        words = [word for x in arguments for word in (shlex.split(x) if isinstance(x, str) else [str(x)])]
        return main(words), capsys.readouterr()

    def run(*arguments):
        status, printed = call(*arguments, "--json")
        assert status == 0, printed.err
        return json.loads(printed.out)

    def refused(*arguments):
        before = set(tmp_path.rglob("*"))
        status, printed = call(*arguments)
        assert (status, printed.out) == (2, "")
        assert set(tmp_path.rglob("*")) == before
        return printed.err

    def printed(*arguments):
        status, output = call(*arguments)
        assert status == 0, output.err
        return output.out

    run.refused, run.printed = refused, printed
    return run
