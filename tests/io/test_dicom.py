"""Small synthetic DICOM series."""

import gc
import shutil
import warnings

import gdcm
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from spinplan.base.errors import InputError
from spinplan.io.scanner.series import list_series, read_series
from tests.io.made_files import PATTERN, curve, save_dicom, save_echoes

ECHO, INVERSION, SPIN_LOCK = ("EchoTime",), ("InversionTime", "RepetitionTime"), ("SpinLockTime",)


@pytest.mark.parametrize(
    "syntax",
    [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless],
)
def test_a_nested_folder_with_strays_and_copies(tmp_path, syntax):
    files = save_echoes(tmp_path / "a" / "b", slices=(2, 0, 1), syntax=syntax)
    shutil.copy(files[0], tmp_path / "copy")
    (tmp_path / "LICENSE").write_text("text")
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # A FileSet cannot be closed.
        FileSet().write(tmp_path)
        gc.collect()
    series = read_series([tmp_path], keys=ECHO)
    assert series.header["EchoTime"].tolist() == [10, 20, 40]
    expected = PATTERN[::-1].T[..., None, None] + np.arange(3)[:, None] + [100, 200, 400]
    np.testing.assert_array_equal(series.data, expected)
    np.testing.assert_allclose(series.affine[:3], [[-1, 0, 0, -10], [0, 2, 0, -30], [0, 0, 3, 0]])
    assert not any(secret in str((series.notes, series.description)) for secret in ("SECRET", "999"))


@pytest.mark.parametrize("codec", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"])
def test_jpeg_compression(tmp_path, codec):
    for path in save_echoes(tmp_path, PixelRepresentation=0, Rows=48, Columns=48, PixelData=b"\x05\x01" * 48 * 48):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, codec)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_array_equal(read_series([tmp_path], keys=ECHO).data, np.full((48, 48, 1, 3), 261))


@pytest.mark.parametrize("keep", [0, 0.15, 0.3, 0.6, 0.8, 0.97])
def test_a_truncated_file_is_named(tmp_path, keep):
    path = save_echoes(tmp_path)[1]
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_series([tmp_path], keys=ECHO)


@pytest.mark.parametrize("missing", [[0], [1], [1, 5, 9]])
def test_missing_slices_are_refused(tmp_path, missing):
    files = save_echoes(tmp_path, slices=range(4))
    for index in missing:
        files[index].unlink()
    with pytest.raises(InputError, match=r"IM0.*missing|missing.*IM0"):
        read_series([tmp_path], keys=ECHO)


def test_an_enormous_header_is_refused(tmp_path):
    save_echoes(tmp_path, Rows=20_000, Columns=20_000)
    with pytest.raises(InputError, match="truncated"):
        read_series([tmp_path], keys=ECHO)


@pytest.mark.parametrize("choice", ["7", "6-9", "right"])
def test_several_candidates_are_listed_and_chosen(tmp_path, choice):
    save_echoes(tmp_path, 5, SeriesDescription="left knee")
    save_echoes(tmp_path, 7, SeriesDescription="right knee")
    assert [(row["series"], row["measurements"]) for row in list_series([tmp_path])] == [(5, 3), (7, 3)]
    with pytest.raises(InputError, match=r"(?s)`series`.*5  'left knee'.*7  'right knee'"):
        read_series([tmp_path], keys=ECHO)
    assert read_series([tmp_path], keys=ECHO, series=[choice]).description["series"] == [7]


def test_two_runs_of_an_inversion_recovery_are_not_merged(tmp_path):
    for number, time in enumerate([50, 400, 900] * 2, 1):
        save_dicom(tmp_path, number, number, InversionTime=time)
    with pytest.raises(InputError, match="more than once"):
        read_series([tmp_path], keys=INVERSION)
    assert curve(read_series([tmp_path], keys=INVERSION, series=["4-6"])) == [4, 5, 6]


