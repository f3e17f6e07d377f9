import re
from dataclasses import replace

import numpy as np
import pytest

import spinplan as sp
from spinplan.cli import main
from spinplan.report import comparison_page, embedding, fit_page
from spinplan.report.colours import palette
from spinplan.report.layout import Layout

pytestmark = pytest.mark.long

HOSTILE = "</script><b id=planted>$\\x$ <!--"


def settled(tab):
    tab.wait_for_selector(".viewer[aria-busy=false]")


def click(tab, row, column, shape):
    canvas = tab.locator("canvas").first
    box = canvas.bounding_box()
    canvas.click(position={"x": box["width"] * (column + 0.5) / shape[1], "y": box["height"] * (row + 0.5) / shape[0]})
    settled(tab)


def named(tab, line="#voxel-name"):
    return tuple(map(int, re.search(r"\[(.*)\]", tab.inner_text(line))[1].split(",")))


def reading(tab):
    return float(tab.locator("#readings td").nth(1).inner_text().split("±")[0])


def plotted(tab):
    return [float(text) for text in tab.locator("#plot circle title").all_text_contents()]


def patch(tab, row, column, shape=(12, 10), panel=0):
    """The colours (8 × 8, 3) on the screen around the centre of a voxel."""
    script = """(canvas, [y, x]) => {
        const copy = new OffscreenCanvas(8, 8).getContext("2d");
        copy.drawImage(canvas, 4 - Math.round(x * canvas.width), 4 - Math.round(y * canvas.height));
        return [...copy.getImageData(0, 0, 8, 8).data];
    }"""
    place = [(row + 0.5) / shape[0], (column + 0.5) / shape[1]]
    return np.reshape(tab.locator("canvas").nth(panel).evaluate(script, place), (-1, 4))[:, :3]


def pixel(tab, *where):
    return patch(tab, *where)[0].tolist()


def assert_shows_the_voxel_it_names(tab, maps, data):
    assert reading(tab) == pytest.approx(maps["T1rho"][named(tab)], rel=1e-3)
    assert plotted(tab) == pytest.approx(abs(data[named(tab)]), rel=0.02)


def test_slider_click_and_keys_reach_the_right_voxel(show, fitted):
    tab = show(fit_page(*fitted))
    before = pixel(tab, 7, 2)
    tab.locator("#slice").fill("2")
    settled(tab)
    assert pixel(tab, 7, 2) != before
    click(tab, 7, 2, (12, 10))
    assert named(tab) == (7, 2, 2)
    assert_shows_the_voxel_it_names(tab, *fitted)
    tab.keyboard.press("ArrowRight")
    settled(tab)
    assert named(tab) == (7, 3, 2)
    assert_shows_the_voxel_it_names(tab, *fitted)
    start = tab.get_attribute("#plot polyline", "points").split()[0].split(",")
    assert float(start[1]) == pytest.approx(float(tab.locator("#plot circle").first.get_attribute("cy")), abs=1)

    click(tab, 0, 0, (12, 10))
    assert "outside mask" in tab.inner_text("#voxel-name")
    assert not plotted(tab)
    tab.select_option("#view", "S0")
    assert tab.locator("figcaption").first.inner_text() == "S0 (a.u.)"
    assert not tab.locator("#thinning").count()


def test_an_affine_puts_anterior_up_and_right_on_the_left(show, fitted):
    tab = show(fit_page(*fitted, affine=np.diag([1.0, 2, 3, 1])))
    click(tab, 0, 1, (10, 12))
    assert named(tab) == (10, 9, 1)
    assert_shows_the_voxel_it_names(tab, *fitted)
    assert tab.locator(".side").all_inner_texts()[:2] == ["R", "A"]


@pytest.mark.parametrize(
    ("grid", "spacing", "shape", "sides"),
    [
        ((80, 512, 512), (1.5, 0.3, 0.3), (80, 512, 512), ("A", "S")),
        ((256, 10, 256), (1, 1, 1), (10, 256, 256), ("R", "S")),
        ((176, 256, 256), (1, 1, 1), (256, 256, 176), ("R", "A")),
        ((256, 128, 64), (0.5, 1, 0.6), (64, 128, 256), ("R", "A")),
    ],
)
def test_slices_are_those_that_were_scanned(grid, spacing, shape, sides):
    layout = Layout.of(grid, np.diag([*spacing, 1]))
    assert (layout.shape, layout.sides) == (shape, sides)


