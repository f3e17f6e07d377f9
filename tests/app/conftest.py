import json
import re
import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from spinplan.cli import main

#: Tests wait for conditions. This only ends one that has failed, in ms, and is long since a first fit compiles.
PATIENCE = 300_000
OWN_MODEL = """
import time
from pathlib import Path
from typing import Annotated

import jax.numpy as jnp

import spinplan as sp


@sp.model(count=3)
def washout(
    level: Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)],
    tau: Annotated[sp.Array, sp.Parameter("s", bounds=(0.1, 500), typical=(5, 20))],
    wait: Annotated[sp.Array, sp.Setting("s", limits=(0, 40), step=1)],
) -> sp.Array:
    while Path("hold").exists():
        time.sleep(0.05)
    return level * jnp.exp(-wait / tau)
"""


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """`spinplan app` in a `folder` of its own, with a model of the user's. It must stop cleanly, with no traceback."""
    pytest.importorskip("nicegui")
    outside = tmp_path_factory.mktemp("app")
    folder, log = outside / "started", outside / "log.txt"
    folder.mkdir()
    (folder / "own.py").write_text(OWN_MODEL)
    command = [sys.executable, "-m", "spinplan", "app", "own.py:washout", "--port", "0", "--no-browser"]
    with (
        log.open("w") as messages,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=messages, text=True) as process,
    ):
        try:
            address = process.stdout.readline().strip()
            assert address, log.read_text()
            parts = urlsplit(address)
            token = parts.query.removeprefix("token=")
            yield SimpleNamespace(address=address, port=parts.port, token=token, folder=folder, outside=outside)
        finally:
            process.send_signal(signal.SIGINT)
    assert "Traceback" not in log.read_text(), log.read_text()


class Screen:
    """A tab that shows the app."""

    def __init__(self, tab):
        self.tab = tab

    def part(self, name):
        return self.tab.locator(f'[data-part="{name}"]')

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def type(self, label, text):
        self.tab.get_by_label(label, exact=True).fill(text)

    def go_to(self, name):
        self.tab.get_by_role("tab", name=name).click()
        self.part(f"{name.lower()} progress").wait_for(state="attached")

    def unfold(self, title):
        self.tab.get_by_text(title, exact=True).click()

    def choose_model(self, name):
        self.tab.get_by_label("Model", exact=True).click()
        self.tab.get_by_role("option", name=name, exact=True).click()

    def wait_for(self, name, text):
        """The text of a part, once it has `text`: a string or a pattern."""
        found = self.part(name).filter(has_text=text)
        found.wait_for()
        return found.inner_text()

    def design(self, text):
        """The commands, once the design on the screen is current and its commands have `text`."""
        current = self.tab.locator('[data-part="answer"][aria-busy="false"] [data-part="plan command"]')
        current.filter(has_text=text).wait_for()
        return current.inner_text().splitlines()

    def row(self, name, first, caption=""):
        """By heading, the cells of the row that starts with `first`, in the first such table of a part."""
        table = self.part(name).locator("table", has=self.tab.locator("caption", has_text=caption))
        start = self.tab.locator("td:first-child", has_text=re.compile(f"^{re.escape(first)}$"))
        cells = table.locator("tr", has=start).first.locator("td")
        return dict(cells.evaluate_all("cells => cells.map(cell => [cell.dataset.heading, cell.textContent])"))


@pytest.fixture
def open_tab(browser, server):
    """Opens tabs of one browser. The test fails if any has an error, or asks another host for anything."""
    context, problems = browser.new_context(viewport={"width": 1500, "height": 1000}), []
    context.set_default_timeout(PATIENCE)
    own = (f"http://127.0.0.1:{server.port}/", "data:", "blob:")
    context.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    context.on("console", lambda message: message.type == "error" and problems.append(message.text))
    context.on("weberror", lambda error: problems.append(str(error.error)))

    def opened():
        tab = context.new_page()
        tab.goto(server.address)
        return Screen(tab)

    yield opened
    context.close()
    assert not problems


@pytest.fixture
def screen(open_tab):
    return open_tab()


@pytest.fixture
def run(server, capsys, monkeypatch):
    """Runs a command that the app showed, in the app's folder, and gives its summary."""
    monkeypatch.chdir(server.folder)

    def summary(line):
        capsys.readouterr()
        words = shlex.split(line)[1:]
        assert main([*words, "--json", *(["--no-report"] if words[0] in ("design", "fit") else [])]) == 0
        return json.loads(capsys.readouterr().out)

    return summary
