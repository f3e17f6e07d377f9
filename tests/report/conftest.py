from dataclasses import replace

import numpy as np
import pytest

import spinplan as sp


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file. The test fails if the page logs anything, asks for anything, or has a broken figure."""
    tab, problems, file = browser.new_page(viewport={"width": 1000, "height": 1200}), [], tmp_path / "report.html"
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("request", lambda r: r.url.startswith((file.as_uri(), "data:", "blob:")) or problems.append(r.url))

    def opened(html):
        file.write_text(html, encoding="utf-8")
        tab.goto(file.as_uri())
        if tab.locator("#panels").count():
            tab.wait_for_selector("body[data-ready]")
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert "not a medical device" in tab.inner_text("#methods")
        return tab

    yield opened
    tab.close()
    assert not problems


@pytest.fixture(scope="package")
def plan():
    return sp.design("t1rho")


@pytest.fixture(scope="package")
def fitted():
    """Maps and complex data on a 12 × 10 × 3 grid, where no two voxels are alike and one corner is masked."""
    scan = sp.Scan("t1rho", tsl=[1, 10, 30, 55])
    truth = np.random.default_rng(0).permutation(np.linspace(20, 70, 360)).reshape(12, 10, 3)
    noise = sp.noise.Complex(sigma=1)
    data = sp.simulate(scan, {"S0": 20 * truth * np.exp(2j), "T1rho": truth}, noise=noise)
    mask = np.ones(truth.shape, bool)
    mask[:2, :2] = False
    return sp.fit(scan, data, mask=mask, noise=noise), data


@pytest.fixture
def exact_fit(fitted):
    """Makes data, and maps that hold its true values, without compiling a fitter."""

    def made(scan, truth, noise):
        known = {name: p.centre for name, p in scan.model.parameters.items() if name not in truth}
        status = np.zeros(next(iter(truth.values())).shape, np.uint8)
        found = {"estimates": truth, "sd": truth, "status": status, "targets": tuple(truth)[:1], "residuals": None}
        found |= {"misfit": None, "noise_map": None}
        return replace(fitted[0], scan=scan, known=known, noise=noise, **found), sp.simulate(scan, truth, noise=noise)

    return made