def test_the_noise_and_the_misfit_are_shown_and_read(show, fitted):
    maps, data = fitted
    ramp = np.linspace(0.5, 2, 360).reshape(12, 10, 3)
    tab = show(fit_page(replace(maps, noise_map=ramp, misfit=2 * ramp), data))
    assert tab.locator("figcaption").all_inner_texts()[-2:] == ["misfit (× sigma)", "noise (sigma)"]
    click(tab, 7, 2, (12, 10))
    read = [float(text) for text in tab.locator("#readings td + td").all_inner_texts()[-2:]]
    assert read == pytest.approx([2 * ramp[7, 2, 1], ramp[7, 2, 1]], rel=1e-3)


def test_thinning_is_declared_and_never_lends_a_voxel_the_curve_of_another(show, fitted, monkeypatch):
    monkeypatch.setattr(embedding, "PICTURE_BUDGET", 1500)
    monkeypatch.setattr(embedding, "VOXEL_BUDGET", 3000)
    tab = show(fit_page(*fitted))
    assert re.search("of the 3 slices.*one voxel in", tab.inner_text("#thinning"))
    maps, data = fitted
    click(tab, 7, 7, (12, 10))
    assert named(tab)[:2] == (7, 7)
    kept = named(tab, "#kept")
    assert kept[:2] != (7, 7)
    assert reading(tab) == pytest.approx(maps["T1rho"][kept], rel=1e-3)
    assert plotted(tab) == pytest.approx(abs(data[kept]), rel=0.02)


def test_every_voxel_of_a_thinned_page_shows_its_own_status(show, fitted, monkeypatch):
    monkeypatch.setattr(embedding, "VOXEL_BUDGET", 3000)
    maps, data = fitted
    status = maps.status.copy()
    status[5, : len(sp.Status) - 2, 1] = list(sp.Status)[2:]
    tab = show(fit_page(replace(maps, status=status), data))
    for column, code in enumerate(list(sp.Status)[2:]):
        click(tab, 5, column, (12, 10))
        assert tab.inner_text("#voxel-name") == f"Voxel [5, {column}, 1]: {code.label}"
        assert tab.inner_text("#meaning") == code.meaning


def test_colour_limits_reach_beyond_the_first_ones(show, fitted):
    maps, data = fitted
    values = maps["T1rho"].copy()
    values[7, 2:4, 1] = 300, 450
    tab = show(fit_page(replace(maps, estimates={**maps.estimates, "T1rho": values}), data))
    assert pixel(tab, 7, 2) == pixel(tab, 7, 3)
    tab.get_by_label("Upper limit of T1rho").fill("500")
    tab.get_by_label("Lower limit of T1rho").fill("250")
    for column, value in ((2, 300), (3, 450)):  # Above 1/e of the upper limit, colours go by the logarithm.
        expected = palette("navia")[round(254 * np.log(value / 250) / np.log(2))]
        assert pixel(tab, 7, column) == pytest.approx(255 * expected, abs=3)
    tab.get_by_label("Lower limit of T1rho").fill("600")
    assert "the lower limit first" in tab.inner_text("#stage")


def test_no_value_is_hatched_and_a_value_is_plain(show, fitted):
    tab = show(fit_page(*fitted))
    assert len(np.unique(patch(tab, 0, 0), axis=0)) == 2
    assert len(np.unique(patch(tab, 9, 8), axis=0)) == 1


def test_zoom_and_drag_keep_clicks_true(show, fitted):
    tab = show(fit_page(*fitted))
    click(tab, 11, 9, (12, 10))
    corner = pixel(tab, 11, 8)
    tab.click("#zoom-in")
    assert pixel(tab, 5, 3, (6, 5)) == corner
    click(tab, 0, 0, (6, 5))
    assert named(tab) == (6, 5, 1)
    box = tab.locator("canvas").first.bounding_box()
    tab.mouse.move(box["x"] + 5, box["y"] + 5)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 5 + box["width"] * 2 / 5, box["y"] + 5, steps=3)
    tab.mouse.up()
    click(tab, 0, 0, (6, 5))
    assert named(tab) == (6, 3, 1)
    assert_shows_the_voxel_it_names(tab, *fitted)


