"""What labs bring, on simulations that share no code with the models, and on the toolbox's data."""

import numpy as np
import pytest

import spinplan as sp
from spinplan.noise import Gaussian
from tests.fitting.bolus_simulation import curves, magnitudes

pytestmark = pytest.mark.long

THREE = sp.Scan(
    "pyruvate-inputless", flip=[20, 30, 30], tr=3, count=20, channels=["pyruvate", "lactate", "bicarbonate"]
)
TWO = sp.Scan("pyruvate-inputless", flip=[20, 30], tr=3, count=20)
SHARED = sp.Scan("pyruvate", flip=[20, 30], tr=3, count=20)


def covered(maps, name, truth):
    return np.mean((abs(maps[name] - truth) < 1.96 * maps.sd[name])[maps.status == 0])


@pytest.mark.parametrize("model", ["pyruvate-inputless", "pyruvate"])
def test_an_absent_product_scatters_about_zero_and_costs_no_voxel(model):
    scan = sp.Scan(model, **THREE.settings)
    maps = sp.fit(scan, magnitudes(curves((0.02, 0)), 100, 2000))
    assert (maps.status == 0).all()
    assert maps["kPL"].mean() == pytest.approx(0.02, rel=0.01)
    assert 0.4 < (maps["kPB"] < 0).mean() < 0.6
    assert abs(maps["kPB"].mean()) < 0.25 * maps["kPB"].std()
    assert covered(maps, "kPB", 0) > 0.94


@pytest.mark.parametrize("rate", [0.0005, 0.001, 0.0015, 0.002, 0.004])
def test_a_rate_near_the_floor_of_magnitudes_has_an_honest_interval(rate):
    maps = sp.fit(THREE, magnitudes(curves((0.02, rate)), 100, 2000), sigma=1)
    assert covered(maps, "kPB", rate) > 0.91
    assert np.median(maps.sd["kPB"]) < 1.5 * maps["kPB"].std()


def test_an_absent_product_scatters_about_zero_in_complex_data():
    rng = np.random.default_rng(0)
    signal = 100 * curves((0.02, 0)) * np.exp(1j * rng.uniform(0, 6, (2000, 3, 1)))
    maps = sp.fit(THREE, signal + rng.normal(size=(*signal.shape, 2)) @ [1, 1j], sigma=1)
    assert maps["kPL"].mean() == pytest.approx(0.02, rel=0.01)
    assert abs(maps["kPB"].mean()) < 0.25 * maps["kPB"].std()
    assert covered(maps, "kPB", 0) > 0.92


def test_eight_coils_leave_no_air_and_no_bias():
    maps = sp.fit(THREE, magnitudes(curves((0.02, 0.005)), 30, 2000, coils=8, air=2096).reshape(64, 64, 3, 20))
    assert (maps.status.ravel() == 0).tolist() == [True] * 2000 + [False] * 2096
    assert np.nanmedian(maps["kPL"]) == pytest.approx(0.02, rel=0.01)
    assert np.nanmedian(maps["kPB"]) == pytest.approx(0.005, rel=0.1)
    assert "L0" not in maps


def test_the_floor_of_peak_heights_is_no_signal():
    points = np.random.default_rng(0).normal(size=(1024, 2, 20, 12, 2)) @ [1, 1j]
    points[:400, ..., 0] += 40 * curves()
    maps = sp.fit(TWO, abs(points).max(axis=-1).reshape(32, 32, 2, 20))
    assert maps.status.ravel().tolist() == [sp.Status.OK] * 400 + [sp.Status.NO_SIGNAL] * 624


def test_magnitudes_at_the_papers_noise_are_unbiased_and_covered():
    flips = np.degrees(np.arctan2(1, np.sqrt(np.arange(29, -1, -1))))
    signal = curves((0.07,), [flips, flips], 2.0 * np.arange(30))
    scan = sp.Scan("pyruvate-inputless", flip=flips, tr=2)
    snr = sp.simulate(sp.Scan("pyruvate", flip=flips, tr=2), {})[0].max() / 153.65
    maps = sp.fit(scan, magnitudes(signal, snr, 10_000))
    assert maps["kPL"].mean() == pytest.approx(0.07, rel=0.003)
    assert 0.94 < covered(maps, "kPL", 0.07) < 0.96


def test_model_free_maps_are_free_of_the_floor_and_have_true_errors():
    signal, times = curves((0.02, 0.01)), 3 * np.arange(20)
    maps = sp.fit(THREE, magnitudes(signal, 100, 2000))
    areas = signal.sum(axis=1)
    expected = {"AUC_ratio": areas[1] / areas[0], "mean_time": signal[0] @ times / areas[0], "peak_SNR": 100}
    for name, truth in (expected | {"AUC_ratio_bicarbonate": areas[2] / areas[0]}).items():
        assert maps[name].mean() == pytest.approx(truth, rel=0.02)
        assert maps[name].std() == pytest.approx(np.median(maps.sd[name]), rel=0.1)


