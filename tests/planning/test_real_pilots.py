"""Short scans that are chosen on one half of a real image, and scored on the other half against the whole scan."""

import nibabel
import numpy as np
import pytest

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("name", "model", "options", "count", "most"),
    [
        ("kidney-t2-nifti", "t2", "", 3, 1.02),
        ("kidney-t2star", "t2star", "", 3, 1.02),
        ("nist-phantom/t2-siemens", "t2", "", 3, 0.5),
        ("nist-phantom/t2-philips", "t2", "", 3, 0.5),
        ("knee-t1rho", "t1rho", "--tag tsl=EchoTime", 2, 1.02),
    ],
)
def test_a_choice_on_real_curves_holds_on_the_other_half(name, model, options, count, most, data_dir, command):
    data, options = data_dir / name, f"{options} --as-named --no-report"
    whole = command("fit", model, data, options, "-o whole")
    (target,), (times,) = whole["targets"], whole["settings"].values()
    image = nibabel.load(f"whole/{target}.nii.gz")
    values, amplitudes = image.get_fdata(), nibabel.load("whole/S0.nii.gz").get_fdata()
    first = amplitudes * np.exp(-times[0] / values)  # S0 itself soars where a short time is extrapolated.
    # Bright voxels whose decay the scan spans, which leaves out air and the phantom's water.
    tissue = (first > np.nanquantile(first, 0.99) / 4) & (values > 2 * times[0]) & (values < times[-1])
    across = int(abs(image.affine[0, :2]).argmax())  # from side to side, or else from front to back
    place = np.indices(tissue.shape)[across]
    for half, inside in {
        "first": place < tissue.shape[across] / 2,
        "second": place >= tissue.shape[across] / 2,
    }.items():
        nibabel.save(nibabel.Nifti1Image((tissue & inside).astype(np.uint8), image.affine), f"{half}.nii.gz")

    plan = command("design", model, "--pilot", data, options, f"--mask first.nii.gz --count {count} -o plan")
    allowed = f"--vary {next(iter(whole['settings']))}={','.join(map(str, times))} --no-repeats --count {count}"
    command("design", model, "--pilot whole --mask first.nii.gz", allowed, "-o by-bound --no-report")
    subsets = f"--subset plan --subset linear:{count} --subset by-bound"
    errors = command("compare", model, data, options, "--mask second.nii.gz", subsets)["error"]
    # A voxel that a subset fails to fit counts as an error of 100%.
    mnae = {label: (e["mnae"] * e["count"] + e["failed"]) / (e["count"] + e["failed"]) for label, e in errors.items()}
    print(name, plan["cost"], mnae, errors)
    designed, even, *_ = mnae.values()
    assert designed <= most * even
