"""Spectra are made here as decays in time, from curves that share no code with the models."""

import json

import nibabel
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from nifti_mrs.create_nmrs import gen_nifti_mrs

import spinplan as sp
from tests.fitting.bolus_simulation import curves

pytestmark = pytest.mark.long

RATES = {"kPL": 0.02, "kPB": 0.004, "kPA": 0.008}
PPM = np.array([171.0, 183.2, 161.0, 176.6, 179.4])
TRUTH = curves(tuple(RATES.values()), flips=(10,) * 4)
SETTINGS = {"flip": 10, "tr": 3}
POINTS, BANDWIDTH = 512, 2500.0
FREQUENCY = np.fft.fftshift(np.fft.fftfreq(POINTS, 1 / BANDWIDTH))


def decays(tesla=3.0, delay=0.0, centre=174.0, phase=0.0, noise=0.0, lines=5, seed=0):
    """(frames, points), with hydrate at 8% of pyruvate, and lines 12 Hz wide."""
    time = delay + np.arange(POINTS) / BANDWIDTH
    each = np.exp(2j * np.pi * np.outer((PPM - centre) * 10.708 * tesla, time) - 12 * np.pi * time + 1j * phase)
    signal = np.vstack([TRUTH, 0.08 * TRUTH[0]])[:lines].T @ each[:lines]
    return signal + noise * np.random.default_rng(seed).normal(size=(*signal.shape, 2)) @ [1, 1j]


def transformed(decays):
    return np.fft.fftshift(np.fft.fft(decays), axes=-1)


def read(spectra, **options):
    return sp.read("pyruvate-inputless", spectra, **{"frequency": FREQUENCY, "settings": SETTINGS, **options})


@given(st.floats(1.5, 7), st.floats(0, 2e-3), st.floats(172, 176), st.floats(-3, 3), st.booleans())
def test_areas_do_not_depend_on_field_delay_centre_phase_or_direction(tesla, delay, centre, phase, is_reversed):
    spectra = transformed(decays(tesla, delay, centre, phase, noise=1e-4))
    areas = abs(read(spectra[:, ::-1] if is_reversed else spectra).data[0].sum(axis=1))
    np.testing.assert_allclose(areas / areas[0], TRUTH.sum(axis=1) / TRUTH[0].sum(), rtol=0.03)


def test_a_grid_with_displaced_lines_gives_the_rates_with_true_errors():
    rng = np.random.default_rng(0)
    grid = [decays(3, 1e-3, 174 + rng.uniform(-0.7, 0.7), rng.uniform(-3, 3), 0.02, seed=n) for n in range(200)]
    grid += [decays(noise=0.02, lines=0, seed=200 + n) for n in range(40)]
    spectra = transformed(np.array(grid)).reshape(24, 10, 20, POINTS) + (0.3 + 0.2j) * TRUTH[0, :, None]
    acquired = read(spectra)
    empty = acquired.data[20:].reshape(40, 4, 20)
    assert acquired.sigma == pytest.approx(empty.real.std(axis=(0, 2)), rel=0.1)
    maps = sp.fit(acquired)
    assert (maps.status[:20] == 0).all()
    assert (maps.status[20:] != 0).all()
    for name, rate in RATES.items():
        assert np.nanmean(maps[name]) == pytest.approx(rate, rel=0.03)
        assert np.nanstd(maps[name]) == pytest.approx(np.nanmedian(maps.sd[name]), rel=0.2)


