"""Files as they really come give their right values through the command."""

import csv
from pathlib import Path

import nibabel
import numpy as np
import pytest

from tests.io.made_files import save_dicom

pytestmark = pytest.mark.long

TE = np.array([10, 20, 40, 80])
TUBES = {"Tube 1": 100, "Tube 2": 50, "Tube 3": 32}
CURVES = {name: np.round(1500 * np.exp(-TE / t2), 2).tolist() for name, t2 in TUBES.items()}
BY_ROWS = [["name", *(f"TE {te} ms" for te in TE)], *([name, *curve] for name, curve in CURVES.items())]
BY_COLUMNS = [["te (s)", *CURVES], *zip((TE / 1000).tolist(), *CURVES.values(), strict=True)]
BY_VALUES = [["tube", "te", "signal"], *([name, te, CURVES[name][i]] for name in CURVES for i, te in enumerate(TE))]


def load(path):
    return np.asarray(nibabel.load(path).dataobj)


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("separator", "point", "end", "title"),
    [(",", ".", "\n", ""), (";", ",", "\r\n", "\ufeffAgar tubes, 21 °C\r\n\r\n"), ("\t", ".", "\r", "# Exported\r")],
)
@pytest.mark.parametrize("rows", [BY_ROWS, BY_COLUMNS, BY_VALUES], ids=["rows", "columns", "values"])
def test_a_table_of_curves_gives_a_table_of_fits(command, rows, separator, point, end, title):
    text = "".join(separator.join(map(str, row)).replace(".", point) + end for row in rows)
    Path("tubes.csv").write_bytes((title + text).encode())
    command("fit t2 tubes.csv -o fits --no-report")
    assert {row["curve"]: float(row["T2 (ms)"]) for row in read_rows("fits/fits.csv")} == pytest.approx(TUBES, rel=1e-3)


def test_signals_alone_take_their_schedule_from_the_command(command):
    np.savetxt("tubes.txt", list(CURVES.values()))
    assert "--set te=" in command.refused("fit t2 tubes.txt")
    assert "curve 3" in command.printed("fit t2 tubes.txt --set te=10,20,40,80 -o fits")
    assert [float(row["T2 (ms)"]) for row in read_rows("fits/fits.csv")] == pytest.approx([100, 50, 32], rel=1e-3)


def test_the_brain_table_agrees_with_its_reference_fits(command, data_dir):
    table = data_dir / "vfa-brain/t1_brain_data.csv"
    assert "--unit tr=s" in command.refused("fit t1-vfa", table)
    command("fit t1-vfa", table, "--unit tr=s -o fits")
    fits, reference = read_rows("fits/fits.csv"), read_rows(table)
    assert [row["curve"] for row in fits] == [row["label"] for row in reference]
    rates = [1000 / float(row["T1 (ms)"]) for row in fits]
    np.testing.assert_allclose(rates, [float(row["R1"]) for row in reference], rtol=0.05, atol=0.05)


def test_a_column_that_is_headed_with_another_setting_is_refused(command):
    np.save("curves.npy", list(CURVES.values()))
    Path("times.csv").write_text("TI (ms)\n10\n20\n40\n80\n")
    assert "headed ti, but is given as te" in command.refused("fit t2 curves.npy --set te=times.csv")


def test_two_siemens_xa_reconstructions_are_chosen_between(command):
    for index, time in enumerate([20, 40, 80]):
        for offset, (marks, t2) in enumerate([(["ND"], 40), (["NORM", "DIS2D"], 80)]):
            marks = (0x00211175, "CS", ["ORIGINAL", "PRIMARY", "M", *marks])
            value = round(30_000 * np.exp(-time / t2)) - 24  # The pixels lie 0 to 47 above it.
            save_dicom(Path("scan"), 2 * index + offset + 1, value, EchoTime=time, private=[marks])
    assert "--series" in command.refused("fit t2 scan")
    for series, t2 in {"1,3,5": 40, "2,4,6": 80}.items():
        assert command("fit t2 scan --sigma 30 --series", series)["maps"]["T2"]["median"] == pytest.approx(t2, rel=0.01)


def searched_t1(magnitudes, ti):
    """The T1 at which a + b exp(−ti / T1) fits best, with every choice of the samples that are negative."""
    t1 = np.geomspace(200, 5000, 400)
    bases = np.linalg.qr(np.stack([np.ones((len(t1), len(ti))), np.exp(-ti / t1[:, None])], axis=-1))[0]
    signed = [np.where(ti < null, -magnitudes, magnitudes) for null in ti]
    explained = np.square(np.tensordot(signed, bases, (-1, 1))).sum(axis=-1)
    return t1[explained.max(axis=0).argmax(axis=-1)]


@pytest.mark.parametrize("components", ["", "--components magnitude=*__.nii.gz --components phase=*_ph.nii.gz"])
def test_kidney_slices_that_each_have_their_own_inversion_times(command, data_dir, components):
    folder, kidney = data_dir / "kidney-ir-complex", np.s_[37:55, 65:85]
    image = nibabel.load(folder / "00901__.nii.gz")
    box = np.zeros(image.shape[:3], "uint8")
    box[kidney] = 1
    nibabel.save(nibabel.Nifti1Image(box, image.affine), "box.nii")

    def fit(times):
        command("fit t1-ir", folder, components, times, "--noise gaussian --mask box.nii -o maps --no-report")
        efficiency = np.nanmedian(load("maps/efficiency.nii.gz")[kidney], axis=(0, 1))
        return load("maps/T1.nii.gz")[kidney], np.polyfit(range(5), efficiency, 1)[0]

    # A shift of the times leaves T1 alone, and moves the efficiency by about (1 + efficiency) shift / T1. That has
    # no trend if the last slice of the file was read first, and the trend of two steps the other way round.
    one_step = 1.9 * 53.7 / 1380
    t1, trend = fit("--set ti=314.8:2014.8:100 --slice-step ti=-53.7")
    searched = searched_t1(image.get_fdata()[kidney], np.arange(100, 1801, 100))
    assert np.nanmedian(abs(t1 / searched - 1), axis=(0, 1)).max() < 0.005
    assert trend == pytest.approx(0, abs=one_step / 4)
    _, trend = fit("--set ti=100:1800:100 --slice-step ti=53.7")
    assert trend == pytest.approx(2 * one_step, abs=one_step / 4)


def test_a_converted_siemens_file_is_reconstructed_where_its_source_is(command, data_dir):
    command("recon", data_dir / "kspace/gre.dat", "-o source")
    command("recon", data_dir / "cases/gre-converted.h5", "-o converted")
    source, converted = (nibabel.load(f"{name}/images.nii.gz") for name in ("source", "converted"))
    np.testing.assert_allclose(converted.affine, source.affine, atol=1e-3)
    assert np.corrcoef(*(abs(np.asarray(image.dataobj)).ravel() for image in (source, converted)))[0, 1] > 0.999


def test_measurements_in_a_user_counter_stay_apart(command, data_dir):
    assert command("recon", data_dir / "cases/mrd-user-counter.h5", "-o images")["measurements"] == 3


def test_radial_bart_data_is_refused(command, data_dir):
    assert "Cartesian" in command.refused("recon", data_dir / "cases/bart-radial.cfl", "-o images")


@pytest.mark.parametrize("case", ["bart-one", "bart-averages"])
def test_bart_averages_keep_the_brightness(command, data_dir, case):
    command("recon", data_dir / f"cases/{case}.cfl", "-o images")
    image = abs(load("images/images.nii.gz"))
    assert np.quantile(image[image > image.max() / 2], [0.25, 0.75]) == pytest.approx([128, 128], rel=0.01)
