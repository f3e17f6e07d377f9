"""Public scanner data through the command, against independent fits and published values."""

import csv
import json

import nibabel
import numpy as np
import pymatreader
import pytest
from scipy.linalg import expm
from scipy.optimize import curve_fit, minimize_scalar

import spinplan as sp

pytestmark = pytest.mark.long

# Spheres 3 to 10 of the system phantom: their centres (right and superior, in mm) and SciPy's least-squares times.
SPHERES = {
    "t1-siemens": (
        53.8,
        [
            (-50.0, 13.7, 1052.1),
            (-51.3, -17.5, 702.5),
            (-31.8, -42.3, 493.4),
            (-3.1, -51.4, 349.2),
            (26.8, -42.3, 250.2),
            (45.0, -16.2, 177.4),
            (45.0, 15.0, 131.8),
            (26.8, 39.7, 92.0),
        ],
    ),
    "t1-siemens-signed": (
        40.0,
        [
            (-46.9, 19.5, 987.8),
            (-49.5, -11.7, 664.7),
            (-31.2, -37.8, 502.1),
            (-3.9, -48.2, 350.1),
            (27.3, -40.4, 253.6),
            (46.9, -15.6, 178.0),
            (48.2, 15.6, 131.4),
            (31.3, 41.7, 93.1),
        ],
    ),
    "t1-philips": (
        56.1,
        [
            (-48.7, 28.3, 941.9),
            (-52.7, -1.7, 675.3),
            (-35.7, -29.0, 485.4),
            (-8.4, -40.7, 341.1),
            (22.9, -34.2, 243.1),
            (43.7, -9.5, 168.8),
            (46.3, 21.8, 124.3),
            (30.7, 47.8, 88.6),
        ],
    ),
    "t2-siemens": (
        13.8,
        [
            (-50.0, 13.7, 453.0),
            (-51.3, -17.5, 324.0),
            (-31.8, -42.3, 225.6),
            (-4.4, -51.4, 163.4),
            (26.8, -42.3, 114.4),
            (45.0, -16.2, 84.7),
            (45.0, 15.0, 60.8),
            (26.8, 41.0, 43.7),
        ],
    ),
    "t2-philips": (
        13.2,
        [
            (-48.8, 29.0, 324.5),
            (-52.7, -2.3, 229.4),
            (-34.5, -29.6, 157.2),
            (-8.5, -41.3, 111.0),
            (24.1, -33.5, 78.8),
            (43.6, -10.1, 56.3),
            (46.2, 21.2, 40.5),
            (30.6, 47.2, 29.4),
        ],
    ),
}


def load(path):
    return nibabel.load(path).get_fdata()


@pytest.mark.parametrize("name", SPHERES)
def test_the_system_phantom_by_the_plain_models(command, data_dir, name):
    summary = command(
        "fit",
        "t1-ir" if name.startswith("t1") else "t2",
        data_dir / "nist-phantom" / name,
        "-o maps --no-report",
        "--as-named" * name.startswith("t2"),
    )
    image = nibabel.load(f"maps/{name[:2].upper()}.nii.gz")
    anterior, spheres = SPHERES[name]
    for right, superior, expected in spheres:
        x, y, z = np.round(np.linalg.solve(image.affine, [right, anterior, superior, 1])[:3]).astype(int)
        assert np.median(image.get_fdata()[x - 1 : x + 2, y - 1 : y + 2, z]) == pytest.approx(expected, rel=0.04)
    assert summary["noise"] == ("gaussian" if "signed" in name else "rician")
    if name == "t2-philips":  # Its air is suppressed. Differences in time and in space leave the water's noise.
        data = sp.read("t2", data_dir / "nist-phantom" / name).data
        steps = np.diff(np.diff(data[..., 16:], axis=-1), axis=0)[data[1:, ..., -1] > data.max() / 3]
        assert summary["sigma"][0] == pytest.approx(np.median(abs(steps)) / 0.6745 / 2, rel=0.15)


def test_phase_that_differs_between_series_is_found(command, data_dir):
    summary = command("fit t1-ir", data_dir / "ge-ir-complex")
    assert summary["maps"]["T1"]["median"] == pytest.approx(264, rel=0.02)
    assert any("phase is not consistent" in note for note in summary["notes"])


