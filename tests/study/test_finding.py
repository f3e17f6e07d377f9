import shutil

import nibabel
import numpy as np
import pytest
from pytest import approx

from spinplan.cli import main
from spinplan.models import MODELS
from spinplan.study.companions import with_regions
from spinplan.study.conventions import Wanted
from spinplan.study.dataset import find_study


def found(dataset, model, *suffixes):
    study = find_study(dataset.root, Wanted.of(MODELS[model], suffixes))
    return {series.name: series.fault or len(series.images) for series in study.series}


def test_maps_are_those_of_fit_in_seconds(dataset, batch, tmp_path):
    files = dataset.echoes("sub-01")
    options = ["--exclude", "1", "--bounds", "T2=1:500", "--noise", "gaussian", "--no-report"]
    assert batch("t2", *options).status == 0
    assert main(["fit", "t2", *map(str, files), "-o", str(tmp_path / "fit"), *options]) == 0
    for ours, theirs, scale in [("T2map", "T2", 1e-3), ("desc-sd_T2map", "T2_sd", 1e-3), ("S0map", "S0", 1)]:
        expected = nibabel.load(tmp_path / "fit" / f"{theirs}.nii.gz").get_fdata() * scale
        np.testing.assert_allclose(dataset.map(f"sub-01_{ours}"), expected, rtol=2e-7)
    assert dataset.median("sub-01_T2map") == approx(0.04, rel=0.01)


def test_visits_runs_and_acquisitions_stay_apart(dataset, batch):
    times = {"sub-01_ses-a_run-1": 0.03, "sub-01_ses-a_run-2": 0.04, "sub-01_ses-b_acq-knee": 0.05, "sub-02": 0.06}
    for prefix, time in times.items():
        dataset.echoes(prefix, time)
    dataset.echoes("sub-02_dir-AP", 0.07)
    dataset.echoes("sub-03", suffix="MEGRE")
    result = batch("t2")
    assert (result.status, result.notes) == (0, ["No series to fit in sub-03."])
    for prefix, time in {**times, "sub-02_desc-dirAP": 0.07}.items():
        assert dataset.median(f"{prefix}_T2map") == approx(time, rel=0.01)


def test_the_nearest_sidecar_overrules_those_above(dataset, batch):
    for subject in ("sub-01", "sub-02"):
        dataset.echoes(subject, key="Unused")
    for n, te in enumerate((0.01, 0.02, 0.04, 0.08), 1):
        dataset.text(f"echo-{n}_MESE.json", {"EchoTime": te})
        dataset.text(f"sub-02/sub-02_echo-{n}_MESE.json", {"EchoTime": 2 * te})
        dataset.text(f"acq-other_echo-{n}_MESE.json", {"EchoTime": 1})
    assert batch("t2").status == 0
    assert [dataset.median(f"sub-0{n}_T2map") for n in (1, 2)] == approx([0.04, 0.08], rel=0.01)


@pytest.mark.parametrize("parts", [{"mag": np.abs, "phase": np.angle}, {"real": np.real, "imag": np.imag}])
def test_parts_make_one_complex_series(dataset, batch, parts):
    for n, te in enumerate((0.01, 0.02, 0.04, 0.08), 1):
        signal = 1000 * np.exp(-te / 0.04 + 2j) + dataset.random.standard_normal((6, 5, 4, 2)) @ [2, 2j]
        dataset.text(f"echo-{n}_MESE.json", {"EchoTime": te})
        for part, take in parts.items():
            dataset.image(f"sub-01_echo-{n}_part-{part}_MESE", take(signal))
    assert "Made complex images" in batch("t2").messages
    assert dataset.median("sub-01_T2map") == approx(0.04, rel=0.01)