@pytest.mark.parametrize("scan", [TWO, SHARED])
def test_a_late_start_gives_the_right_rate(scan):
    vessel = curves(arrival=-12, relaxation=(0.12, 1 / 25))  # Flow takes its pyruvate away.
    maps = sp.fit(scan, np.vstack([magnitudes(vessel, 200, 20), magnitudes(curves(arrival=-12), 100, 300, air=300)]))
    assert np.median(maps["kPL"][:20]) == pytest.approx(0.02, rel=0.05)
    assert np.median(maps["kPL"][20:320]) == pytest.approx(0.02, rel=0.02)
    assert "starts after the bolus" in maps.notes[0]


def test_uneven_frames_and_a_slice_profile():
    times = np.cumsum([0, *[1.5] * 12, *[4] * 7])
    profile = np.exp(-(np.linspace(-1.5, 1.5, 15) ** 2))
    scan = sp.Scan("pyruvate-inputless", flip=[20, 30], tr=np.diff(times, append=times[-1] + 4), profile=profile)
    signal = curves(times=times, profile=profile)
    maps = sp.fit(scan, signal, noise=Gaussian(sigma=1e-3))
    assert maps["kPL"] == pytest.approx(0.02, rel=0.005)
    areas = signal @ np.gradient(times)
    assert maps["AUC_ratio"] == pytest.approx(areas[1] / areas[0], rel=0.01)


def test_an_excluded_frame_reaches_no_map():
    data = magnitudes(curves(), 200, 50)
    whole = sp.fit(TWO, data, sigma=1)
    data[..., 8] = 1e4
    maps = sp.fit(TWO, data, sigma=1, exclude=[9])
    for name in ("kPL", "AUC_ratio", "mean_time", "peak_SNR"):
        np.testing.assert_allclose(maps[name], whole[name], rtol=0.02)


def test_a_model_free_map_serves_as_a_threshold_and_held_values_are_stated():
    data = np.concatenate([magnitudes(curves(), snr, 20) for snr in (30, 100)])
    maps = sp.fit(TWO, data, sigma=1, threshold={"peak_SNR": 50})
    assert maps.status.tolist() == [sp.Status.BELOW_THRESHOLD] * 20 + [sp.Status.OK] * 20
    assert "Held: L0 = 0, R1P = 0.03333, R1L = 0.04, B1 = 1." in maps.blocks()


def test_the_order_of_channels_is_doubted_only_when_it_is_wrong():
    data = magnitudes(curves(), 100, 50)
    swapped = sp.fit(TWO, data[:, ::-1], sigma=1, as_named=True)
    assert "in the order pyruvate, lactate" in " ".join(swapped.notes)
    wrongly_held = " ".join(sp.fit(TWO, data, sigma=1, known={"R1L": 0.4}).notes)
    assert "the values that were held" in wrongly_held
    assert "order" not in wrongly_held


def test_xepi_gives_the_toolboxs_kpl(data_dir):
    data = np.loadtxt(data_dir / "xepi-kpl/kpl_fit.mat", skiprows=5, max_rows=2)
    scan = sp.Scan("pyruvate-inputless", flip=[0.18462105, 1.3620738], units={"flip": "rad"}, tr=3)
    maps = sp.fit(scan, data, known={"R1P": 1 / 45, "R1L": 0.02}, target=["kPL", "L0"], noise="gaussian")
    assert maps["kPL"] == pytest.approx(0.01085307, rel=1e-4)


def test_a_failed_first_step_gives_no_maps(command, data_dir):
    file = data_dir / "ucsf-13c/exp1_vfa.mat"
    named = map(type(file), (f"{file}:pyr", f"{file}:lac", f"--set=flip={file}:flips_pyr,{file}:flips_lac"))
    assert "Fit pyruvate-inputless" in command.refused("fit pyruvate --set tr=2 -o maps", *named)


def test_both_models_agree_on_a_mouse_that_was_scanned_late(command, data_dir):
    file = data_dir / "ucsf-13c/exp_tramp_epi.mat"
    named = [*map(type(file), (f"{file}:pyr", f"{file}:lac", f"--set=flip={file}:flips_pyr,{file}:flips_lac"))]
    command("fit pyruvate --set tr=2 --axis=-1 -o shared --no-report", *named)
    command("fit pyruvate-inputless --set tr=2 --axis=-1 -o own --no-report", *named)
    shared, own = sp.load_maps("shared"), sp.load_maps("own")
    brightest = np.argsort(-np.nan_to_num(own["peak_SNR"]), axis=None)[:100]
    for name in ("kPL", "AUC_ratio"):
        ratios = shared[name].flat[brightest] / own[name].flat[brightest]
        assert np.quantile(ratios, [0.25, 0.75]) == pytest.approx([1, 1], abs=0.05)
    voxel = 8, 7, 9  # that with the most pyruvate, a vessel
    assert shared["kPL"][voxel] == pytest.approx(own["kPL"][voxel], rel=0.05)
