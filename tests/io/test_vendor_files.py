"""Vendors' ways with order, tiles, reconstructions and components, and what a user can say of them."""

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import uid

from spinplan.base.errors import InputError
from spinplan.io.scanner.series import list_series, read_series
from tests.io.made_files import PATTERN, curve, save_dicom, save_echoes, save_nifti

ECHO, INVERSION = ["EchoTime"], ["InversionTime", "RepetitionTime"]
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


def item(*elements):
    dataset = pydicom.Dataset()
    for element in elements:
        dataset.add_new(*element)
    return dataset


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "case", "name", "expected"),
    [
        ("adc", "ge-multishell", "ADC", 0.0008),
        ("t1rho --set tsl=0,10,20,40,80", "philips-dynamics", "T1rho", 40),
        ("t1-ir", "philips-cr", "T1", 1000),
    ],
)
def test_vendors_files_give_their_true_values(command, data_dir, arguments, case, name, expected):
    model, _, options = arguments.partition(" ")
    command("fit", model, data_dir / "cases" / case, options, "-o maps")
    assert np.nanmedian(nibabel.load(f"maps/{name}.nii.gz").get_fdata()) == pytest.approx(expected, rel=0.01)


def test_a_real_uih_grid_is_read(command, data_dir):
    summary = command("inspect", data_dir / "cases" / "uih-grid")
    assert (summary["vendor"], summary["shape"], summary["voxel_size_mm"]) == ("UIH", [64, 64, 20], [3.5, 3.5, 4.2])


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_uih_grid_has_no_empty_row_and_a_position_for_each_tile(tmp_path, syntax):
    tiles = np.arange(6 * 8).reshape(6, 2, 4).astype(np.int16)
    grid = np.block([[*tiles[:3]], [*tiles[3:]]])
    positions = [item((0x00200032, "DS", [0, 0, -3 * z])) for z in range(5)]
    fields = {"Manufacturer": "UIH", "ImageType": ["ORIGINAL", "PRIMARY", "M", "VFRAME"], "ImagePositionPatient": None}
    pixels = {"Rows": 4, "Columns": 12, "PixelData": grid.tobytes()}
    save_dicom(tmp_path, 1, 0, private=[(0x00651051, "SQ", positions)], syntax=syntax, **fields, **pixels)
    series = read_series(tmp_path)
    np.testing.assert_array_equal(series.data[..., 0], tiles[4::-1, ::-1].T)
    assert series.affine[2].tolist() == [0, 0, 3, -12]


@pytest.mark.parametrize("tag", [0x00200100, 0x20051596, 0x20051412, 0x20051413, 0x20011008, 0x00180086])
def test_philips_counters_come_before_shuffled_instance_numbers(tmp_path, tag):
    for z, order in enumerate([(3, 1, 2), (2, 3, 1)]):
        for step in order:
            save_dicom(tmp_path, 1, step, z=z, Manufacturer="Philips", private=[(tag, "IS", step)])
    assert read_series(tmp_path, keys=["SpinLockTime"]).data[0, -1].tolist() == [[1, 2, 3]] * 2


def test_ge_echoes_that_share_an_instance_number(tmp_path):
    for echo in (2, 3, 1):
        private = [(0x001910A2, "SL", 100 + echo)]
        save_dicom(tmp_path, 1, echo, Manufacturer="GE", InstanceNumber=1, EchoTime=12, private=private)
    assert curve(read_series(tmp_path, keys=ECHO, count=3)) == [1, 2, 3]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_philips_position_that_is_left_only_in_the_private_sequence(tmp_path, syntax):
    for z in (1, 0):
        private = [(0x2005140F, "SQ", [item((0x00200032, "DS", [0, 0, 5 * z]))])]
        save_dicom(tmp_path, 1, z, Manufacturer="Philips", ImagePositionPatient=None, private=private, syntax=syntax)
    series = read_series(tmp_path)
    assert (series.data[0, -1, :, 0].tolist(), series.affine[2, 2]) == ([0, 1], 5)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"ImagePositionPatient": None}, "no valid slice geometry"),
        ({"PixelSpacing": None}, "damaged"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "number of slices"),
    ],
)
def test_a_faulty_file_stops_only_its_own_series(tmp_path, flaw, message):
    save_echoes(tmp_path, 1)
    save_dicom(tmp_path, 2, 0, SeriesDescription="other", EchoTime=70, **flaw)
    assert curve(read_series(tmp_path, keys=ECHO)) == [100, 200, 400]
    assert [row["series"] for row in list_series([tmp_path])] == [1, 2]
    with pytest.raises(InputError, match=message):
        read_series(tmp_path, keys=ECHO, series=["2"])


@pytest.mark.parametrize("faulty", [0, 2])
def test_a_faulty_step_of_an_experiment_is_not_dropped(tmp_path, faulty):
    for index, title in enumerate(["short", "medium", "long", "longest"]):
        flaw = {"ImagePositionPatient": None} if index == faulty else {}
        save_dicom(tmp_path, index + 1, 0, InversionTime=100 * (index + 1), SeriesDescription=title, **flaw)
    with pytest.raises(InputError, match=f"IM00{faulty + 1} gives no valid slice geometry"):
        read_series(tmp_path, keys=INVERSION)


