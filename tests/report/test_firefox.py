"""The viewer in Firefox, which Playwright cannot drive as Debian builds it. Mozilla's own driver can."""

import shutil

import numpy as np
import pytest

import spinplan as sp
from spinplan.report import fit_page
from spinplan.report.colours import palette

# The driver leaves its files and sockets to the garbage collector, and uses calls that Python has deprecated.
pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]

COLOUR_AT = """
const [canvas, x, y] = arguments;
return [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data].slice(0, 3);
"""


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("firefox is not on PATH")
    driver = pytest.importorskip("marionette_driver.marionette").Marionette
    browser = driver(bin=program, headless=True, port=0, gecko_log=str(tmp_path), workspace=str(tmp_path))
    browser.start_session()
    yield browser
    browser.cleanup()
    browser.instance.close(clean=True)


def test_slices_clicks_limits_and_zoom(firefox, fitted, tmp_path):
    from marionette_driver import Wait
    from marionette_driver.keys import Keys

    def find(selector):
        return firefox.find_element("css selector", selector)

    def click(across, down):
        canvas = find("canvas")
        firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", [canvas])
        x, y = (int((share - 0.5) * canvas.rect[side]) for share, side in ((across, "width"), (down, "height")))
        firefox.actions.sequence("pointer", "mouse").pointer_move(x, y, origin=canvas).click().perform()

    def wait_for(name):
        Wait(firefox, timeout=120).until(lambda _: find("#voxel-name").text == name)

    maps, data = fitted
    (tmp_path / "report.html").write_text(fit_page(maps, data), encoding="utf-8")
    firefox.set_window_rect(width=1400, height=1200)
    firefox.navigate((tmp_path / "report.html").as_uri())
    wait_for("Voxel [6, 5, 1]: ok")
    find("#slice").send_keys(Keys.ARROW_RIGHT)
    click(0.05, 0.5 / 12)
    wait_for("Voxel [0, 0, 2]: outside mask")
    assert find("#meaning").text == sp.Status.OUTSIDE_MASK.meaning
    click(0.95, 11.5 / 12)
    wait_for("Voxel [11, 9, 2]: ok")
    assert float(find("#readings td + td").text.split("±")[0]) == pytest.approx(maps["T1rho"][11, 9, 2], rel=1e-3)
    assert len(firefox.find_elements("css selector", "#plot circle")) == 4

    lower, upper = firefox.find_elements("css selector", "#stage .ticks input")
    for field, text in ((lower, "0"), (upper, "400")):
        field.clear()
        field.send_keys(text)
    # Below 1/e of the upper limit the colours are linear, and they are half way there.
    expected = palette("navia")[round(254 * maps["T1rho"][7, 2, 2] * np.e / 400 / 2)]
    assert firefox.execute_script(COLOUR_AT, [find("canvas"), 0.25, 7.5 / 12]) == pytest.approx(255 * expected, abs=5)
    find("#zoom-in").click()
    click(0.1, 0.5 / 6)
    wait_for("Voxel [6, 5, 2]: ok")
