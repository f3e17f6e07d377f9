"""NIfTI files and bare arrays."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from spinplan.base.errors import InputError
from spinplan.io.images import write_image
from spinplan.io.outputs import output_folder
from spinplan.io.scanner.series import read_series
from tests.io.made_files import SIGNAL, TIMES, save_nifti

ECHO = ("EchoTime",)


def test_sidecar_seconds_become_milliseconds(tmp_path):
    path = save_nifti(tmp_path / "a.nii", SIGNAL, SpinLockTime=TIMES / 1000, RepetitionTimeExcitation=0.005)
    (tmp_path / "a.bval").write_text("5 5 5 5\n")
    series = read_series([path], keys=["SpinLockTime"])
    assert {key: values.tolist() for key, values in series.header.items()} == {
        "SpinLockTime": [0, 10, 40, 80],
        "DiffusionBValue": [5] * 4,
        "RepetitionTime": [5] * 4,
    }
    assert [file.name for file in series.files] == ["a.nii", "a.json", "a.bval"]
    override = read_series([path], sidecars={path: {"EchoTime": [1, 2, 3, 4]}})
    assert override.header["EchoTime"][0] == 1000


def test_mismatches_give_both_counts(tmp_path):
    with pytest.raises(InputError, match=r"4 measurements.*has 5"):  # Five slices are no five measurements.
        read_series([save_nifti(tmp_path / "a.nii", SIGNAL)], count=5)
    with pytest.raises(InputError, match=r"4 measurements, but 2 values"):
        read_series([save_nifti(tmp_path / "b.nii", SIGNAL, EchoTime=[0.1, 0.2])])
    with pytest.raises(InputError, match=r"1 measurement.*has 5"):
        read_series([save_nifti(tmp_path / "c.nii", 1.0, EchoTime=0.1)], keys=ECHO, count=5)


@pytest.mark.parametrize("name", ["a.npy", "a.nii"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_axis_of_the_schedules_length_holds_the_measurements(tmp_path, name, axis):
    data = np.arange(6).reshape(2, 3, 1) * SIGNAL
    stored = np.moveaxis(data, -1, axis)
    np.save(tmp_path / name, stored) if name == "a.npy" else write_image(tmp_path / name, stored, None)
    np.testing.assert_array_equal(read_series([tmp_path / name], count=4).data.squeeze(), data)


def test_several_matching_axes_need_axis_unless_the_format_says(tmp_path):
    data = np.broadcast_to(SIGNAL, (4, 4, 4, 4))
    np.save(tmp_path / "a.npy", data.T)
    with pytest.raises(InputError, match="`axis`"):
        read_series([tmp_path / "a.npy"], count=4)
    np.testing.assert_array_equal(read_series([tmp_path / "a.npy"], count=4, axis=0).data, data)
    np.testing.assert_array_equal(
        read_series([save_nifti(tmp_path / "a.nii", SIGNAL, shape=(4, 4, 4))], count=4).data, data
    )


def test_channels_from_one_file_or_one_each(tmp_path):
    both = np.stack([SIGNAL, 2 * SIGNAL])
    np.save(tmp_path / "both.npy", np.broadcast_to(both, (4, 2, 2, 2, 4)))
    files = [save_nifti(tmp_path / f"{index}.nii", one, shape=(4, 2, 2)) for index, one in enumerate(both)]
    for sources in ([tmp_path / "both.npy"], [save_nifti(tmp_path / "both.nii", both.T, shape=(4, 2, 2))], files):
        data = read_series(sources, count=4, channels=2).data
        np.testing.assert_array_equal(data, np.broadcast_to(both, (4, 2, 2, 2, 4)))


def test_order_of_folders_and_lists(tmp_path):
    files = [save_nifti(tmp_path / f"e{echo}.nii", float(echo)) for echo in (10, 1, 2)]
    save_nifti(tmp_path / "cartilage.nii", 0.0)
    folder = read_series([tmp_path], keys=ECHO, count=3)
    assert folder.data[0, 0, 0].tolist() == [1, 2, 10]
    assert "order of file name" in folder.notes[-1]
    assert read_series(files, keys=ECHO).data[0, 0, 0].tolist() == [10, 1, 2]
    tagged = read_series(files, keys=ECHO, tags={"EchoTime": r"filename:e(\d+)"})
    assert tagged.data[0, 0, 0].tolist() == tagged.header["EchoTime"].tolist() == [1, 2, 10]
    kept = read_series(files, keys=ECHO, count=3, tags={"EchoTime": r"filename:e(\d+)"})
    assert kept.data[0, 0, 0].tolist() == kept.header["EchoTime"].tolist() == [10, 1, 2]


def test_an_earlier_fits_maps_are_not_data(tmp_path):
    save_nifti(tmp_path / "a.nii", SIGNAL)
    with output_folder(tmp_path / "maps", kind="fit") as staging:
        save_nifti(staging / "residuals.nii", SIGNAL)
    assert read_series([tmp_path]).files == (tmp_path / "a.nii",)


@pytest.mark.parametrize(
    ("sidecar", "per_radian"),
    [
        ({"Units": "rad", "Manufacturer": "Siemens"}, 1),
        ({}, 1),
        ({"Manufacturer": "Siemens"}, 4096 / np.pi),
        ({"Manufacturer": "GE"}, 1000),
        ({"Manufacturer": "Philips"}, 1000),
    ],
)
def test_phase_conventions_give_the_same_complex_image(tmp_path, sidecar, per_radian):
    for echo, phase in enumerate([0.3, 0.5], 1):  # A narrow range, which stretching would get wrong.
        save_nifti(tmp_path / f"sub-1_echo-{echo}_part-mag_MEGRE.nii", 7.0, EchoTime=echo / 100)
        save_nifti(
            tmp_path / f"sub-1_echo-{echo}_part-phase_MEGRE.nii", phase * per_radian, EchoTime=echo / 100, **sidecar
        )
    np.testing.assert_allclose(read_series([tmp_path], keys=ECHO).data[0, 0, 0], 7 * np.exp([0.3j, 0.5j]))


def test_phase_alone_or_in_an_unknown_unit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a_ph\.nii is a phase image"):
        read_series([save_nifti(tmp_path / "a_ph.nii", SIGNAL)])
    save_nifti(tmp_path / "a.nii", SIGNAL)
    with pytest.raises(InputError, match="unknown unit"):
        read_series([tmp_path])


@pytest.mark.parametrize("odd", [{"shape": (2, 3, 4)}, {"affine": np.diag([2, 1, 1, 1])}])
def test_a_file_on_another_grid_is_named(tmp_path, odd):
    for echo in (1, 2, 3):
        save_nifti(tmp_path / f"e{echo}.nii", 1.0, EchoTime=echo / 100, **(odd if echo == 1 else {}))
    with pytest.raises(InputError, match=r"^\S*e1\.nii"):
        read_series([tmp_path], keys=ECHO)


def test_a_value_that_the_model_ignores_must_not_vary(tmp_path):
    path = save_nifti(tmp_path / "a.nii", SIGNAL, EchoTime=[0.01, 0.02, 0.03, 0.04], FlipAngle=[10, 10, 20, 20])
    with pytest.raises(InputError, match="FlipAngle varies"):
        read_series([path], keys=ECHO)


@pytest.mark.parametrize("names", [["a.nii.gz"], ["a.nii", "a_ph.nii"]])
def test_reading_holds_less_than_two_copies(tmp_path, names):
    for name in names:
        save_nifti(tmp_path / name, np.ones(16, np.float32 if len(names) > 1 else np.complex64), shape=(64, 64, 16))
    tracemalloc.start()
    data = read_series([tmp_path]).data
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.dtype == np.complex64
    assert peak < 1.5 * data.nbytes


def test_a_nifti_needs_no_heavy_library(tmp_path):
    script = (
        "import sys; from spinplan.io.scanner.series import read_series; read_series(sys.argv[1:]);"
        "print({'jax', 'pymatreader', 'h5py', 'spinplan.io.scanner.dicom'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, save_nifti(tmp_path / "a.nii", SIGNAL)], text=True)
    assert output.strip() == "set()"