@pytest.mark.parametrize("vendor", ["siemens", "philips"])
def test_complex_gradient_echoes_give_the_t2star_of_their_magnitudes(command, data_dir, vendor):
    folder = data_dir / "phase-nifti" / vendor
    command("fit t2star", folder, "-o maps --no-report")
    series = sp.read_series([folder], keys=["EchoTime"])
    found, (first, second) = load("maps/T2star.nii.gz"), np.moveaxis(abs(series.data), -1, 0)
    bright = np.isfinite(found) & (second > np.quantile(second, 0.8))
    exact = np.ptp(series.header["EchoTime"]) / np.log(first[bright] / second[bright])
    assert np.median(found[bright] / exact) == pytest.approx(1, abs=0.01)


def test_kidney_t2_equals_scipy(command, data_dir):
    folder = data_dir / "kidney-t2-nifti"
    command("fit t2", folder, "--as-named --noise gaussian -o maps --no-report")
    files = sorted(folder.glob("*.nii.gz"))
    te = 1000 * np.array(
        [json.loads(file.with_suffix("").with_suffix(".json").read_text())["EchoTime"] for file in files]
    )
    data = np.stack([load(file) for file in files], axis=-1)
    tissue = data[..., te.argmin()] > 0.15 * data.max()
    exact = [
        curve_fit(lambda t, a, T: a * np.exp(-t / T), te, y, (y.max(), 80), xtol=1e-12, ftol=1e-12)[0][1]
        for y in data[tissue][::10]
    ]
    decays = (np.array(exact) > 0) & (np.array(exact) < 500)  # urine hardly decays within these echoes
    np.testing.assert_allclose(load("maps/T2.nii.gz")[tissue][::10][decays], np.array(exact)[decays], rtol=1e-3)


def test_brain_vfa_agrees_with_its_reference_fits(data_dir):
    rows = list(csv.DictReader((data_dir / "vfa-brain" / "t1_brain_data.csv").read_text().splitlines()))
    scan = sp.Scan("t1-vfa", flip=rows[0]["FA"].split(), tr=rows[0]["TR"].split(), units={"tr": "s"})
    maps = sp.fit(scan, np.array([row["s"].split() for row in rows], float))
    np.testing.assert_allclose(1000 / maps["T1"], [float(row["R1"]) for row in rows], rtol=0.05, atol=0.05)


def mouse(folder, number):
    file = folder / f"exp{number}_raw_data.mat"
    sources = [f"{file}:pa", f"{file}:lac", f"--set=flip={file}:flips", f"--set=profile={folder / 'slice_profile.txt'}"]
    regions = ["--input-roi", folder / "tumour_roi.npy", "--noise-roi", folder / "background_roi.npy"]
    return ["fit pyruvate --set tr=2 --known R1P=0.05", *map(type(folder), sources), *regions]


@pytest.mark.parametrize(
    ("number", "variances", "kpl"),
    [(1, [22060, 32571], 0.0237), (2, [18408, 21433], 0.0167), (3, [20472, 19716], 0.0175)],
)
def test_the_mouse_experiments(command, data_dir, number, variances, kpl):
    folder = data_dir / "mouse-13c"
    summary = command(*mouse(folder, number), "--unit flip=rad" * (number == 3), "-o maps --no-report")
    tumour, found = np.load(folder / "tumour_roi.npy") > 0, load("maps/kPL.nii.gz")
    assert np.square(summary["sigma"]) == pytest.approx(variances, abs=1)
    assert np.median(found[tumour]) == pytest.approx(kpl, rel=0.12)
    assert np.isfinite(load("maps/kTRANS.nii.gz")[tumour]).all()
    assert load("maps/status.nii.gz")[1, 3, 0] == sp.Status.NOT_IDENTIFIABLE  # the lactate phantom


def test_radians_without_a_unit_are_refused(command, data_dir):
    assert "--unit flip=rad" in command.refused(*mouse(data_dir / "mouse-13c", 3), "-o maps")