def test_the_mask_and_labels_are_outlined_on_the_uncut_image(show, fitted):
    maps, data = fitted
    labels = np.zeros(maps.status.shape, int)
    labels[6:9, 6:9], labels[9:, :3] = 7, 2
    mask = maps.status != sp.Status.OUTSIDE_MASK
    maps = sp.fit(maps.scan, data, mask=mask, noise=maps.noise, labels=labels, names={7: "cartilage"})
    tab = show(fit_page(maps))
    medians = [np.median(maps["T1rho"][labels == label]) for label in (2, 7)]
    assert tab.inner_text("h1") == "Median T1rho {:.4g} ms in region 2 and {:.4g} ms in cartilage.".format(*medians)
    assert tab.locator("#legend .key").all_inner_texts() == ["no value", "mask", "cartilage", "2"]
    tab.get_by_role("button", name="image 1 of 4").click()
    assert len(np.unique(patch(tab, 0, 0), axis=0)) == 1  # It has a value outside the mask.
    assert np.ptp(patch(tab, 7, 8.5), axis=1).max() > 150  # Colour on the grey, at the region's edge.
    assert patch(tab, 0, 1.5).max() > 240
    tab.uncheck("#outlines")
    assert np.ptp(patch(tab, 7, 8.5), axis=1).max() == 0
    click(tab, 7, 7, (12, 10))
    assert tab.inner_text("#voxel-name") == "Voxel [7, 7, 1] in cartilage: ok"


def test_a_lone_slice_of_anatomy_lies_only_under_its_own(show, fitted):
    maps, data = fitted
    anatomy = np.arange(480.0).reshape(24, 20)
    assert "it has 1 slice and the maps have 3" in fit_page(maps, data, anatomy=anatomy)
    mask = np.indices(maps.status.shape)[2] == 2
    tab = show(fit_page(sp.fit(maps.scan, data, mask=mask, noise=maps.noise), anatomy=anatomy))
    tab.locator("#opacity").fill("0")
    assert np.ptp(patch(tab, 9, 8), axis=1).max() == 0
    tab.locator("#slice").fill("1")
    settled(tab)
    assert np.ptp(patch(tab, 9, 8), axis=1).min() > 0  # the bluish hatching, and no grey


@pytest.mark.parametrize("medium", ["screen", "print"])
def test_long_names_cut_off_nothing_on_a_narrow_page(show, fitted, medium):
    values = fitted[0]["T1rho"]
    names = {1: "medial_femoral_condyle_weight_bearing_deep_layer_left" * 2, 2: "tibia"}
    labels = np.indices(values.shape)[2]
    result = sp.compare({"x" * 60: values * 1.1}, reference=values, labels=labels, names=names, unit="ms")
    tab = show(comparison_page(result))
    width = 390 if medium == "screen" else 680
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(media=medium)
    tab.wait_for_function("() => [...document.images].every(image => image.complete)")
    assert "10% in tibia" in tab.inner_text("h1")
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert max(tab.locator("td, img").evaluate_all("all => all.map(x => x.getBoundingClientRect().right)")) <= width
    # A figure's 9-point text is 12 pixels high at its natural size.
    assert min(tab.locator("img").evaluate_all("all => all.map(x => x.width / x.naturalWidth)")) > 0.75


@pytest.mark.parametrize("grid", [(), (7,), (4, 5), (4, 1, 5), (3, 4, 2, 2)])
def test_any_grid(show, fitted, grid):
    data = fitted[1].reshape(-1, 4)[: int(np.prod(grid))].reshape(*grid, 4)
    maps = sp.fit(fitted[0].scan, data, noise=fitted[0].noise)
    tab = show(fit_page(maps, data, anatomy=np.arange(64.0).reshape(8, 8)))
    assert reading(tab) == pytest.approx(maps["T1rho"][named(tab) if grid else ()], rel=1e-3)


def test_anatomy_is_placed_by_the_affines(show, fitted):
    anatomy = np.zeros((24, 20, 6))
    anatomy[:12] = 1  # the map's first six voxels along x, once this axis is reversed
    anatomy_affine = np.diag([-0.5, 0.5, 0.5, 1])
    anatomy_affine[:3, 3] = 11.25, -0.25, -0.25
    tab = show(fit_page(*fitted, affine=np.eye(4), anatomy=anatomy[::-1], anatomy_affine=anatomy_affine))
    tab.locator("#opacity").fill("0")
    assert pixel(tab, 8, 4, (10, 12)) + pixel(tab, 8, 7, (10, 12)) == pytest.approx([0] * 3 + [255] * 3, abs=1)


