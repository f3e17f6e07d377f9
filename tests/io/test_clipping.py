"""Samples at the ceiling of their file's integers."""

import nibabel
import numpy as np
import pytest

from spinplan.io.scanner.series import read_series
from tests.io.made_files import PATTERN, save_dicom


def save_integers(path, stored, slope=1.0):
    image = nibabel.Nifti1Image(stored, np.eye(4))
    image.header.set_slope_inter(slope, 0)
    image.to_filename(path)
    return path


def twelve_bits(value):
    stored = np.minimum(PATTERN + value, 4095).astype(np.uint16)
    return {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0, "PixelData": stored.tobytes()}


@pytest.mark.parametrize("kind", ["2D", "3D"])
def test_twelve_bit_dicom_with_a_rescale(tmp_path, kind):
    for time, value in [(20, 1000), (10, 4050)]:
        for x in (0, 1):
            geometry = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "ImagePositionPatient": [3 * x, 0, 0]}
            fields = {"EchoTime": time, "RescaleSlope": 1.5, "MRAcquisitionType": kind}
            save_dicom(tmp_path, 1, 0, **fields, **geometry, **twelve_bits(value - 100 * x))
    series = read_series(tmp_path, keys=["EchoTime"])
    assert series.saturated.sum() == 3
    np.testing.assert_array_equal(series.saturated, series.data == 1.5 * 4095, strict=True)


def test_phase_at_the_ceiling_is_not_clipped(tmp_path):
    save_dicom(tmp_path, 1, 0, **twelve_bits(1000))
    save_dicom(tmp_path, 2, 0, ImageType=["ORIGINAL", "PRIMARY", "P"], **twelve_bits(4060))
    assert read_series(tmp_path).saturated is None


@pytest.mark.parametrize(
    ("dtype", "first", "later", "clipped"),
    [
        (np.int16, [32767, 5, 5], 4095, 1),
        (np.uint8, [255, 255, 5], 9, 2),
        (np.int16, [4095, 4095, 4095], 9, 3),
        (np.int16, [4095, 5, 5], 9, 0),
        (np.int16, [4095, 4095, 4095], 5000, 0),
        (np.float32, [4095, 4095, 4095], 9, 0),
    ],
)
@pytest.mark.parametrize("shape", [(3, 1, 1, 2), (3, 1, 2)])
def test_nifti_integers(tmp_path, dtype, first, later, clipped, shape):
    stored = np.column_stack([first, [later] * 3]).astype(dtype).reshape(shape)
    series = read_series(save_integers(tmp_path / "a.nii", stored, slope=0.37), count=2)
    if clipped:
        assert series.saturated.shape == series.data.shape
        assert np.flatnonzero(series.saturated[..., 0]).tolist() == list(range(clipped))
        assert not series.saturated[..., 1].any()
    else:
        assert series.saturated is None


def test_one_clipped_channel(tmp_path):
    stored = np.ones((2, 1, 1, 3), np.int16)
    files = [save_integers(tmp_path / "a.nii", stored)]
    stored[1, 0, 0, 2] = 32767
    files.append(save_integers(tmp_path / "b.nii", stored))
    assert np.argwhere(read_series(files, channels=2).saturated).tolist() == [[1, 0, 0, 1, 2]]
