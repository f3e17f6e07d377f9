from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit

import spinplan as sp
from tests.fitting.scenes import DISC, EIGHT, FOUR, PLAN, RADIUS, X, bias, coverage, decay, good, magnitudes

pytestmark = pytest.mark.long


@sp.model()
def with_offset(
    S0: Annotated[float, sp.Parameter("a.u.", amplitude=True)],
    T2: Annotated[float, sp.Parameter("ms", bounds=(1, 2000), typical=(30, 120))],
    c: Annotated[float, sp.Parameter("", bounds=(0, 1), typical=0.05)],
    te: Annotated[float, sp.Setting("ms", header="EchoTime")],
):
    return S0 * (jnp.exp(-te / T2) + c)


def test_a_bright_voxel_that_misfits_is_never_called_empty():
    three = sp.Scan("t2", te=[10, 20, 30])
    maps = sp.fit(three, [[800, 770, 510], [800, 1600, 510], [1, 2, 1]], sigma=2, as_named=True)
    assert maps.status.tolist() == [sp.Status.OK, sp.Status.POOR_FIT, sp.Status.NO_SIGNAL]
    assert maps["misfit"][0] > 40


def test_a_physical_bound_is_an_answer():
    maps = sp.fit(sp.Scan(with_offset, **EIGHT.settings), magnitudes(decay(EIGHT, np.ones(2000), 40), 0.005))
    assert good(maps) > 0.99
    assert np.mean(maps["c"] == 0) == pytest.approx(0.5, abs=0.06)
    (row,) = maps.on_bounds
    assert (row.parameter, row.side, row.lost, row.kept) == ("c", "lower", 0, np.sum(maps["c"] == 0))


def test_the_kidney_keeps_its_voxels_under_a_model_with_an_offset(data_dir):
    plain = sp.fit("t2", data_dir / "kidney-t2-nifti", as_named=True)
    kidney = (plain["T2"] > 80) & (plain["T2"] < 160) & (plain.snr > 50)
    maps = sp.fit(with_offset, data_dir / "kidney-t2-nifti", mask=kidney)
    assert good(maps, kidney) > 0.97
    np.testing.assert_allclose(maps["T2"][maps["c"] == 0], plain["T2"][maps["c"] == 0], rtol=0.01)


def test_at_bound_names_the_parameter_and_the_limit():
    data = magnitudes(decay(FOUR, np.ones(300), np.repeat([10, 40, 90], 100)), 0.002)
    maps = sp.fit(FOUR, data, bounds={"T2": (20, 60)})
    assert [tuple(row.values()) for row in maps.summary()["on_bounds"]] == [
        ("T2", "lower", 20, 100, 0),
        ("T2", "upper", 60, 100, 0),
    ]
    assert any("On the upper bound of T2, 60: 100 lost." in str(block) for block in maps.blocks())
    assert not good(sp.fit(FOUR, data, bounds={"S0": (0, 0.5)}))


def inversion(ti, time, efficiency=0.95):
    return 1 - (1 + efficiency) * np.exp(-np.array(ti) / time[:, None])


def test_a_nuisance_parameter_on_its_bound_keeps_the_voxel():
    ti = [50, 200, 400, 800, 1600, 3000]
    data = magnitudes(inversion(ti, np.full(1000, 900), 1.5), 0.005)
    maps = sp.fit(sp.Scan("t1-ir", ti=ti), data, as_named=True)
    assert np.mean(maps["efficiency"] == 1.5) > 0.4
    assert good(maps) == 1
    assert abs(bias(maps, 900)) < 0.005


@pytest.mark.parametrize("count", [3000, 12_000])
def test_two_equally_good_minima_are_ambiguous(count):
    ti, time = [50, 900, 3000], np.random.default_rng(0).uniform(300, 2500, count)
    maps = sp.fit(sp.Scan("t1-ir", ti=ti), magnitudes(inversion(ti, time), 0.01), sigma=0.01, as_named=True)
    assert np.mean(abs(maps["T1"] - time) > 5 * maps.sd["T1"]) < 0.002
    assert np.mean(maps.status == sp.Status.AMBIGUOUS) > 0.1
    assert good(maps) > 0.3


def test_enough_inversion_times_leave_nothing_ambiguous():
    ti, time = [50, 200, 400, 800, 1600, 3000], np.random.default_rng(0).uniform(300, 2000, 3000)
    assert good(sp.fit(sp.Scan("t1-ir", ti=ti), magnitudes(inversion(ti, time), 0.01), as_named=True)) > 0.99


def test_a_masked_array_is_the_mask():
    data, inside = magnitudes(decay(FOUR, DISC, 40), 0.02, coils=4), RADIUS < 0.3
    masked = sp.fit(FOUR, np.ma.masked_array(data, np.broadcast_to(~inside[..., None], data.shape)))
    assert (masked.status[~inside] == sp.Status.OUTSIDE_MASK).all()
    np.testing.assert_array_equal(masked["T2"], sp.fit(FOUR, data, mask=inside)["T2"])


