"""Header keys of a model's own, their units, and diffusion directions."""

import numpy as np
import pytest

from spinplan.base.errors import InputError
from spinplan.io.scanner.series import read_series
from tests.io.made_files import SIGNAL, curve, save_dicom, save_nifti

DIRECTION = "DiffusionGradientOrientation"
BVEC = np.array([[0, 0, 0], [1, 0, 0], [0, 0.6, 0.8], [0.8, 0, -0.6]])


@pytest.mark.parametrize(("unit", "expected"), [("ms", [10, 20, 30]), ("s", [0.01, 0.02, 0.03])])
def test_a_time_of_the_models_own_sorts_nifti_files(tmp_path, unit, expected):
    for name, time in zip("abc", (30, 10, 20), strict=True):
        save_nifti(tmp_path / f"{name}.nii", float(time), MixingTime=time / 1000, SeriesDescription="steam")
    series = read_series(tmp_path, keys=["MixingTime"], key_units={"MixingTime": unit})
    assert series.data[0, 0, 0].tolist() == [10, 20, 30]
    np.testing.assert_allclose(series.header["MixingTime"], expected)
    assert (series.units, series.stored_units) == ({"MixingTime": unit}, {"MixingTime": "s"})
    assert not series.fixed_units


@pytest.mark.parametrize(
    ("key", "tags", "fixed"),
    [("TriggerTime", {}, True), ("0019,10A0", {}, False), ("Delay", {"Delay": "0019,10A0"}, False)],
)
def test_a_key_of_the_models_own_sorts_dicom_files(tmp_path, key, tags, fixed):
    for time in (300, 100, 200):
        save_dicom(tmp_path, 1, time, TriggerTime=time, EchoTime=2, private=[(0x001910A0, "DS", time)])
    series = read_series(tmp_path, keys=[key], key_units={key: "s"}, tags=tags)
    assert curve(series) == [100, 200, 300]
    np.testing.assert_allclose(series.header[key], [0.1, 0.2, 0.3])
    assert series.stored_units == {"EchoTime": "ms", key: "ms"}
    assert series.fixed_units == ({"EchoTime", key} if fixed else {"EchoTime"})


def test_a_quantity_that_is_no_time_is_taken_as_it_is(tmp_path):
    path = save_nifti(tmp_path / "a.nii", SIGNAL, SpinLockFrequency=[100, 200, 300, 500])
    series = read_series(path, keys=["SpinLockFrequency"], key_units={"SpinLockFrequency": "Hz"})
    assert series.header["SpinLockFrequency"].tolist() == [100, 200, 300, 500]
    assert series.units == series.stored_units == {"SpinLockFrequency": "Hz"}


@pytest.mark.parametrize("place", ["rows", "columns", "sidecar"])
@pytest.mark.parametrize("keys", [["DiffusionBValue"], [DIRECTION, "DiffusionBValue"]])
def test_directions_beside_a_nifti(tmp_path, place, keys):
    sidecar = {DIRECTION: BVEC} if place == "sidecar" else {}
    path = save_nifti(tmp_path / "a.nii", SIGNAL, DiffusionBValue=[0, 900, 900, 900], **sidecar)
    if place != "sidecar":
        np.savetxt(tmp_path / "a.bvec", BVEC.T if place == "rows" else BVEC)
    np.testing.assert_array_equal(read_series(path, keys=keys).header[DIRECTION], BVEC)


def test_faulty_directions_matter_only_to_a_model_that_uses_them(tmp_path):
    path = save_nifti(tmp_path / "a.nii", SIGNAL, DiffusionBValue=[0, 900, 900, 900])
    np.savetxt(tmp_path / "a.bvec", BVEC[:2].T)
    assert DIRECTION not in read_series(path, keys=["DiffusionBValue"]).header
    with pytest.raises(InputError, match=r"a\.bvec must hold three numbers for each of the 4"):
        read_series(path, keys=["DiffusionBValue", DIRECTION])


def test_dicom_directions_lie_along_the_images_axes(tmp_path):
    for index, vector in enumerate(BVEC):
        save_dicom(
            tmp_path, 1, index, DiffusionBValue=900.0 if index else 0.0, DiffusionGradientOrientation=list(vector)
        )
    # The image's second axis runs against the patient's, because the rows are taken from the last.
    np.testing.assert_allclose(read_series(tmp_path, keys=["DiffusionBValue"]).header[DIRECTION], BVEC * (1, -1, 1))
