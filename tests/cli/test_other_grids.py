"""B1 maps, masks, labels and anatomy that lie on another grid than the data, through the command."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.io
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from tests.io.made_files import save_dicom

FLIPS, TR = np.array([3, 8, 20]), 15
LEFT_OUT = "The anatomy is left out"


class Grid:
    """Cubic voxels about the scanner's origin, turned by `degrees` about x, y and z."""

    def __init__(self, shape, size, degrees=(0, 0, 0)):
        axes = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * size
        self.affine = from_matvec(axes, -axes @ (np.array(shape) - 1) / 2)
        positions = apply_affine(self.affine, np.moveaxis(np.indices(shape), 0, -1))
        self.x, self.y, self.z = np.moveaxis(positions, -1, 0)

    def save(self, path, values, **sidecar):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(np.asarray(values, "float32"), self.affine), path)
        if sidecar:
            Path(path).with_suffix(".json").write_text(json.dumps(sidecar))

    @property
    def b1(self):
        return 1.15 - (self.x**2 + self.y**2) / 12_000 + self.z / 300

    @property
    def t1(self):
        return 1000 + 6 * self.x + 3 * self.y

    @property
    def labels(self):
        return (np.hypot(self.x - 15, self.y) < 13) + 2 * (np.hypot(self.x + 16, self.y - 5) < 12)

    @property
    def signal(self):
        angles, e1 = np.deg2rad(FLIPS) * self.b1[..., None], np.exp(-TR / self.t1)[..., None]
        return 1e4 * np.sin(angles) * (1 - e1) / (1 - e1 * np.cos(angles))


DATA = Grid((32, 32, 8), 2)
COARSE = Grid((14, 14, 8), 8, degrees=(12, -8, 25))
FINE = Grid((100, 100, 28), 0.7, degrees=(0, 0, 10))


def load(path):
    return nibabel.load(path).get_fdata()


@pytest.fixture
def fit(command):
    DATA.save("series.nii", DATA.signal, FlipAngle=FLIPS.tolist(), RepetitionTime=TR / 1000)
    COARSE.save("b1.nii", COARSE.b1)
    FINE.save("fine.nii", FINE.labels)
    DATA.save("own.nii", DATA.labels)
    return lambda *options: command("fit t1-vfa series.nii --sigma 0.5 --known B1=b1.nii --no-report", *options)


def test_an_oblique_b1_map_at_a_quarter_of_the_resolution(fit):
    summary = fit("-o maps")
    np.testing.assert_allclose(load("maps/T1.nii.gz"), DATA.t1, rtol=0.01)
    assert "The map of B1 lay on another grid, and was resampled by the affines." in summary["notes"]


def test_labels_drawn_on_a_finer_grid_give_the_same_table(fit):
    own, fine = (fit("--labels", file)["regions"]["T1"] for file in ("own.nii", "fine.nii"))
    for statistic in ("mean", "median"):
        assert [row[statistic] for row in fine] == pytest.approx([row[statistic] for row in own], rel=0.01)
    # The centres of the two discs
    assert [row["mean"] for row in fine] == pytest.approx([1090, 919], rel=0.01)


@pytest.mark.parametrize("grid", [DATA, FINE])
def test_a_mask_of_probabilities_is_the_region_that_was_meant(fit, grid):
    grid.save("mask.nii", 1 / (1 + np.exp(np.hypot(grid.x, grid.y) - 20)))
    fit("--mask mask.nii -o maps")
    fitted, radius = np.isfinite(load("maps/T1.nii.gz")), np.hypot(DATA.x, DATA.y)
    assert fitted[radius < 19.5].all()
    assert not fitted[radius > 20.5].any()


@pytest.mark.parametrize("option", ["--mask ", "--labels ", "--known B1="])
def test_a_grid_that_hardly_overlaps_is_refused(command, fit, option):
    nibabel.save(nibabel.Nifti1Image(np.ones((20, 20, 20)), from_matvec(3 * np.eye(3), [30, 0, 0])), "far.nii")
    assert "hardly overlaps" in command.refused(f"fit t1-vfa series.nii {option}far.nii -o maps")