@pytest.mark.parametrize("echo", [0, 3, 7])
def test_a_zero_that_was_filled_in_is_left_out(echo):
    data, edge = magnitudes(decay(EIGHT, DISC, 60), 0.01), DISC & (X > 0.4)
    data[edge, echo] = 0
    maps = sp.fit(EIGHT, data, as_named=True)
    assert good(maps, edge) == 1
    assert abs(bias(maps, 60, edge)) < 0.005
    assert 0.92 < coverage(maps, 60, edge) < 0.98
    assert f"In {edge.sum():,} voxel(s), a zero" in maps.notes[0]


def test_a_voxel_that_needs_its_filled_in_sample_is_lost():
    scan = sp.Scan("t1rho", tsl=[1, 45])
    data = magnitudes(decay(scan, DISC, 60), 0.01)
    data[DISC & (X > 0.4), 1] = data[DISC & (X < -0.4), 0] = 0
    assert not good(sp.fit(scan, data), DISC & (abs(X) > 0.4))


def test_a_zero_by_rounding_is_a_measurement():
    data = np.round(magnitudes(decay(EIGHT, np.full(3000, 100), 12), 1))
    assert (data == 0).any(axis=1).mean() > 0.1
    assert not any("filled" in note for note in sp.fit(EIGHT, data, as_named=True).notes)


def regions(maps, name):
    return [row for row in maps.regions if row["map"] == name]


@pytest.mark.parametrize("coils", [1, 8])
def test_a_region_that_loses_most_voxels_is_flagged_and_its_mean_signal_is_right(coils):
    labels = DISC * np.where(X < 0, 1, 2)
    data = magnitudes(decay(PLAN, DISC, np.where(X < 0, 10, 45)), 1 / 100, coils)
    short, long = regions(sp.fit(PLAN, data, labels=labels, coils=coils, sigma=1 / 100), "T1rho")
    assert short["lost"] > 0.3
    assert short["median"] > 11
    assert short["biased"]
    assert abs(short["mean_signal"] - 10) < 3 * short["mean_signal_sd"] < 0.5
    assert (long["lost"], long["biased"]) == (0, False)
    assert long["mean_signal"] == pytest.approx(45, rel=0.002)


def test_the_error_of_a_mean_signal_covers_the_truth():
    labels = 1 + np.arange(X.size).reshape(X.shape) // 16
    rows = regions(sp.fit(FOUR, magnitudes(decay(FOUR, np.ones(X.shape), 30), 0.1), labels=labels), "T2")
    errors = np.array([(row["mean_signal"] - 30) / row["mean_signal_sd"] for row in rows])
    assert 0.93 < np.mean(abs(errors) < 1.96) < 0.97


def test_the_table_holds_every_map_and_the_fit_of_the_mean_equals_scipy():
    data = magnitudes(decay(FOUR, 1.5 + X, 50 + 30 * X), 0.002)
    maps = sp.fit(FOUR, data, labels=DISC * 7, as_named=True)
    exact, _ = curve_fit(lambda te, s, t: s * np.exp(-te / t), FOUR.settings["te"], data[DISC].mean(axis=0), (1, 40))
    assert [(row["map"], row["unit"], row["label"]) for row in maps.regions] == [("T2", "ms", 7), ("S0", "a.u.", 7)]
    assert [row["mean_signal"] for row in maps.regions] == pytest.approx(exact[::-1], rel=1e-3)


@pytest.mark.parametrize("echo", [0, 3])
def test_filled_in_zeros_reach_neither_a_mean_signal_nor_a_pooled_voxel(echo):
    data, edge = magnitudes(decay(FOUR, DISC, 60), 0.025), DISC & (X > 0.3)
    data[edge, echo] = 0
    maps = sp.fit(FOUR, data, labels=DISC, pool=True, as_named=True)
    assert regions(maps, "T2")[0]["mean_signal"] == pytest.approx(60, rel=0.005)
    assert good(maps, edge) > 0.99
    assert abs(bias(maps, 60, edge)) < 0.01


def test_a_mean_signal_keeps_the_voxels_that_have_a_clipped_sample():
    data = magnitudes(decay(FOUR, np.where(X < 0, 1000, 700), np.where(X < 0, 80, 30)), 10)
    clipped = sp.fit(FOUR, np.ma.masked_greater(data, 940), labels=DISC, as_named=True)
    exact, _ = curve_fit(lambda te, s, t: s * np.exp(-te / t), [10, 40, 80], data[DISC].mean(axis=0)[1:], (900, 40))
    assert regions(clipped, "T2")[0]["mean_signal"] == pytest.approx(exact[1], rel=2e-3)
