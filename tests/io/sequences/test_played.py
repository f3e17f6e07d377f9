"""Exported files, played by simulators that know nothing of spinplan, and then fitted."""

import shutil
from functools import cache

import numpy as np
import pypulseq as pp
import pytest
from bmctool.parameters import CESTPool, Options, Parameters, System, WaterPool
from bmctool.simulation.BMCSim import BMCSim
from nibabel.affines import apply_affine
from scipy.optimize import curve_fit

import spinplan as sp
from spinplan.noise import Gaussian
from spinplan.planning.preparation_errors import B0, B1
from tests.io.sequences import scanner

pytestmark = pytest.mark.long

#: The centre of each block in mm along the gradients, which point left, back and up, and its T1 and T2 in ms.
BLOCKS = {"left": ((40, -20, 0), 900, 30), "right": ((-40, 20, 0), 1400, 60)}
SLICE = {"matrix": (16, 16), "fov": (160, 160, 5)}


@cache
def plan_of(model):
    return sp.design(model)


def bmctool_signals(path, pools=(), b0=0, b1=1):
    """Mz at the first excitation of each shot, signed as the receiver sees it, with the pairs averaged."""
    played, kept, signs = scanner.read(path), pp.Sequence(), []
    is_reading = True  # The noise lines come first.
    for block in scanner.blocks(played):
        use = block.rf and block.rf.use
        if use == "saturation":
            is_reading = False
        if use == "excitation" and not is_reading:
            is_reading, phase = True, block.rf.phase_offset
            kept.add_block(pp.make_adc(1, duration=1e-3))  # BMCTool records Mz at any ADC.
            signs.append(None)
        if signs[-1:] == [None] and block.adc:
            signs[-1] = np.cos(block.adc.phase_offset - phase)
        if not is_reading:
            events = filter(None, (block.rf, block.gy, block.gz))
            kept.add_block(*events, pp.make_delay(block.block_duration))
    kept.set_definition("offsets_ppm", np.zeros(len(signs)))
    system = System(b0=3, gamma=267.5153, b0_inhom=b0 / (3 * 42.5764), rel_b1=b1)
    simulation = BMCSim(Parameters(WaterPool(t1=1.2, t2=0.045), list(pools), None, system, Options()), kept, False)
    simulation.run()
    signals = simulation.get_zspec(return_abs=False)[1] * signs
    return signals.reshape(int(played.definitions["Measurements"]), -1).mean(axis=1)


def time_of(signals, times):
    return curve_fit(lambda time, size, decay: size * np.exp(-time / decay), times, signals, (signals[0], 45))[0][1]


def fitted(plan, signals, **options):
    return sp.fit(plan, signals[None], noise=Gaussian(sigma=1e-5), **options)


@pytest.mark.parametrize("cycled", [True, False])
@pytest.mark.parametrize("preparation", ["plain", "refocused", "balanced"])
def test_bmctool_gives_t1rho_within_one_percent(tmp_path, preparation, cycled):
    # A small voxel's crusher takes longer, and lets more regrow, so the voxels have their default size.
    options = {"matrix": (8, 8), "fov": (10, 10, 5), "preparation": preparation, "cycled": cycled}
    sp.export(plan_of("t1rho"), tmp_path, pulseq=True, report=False, **options)
    found = fitted(tmp_path, bmctool_signals(tmp_path / "scan.seq"))["T1rho"][0]
    assert found == pytest.approx(45, rel=0.01)


@pytest.mark.parametrize("preparation", ["plain", "refocused", "balanced"])
def test_the_bloch_model_and_the_file_have_the_same_pulses(tmp_path, preparation):
    # BMCTool skips dead times, so the scanner here has none.
    options = {"matrix": (8, 8), "preparation": preparation, "rf_dead_time": 0, "rf_ringdown": 0}
    played = sp.export(plan_of("t1rho-bloch"), tmp_path, pulseq=True, report=False, **options).plan
    signals = bmctool_signals(tmp_path / "scan.seq", b0=70, b1=0.9) / (1 - np.exp(-1 / 1.2))
    np.testing.assert_allclose(signals, sp.simulate(played.scan, {"T1rho": 45, "B0": 70, "B1": 0.9}), atol=0.01)


def phantom(size=(30, 30, 5), counts=(9, 69, 2), **fields):
    """Two blocks of spins. They lie closely along y, or what a crusher winds up would not cancel."""
    spins = np.prod(counts)
    spread = ((np.indices(counts).reshape(3, -1).T + 0.5) / counts - 0.5) * size
    place = np.concatenate([centre + spread for centre, _, _ in BLOCKS.values()]).T / 1000
    t1, t2 = np.repeat([times for _, *times in BLOCKS.values()], spins, axis=0).T / 1000
    return scanner.Spins(place, t1, t2, **fields)


