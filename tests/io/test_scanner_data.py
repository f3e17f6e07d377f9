"""Real scanner files, against other programs' results and published values."""

import json

import nibabel
import numpy as np
import pytest
from scipy.optimize import least_squares

from spinplan.base.errors import InputError
from spinplan.io.scanner.series import read_series

pytestmark = pytest.mark.long

ECHO, INVERSION = ("EchoTime",), ("InversionTime", "RepetitionTime")


def relaxation_time(signal, header):
    """A plain least-squares fit of one voxel, from several starts."""
    signal = signal.astype(float) / np.abs(signal).max()

    def residual(values):
        if "InversionTime" not in header:
            return values[0] * np.exp(-header["EchoTime"] / values[1]) - signal
        amplitude, time, efficiency = values
        inverted = (1 + efficiency) * np.exp(-header["InversionTime"] / time)
        model = amplitude * (1 - inverted + efficiency * np.exp(-header["RepetitionTime"] / time))
        return (model if signal.min() < 0 else np.abs(model)) - signal

    starts = [[1, time, 1] for time in (100, 200, 400, 700, 1200)] if "InversionTime" in header else [[1, 100]]
    with np.errstate(all="ignore"):
        fits = [least_squares(residual, start, method="lm", x_scale=start) for start in starts]
    return min(fits, key=lambda fit: fit.cost).x[1]


@pytest.mark.parametrize("name", ["t1-philips", "t1-siemens", "t1-siemens-signed", "t2-philips", "t2-siemens"])
def test_phantom_spheres_at_their_scanner_coordinates(data_dir, name):
    reference = data_dir.parent / "expected" / "nist_phantom.json"
    if not reference.exists():
        pytest.skip("the phantom's reference values are not beside the data")
    expected = json.loads(reference.read_text())[name]
    series = read_series([data_dir / "nist-phantom" / name], keys=INVERSION if "t1" in name else ECHO)
    centres = nibabel.affines.apply_affine(np.linalg.inv(series.affine), expected["centres_ras_mm"][2:10])
    times = [
        np.median(
            [
                relaxation_time(voxel, series.header)
                for row in series.data[x - 1 : x + 2, y - 1 : y + 2, z]
                for voxel in row
            ]
        )
        for x, y, z in np.rint(centres).astype(int)
    ]
    np.testing.assert_allclose(times, expected["least_squares_ms"][2:10], rtol=0.01)


def test_enhanced_equals_dcm2niix(data_dir):
    folder = data_dir / "philips-enhanced"
    series = read_series([folder / "dicom"], keys=ECHO)
    assert series.header["EchoTime"].tolist() == [2.3, 4.6]
    for echo in (1, 2):
        magnitude, phase = (nibabel.load(next(folder.glob(f"*/*_e{echo}{part}.nii.gz"))) for part in ("", "_ph"))
        np.testing.assert_allclose(series.affine, magnitude.affine, atol=1e-3)
        np.testing.assert_allclose(np.abs(series.data[..., echo - 1]), magnitude.get_fdata(), rtol=1e-6)
        # The header's intercept is -3142 mrad, where dcm2niix takes -π.
        expected = magnitude.get_fdata() * np.exp(1j * phase.get_fdata())
        np.testing.assert_allclose(series.data[..., echo - 1], expected, rtol=3.142 - np.pi + 1e-5)
    np.testing.assert_allclose(read_series([folder / "dcm2niix"], keys=ECHO).data, series.data, rtol=5e-4)


def test_mosaic_equals_dcm2niix(data_dir):
    series = read_series([data_dir / "siemens-mosaic" / "dicom"], keys=ECHO)
    images = [nibabel.load(path) for path in sorted(data_dir.glob("siemens-mosaic/dcm2niix/*.nii"))]
    np.testing.assert_array_equal(series.data, np.concatenate([image.get_fdata() for image in images], -1))
    np.testing.assert_allclose(series.affine, images[0].affine, atol=1e-3)
    assert series.header["EchoTime"].tolist() == [20] * 3 + [37.83] * 3


