"""Python and the command are one path: each verb writes the same files either way."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pytest

import spinplan as sp

TSL = [0, 10, 20, 40, 80]
AFFINE = np.array([[0, -0.5, 0, 30], [0.6, 0, 0, -20], [0, 0, 3, 7], [0, 0, 0, 1.0]])
FIXTURES = Path(__file__).parent.parent / "fixtures"
#: A page quotes the command that made it, if one did.
QUOTED_COMMAND = re.compile(r'\s*<pre id="command">.*?</pre>|(: spinplan batch [^<]*|\.)(?=</p>)', re.DOTALL)


def contents(folder):
    found = {}
    for path in sorted(Path(folder).rglob("*")):
        name = str(path.relative_to(folder))
        if path.name.endswith(".nii.gz"):
            image = nibabel.load(path)
            found[name] = (np.asarray(image.dataobj).tobytes(), image.affine.tobytes())
        elif path.suffix == ".html":
            found[name] = QUOTED_COMMAND.sub("", path.read_text())
        elif path.is_file() and not path.name.startswith("."):
            found[name] = path.read_bytes()
    return found


def assert_same_files(*expected):
    by_command, by_python = contents("by-command"), contents("by-python")
    assert set(expected) <= set(by_command)
    assert list(by_command) == list(by_python)
    assert [name for name in by_command if by_command[name] != by_python[name]] == []


@pytest.fixture
def images(command):
    """A series, its mask and its labels, in the folder that the command runs in."""
    labels = np.pad(np.repeat([1, 2], 72).reshape(12, 12, 1), ((6, 6), (6, 6), (0, 0)))
    signal = 1000 * (labels > 0)[..., None] * np.exp(-np.array(TSL) / (30 + 10 * labels[..., None]))
    data = abs(signal + np.random.default_rng(0).normal(0, 10, (*signal.shape, 2)) @ [1, 1j])
    for name, values in {"series": data, "mask": labels > 0, "labels": labels}.items():
        nibabel.save(nibabel.Nifti1Image(values.astype("float32"), AFFINE), f"{name}.nii.gz")
    Path("series.json").write_text(json.dumps({"SpinLockTime": [time / 1000 for time in TSL]}))


def test_design(command):
    command("design t1rho --count 4 --prior T1rho=30:60 --snr 50 -o by-command")
    sp.save(sp.design("t1rho", count=4, prior={"T1rho": (30, 60)}, snr=50), "by-python")
    assert_same_files("plan.json", "report.html")


def test_evaluate(command):
    command("evaluate t1rho --set tsl=0,10,40 --schedule linear --estimator nls --trials 200 -o by-command")
    options = {"schedules": ["linear"], "estimator": "nls", "trials": 200}
    sp.evaluate("t1rho", settings={"tsl": [0, 10, 40]}, output="by-python", **options)
    assert_same_files("summary.json", "report.html")


def test_simulate(command):
    command("simulate t1rho --set tsl=0,10,40 --seed 3 -o by-command")
    sp.save(sp.simulate_phantom(sp.Scan("t1rho", tsl=[0, 10, 40]), seed=3), "by-python")
    assert_same_files("truth/T1rho.nii.gz")


def test_fit(command, images):
    command("fit t1rho series.nii.gz --mask mask.nii.gz --labels labels.nii.gz -o by-command")
    maps = sp.fit("t1rho", "series.nii.gz", mask="mask.nii.gz", labels="labels.nii.gz")
    sp.save(maps, "by-python")
    assert_same_files("T1rho.nii.gz", "regions.csv", "report.html")
    np.testing.assert_allclose(maps.affine, AFFINE, atol=1e-6)
    np.testing.assert_allclose(sp.load_maps("by-python").affine, AFFINE, atol=1e-6)
    assert [row["median"] for row in maps.regions] == pytest.approx([40, 50, 1000, 1000], rel=0.02)


def test_read_then_fit_is_fit(images):
    acquired = sp.read("t1rho", "series.nii.gz")
    assert acquired.scan.settings["tsl"].tolist() == TSL
    np.testing.assert_allclose(acquired.affine, AFFINE, atol=1e-6)
    np.testing.assert_array_equal(sp.fit(acquired)["T1rho"], sp.fit("t1rho", "series.nii.gz")["T1rho"])


def test_compare(command, images):
    sp.fit("t1rho", "series.nii.gz", output="all", report=False)
    sp.fit("t1rho", "series.nii.gz", exclude=[2, 3], output="three", report=False)
    command("compare three --reference all --labels labels.nii.gz -o by-command")
    sp.save(sp.compare(["three"], reference="all", labels="labels.nii.gz"), "by-python")
    assert_same_files("summary.json", "report.html")


def test_compare_subsets(command, images):
    command("compare t1rho series.nii.gz --subset tsl=0,40,80 --mask mask.nii.gz -o by-command")
    sp.compare_subsets("t1rho", "series.nii.gz", [{"tsl": [0, 40, 80]}], mask="mask.nii.gz", output="by-python")
    assert_same_files("summary.json", "report.html")


def test_export(command):
    command("export", FIXTURES / "plan-1.json", "--unit tsl=us --round tsl=5000 -o by-command")
    sp.export(FIXTURES / "plan-1.json", "by-python", units={"tsl": "us"}, round={"tsl": 5000})
    assert_same_files("plan.json")


def test_recon(command):
    rng = np.random.default_rng(0)
    coils = np.pad(np.ones((16, 16)), 8)[..., None, None] * np.outer([0.6, 0.8j], [1, 0.5])
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(coils, (0, 1)), axes=(0, 1), norm="ortho"), (0, 1))
    np.save("scan.npy", kspace + 0.01 * rng.normal(size=(*kspace.shape, 2)) @ [1, 1j])
    np.save("noise.npy", 0.01 * rng.normal(size=(4000, 2, 2)) @ [1, 1j])
    command("recon scan.npy --noise noise.npy --axes xycm -o by-command")
    sp.save(sp.recon("scan.npy", noise="noise.npy", axes="xycm"), "by-python")
    assert_same_files("images.nii.gz")


def test_batch(command):
    shutil.copytree(FIXTURES / "study-1/raw", "raw")
    command("batch t2 raw --bounds T2=1:500 --workers 0 -o by-command")
    sp.batch("t2", "raw", "by-python", bounds={"T2": (1, 500)}, workers=0)
    assert_same_files("regions.csv", "sub-01/anat/sub-01_T2map.nii.gz")


def test_inspect(command, images):
    summary = json.dumps(sp.inspect("series.nii.gz").summary(), default=np.ndarray.tolist)
    assert command("inspect series.nii.gz") == json.loads(summary)


@pytest.mark.long
def test_reproduce(command):
    command("reproduce spin-lock --only curves -o by-command")
    sp.reproduce("spin-lock", only=["curves"], output="by-python")
    assert_same_files("summary.json")


def test_an_error_names_the_argument_in_python_and_the_option_in_the_command(command):
    np.save("data.npy", np.ones((4, 3)))
    with pytest.raises(sp.InputError, match="settings=") as refusal:
        sp.fit("t1rho", "data.npy")
    assert "--" not in str(refusal.value)
    assert "--set tsl=" in command.refused("fit t1rho data.npy")


def test_two_designs_and_a_fit_run_at_once():
    scan = sp.Scan("t1rho", tsl=TSL)
    data = sp.simulate(scan, {"T1rho": np.linspace(20, 70, 20_000)}, noise=sp.noise.Complex(snr=50))
    jobs = [
        lambda: sp.design("t1rho", count=5).scan.settings["tsl"],
        lambda: sp.design("t1rho", vary={"tsl": (1, 60)}, count=4).scan.settings["tsl"],
        lambda: sp.fit(scan, data)["T1rho"],
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        at_once = [future.result(timeout=300) for future in [pool.submit(job) for job in jobs]]
    for job, result in zip(jobs, at_once, strict=True):
        np.testing.assert_array_equal(result, job())