def test_spin_lock_layouts_are_found_and_not_taken_for_t2(dataset):
    dataset.echoes("sub-01", suffix="TSL", entity="tsl", key="Unused")
    dataset.echoes("sub-02_acq-lock", key="SpinLockTime")
    dataset.echoes("sub-02")
    for tsl in (0, 10, 40):
        dataset.image(f"sub-03_acq-kneeTSL{tsl}_T1w", 1, SpinLockTime=tsl / 1000)
    dataset.image("sub-03_T1w", 1)
    assert found(dataset, "t1rho") == {"sub-01_TSL": 4, "sub-02_acq-lock_MESE": 4, "sub-03_acq-knee_T1w": 3}
    assert found(dataset, "t2") == {"sub-02_MESE": 4}


def test_one_file_may_hold_the_whole_series(dataset, batch):
    times = [0, 0.01, 0.04, 0.08]
    dataset.image("sub-01_TSL", [1000, 778.80, 367.88, 135.34], shape=(6, 5, 3, 4), noise=1, SpinLockTime=times)
    assert batch("t1rho").status == 0
    assert dataset.median("sub-01_T1rho") == approx(0.04, rel=0.01)


def test_each_echo_of_a_flip_experiment_is_a_series(dataset):
    for echo in (1, 2):
        dataset.flips(f"sub-01_echo-{echo}")
    assert found(dataset, "t1-vfa") == {"sub-01_echo-1_VFA": 2, "sub-01_echo-2_VFA": 2}


def test_names_that_would_mix_up_maps_are_faults(dataset):
    copied = dataset.echoes("sub-01")[0]
    shutil.copytree(copied.parent, dataset.root / "sub-02" / "anat")
    first = dataset.echoes("sub-03")[0]
    shutil.copy(first, first.with_suffix(""))
    dataset.echoes("sub-04")
    dataset.echoes("sub-04", suffix="T2w")
    faults = found(dataset, "t2", "MESE", "T2w")
    assert faults.pop("sub-01_MESE") == 4
    assert [text.split()[:2] for text in faults.values()] == [
        ["The", "name"],
        ["There", "is"],
        ["Another", "series"],
        ["Another", "series"],
    ]


def test_b_values_are_inherited(dataset, batch):
    b = np.array([0, 200, 500, 1000])
    dataset.image("sub-01_dwi", 1000 * np.exp(-b * 1e-3), datatype="dwi", shape=(6, 5, 3, 4), noise=2)
    dataset.text("dwi.bval", "0 200 500 1000\n")
    assert batch("adc").status == 0
    assert dataset.median("sub-01_ADC", "dwi") == approx(1e-3, rel=0.01)


def test_b1_maps_in_percent_as_a_ratio_and_missing(dataset, batch):
    for n in range(1, 5):
        dataset.flips(f"sub-0{n}")
    dataset.image("sub-01_TB1map", 80, datatype="fmap")
    dataset.image("sub-02_acq-afi_TB1map", 0.8, datatype="fmap")
    dataset.image("sub-03_run-1_TB1map", 50, datatype="fmap")
    intended = ["bids::sub-03/anat/sub-03_flip-1_VFA.nii.gz"]
    dataset.image("sub-03_run-2_TB1map", 80, datatype="fmap", IntendedFor=intended)
    result = batch("t1-vfa")
    assert [dataset.median(f"sub-0{n}_T1map") for n in range(1, 5)] == approx([1, 1, 1, 0.638], rel=0.002)
    assert list(result.flagged) == ["sub-04_VFA"]
    assert "No TB1map" in result.messages