def lactate_from_pyruvate(kpl, first, pyruvate, flips, tr):
    """The input-less model by matrix exponentials. `flips` is (2, frames, pulses), in radians."""
    left = np.cumprod(np.cos(flips), axis=2)
    gain = (np.sin(flips) * np.concatenate([np.ones_like(left[..., :1]), left[..., :-1]], axis=2)).mean(axis=2)
    level = np.divide(pyruvate, gain[0], out=np.zeros(len(pyruvate)), where=abs(gain[0]) > 1e-3)
    step, lactate = expm(tr * np.array([[-kpl - 1 / 30, 0, 1], [kpl, -1 / 25, 0], [0, 0, 0]])), [first]
    for n in range(len(level) - 1):
        after = level[n] * left[0, n, -1]
        lactate.append(
            step[1] @ [after, lactate[-1] * left[1, n, -1], (level[n + 1] - step[0, 0] * after) / step[0, 2]]
        )
    return gain[1] * lactate


@pytest.mark.parametrize("name", ["exp1_vfa", "exp_tramp_epi", "pc6071_extracted_data"])
def test_inputless_kpl_equals_scipy(command, data_dir, name):
    file = data_dir / "ucsf-13c" / f"{name}.mat"
    stored, path = pymatreader.read_mat(file), type(file)
    if "areas" in stored:
        arguments = [path(f"{file}:areas"), path(f"--set=flip={file}:flips"), "--unit flip=rad --set tr=5"]
        data, flips, tr = stored["areas"], stored["flips"].reshape(2, 24, 8), 5
    else:
        arguments = [
            *map(path, (f"{file}:pyr", f"{file}:lac", f"--set=flip={file}:flips_pyr,{file}:flips_lac")),
            "--set tr=2 --axis=-1",
        ]
        data, flips, tr = (
            np.stack([stored["pyr"], stored["lac"]], -2),
            np.radians([stored["flips_pyr"], stored["flips_lac"]])[..., None],
            2,
        )
    summary = command("fit pyruvate-inputless", *arguments, "-o maps --no-report")
    assert summary["noise"] == ("complex" if np.iscomplexobj(data) else "gaussian")
    if any("phase is not consistent" in note for note in summary["notes"]):  # the mouse's drifts by half a radian
        summary, data = command("fit pyruvate-inputless", *arguments, "--noise gaussian -o maps --no-report"), abs(data)
    data, found = data.reshape(-1, *data.shape[-2:]), load("maps/kPL.nii.gz").ravel()
    for voxel in np.argsort(-np.linalg.norm(data[:, 1], axis=1))[:12]:
        pyruvate, lactate = data[voxel]
        pyruvate = (pyruvate * np.exp(-0.5j * np.angle(np.sum(pyruvate.astype(complex) ** 2)))).real
        pyruvate *= np.sign(pyruvate.sum())

        def cost(kpl, pyruvate=pyruvate, lactate=lactate):
            formed = lactate_from_pyruvate(kpl, 0, pyruvate, flips, tr)
            decayed = lactate_from_pyruvate(kpl, 1, 0 * pyruvate, flips, tr)

            def with_first(first):
                curve = formed + first * decayed
                return curve @ curve - 2 * abs(curve @ lactate)

            return (
                minimize_scalar(with_first, (0, abs(lactate).max())).fun if "L0" in summary["maps"] else with_first(0)
            )

        assert found[voxel] == pytest.approx(
            minimize_scalar(cost, bounds=(0, 0.3), options={"xatol": 1e-7}).x, rel=0.01
        )


def test_inspect_shows_what_was_recognised(command, data_dir):
    summary = command("inspect", data_dir / "ge-ir-complex")
    assert summary["header"]["InversionTime"] == [50, 400, 1100, 2500]
    assert summary["sigma"]["background"] == pytest.approx(summary["sigma"]["mppca"], rel=0.1)
    assert len(command("inspect", data_dir / "nist-phantom")["candidates"]) > 5


def test_no_patient_detail_reaches_an_output(command, data_dir, tmp_path):
    import gzip

    import pydicom

    folder = tmp_path / "Zzyzx Qq" / "dicom"
    folder.mkdir(parents=True)
    for file in (data_dir / "nist-phantom" / "t1-philips").iterdir():
        image = pydicom.dcmread(file)
        image.PatientName = image.PatientID = image.InstitutionName = image.SeriesDescription = "Zzyzx"
        image.PatientBirthDate = "19610717"
        image.save_as(folder / file.name)
    printed = json.dumps([command("fit t1-ir", folder, "-o maps"), command("inspect", folder)]).encode()
    written = [
        gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in (tmp_path / "maps").iterdir()
    ]
    assert not [content for content in (printed, *written) if b"Zzyzx" in content or b"19610717" in content]