@pytest.mark.parametrize("kind", [["DERIVED", "PRIMARY", "T2 MAP"], ["ORIGINAL", "PRIMARY", "T2_SE", "T2", "SE"]])
def test_maps_and_other_scans_are_left_out_and_reported(tmp_path, kind):
    save_echoes(tmp_path, 3)
    save_dicom(tmp_path, 3, 9999, EchoTime=0, ImageType=kind)
    save_dicom(tmp_path, 1, 0, EchoTime=5, SeriesDescription="localizer", PixelSpacing=[4, 4])
    series = read_series([tmp_path], keys=ECHO)
    assert curve(series) == [100, 200, 400]
    assert series.notes[:2] == (
        "Left out 1 image of series 3: derived, not measured.",
        "Left out 1 image of series 1: not part of this experiment.",
    )


@pytest.mark.parametrize("vendor", ["Siemens", "GE", "Philips"])
def test_each_vendors_phase_gives_the_same_complex_image(tmp_path, vendor):
    scale = [(0x2005100E, "FL", 1.0)]
    phase = ["ORIGINAL", "PRIMARY", "P"]
    magnitude_fields, phase_fields, radians = {
        "Siemens": (
            {},
            {"ImageType": phase, "RescaleSlope": 2, "RescaleIntercept": -4096},
            (2 * (PATTERN + 3200) - 4096) * np.pi / 4096,
        ),
        "GE": ({"private": [(0x0043102F, "SS", 0)]}, {"private": [(0x0043102F, "SS", 1)]}, (PATTERN + 3200) / 1000),
        "Philips": (
            {"private": scale},
            {"ImageType": phase, "RescaleSlope": 1.5, "RescaleIntercept": -3142, "private": scale},
            (1.5 * (PATTERN + 3200) - 3142) / 1000,
        ),
    }[vendor]
    for index, time in enumerate([900, 50]):
        common = {"Manufacturer": vendor, "InversionTime": time, "syntax": uid.ImplicitVRLittleEndian}
        save_dicom(tmp_path, 2 * index + 1, time, **common, **magnitude_fields)
        save_dicom(tmp_path, 2 * index + 2, 3200, **common, **phase_fields)
    expected = np.stack([((PATTERN + time) * np.exp(1j * radians))[::-1].T for time in (50, 900)], -1)
    np.testing.assert_allclose(read_series([tmp_path], keys=INVERSION).data[:, :, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("vendor", "usual", "odd"),
    [
        ("GE", *([(0x0019108A, "SS", 13), (0x0019108B, "SS", gain)] for gain in (15, 14))),
        ("Siemens", *([(0x00291020, "OB", b"sRXSPEC.lGain\t = \t%d\n" % gain)] for gain in (1, 0))),
        ("Philips", [(0x2005100E, "FL", 0.5)], []),
    ],
)
def test_a_gain_change_that_cannot_be_undone_names_the_series(tmp_path, vendor, usual, odd):
    for number in (1, 2, 3):
        save_dicom(
            tmp_path, number, 0, InversionTime=100 * number, Manufacturer=vendor, private=usual if number > 1 else odd
        )
    with pytest.raises(InputError, match=r"^(The receiver gain of )?series 1 "):
        read_series([tmp_path], keys=INVERSION)


@pytest.mark.parametrize("where", [r"SeriesDescription:TSL(\d+)", "EchoTime", "0018,0081", "0019,10A0"])
def test_spin_lock_times_come_only_from_where_the_user_says(tmp_path, where):
    for number, time in enumerate([40, 0, 10], 1):
        private = [(0x001910A0, "DS", time)]
        save_dicom(tmp_path, number, time, EchoTime=time, SeriesDescription=f"T1rho TSL{time}", private=private)
    untagged = read_series([tmp_path], keys=SPIN_LOCK, count=3)
    assert "SpinLockTime" not in untagged.header
    assert curve(untagged) == [40, 0, 10]
    assert "order of series number (1, 2, 3)" in untagged.notes[-1]
    tagged = read_series([tmp_path], keys=SPIN_LOCK, tags={"SpinLockTime": where})
    assert curve(tagged) == tagged.header["SpinLockTime"].tolist() == [0, 10, 40]
    with pytest.raises(InputError, match="gives no number"):
        read_series([tmp_path], keys=SPIN_LOCK, tags={"SpinLockTime": r"SeriesDescription:lock(\d+)"})
