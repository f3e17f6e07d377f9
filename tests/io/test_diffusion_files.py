"""Each vendor's b-values and directions. The expected vectors are what dcm2niix v1.0.20260724 writes for such files."""

import struct

import numpy as np
import pydicom
import pytest
from pydicom import uid

from spinplan.io.scanner.series import read_series
from tests.io.made_files import SIGNAL, curve, save_dicom, save_nifti

DIRECTION = "DiffusionGradientOrientation"
KEYS = ["DiffusionBValue", DIRECTION]
VECTOR = [0.285714, 0.428571, 0.857143]  # (2, 3, 6) / 7
PLANES = {
    "axial": [1, 0, 0, 0, 1, 0],
    "coronal": [1, 0, 0, 0, 0, -1],
    "sagittal": [0, 1, 0, 0, 0, -1],
    "oblique": [0.8, 0.6, 0, -0.6, 0.8, 0],
}


def csa_header(**entries):
    """Siemens's binary header, in its second version."""
    content = b"SV10\4\3\2\1" + struct.pack("<2I", len(entries), 77)
    for name, numbers in entries.items():
        content += struct.pack("<64si4s3i", name.encode(), len(numbers), b"FD", 4, len(numbers), 77)
        content += b"".join(struct.pack("<4i12s", 12, 12, 77, 12, str(number).encode()) for number in numbers)
    return [(0x00290010, "LO", "SIEMENS CSA HEADER"), (0x00291010, "OB", content)]


def ge(b, vector, directions=6):
    private = [(0x001910BB + axis, "DS", vector[axis]) for axis in range(3)]
    private += [(0x001910E0, "DS", directions), (0x00431039, "IS", [10**9 + b, 8, 0, 0])]
    return {"Manufacturer": "GE MEDICAL SYSTEMS", "private": private}


def philips(b, vector):
    private = [(0x20011003, "FL", b)] + [(0x200510B0 + axis, "FL", vector[axis]) for axis in range(3)]
    return {"Manufacturer": "Philips", "private": private}


def enhanced(b, vector):
    direction, diffusion, frame = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    direction.DiffusionGradientOrientation = vector
    diffusion.update({"DiffusionBValue": b, "DiffusionGradientDirectionSequence": [direction]})
    frame.MRDiffusionSequence = [diffusion]
    return {"PerFrameFunctionalGroupsSequence": [frame]}


HEADERS = {
    "GE": ge(1000, VECTOR),
    "Philips": philips(1000, VECTOR),
    "enhanced": enhanced(1000, VECTOR),
    "Siemens": {"private": [(0x0019100C, "IS", 1000), (0x0019100E, "FD", VECTOR)]},
    "CSA": {
        "ImageType": ["ORIGINAL", "PRIMARY", "DIFFUSION", "NONE"],
        "private": csa_header(B_value=[1000], DiffusionGradientDirection=VECTOR),
    },
    "UIH": {
        "Manufacturer": "UIH",
        "private": [(0x00651009, "FD", 1000), (0x0065100A, "FD", 1050), (0x00651037, "FD", VECTOR)],
    },
    "Canon": {"Manufacturer": "CANON_MEC", "ImageComments": "b=1000(0.286,0.429,0.857)"},
}


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("vendor", "plane", "phase_encoding", "sevenths"),
    [
        ("GE", "axial", "COL", [-2, 3, 6]),
        ("GE", "axial", "ROW", [-3, -2, 6]),
        ("GE", "coronal", "COL", [-2, -3, 6]),
        ("GE", "coronal", "ROW", [3, -2, 6]),
        ("GE", "sagittal", "COL", [2, -3, -6]),
        ("GE", "sagittal", "ROW", [3, 2, -6]),
        ("GE", "oblique", "COL", [-2, 3, 6]),
        ("Canon", "axial", "COL", [-3, 2, 6]),
        ("Canon", "coronal", "ROW", [2, -3, 6]),
        ("UIH", "sagittal", "ROW", [2, -3, 6]),
        ("Siemens", "oblique", "COL", [3.4, -1.2, 6]),
        ("CSA", "oblique", "COL", [3.4, -1.2, 6]),
        ("Philips", "sagittal", "COL", [3, 6, -2]),
        ("enhanced", "sagittal", "COL", [3, 6, -2]),
    ],
)
def test_each_vendors_weighting(tmp_path, vendor, plane, phase_encoding, sevenths, syntax):
    common = {"ImageOrientationPatient": PLANES[plane], "InPlanePhaseEncodingDirection": phase_encoding}
    save_dicom(tmp_path, 1, 1, syntax=syntax, **common, **HEADERS[vendor])
    save_dicom(tmp_path, 1, 0, syntax=syntax, **common, DiffusionBValue=0)
    header = read_series(tmp_path, keys=KEYS).header
    assert header["DiffusionBValue"].tolist() == [0, 1000]
    np.testing.assert_allclose(header[DIRECTION], [[0, 0, 0], np.divide(sevenths, 7)], atol=1e-3)