def test_b1_maps_in_derivatives(dataset, batch):
    def b1(name, value, pipeline="qMRLab", **sidecar):
        dataset.image(f"{name}_TB1map", value, datatype="fmap", below=f"derivatives/{pipeline}", **sidecar)

    for subject in ("01_ses-a", "02", "03", "04", "05", "06"):
        dataset.flips(f"sub-{subject}")
    b1("sub-01_ses-a", 80)
    b1("sub-01_ses-a_space-MNI152NLin2009cAsym", 50)
    # As in the qmri_vfa example of BIDS, where the map is intended for the result and not for the images.
    b1("sub-02", 0.8, IntendedFor=["bids:source:sub-02/anat/sub-02_T1map.nii.gz"])
    b1("sub-03", 50)
    dataset.image("sub-03_TB1map", 80, datatype="fmap")
    b1("sub-04", 50)
    b1("sub-04", 80, "hmri", IntendedFor="anat/sub-04_flip-2_VFA.nii.gz")
    b1("sub-05", 50, IntendedFor=["anat/sub-05_acq-other_T1map.nii.gz", "anat/sub-05_T1w.nii.gz"])
    b1("sub-06", 50)
    b1("sub-06", 80, "hmri")
    result = batch("t1-vfa")
    medians = [dataset.median(f"sub-{subject}_T1map") for subject in ("01_ses-a", "02", "03", "04", "05")]
    assert medians == approx([1, 1, 1, 1, 0.638], rel=0.002)
    assert list(result.failed) == ["sub-06_VFA"]
    assert all(word in result.failed["sub-06_VFA"] for word in ("derivatives/hmri", "derivatives/qMRLab", "--known B1"))


def test_the_stored_case_of_a_b1_map_in_a_derivative(dataset, batch, data_dir):
    dataset.root = data_dir / "cases" / "bids-b1-derivative"
    assert batch("t1-vfa").status == 0
    assert dataset.median("sub-01_T1map") == approx(1, rel=0.01)


def test_the_stored_case_of_ssfp_is_not_fitted_as_spoiled(dataset, batch, data_dir):
    dataset.root = data_dir / "cases" / "bids-ssfp"
    result = batch("t1-vfa")
    assert (result.status, dataset.output.exists()) == (2, False)
    assert "sub-01_VFA is passed over: its PulseSequenceType is SSFP" in " ".join(result.messages.split())


@pytest.mark.parametrize(
    ("model", "suffix", "sidecar", "cause"),
    [
        ("t1-vfa", "VFA", {"PulseSequenceType": "SPGR", "SpoilingState": True}, None),
        ("t1-vfa", "VFA", {"PulseSequenceType": "Gradient Echo"}, None),
        ("t1-vfa", "VFA", {"PulseSequenceType": "SSFP"}, "SSFP"),
        ("t1-vfa", "VFA", {"PulseSequenceType": "3D TrueFISP"}, "SSFP"),
        ("t1-vfa", "VFA", {"SpoilingState": False}, "SpoilingState"),
        ("t2", "MESE", {"PulseSequenceType": "Spoiled Gradient Echo"}, "gradient echo"),
        ("t2", "MESE", {"PulseSequenceType": "Gradient and spin echo"}, None),
        ("t2", "MESE", {"PulseSequenceType": "T2-prepared FLASH"}, None),
        ("t2star", "MEGRE", {"PulseSequenceType": "TSE"}, "spin echo"),
        ("t2star", "MEGRE", {"PulseSequenceType": "Multi-echo GRE"}, None),
    ],
)
def test_a_sequence_that_the_model_does_not_describe_is_passed_over(dataset, model, suffix, sidecar, cause):
    for name in ("sub-01_acq-plain", "sub-01_acq-named"):
        dataset.image(f"{name}_{suffix}", 1)
    dataset.text(f"acq-named_{suffix}.json", sidecar)
    study = find_study(dataset.root, Wanted.of(MODELS[model]))
    if cause is None:
        assert (len(study.series), list(study.notes)) == (2, [])
        return
    assert [series.name for series in study.series] == [f"sub-01_acq-plain_{suffix}"]
    (note,) = study.notes
    assert note.startswith(f"sub-01_acq-named_{suffix} is passed over") and cause in note

    named, plain = find_study(dataset.root, Wanted.of(MODELS[model], [suffix])).series
    assert cause in named.notes[0] and not plain.notes


