import gzip

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io

from spinplan.base.errors import InputError
from spinplan.io.images import Image, on_grid, read_image, write_image

AFFINE = np.array([[0, -2, 0.2, 10], [1.5, 0, 0, -20], [0, 0.1, 4, 5], [0, 0, 0, 1]])
VOLUME = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def save_version_73(path, array, matlab_class):
    if np.iscomplexobj(array):
        array = np.rec.fromarrays([array.real, array.imag], names="real,imag")
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=np.ascontiguousarray(array.T)).attrs["MATLAB_class"] = np.bytes_(matlab_class)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("shape", [(5,), (3, 4), (40_000,), (2, 40_000, 1), (2, 3, 4, 5)])
@pytest.mark.parametrize("affine", [None, AFFINE])
def test_round_trip(tmp_path, shape, affine):
    data = np.random.default_rng(0).random(shape, np.float32)
    write_image(tmp_path / "a.b.nii.gz", data, affine, {"Units": "ms"})
    image = read_image(tmp_path / "a.b.nii.gz")
    np.testing.assert_array_equal(image.data, data, strict=True)
    assert image.sidecar == {"Units": "ms"}
    assert image.affine is None if affine is None else np.allclose(image.affine, affine)


@pytest.mark.parametrize(
    ("array", "matlab_class", "dtype"),
    [
        (VOLUME * (1 + 2j), "single", np.complex64),
        (VOLUME.astype(complex)[:, None] * 1j, "double", np.complex128),
        (VOLUME.astype(np.uint8), "uint8", np.float32),
    ],
)
def test_matlab_versions_give_identical_floats(tmp_path, array, matlab_class, dtype):
    scipy.io.savemat(tmp_path / "5.mat", {"x": array})
    save_version_73(tmp_path / "73.mat", array, matlab_class)
    for source in ("5.mat", "73.mat", "73.mat:x"):
        np.testing.assert_array_equal(read_image(tmp_path / source).data, array.astype(dtype), strict=True)


def test_matlab_variables_and_fields_are_listed(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"pa": VOLUME, "lac": VOLUME, "scan": {"tr": [1, 2]}, "note": "text"})
    assert read_image(tmp_path / "a.mat:scan.tr").data.tolist() == [1, 2]
    for variable, message in [("", r"pa \(2 × 3 × 4"), (":lak", "mean lac"), (":scan", "tr"), (":note", "char")]:
        with pytest.raises(InputError, match=message):
            read_image(tmp_path / f"a.mat{variable}")


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="plain numbers"):
        read_image(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.npy", "a.mat"])
@pytest.mark.parametrize("keep", [0, 0.1, 0.99])
def test_truncated_files_are_named(tmp_path, name, keep):
    path, data = tmp_path / name, np.random.default_rng(0).random((8, 8, 8))
    writers = {".npy": np.save, ".mat": lambda path, data: scipy.io.savemat(path, {"x": data})}
    writers.get(path.suffix, lambda path, data: write_image(path, data, None))(path, data)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_image(path)


@pytest.mark.parametrize(("size", "message"), [(30_000, "the limit"), (500, "truncated")])
def test_an_enormous_header_is_refused(tmp_path, size, message):
    header = nibabel.Nifti1Header()
    header.set_data_shape((size,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(InputError, match=message):
        read_image(tmp_path / "a.nii.gz")


def test_another_axis_order_is_reoriented():
    turned = nibabel.Nifti1Image(VOLUME, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]])
    image = Image(turned.get_fdata()[..., None], turned.affine, (), {})
    np.testing.assert_array_equal(on_grid(image, VOLUME.shape, AFFINE), VOLUME)


def test_axes_of_length_one_are_forgiven():
    assert on_grid(Image(VOLUME[..., 0], AFFINE, (), {}), (2, 3, 1), AFFINE).shape == (2, 3, 1)
    assert on_grid(Image(VOLUME[:, :1], None, (), {}), (2, 4), AFFINE).shape == (2, 4)


def test_another_shape_without_geometry_is_refused():
    with pytest.raises(InputError, match=r"4 × 3 × 2.*no geometry"):
        on_grid(Image(VOLUME.T, None, (), {}), VOLUME.shape, AFFINE)