def at_centres(maps, name):
    """The values at the blocks' centres, found through the affine, which is in RAS."""
    places = np.array([centre for centre, _, _ in BLOCKS.values()]) * (-1, -1, 1)
    voxels = apply_affine(np.linalg.inv(maps.affine), places).round().astype(int)
    return maps[name][tuple(voxels.T)]


def scanned(folder, model, spins, **options):
    """Export, play and reconstruct. The raw data is left beside the sequence, and the images in their own folder."""
    sp.export(plan_of(model), folder, pulseq=True, report=False, **options)
    sp.recon(scanner.scan(folder / "scan.seq", spins, folder / "raw.h5"), folder / "images")
    return folder / "images"


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    scanned(folder, "t1rho", phantom(), **SLICE)
    return folder


def test_the_loop_closes_with_left_and_right_as_they_were(loop, command):
    command("recon", loop / "raw.h5", "-o images")
    for first in ("t1rho", loop / "plan.json"):
        command("fit", first, "images -o maps --no-report")
        np.testing.assert_allclose(at_centres(sp.load_maps("maps"), "T1rho"), [30, 60], rtol=0.03)


def test_pairs_are_combined_even_where_recon_has_no_sequence(loop, tmp_path):
    alone = sp.recon(shutil.copy(loop / "raw.h5", tmp_path), tmp_path / "images")
    np.testing.assert_allclose(alone.images, sp.recon(tmp_path / "raw.h5", sequence=loop).images, atol=1e-6)
    np.testing.assert_allclose(at_centres(sp.fit(loop, tmp_path / "images"), "T1rho"), [30, 60], rtol=0.03)


def test_a_stopped_scan_or_the_wrong_sequence_is_refused(loop, tmp_path):
    stopped = scanner.scan(loop / "scan.seq", phantom(counts=(1, 1, 1)), tmp_path / "stopped.h5", readouts=-3)
    with pytest.raises(sp.InputError, match=r"1 readouts of a line, but .* plays 2"):
        sp.recon(stopped, sequence=loop)
    sp.export(plan_of("t2"), tmp_path, pulseq=True, report=False, **SLICE)
    with pytest.raises(sp.InputError, match=r"3 measurements, but .* plays 4"):
        sp.recon(loop / "raw.h5", sequence=tmp_path)
    text = (loop / "scan.seq").read_text()
    for damaged, cause in (
        (text.replace("Spinplan 1", "Other 1"), "not written by"),
        (text[:300], "not written by"),
        (text.replace("Matrix 16", "Matrix x"), "damaged"),
    ):
        (tmp_path / "other.seq").write_text(damaged)
        with pytest.raises(sp.InputError, match=cause):
            sp.recon(loop / "raw.h5", sequence=tmp_path / "other.seq")


def test_the_loop_closes_in_three_dimensions(tmp_path):
    spins = phantom(size=(40, 40, 10), counts=(6, 46, 3))
    spins.place[2, spins.T2 < 0.05] += 0.01
    images = scanned(tmp_path, "t1rho", spins, matrix=(8, 8, 4), fov=(160, 160, 40))
    maps = sp.fit("t1rho", images)
    places = apply_affine(np.linalg.inv(maps.affine), [(-40, 20, 10), (40, -20, 0)]).round().astype(int)
    np.testing.assert_allclose(maps["T1rho"][tuple(places.T)], [30, 60], rtol=0.03)


@pytest.mark.parametrize(
    ("model", "expected"),
    [("t2", {"T2": [30, 60]}), ("t1-ir", {"T1": [900, 1400]}), ("t1rho-t2", {"T1rho": [30, 60], "T2": [30, 60]})],
)
def test_the_loop_closes_for_the_other_preparations(tmp_path, model, expected):
    images = scanned(tmp_path, model, phantom(), **SLICE)
    for first in (model, tmp_path):
        # At the simulation's own SNR of 20,000, the 0.3° that spoiling leaves would count as an inconsistent phase.
        maps = sp.fit(first, images, sigma=1e-3)
        for name, values in expected.items():
            np.testing.assert_allclose(at_centres(maps, name), values, rtol=0.01)


def test_a_fit_with_b0_and_b1_finds_the_preparation_in_the_images(tmp_path):
    images = scanned(tmp_path, "t1rho", phantom(counts=(3, 69, 2), B0=90, B1=0.87), preparation="balanced", **SLICE)
    assert at_centres(sp.fit("t1rho", images), "T1rho")[0] > 1.2 * 30
    # The model's B0 is positive where spins gain phase, as in BMCTool. This scanner's spins then lose it.
    maps = sp.fit("t1rho-bloch", images, known={"B0": -90, "B1": 0.87})
    assert maps.scan.listed()["preparation"] == "balanced"
    np.testing.assert_allclose(at_centres(maps, "T1rho"), [30, 60], rtol=0.03)