def test_a_slab_keeps_its_directions_in_the_patient_when_its_axes_are_turned(tmp_path):
    for x in (0, 3):
        geometry = {"ImageOrientationPatient": PLANES["sagittal"], "ImagePositionPatient": [x, 0, 0]}
        save_dicom(tmp_path, 1, 0, MRAcquisitionType="3D", **geometry, **HEADERS["Siemens"])
    series = read_series(tmp_path, keys=KEYS)
    assert (np.diag(series.affine) > 0).all()
    # In RAS the vector is (-2, -3, 6), and a right-handed image has its first axis reversed.
    np.testing.assert_allclose(series.header[DIRECTION], [np.divide([2, -3, 6], 7)], atol=1e-5)


def test_old_siemens_b_values_are_in_the_sequence_name(tmp_path):
    for b in (500, 0):
        save_dicom(tmp_path, 1, b, SequenceName=f"*ep_b{b}t", private=[*csa_header()[:1], (0x00291010, "OB", b"xx")])
    assert read_series(tmp_path, keys=KEYS).header["DiffusionBValue"].tolist() == [0, 500]


def test_ge_shells_are_in_the_lengths_of_the_vectors(tmp_path):
    for index, vector in enumerate([[1, 0, 0], [0, 0.707, 0], [0, 0, 0], [0, 0, 0.5]]):
        save_dicom(tmp_path, 1, index, **ge(2000, vector))
    series = read_series(tmp_path, keys=KEYS)
    assert series.header["DiffusionBValue"].tolist() == [0, 500, 1000, 2000]
    assert curve(series) == [2, 3, 1, 0]
    np.testing.assert_allclose(np.linalg.norm(series.header[DIRECTION], axis=1), [0, 1, 1, 1])


def test_trace_images_alone_are_measurements(tmp_path):
    for b in (0, 800):
        save_dicom(tmp_path, 1, b, **ge(b, [0, 0, 0], directions=0))
    header = read_series(tmp_path, keys=KEYS).header
    assert header["DiffusionBValue"].tolist() == [0, 800]
    assert DIRECTION not in header


def test_shuffled_philips_slices_go_together_by_direction_and_the_trace_is_left_out(tmp_path):
    images = [(0, [1, 0, 0]), (900, [1, 0, 0]), (900, [0, 1, 0]), (900, [0, 0, 1]), (900, [0, 0, 0])]
    for z, order in enumerate([(0, 1, 2, 3, 4), (4, 3, 1, 0, 2)]):
        for index in order:
            save_dicom(tmp_path, 1, index, z=z, **philips(*images[index]))
    series = read_series(tmp_path, keys=KEYS)
    assert series.data[0, -1].tolist() == [[0, 1, 2, 3]] * 2
    assert "Left out 1 trace image" in series.notes[0]
    assert curve(read_series(tmp_path, keys=KEYS, count=5)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("bval", "bvec", "expected"),
    [
        ("0 2000 2000 2000", "0 1 0 0\n0 0 0.5 0\n0 0 0 0.707", [0, 2000, 500, 1000]),
        ("0 2000 500 1000", "0 1 0 0\n0 0 0.5 0\n0 0 0 0.707", [0, 2000, 500, 1000]),
        ("0 900 900 900", "nan 1 0 0\nnan 0 1 0\nnan 0 0 0", [0, 900, 900]),
    ],
)
def test_converted_files_get_the_same_care(tmp_path, bval, bvec, expected):
    path = save_nifti(tmp_path / "dwi.nii", SIGNAL)
    (tmp_path / "dwi.bval").write_text(bval)
    (tmp_path / "dwi.bvec").write_text(bvec)
    header = read_series(path, keys=KEYS).header
    assert header["DiffusionBValue"].tolist() == expected
    np.testing.assert_allclose(header[DIRECTION][1:], np.eye(3)[: len(expected) - 1])