@pytest.mark.parametrize("place", ["top", "private group", "enhanced", "enhanced, type lost", "sidecar"])
def test_siemens_xa_reconstructions_are_told_apart(tmp_path, place):
    for index, time in enumerate([50, 400, 900]):
        for offset, marks in enumerate([["ND"], ["NORM", "DIS2D"]]):
            number, text = 2 * index + offset + 1, ["ORIGINAL", "PRIMARY", "M", *marks]
            fields = {"ImageType": ["ORIGINAL", "PRIMARY", "M", "NONE"], "SeriesDescription": "ir"}
            if place == "sidecar":
                fields |= {"SeriesNumber": number, "InversionTime": time / 1000, "ImageTypeText": text}
                save_nifti(tmp_path / f"{number}.nii", 1.0, **fields)
                continue
            element = (0x00211175, "CS", text)
            group = (0x002111FE, "SQ", [item(element)])
            if place.startswith("enhanced"):
                fields["PerFrameFunctionalGroupsSequence"] = [item(group)]
            else:
                fields["private"] = [element if place == "top" else group]
            save_dicom(tmp_path, number, 0, InversionTime=time, syntax=SYNTAXES["lost" in place], **fields)
    with pytest.raises(InputError, match=r"(?s)Several series.*1,3,5.*2,4,6"):
        read_series(tmp_path, keys=INVERSION)


def test_corrected_real_images_alone_are_signed_measurements(tmp_path):
    for number, value in enumerate([-300, 100, 400], 1):
        kind = ["ORIGINAL", "PRIMARY", "CR_IR", "CR", "IR"]
        save_dicom(tmp_path, number, value, InversionTime=300 * number, ImageType=kind)
    series = read_series(tmp_path, keys=INVERSION)
    assert (curve(series), series.description["components"]) == ([-300, 100, 400], ["real"])


@pytest.mark.parametrize("order", [1, -1])
def test_corrected_real_images_that_a_converter_stacked_with_magnitudes(tmp_path, order):
    for number, value in enumerate([-300.0, 100.0, 400.0], 1):
        signed = np.array([value, -2, 1], np.float32).reshape(3, 1, 1)
        pair = np.stack([np.abs(signed), signed][::order], -1)
        sidecar = {"Manufacturer": "Philips", "SeriesNumber": number, "InversionTime": 0.3 * number}
        save_nifti(tmp_path / f"ir{number}.nii", pair, shape=(), **sidecar)
    assert read_series(tmp_path, keys=INVERSION).data[0, 0, 0].tolist() == [300, 100, 400]


def test_the_kidneys_mislabelled_magnitude(data_dir):
    folder = data_dir / "kidney-ir-complex"
    magnitude, phase = (nibabel.load(folder / name).get_fdata() for name in ("00901__.nii.gz", "00901___ph.nii.gz"))
    expected = magnitude / (1.42247 * 0.00423863) * np.exp(1j * phase / (1.53455 * 651.74))
    inferred = read_series(folder, keys=INVERSION)
    named = read_series(folder, keys=INVERSION, components={"magnitude": "*__.nii.gz", "phase": "*_ph*"})
    for series in (inferred, named):
        np.testing.assert_allclose(series.data, expected, rtol=1e-5)
    assert "calls them phase" in inferred.notes[0]
    assert inferred.notes[1:] == named.notes
    with pytest.raises(InputError, match=r'`components=\{"magnitude"'):
        read_series(folder / "00901__.nii.gz")


def test_two_files_called_phase_are_refused_unless_the_user_says_which_is_which(tmp_path):
    kind = ["ORIGINAL", "PRIMARY", "PHASE", "MAP", "P", "SE"]
    save_nifti(tmp_path / "a.nii", np.array([7.0, 5.0]), ImageType=kind)
    save_nifti(tmp_path / "a_ph.nii", np.array([0.3, 0.5]), ImageType=kind)
    with pytest.raises(InputError, match="`components"):
        read_series(tmp_path)
    for pattern in ("a.nii", f"{tmp_path.name}/a.*", str(tmp_path / "a.nii")):
        series = read_series(tmp_path, components={"magnitude": pattern})
        np.testing.assert_allclose(series.data[0, 0, 0], [7 * np.exp(0.3j), 5 * np.exp(0.5j)])


def test_an_unmarked_philips_phase_series_is_named_by_its_number(tmp_path):
    for number, value in [(7, 100), (8, 3000)]:
        for time in (5, 10):
            save_dicom(tmp_path, number, value, EchoTime=time, Manufacturer="Philips", private=[(0x2005100E, "FL", 2)])
    data = read_series(tmp_path, keys=ECHO, components={"phase": 8}).data
    expected = (PATTERN + 100) / 2 * np.exp(1j * (PATTERN + 3000) / 1000)
    np.testing.assert_allclose(data[:, :, 0, 1], expected[::-1].T, rtol=1e-6)


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"phase": "9"}, "matches no image"),
        ({"phase": "IM001"}, "only some of the slices"),
        ({"phase": "1", "real": "IM*"}, "both phase and real"),
        ({"fase": "1"}, "mean phase"),
    ],
)
def test_components_that_cannot_be_meant_are_refused(tmp_path, components, message):
    save_echoes(tmp_path, slices=(0, 1))
    with pytest.raises(InputError, match=message):
        read_series(tmp_path, keys=ECHO, components=components)