def test_ge_components_give_the_published_t1(data_dir):
    series = read_series([data_dir / "ge-ir-complex"], keys=INVERSION)
    magnitude = np.abs(series.data[100:156:8, 100:156:8]).reshape(-1, 4)
    assert np.median([relaxation_time(voxel, series.header) for voxel in magnitude]) == pytest.approx(264, rel=0.02)


@pytest.mark.parametrize(
    ("folder", "patterns", "keys"),
    [("ge-ir-complex", ["*[12].dcm"], INVERSION), ("phase-nifti/philips", ["*_e?.nii.gz", "*_ph.nii.gz"], ECHO)],
)
def test_magnitude_and_phase_agree_with_real_and_imaginary(data_dir, folder, patterns, keys):
    cartesian = read_series([data_dir / folder], keys=keys)
    polar = read_series([path for pattern in patterns for path in (data_dir / folder).glob(pattern)], keys=keys)
    assert [series.description["components"][1] for series in (cartesian, polar)] == ["imaginary", "phase"]
    strong = np.abs(polar.data) > 0.3 * np.abs(polar.data).max()
    # The scanner interpolates each component on its own, so voxels differ; what must agree is the unit of phase.
    phase, reference = np.angle(polar.data[strong]), polar.data[strong].conj() * cartesian.data[strong]
    stretches = np.linspace(-0.3, 0.3, 7)
    errors = [np.median(np.abs(np.angle(reference * np.exp(-1j * stretch * phase)))) for stretch in stretches]
    assert np.argmin(errors) == 3
    assert np.median(np.abs(cartesian.data[strong] / polar.data[strong])) == pytest.approx(1, abs=0.01)


def test_siemens_phase_in_the_next_series(data_dir):
    folder = data_dir / "phase-nifti" / "siemens"
    magnitude, phase = (nibabel.load(next(folder.glob(f"*_e2{part}.nii.gz"))).get_fdata() for part in ("", "_ph"))
    data = read_series([folder], keys=ECHO).data
    np.testing.assert_allclose(data[..., 1], magnitude * np.exp(1j * np.pi / 4096 * phase), rtol=1e-6)


def test_display_scaled_nifti_is_corrected_once_and_the_odd_echo_time_left_out(data_dir):
    series = read_series([data_dir / "philips-ir-nifti"], keys=INVERSION)
    assert series.header["InversionTime"].tolist() == list(range(100, 1900, 100))
    assert "EchoTime is 26.526" in series.notes[0]
    assert "display values" in series.notes[-1]
    stored = nibabel.load(series.files[0]).dataobj.get_unscaled()
    np.testing.assert_allclose(series.data[..., 0], stored / 0.000892832, rtol=1e-5)


def test_echoes_in_one_file_each(data_dir):
    series = read_series([data_dir / "kidney-t2-nifti"], keys=ECHO)
    assert series.data.shape == (96, 96, 5, 10)
    np.testing.assert_allclose(series.header["EchoTime"], 12.9 * np.arange(1, 11))


@pytest.mark.parametrize(
    ("file", "variables", "options", "shape"),
    [
        ("mouse-13c/exp1_raw_data.mat", ["pa", "lac"], {"count": 30}, (16, 16, 2, 2, 30)),
        ("ucsf-13c/exp1_vfa.mat", ["pyr", "lac"], {"count": 25}, (32, 32, 2, 25)),
        ("ucsf-13c/exp_tramp_epi.mat", ["pyr", "lac"], {"count": 16, "axis": 3}, (16, 16, 16, 2, 16)),
        ("ucsf-13c/pc6071_extracted_data.mat", ["areas"], {"count": 192}, (8, 18, 1, 2, 24)),
    ],
)
def test_hyperpolarized_arrays(data_dir, file, variables, options, shape):
    sources = [f"{data_dir / file}:{variable}" for variable in variables]
    assert read_series(sources, channels=2, **options).data.shape == shape
    with pytest.raises(InputError, match="`axis`" if "axis" in options else "schedule has 28"):
        read_series(sources, channels=2, count=16 if "axis" in options else 28)
