import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib.image import imread
from pytest import approx

from spinplan.study import workers
from spinplan.study.conventions import MapName
from spinplan.study.records import without_folders

VALIDATOR = shutil.which("bids-validator-deno", path=Path(sys.executable).parent) or shutil.which("bids-validator-deno")

TEXT = ("", ".json", ".csv", ".tsv", ".html")


def test_the_table_and_page_keep_text_as_text_and_flag_the_odd_one(dataset, batch):
    for n, time in enumerate([0.040, 0.041, 0.039, 0.040, 0.080], 1):
        dataset.echoes(f"sub-0{n}", time)
        dataset.image(f"sub-0{n}_dseg", [0, 1, 2, 2], below="derivatives/masks")
    dataset.text("derivatives/masks/dseg.tsv", "index\tname\n1\t=1+1\n2\t<script>tibia</script>\n")
    dataset.path("sub-01_echo-4_MESE").unlink()
    dataset.echoes("sub-06")
    flagged = batch("t2", "--masks", dataset.root / "derivatives/masks").flagged
    assert {name: reasons[0][:12] for name, reasons in flagged.items()} == {
        "sub-01_MESE": "Its settings",
        "sub-05_MESE": "Outlier: med",
    }
    rows = list(csv.DictReader((dataset.output / "regions.csv").read_text().splitlines()))
    assert len(rows) == 10
    assert [rows[8][key] for key in ("subject", "unit", "name", "valid")] == ["sub-05", "s", "'=1+1", "30"]
    assert float(rows[8]["median"]) == approx(np.median(dataset.map("sub-05_T2map")[..., 1]))
    page = (dataset.output / "index.html").read_text()
    assert all(text in page for text in ("&lt;script&gt;tibia", "Outlier", "sub-06_MESE"))
    assert "<script" not in page
    links = re.findall(r'<a href="([^"]+)"><img alt="" src="data:image/png', page)
    assert links == [f"sub-0{n}/anat/sub-0{n}_MESE_report.html" for n in (1, 2, 3, 4, 5)]  # sub-06 failed
    assert "Fit of t2 to sub-05_MESE" in (dataset.output / links[4]).read_text()


def test_pages_are_made_once_they_are_wanted(dataset, batch):
    dataset.echoes("sub-01")
    batch("t2", "--no-report")
    assert not list(dataset.output.rglob("*.html"))
    assert batch("t2").fitted == ["sub-01_MESE"]
    assert batch("t2").fitted == batch("t2", "--no-report").fitted == []
    picture = imread(dataset.output / "sub-01/anat/sub-01_MESE_report.png")
    assert picture.shape[:2] == (120, 144)  # 6 × 5 voxels, with the first axis across


def test_provenance_holds_no_folder_and_no_patient(dataset, batch, tmp_path):
    dataset.echoes("sub-01", PatientName="PRIVATE", SeriesDescription="PRIVATE")
    dataset.echoes("sub-02", SeriesDescription="PRIVATE")[0].write_text("damaged")
    dataset.echoes("sub-03", SeriesDescription="PRIVATE")
    dataset.image("sub-03_echo-2_MESE", 1, shape=(3, 3, 3))
    assert len(batch("t2", "--mask", dataset.image("knee", 1, below="../PRIVATE")).failed) == 2
    text = "".join(path.read_text() for path in dataset.output.rglob("*") if path.is_file() and path.suffix in TEXT)
    assert "PRIVATE" not in text
    assert tmp_path.name not in text
    sidecar = json.loads((dataset.output / "sub-01/anat/sub-01_T2map.json").read_text())
    assert (sidecar["Units"], sidecar["Sources"][0]) == ("s", "bids:raw:sub-01/anat/sub-01_echo-1_MESE.nii.gz")


def test_messages_lose_their_folders_and_keep_their_units():
    text = "/data/my study/sub-01/a.nii and /home/x/mask.nii: 3 s/mm², 1/s"
    assert without_folders(text, Path("/data/my study")) == "sub-01/a.nii and mask.nii: 3 s/mm², 1/s"


def test_map_names_follow_the_parameter():
    assert MapName.of("T1rho_long", "ms", "anat") == MapName("T1rho", "long", "s", True)
    assert MapName.of("R1rho", "1/s", "anat") == MapName("R1rhomap", "", "1/s", False)
    assert not MapName.of("T2", "a.u.", "anat").standard


def test_without_dask_series_are_fitted_in_turn(dataset, batch, monkeypatch):
    dataset.echoes("sub-01")
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    result = batch("t2", workers=())
    assert (result.fitted, "Dask is not installed" in result.messages) == (["sub-01_MESE"], True)


def test_subjects_of_any_size_share_one_compilation(dataset, batch):
    dataset.echoes("sub-01")
    batch("t2")
    dataset.echoes("sub-02", 0.07, shape=(40, 31, 17))
    dataset.echoes("sub-03", 0.02, shape=(9, 7, 1))
    dataset.image("sub-02_mask", np.arange(17) < 5, shape=(40, 31, 17))
    events = []

    def listener(event, _, **details):
        events.append((event.rpartition("/")[2], details))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        assert len(batch("t2").fitted) == 2
        during = list(events)
        jax.jit(lambda x: x + 1)(0.0)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert during == []
    assert "backend_compile_duration" in dict(events)


@pytest.mark.long
@pytest.mark.skipif(VALIDATOR is None, reason="the BIDS validator is missing: pip install bids-validator-deno")
@pytest.mark.parametrize(
    ("model", "name", "value"),
    [("t2", "T2map", 0.04), ("t2star", "T2starmap", 0.04), ("t1-ir", "T1map", 0.3), ("t1-vfa", "T1map", 0.638),
     ("t1rho", "T1rho", 0.04), ("r1rho", "R1rhomap", 25), ("adc", "ADC", 1e-3)],
)  # fmt: skip
def test_the_official_validator_accepts_the_derivative(dataset, batch, monkeypatch, model, name, value):
    monkeypatch.setenv("DENO_NO_UPDATE_CHECK", "1")  # Its runtime would look online for a newer release.
    for prefix in ("sub-01_ses-1", "sub-02_ses-1_acq-knee_run-2"):
        dataset.echoes(prefix)
        dataset.echoes(prefix, suffix="MEGRE")
        dataset.echoes(prefix, suffix="TSL", key="SpinLockTime", entity="tsl")
        dataset.inversions(prefix)
        dataset.flips(prefix)
        dataset.image(f"{prefix}_dwi", 900 * np.exp([0, -0.5, -1]), datatype="dwi", shape=(6, 5, 4, 3), noise=1)
    dataset.text("dwi.bval", "0 500 1000")
    dataset.echoes("sub-03_ses-1")[0].write_text("damaged")
    assert len(batch(model).fitted) == 2
    assert dataset.median(f"sub-01_ses-1_{name}", "dwi" if model == "adc" else "anat") == approx(value, rel=0.01)
    if model != "r1rho":
        assert (dataset.output / ".bidsignore").read_text().split() == [
            "/regions.csv",
            "/index.html",
            "/summary.json",
            "*_report.*",
        ]
    ran = subprocess.run([VALIDATOR, "--format", "json", dataset.output], capture_output=True, text=True, check=False)
    report = json.loads(ran.stdout)
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
    assert (ran.returncode, sorted(report["summary"]["subjects"])) == (0, ["01", "02"])