def test_masks_and_labels_in_any_derivative_but_spinplans_own(dataset, batch):
    dataset.output = dataset.root / "derivatives" / "t2"
    for n in (1, 2):
        dataset.echoes(f"sub-0{n}")
    dataset.image("sub-01_desc-knee_mask", np.arange(4) < 1, below="derivatives/drawn")
    dataset.image("sub-01_space-MNI152Lin_mask", 1, below="derivatives/drawn")
    dataset.image("sub-01_dseg", 3, below="derivatives/atlas")
    dataset.text("derivatives/atlas/dseg.tsv", "index\tname\n3\tpatella\n")
    for pipeline in ("drawn", "atlas"):
        dataset.image("sub-02_mask", np.arange(4) < 2, below=f"derivatives/{pipeline}")
    result = batch("t2")
    assert [np.isfinite(dataset.map(f"sub-0{n}_T2map")).sum() for n in (1, 2)] == [30, 120]
    assert "patella" in (dataset.output / "regions.csv").read_text()
    assert "is from derivatives/drawn" in result.messages and "none is used" in result.messages
    # The status maps that were just written are `dseg` images too.
    assert batch("t2").fitted == []


def test_a_mask_of_the_whole_subject_serves_a_visit_only_when_asked_for(dataset):
    dataset.echoes("sub-01_ses-2")
    dataset.image("sub-01_mask", 1, below="derivatives/drawn")
    study = find_study(dataset.root, Wanted.of(MODELS["t2"]))
    assert not with_regions(study, None, []).series[0].companions
    assert list(with_regions(study, dataset.root / "derivatives" / "drawn", []).series[0].companions) == ["mask"]


def test_the_most_specific_mask_is_used_and_a_missing_one_fails(dataset, batch):
    for prefix in ("sub-01_run-1", "sub-01_run-2", "sub-02", "sub-03"):
        dataset.echoes(prefix)
    for name, slices in {"sub-01": 1, "sub-01_run-2_desc-knee": 2, "sub-03_desc-a": 1, "sub-03_desc-b": 1}.items():
        dataset.image(f"{name}_mask", np.arange(4) < slices, below="drawn")
    result = batch("t2", "--masks", dataset.root / "drawn")
    assert [np.isfinite(dataset.map(f"sub-01_run-{n}_T2map")).sum() for n in (1, 2)] == [30, 60]
    assert "no *_mask" in result.failed["sub-02_MESE"]
    assert "all go with it" in result.failed["sub-03_MESE"]


def test_masks_in_the_usual_folder_are_found_and_a_missing_one_is_noted(dataset, batch):
    for n in (1, 2):
        dataset.echoes(f"sub-0{n}")
    dataset.image("sub-01_mask", np.arange(4) < 1, below="derivatives/masks")
    assert "No *_mask image" in batch("t2").messages
    assert [np.isfinite(dataset.map(f"sub-0{n}_T2map")).sum() for n in (1, 2)] == [30, 120]


def test_a_pattern_names_each_subjects_file(dataset, batch):
    for n in (1, 2):
        dataset.echoes(f"sub-0{n}")
        np.save(dataset.root / f"sub-0{n}.npy", np.broadcast_to(np.arange(4) < n, (6, 5, 4)))
    assert batch("t2", "--mask", dataset.root / "{subject}.npy").status == 0
    assert [np.isfinite(dataset.map(f"sub-0{n}_T2map")).sum() for n in (1, 2)] == [30, 60]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["t1-ir"], "--suffix"),
        (["pyruvate"], "--suffix"),
        (["t2", "--participant", "99"], "Unknown participant"),
        (["t2", "--bounds", "T9=1:2"], "T9"),
        (["t2", "--noise", "pink"], "pink"),
        (["t2", "--mask", "absent.nii"], "absent.nii"),
        (["t2", "--masks", "absent"], "absent"),
        (["t2", "--scheduler", "tcp://127.0.0.1:0"], "--workers"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(dataset, batch, arguments, cause):
    dataset.echoes("sub-01")
    result = batch(*arguments)
    assert (result.status, cause in result.messages, dataset.output.exists()) == (2, True, False)


def test_a_folder_without_subjects_is_refused(batch):
    result = batch("t2")
    assert (result.status, "no sub-* folders" in result.messages) == (2, True)