def test_the_error_maps_agree_with_bmctool(tmp_path):
    options = {"matrix": (8, 8), "rf_dead_time": 0, "rf_ringdown": 0, "report": False}
    for model in ("t1rho", "t2"):
        result = sp.export(plan_of(model), tmp_path, pulseq=True, **options)
        (played,) = (each.error for each in result.sequence.preparation_errors() if "played" in each.label)
        row, column = np.unravel_index(abs(played).argmax(), played.shape)
        signals = bmctool_signals(tmp_path / "scan.seq", b0=B0[column], b1=B1[row])
        (times,) = result.plan.scan.settings.values()
        assert abs(played[row, column]) > 0.05, model
        assert played[row, column] == pytest.approx(time_of(signals, times) / 45 - 1, abs=0.015), model


@pytest.mark.parametrize(
    ("options", "error"), [({}, 0), ({"cycled": False}, 0.06), ({"cycled": False, "lines": 64}, 0.28)]
)
def test_phase_cycling_keeps_regrowth_out_of_a_thin_layer(tmp_path, options, error):
    across = (np.arange(46) + 0.5) / 46 * 0.005 - 0.00125  # two voxels of 2.5 mm
    layer = scanner.Spins(np.array([np.tile([-4e-4, 4e-4], 46), np.repeat(across, 2), np.zeros(92)]), 1.2, 0.045)
    images = scanned(tmp_path, "t1rho", layer, matrix=(8, 64), fov=(20, 160, 5), **options)
    assert time_of(abs(sp.read("t1rho", images).data[4, 32, 0]), [1, 47, 48]) / 45 - 1 == pytest.approx(
        error, abs=0.005
    )


def test_the_noise_lines_give_the_sigma_of_a_combined_pair(loop):
    assert np.nanmedian(sp.recon(loop / "raw.h5").sigma) == pytest.approx(scanner.SIGMA / np.sqrt(2), rel=0.05)


def test_siemens_raw_data_takes_its_grid_and_times_from_the_sequence(data_dir, tmp_path):
    definitions = "Spinplan 1\nMatrix 160 160 1\nFOV 0.1 0.1 0.004\nMeasurements 1\nPhaseCycled no\nSpinLockTime 0.02"
    (tmp_path / "scan.seq").write_text(f"[DEFINITIONS]\n{definitions}\n\n")
    by_header, by_sequence = (sp.recon(data_dir / "kspace/gre.dat", sequence=each) for each in (None, tmp_path))
    np.testing.assert_array_equal(by_sequence.images, by_header.images)
    np.testing.assert_allclose(by_sequence.affine[:3, :3], by_header.affine[:3, :3] * [0.5, 0.5, 1])
    assert by_sequence.times == {"SpinLockTime": [0.02]}


def test_bmctool_gives_the_dispersion_of_an_exchanging_pool(tmp_path):
    fsl = np.array([100, 300, 500, 1000])
    plan = sp.design("t1rho-dispersion", vary={"tsl": [10, 50], "fsl": fsl}, count=8, repeats=False)
    sp.export(plan, tmp_path, pulseq=True, matrix=(8, 8), report=False)
    share, rate, shift = 0.01, 2000, 2 * np.pi * 3 * 42.5764
    pool = CESTPool(t1=1.2, t2=0.045, k=rate, f=share, dw=1)
    maps = fitted(tmp_path, bmctool_signals(tmp_path / "scan.seq", [pool]))
    # Chopra's expression, for a small pool 1 ppm away.
    expected = 1000 / 45 + share * rate * shift**2 / (rate**2 + shift**2 + (2 * np.pi * fsl) ** 2)
    np.testing.assert_allclose(maps["R0"] + maps["Rex"] / (1 + (fsl / maps["Fc"]) ** 2), expected, rtol=0.01)
    with pytest.raises(sp.InputError, match="several lock frequencies"):
        sp.export(plan, pulseq=True, lock_frequency=500)
    sp.recon(scanner.scan(tmp_path / "scan.seq", phantom(counts=(1, 1, 1)), tmp_path / "raw.h5"), tmp_path / "i")
    assert sp.read("t1rho-dispersion", tmp_path / "i").scan.listed() == plan.scan.listed()
    with pytest.raises(sp.InputError, match="several lock frequencies"):
        sp.read("t1rho", tmp_path / "i")
