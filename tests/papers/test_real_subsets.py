"""The paper's workflow on multi-echo T2 data, which follows the same decay law as T1rho."""

import json

import nibabel
import numpy as np
import pytest

from spinplan.cli import main

pytestmark = pytest.mark.long


@pytest.mark.parametrize("name", ["nist-phantom/t2-siemens", "kidney-t2-nifti"])
def test_three_echoes_from_a_pilot_fit_are_scored_beside_spaced_ones(name, data_dir, tmp_path, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--no-report", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    data, pilot, mask, plan = data_dir / name, tmp_path / "pilot", tmp_path / "mask.nii.gz", tmp_path / "plan"
    echoes = run("fit", "t2", data, "-o", pilot)["settings"]["te"]
    image = nibabel.load(pilot / "T2.nii.gz")
    times, amplitudes = image.get_fdata(), nibabel.load(pilot / "S0.nii.gz").get_fdata()
    # Bright voxels whose decay the echo train spans, which leaves out air and the phantom's water.
    tissue = (amplitudes > np.nanquantile(amplitudes, 0.99) / 4) & (times > 30) & (times < 200)
    nibabel.save(nibabel.Nifti1Image(tissue.astype(np.uint8), image.affine), mask)

    vary = "te=" + ",".join(map(str, echoes))
    options = ["--pilot", pilot, "--mask", mask, "--vary", vary, "--no-repeats", "--count", 3, "-o", plan]
    designed = run("design", "t2", *options)["settings"]["te"]
    subsets = ["--subset", plan / "plan.json", "--subset", "linear:3", "--subset", "log:3"]
    errors = run("compare", "t2", data, "--mask", mask, *subsets)["error"]
    print(
        *(f"{k}: MNAE {e['mnae']:.2%}, NRMSE {e['nrmse']:.2%}, {e['count']} voxels" for k, e in errors.items()),
        sep="\n",
    )

    assert len(set(designed)) == 3 and set(designed) <= set(echoes)
    assert [label.split()[0] for label in errors] == ["designed", "linear", "log"]
    # No order is asked of them: real echo trains are not mono-exponential, which no bound foresees.
    for error in errors.values():
        assert 0 < error["mnae"] < 0.15
        assert error["count"] + error["failed"] == tissue.sum()
    # A spaced subset may lose the short times, whose later echoes hold only noise. The design knows of them.
    assert next(iter(errors.values()))["failed"] < 0.01 * tissue.sum()
