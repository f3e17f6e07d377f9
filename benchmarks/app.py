"""The app: from a step of a slider to the new picture on the screen, in Chromium, once the model has compiled."""

import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from benchmarks.baseline import header, in_baseline, row

#: A model, and the slider that is moved.
MOVES = (
    ("t1rho", "T1rho"),
    ("t1rho", "snr"),
    ("t1rho", "budget"),
    ("pyruvate", "sigma"),
    ("pyruvate", "kPL"),
)
_WARM_UP, _STEPS = 2, 7
#: The ms from the next key to the frame after that which shows its answer, by when the charts are drawn.
_STOPWATCH = """() => {
    const command = () => document.querySelector('[aria-busy=false] [data-part="plan command"]')?.textContent;
    const before = command();
    let began = 0;
    addEventListener("keydown", (event) => (began = event.timeStamp), { once: true, capture: true });
    window.lap = new Promise((resolve) => {
        const watcher = new MutationObserver(() => {
            if (!command() || command() === before) return;
            watcher.disconnect();
            requestAnimationFrame(() => requestAnimationFrame(() => resolve(performance.now() - began)));
        });
        watcher.observe(document.body, { subtree: true, attributes: true, characterData: true });
    });
}"""


@contextmanager
def opened_app(width: int = 1500, height: int = 950) -> Iterator[Page]:
    """The app, started in an empty folder, in a tab of this size."""
    command = [sys.executable, "-m", "spinplan", "app", "--no-browser"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            assert server.stdout
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            tab = browser.new_page(viewport={"width": width, "height": height})
            tab.set_default_timeout(600_000)
            tab.goto(server.stdout.readline().strip())
            yield tab
        finally:
            server.send_signal(signal.SIGINT)


def wait_for_design(tab: Page, text: str) -> None:
    """Wait until the design on the screen is current, and its command has `text`."""
    tab.locator('[aria-busy=false] [data-part="plan command"]', has_text=text).wait_for()


def main() -> None:
    """Print the table, in baseline seconds."""
    header("Model", "Slider", "Median", "Slowest")
    with opened_app() as tab:
        for model, slider in MOVES:
            tab.get_by_label("Model", exact=True).click()
            tab.get_by_role("option", name=model, exact=True).click()
            wait_for_design(tab, f"design {model} ")
            seconds = [_step(tab, slider, number) for number in range(_WARM_UP + _STEPS)][_WARM_UP:]
            row(f"`{model}`", slider, in_baseline(statistics.median(seconds)), in_baseline(max(seconds)))


def _step(tab: Page, slider: str, number: int) -> float:
    """Go up twice, then down and up by turns, so that a single value becomes a range and stays one."""
    thumbs = tab.locator(f'[data-part="{slider}"] [tabindex="0"]')
    thumbs.last.focus()
    tab.evaluate(_STOPWATCH)
    tab.keyboard.press("PageDown" if number > 0 and number % 2 == 0 else "PageUp")
    return tab.evaluate("window.lap") / 1000
