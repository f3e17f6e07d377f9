import base64
import subprocess
import sys
import zlib

import matplotlib
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import spinplan as sp
from spinplan.report import figures, fit_page
from spinplan.report.colours import colour_map
from spinplan.report.packing import packed_picture, picture_scale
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
    traces = Traces.of(*exact_fit(scan, {"T1": np.array([400.0, 1500])}, noise))
    (measured, curves), (x, drawn) = traces.at(np.arange(2)), traces.positions
    assert len(drawn) > 30
    assert measured == pytest.approx(curves[..., np.searchsorted(drawn, x)], abs=0.01)


def test_a_curve_through_magnitudes_stands_on_the_noise_floor(exact_fit):
    scan, truth = sp.Scan("t2", te=[10, 40, 160]), {"T2": np.array([30.0])}
    traces = Traces.of(*exact_fit(scan, truth, sp.noise.Rician(sigma=0.1)))
    expected = scipy.stats.rice.mean(np.exp(-traces.positions[1] / 30) / 0.1, scale=0.1)
    assert traces.at(np.arange(1))[1][0, 0] == pytest.approx(expected, rel=1e-3)


def test_a_curve_where_tr_follows_ti_is_the_closed_form(exact_fit):
    ti = np.array([50.0, 400, 2000])
    truth = {"T1": np.array([800.0]), "efficiency": np.ones(1)}
    traces = Traces.of(*exact_fit(sp.Scan("t1-ir", ti=ti, tr=ti + 1000), truth, sp.noise.Complex(sigma=1e-3)))
    drawn = traces.positions[1]
    expected = 1 - 2 * np.exp(-drawn / 800) + np.exp(-(drawn + 1000) / 800)
    assert traces.at(np.arange(1))[1][0, 0] == pytest.approx(expected, abs=1e-6)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.floats(-50, 50))
def test_a_packed_picture_keeps_values_far_beyond_its_limits(low, width, place):
    limits, value = (low, low + width), low + place * width
    planes = zlib.decompress(base64.b64decode(packed_picture(np.array([[value, np.nan]]), limits, 8)))
    origin, unit = picture_scale(limits)
    kept, missing = origin + unit * np.frombuffer(bytes(planes[i] for i in (0, 2, 1, 3)), "<f2").astype(float)
    assert abs(kept - value) <= 0.003 * width * (abs(place) + 2)
    assert np.isnan(missing)


@pytest.mark.long
@pytest.mark.parametrize("count", [4, 16])
def test_a_whole_volume_stays_under_ten_megabytes(count):
    scan, noise = sp.Scan("t1rho", tsl=np.linspace(1, 55, count)), sp.noise.Complex(sigma=0.025)
    truth = np.random.default_rng(0).uniform(20, 70, (256, 128, 64))
    data = sp.simulate(scan, {"S0": 1.0, "T1rho": truth}, noise=noise).astype(np.complex64)
    page = fit_page(sp.fit(scan, data, noise=noise), data, anatomy=truth)
    assert len(page.encode()) < 10_000_000
    assert "of the 64 slices" in page