def test_anatomy_that_cannot_be_matched_is_left_out_with_the_reason(fitted):
    assert "it has 7 slices and the maps have 3" in fit_page(*fitted, anatomy=np.ones((8, 8, 7)))
    far = np.eye(4) + np.eye(4, k=3) * 500
    assert "does not overlap" in fit_page(*fitted, affine=np.eye(4), anatomy=np.ones((8, 8, 7)), anatomy_affine=far)


def test_no_good_voxel_and_unknown_sigma(show, fitted):
    maps, data = fitted
    empty = np.zeros_like(data)
    assert "No voxel" in show(fit_page(sp.fit(maps.scan, empty, noise=maps.noise), empty)).inner_text("h1")
    unknown = replace(maps, noise=sp.noise.Complex(), sd={name: x * np.nan for name, x in maps.sd.items()})
    tab = show(fit_page(unknown, data))
    assert "no standard errors" in tab.inner_text("#methods")
    assert "±" not in tab.inner_text("#readings")


def test_markup_in_names_stays_text(show, fitted):
    maps, data = fitted
    motion = [{"translation_mm": [0, 1.5, 0], "rotation_deg": [0, 0, 0], "measured": True}]
    marked = replace(maps, notes=(HOSTILE,), facts={"data": {HOSTILE: HOSTILE}, "motion": motion})
    tab = show(fit_page(marked, data, command=HOSTILE))
    assert tab.inner_text("#command") == tab.inner_text(".note:visible") == HOSTILE
    assert "0.00, 1.50, 0.00" in tab.inner_text("body")
    assert not tab.locator("#planted").count()

    values, labels = maps["T1rho"], np.indices(maps.status.shape)[2] + 1
    regions = {"labels": labels, "names": {1: HOSTILE}, "concentrations": {1: 1.0, 2: 2.0, 3: 4.0}}
    result = sp.compare({HOSTILE: values * 1.1, "_膝": values}, reference=values, name="T1rho", unit="ms", **regions)
    tab = show(comparison_page(result))
    assert tab.locator("figcaption").first.inner_text() == f"{HOSTILE} (ms)"
    assert not tab.locator("#planted").count()
    click(tab, 5, 6, (12, 10))
    assert reading(tab) == pytest.approx(1.1 * values[5, 6, 1], rel=1e-3)


def test_repeats_without_a_reference(show, fitted):
    values = fitted[0]["T1rho"]
    tab = show(comparison_page(sp.compare({"first": values, "second": values * 1.02})))
    assert tab.locator("figcaption").all_inner_texts() == ["first", "second"]


@pytest.mark.parametrize(("model", "view"), [("pyruvate", "kPL with kTRANS"), ("pyruvate-inputless", "kPL")])
def test_metabolites(show, exact_fit, model, view):
    truth = {"kPL": np.linspace(0.02, 0.08, 6).reshape(2, 3)}
    truth |= {"kTRANS": np.array([[0.0001, 0.05, 0.05]] * 2)} if "kTRANS" in view else {}
    maps, data = exact_fit(sp.Scan(model, flip=[15, 30], tr=2, count=10), truth, sp.noise.Gaussian(sigma=1))
    tab = show(fit_page(maps, data))
    assert tab.input_value("#view") == view
    assert (max(pixel(tab, 1, 0, (2, 3))) < 5) == ("kTRANS" in view)
    assert plotted(tab) == pytest.approx(data[named(tab)].ravel(), abs=0.01 * data.max())
    assert tab.locator("#plot svg").count() == tab.locator("#plot polyline").count() == 2


@pytest.mark.parametrize("model", sp.MODELS)
def test_every_model(show, model):
    scan = sp.standard_scan(
        model, next((name for name in ("constant", "usual") if name in sp.MODELS[model].schedules), "log")
    )
    data = sp.simulate_phantom(scan).data[::2, ::2, :2]
    maps = sp.fit(scan, data)
    tab = show(fit_page(maps, data))
    assert reading(tab) == pytest.approx(maps[maps.targets[0]][named(tab)], rel=1e-3)


def test_the_command_reports_on_scanner_data(show, data_dir, tmp_path):
    assert not main(["fit", "t2", str(data_dir / "nist-phantom/t2-siemens"), "-o", str(tmp_path / "maps")])
    tab = show((tmp_path / "maps/report.html").read_text(encoding="utf-8"))
    assert len(plotted(tab)) == 32
    assert "Navia" in tab.inner_text("#methods")