def test_compare_and_design_take_regions_on_another_grid(command, fit):
    fit("-o maps")
    command("compare maps --labels fine.nii -o compared --no-report")
    means = np.genfromtxt("compared/regions.csv", delimiter=",", names=True, encoding="utf-8-sig")["mean"]
    assert means == pytest.approx([1090, 919], rel=0.01)

    FINE.save("fine-disc.nii", FINE.labels == 1)
    DATA.save("own-disc.nii", DATA.labels == 1)
    pilot = "design t1-vfa --count 2 --pilot maps --mask"
    assert command(pilot, "fine-disc.nii")["sd"] == pytest.approx(command(pilot, "own-disc.nii")["sd"], rel=0.01)


def test_batch_takes_a_b1_map_and_labels_on_other_grids(command):
    for index, flip in enumerate(FLIPS.tolist()):
        name = f"raw/sub-01/anat/sub-01_flip-{index + 1}_VFA.nii"
        DATA.save(name, DATA.signal[..., index], FlipAngle=flip, RepetitionTimeExcitation=TR / 1000)
    COARSE.save("raw/derivatives/b1/sub-01/fmap/sub-01_TB1map.nii", 100 * COARSE.b1)
    FINE.save("raw/derivatives/masks/sub-01/anat/sub-01_dseg.nii", FINE.labels)
    command("batch t1-vfa raw --sigma 0.5 --workers 0 -o out")
    np.testing.assert_allclose(load("out/sub-01/anat/sub-01_T1map.nii.gz"), DATA.t1 / 1000, rtol=0.01)
    means = np.genfromtxt("out/regions.csv", delimiter=",", names=True, encoding="utf-8-sig")["mean"]
    assert means == pytest.approx([1.090, 0.919], rel=0.01)


@pytest.fixture
def page(command):
    """The report of a small fit with some anatomy."""
    grid = Grid((8, 8, 2), 2)
    grid.affine[:3, 3] = -18, -30, 0  # within the DICOM files that `save_dicom` writes
    grid.save("series.nii", np.tile(1000 * np.exp(-np.arange(1, 4) / 4), (8, 8, 2, 1)), EchoTime=[0.01, 0.02, 0.03])

    def page(*options):
        command("fit t2 series.nii --sigma 1 -o maps", *options)
        return Path("maps/report.html").read_text(encoding="utf-8")

    return page


def test_anatomy_as_a_dicom_folder(page):
    for z in range(3):
        save_dicom(Path("anatomy"), 1, 100, z=z)
    assert '"anatomy"' not in page()
    shown = page("--anatomy anatomy")
    assert '"anatomy"' in shown
    assert LEFT_OUT not in shown
    assert "SECRET" not in shown


def test_the_slices_of_a_matlab_anatomy_are_chosen(command, page):
    volume = np.random.default_rng(0).random((16, 16, 7))
    scipy.io.savemat("anatomy.mat", {"whole": volume, "parts": volume[:, :, [4, 2]]})
    assert "--anatomy-slices" in page("--anatomy anatomy.mat:whole").partition(LEFT_OUT)[2].partition("\n")[0]
    chosen, given = page("--anatomy anatomy.mat:whole --anatomy-slices 4,2"), page("--anatomy anatomy.mat:parts")
    assert LEFT_OUT not in chosen
    assert set(chosen.splitlines()) ^ set(given.splitlines()) == {
        line for line in (chosen + given).splitlines() if "anatomy.mat" in line
    }
    for slices in ("7", "1.5"):
        assert "--anatomy-slices" in command.refused(
            "fit t2 series.nii --anatomy anatomy.mat:whole --anatomy-slices", slices
        )


def test_the_mouse_lies_over_its_anatomy(command, data_dir):
    file, anatomy = (data_dir / "mouse-13c" / name for name in ("exp1_raw_data.mat", "fsems_anatomy.mat:im_h"))
    sources = map(Path, (f"{file}:pa", f"{file}:lac", f"--set=flip={file}:flips"))
    command("fit pyruvate-inputless --set tr=2 -o maps --anatomy-slices 4,5 --anatomy", anatomy, *sources)
    shown = Path("maps/report.html").read_text(encoding="utf-8")
    assert '"anatomy"' in shown
    assert LEFT_OUT not in shown
