"""The fields of MATLAB structs."""

import h5py
import numpy as np
import pytest
import scipy.io

from spinplan.base.errors import InputError
from spinplan.io.arrays import read_array


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize(("scale", "kind"), [(1.0, "double"), (1 + 2j, "double"), (np.float32(0.5), "single")])
def test_a_field_keeps_its_axes_and_type(tmp_path, version, scale, kind):
    array = np.arange(24, dtype=np.uint8).reshape(2, 1, 3, 4) * scale
    path = tmp_path / "a.mat"
    if version == "5":
        scipy.io.savemat(path, {"scan": {"raw": {"images": array}}})
    else:
        stored = np.rec.fromarrays([array.real, array.imag], names="real,imag") if np.iscomplexobj(array) else array
        with h5py.File(path, "w", userblock_size=512) as file:
            file.create_dataset("scan/raw/images", data=stored.T.copy()).attrs["MATLAB_class"] = np.bytes_(kind)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    np.testing.assert_array_equal(read_array(f"{path}:scan.raw.images"), array, strict=True)


def test_the_command_counts_a_fields_axes_as_matlab_does(command):
    scipy.io.savemat("a.mat", {"scan": {"images": np.ones((2, 1, 3, 4))}})
    summary = command("inspect a.mat:scan.images --axis 2")
    assert (summary["shape"], summary["measurements"]) == ([2, 1, 4], 3)


def test_a_field_of_text_is_refused(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"scan": {"note": "text"}})
    with pytest.raises(InputError, match="plain numbers"):
        read_array(f"{tmp_path / 'a.mat'}:scan.note")