def test_two_peaks_need_the_field():
    spectra = transformed(decays(noise=0.01, lines=2))
    with pytest.raises(sp.InputError, match="too few peaks"):
        read(spectra)
    with pytest.raises(sp.InputError, match="none of the known distances"):
        read(spectra, field=9.4)
    acquired = read(spectra, field=3, settings={"flip": [10, 10], "tr": 3})
    assert acquired.scan.model.channels == ("pyruvate", "lactate")
    areas = abs(acquired.data[0].sum(axis=1))
    assert areas[1] / areas[0] == pytest.approx(TRUTH[1].sum() / TRUTH[0].sum(), rel=0.03)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (abs, {}, "holds magnitudes"),
        (np.zeros_like, {}, "No peak"),
        (lambda x: x[0], {}, "another for the frames"),
        (lambda x: x, {"frequency": FREQUENCY**3}, "even steps"),
        (lambda x: x, {"field": -3}, "positive number"),
        (lambda x: x[:, :300], {"frequency": FREQUENCY[:300], "field": 3}, "lactate lies outside"),
    ],
)
def test_spectra_that_cannot_be_read_are_refused(change, options, message):
    with pytest.raises(sp.InputError, match=message):
        read(change(transformed(decays(noise=0.01))), **options)


def write_mrs(path, data, tags=("DIM_DYN", None, None), nucleus="13C"):
    file = gen_nifti_mrs(data, 1 / BANDWIDTH, 32.124, nucleus, np.diag([8.0, 8, 20, 1]), list(tags))
    file.add_hdr_field("RepetitionTime", 3.0)
    file.add_hdr_field("ExcitationFlipAngle", 10.0)
    file.add_hdr_field("PatientName", "Anonymous^Patient")
    file.save(path)


def test_nifti_mrs_goes_to_rates_and_a_report(command, tmp_path):
    data = decays(delay=5e-4, phase=1, noise=0.002).T[None, None, None]
    write_mrs(tmp_path / "slab.nii.gz", data)
    summary = command("fit pyruvate-inputless slab.nii.gz -o maps")
    assert {name: summary["maps"][name]["median"] for name in RATES} == pytest.approx(RATES, rel=0.03)
    assert summary["noise_source"] == "spectra"
    assert np.mean(summary["spectrum"]["windows"]["lactate"]) == pytest.approx(183.2, abs=0.1)
    assert nibabel.load("maps/kPL.nii.gz").header.get_zooms() == (8, 8, 20)
    page = (tmp_path / "maps/report.html").read_text()
    assert ">Spectrum<" in page
    assert "Anonymous" not in page + json.dumps(summary)

    write_mrs(tmp_path / "grid.nii.gz", np.concatenate([data, data]))
    assert "--set flip" in command.refused("fit pyruvate-inputless grid.nii.gz -o other")
    write_mrs(tmp_path / "coils.nii.gz", np.stack([data, data], -1), ("DIM_DYN", "DIM_COIL", None))
    assert "Combine the coils" in command.refused("fit pyruvate-inputless coils.nii.gz -o other")
    write_mrs(tmp_path / "protons.nii.gz", data, nucleus="1H")
    assert "spectra of 13C" in command.refused("fit pyruvate-inputless protons.nii.gz -o other")


@pytest.mark.parametrize("shot", [1, 2, 3, 4])
def test_rat_spectra_give_the_kpl_of_the_toolboxs_windows(command, data_dir, shot):
    file = data_dir / f"rat-13c-spectra/rat1/shot{shot}.mat"
    named = [f"{file}:spectra_dynamic", f"--frequency={file}:f", f"--set=flip={file}:flip", f"--set=tr={file}:TR"]
    summary = command("fit pyruvate-inputless --unit flip=rad -o maps --no-report", *map(type(file), named))
    spectra = scipy.io.loadmat(file)["spectra_dynamic"]
    sums = np.array([spectra[centre - 26 : centre + 25].sum(axis=0) for centre in (1130, 970, 1262, 1056)])
    theirs = sp.fit(sp.Scan("pyruvate-inputless", flip=np.full((4, 64), 5), tr=3), sums)
    assert summary["maps"]["kPL"]["median"] == pytest.approx(theirs["kPL"], rel=0.1)
    assert summary["maps"]["kPA"]["median"] > summary["maps"]["kPB"]["median"] > 0
