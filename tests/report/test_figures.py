import subprocess
import sys

import matplotlib
import numpy as np
import pytest

import spinplan as sp
from spinplan.report import figures, fit_page
from spinplan.report.colours import colour_map
from spinplan.report.traces import Traces


@pytest.mark.parametrize(
    ("name", "unit", "colours"),
    [
        ("T1", "ms", "lipari"),
        ("R1P", "1/s", "lipari"),
        ("T2star", "ms", "navia"),
        ("T1rho_long", "ms", "navia"),
        ("R1rho", "1/s", "navia"),
        ("kPL", "1/s", "viridis"),
        ("T1_ratio", "", "viridis"),
    ],
)
def test_colour_maps(name, unit, colours):
    assert colour_map(name, unit) == colours


def test_figures_draw_and_leave_matplotlib_alone(plan, fitted):
    maps, data = fitted
    before = dict(matplotlib.rcParams.copy())
    comparison = sp.compare({"fit": maps["T1rho"]}, reference=maps["T1rho"] + 1)
    drawn = [figures.schedule(plan), figures.maps(maps, anatomy=np.eye(24)), figures.maps(comparison)]
    for figure in drawn:
        assert figure._repr_png_().startswith(b"\x89PNG")
    assert drawn[0].axes[0].lines[1].get_xdata().tolist() == [1, 47, 48]
    assert drawn[1].axes[0].get_title() == "T1rho (ms)"
    dots = figures.voxel(maps, data, (5, 4, 1)).axes[0].lines[0]
    assert dots.get_ydata() == pytest.approx(abs(data[5, 4, 1]), rel=1e-3)
    fit_page(maps, data)
    np.testing.assert_equal(dict(matplotlib.rcParams.copy()), before)


def test_pyplot_is_never_loaded():
    code = "import sys, spinplan.report.colours as c; c.palette('navia'); sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_bad_requests_name_the_cause(fitted):
    with pytest.raises(sp.InputError, match="no slice 3"):
        figures.maps(fitted[0], slice=3)
    with pytest.raises(sp.InputError, match="not a voxel"):
        figures.voxel(*fitted, (12, 0, 0))
    with pytest.raises(sp.InputError, match="has shape"):
        fit_page(fitted[0], fitted[1][1:])


@pytest.mark.parametrize("noise", [sp.noise.Complex(sigma=0.002), sp.noise.Rician(sigma=0.002)])
def test_curves_through_zero_follow_the_data(exact_fit, noise):
    scan = sp.Scan("t1-ir", ti=[50, 150, 400, 900, 2000], tr=[2500, 2600, 2700, 3000, 4000])
    measured, curves = Traces.of(*exact_fit(scan, {"T1": np.array([400.0, 1500])}, noise)).at(np.arange(2))
    assert measured == pytest.approx(curves, abs=0.01)


@pytest.mark.long
@pytest.mark.parametrize("count", [4, 16])
def test_a_whole_volume_stays_under_ten_megabytes(count):
    scan, noise = sp.Scan("t1rho", tsl=np.linspace(1, 55, count)), sp.noise.Complex(sigma=0.025)
    truth = np.random.default_rng(0).uniform(20, 70, (256, 128, 64))
    data = sp.simulate(scan, {"S0": 1.0, "T1rho": truth}, noise=noise).astype(np.complex64)
    page = fit_page(sp.fit(scan, data, noise=noise), data, anatomy=truth)
    assert len(page.encode()) < 10_000_000
    assert "of the 64 slices" in page
