import json

import nibabel
import numpy as np
import pydicom
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spinplan.base.errors import InputError
from spinplan.imaging.phantoms import PHANTOMS
from spinplan.imaging.registration import Motion, correct_motion, register, resample

pytestmark = pytest.mark.long

IDENTITY = np.eye(4)
OBLIQUE = np.eye(4)
OBLIQUE[:3] = np.column_stack([Rotation.from_rotvec([0.3, 0.5, -0.2]).as_matrix() * [-1.0, 1.0, 1.5], [10, -20, 30]])


def head(shape, affine=IDENTITY, shift=(0, 0, 0), turn=(0, 0, 0)):
    """Amplitude and time constant of an analytic object, moved in RAS about the grid's centre."""
    offsets = np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2
    points = (offsets @ affine[:3, :3].T - shift) @ Rotation.from_euler("xyz", turn, degrees=True).as_matrix()

    def blob(centre, radii):
        return 0.5 - 0.5 * np.tanh((np.linalg.norm((points - centre) / radii, axis=-1) - 1) * min(radii))

    blobs = [blob((8, 5, 0), (5, 8, 6)), blob((-9, -6, 2), (7, 4, 5)), blob((-5, 7, -4), (4, 4, 7))]
    return blob((0, 0, 0), (23, 15, 11)) * (1 - 0.4 * blobs[1]), 40 + 50 * blobs[0] - 20 * blobs[2]


def assert_motion(motion, shift, turn, voxel=1.0):
    assert np.linalg.norm(np.subtract(motion.translation, shift)) < 0.2 * voxel
    assert np.linalg.norm(np.subtract(motion.rotation, turn)) < 0.3


def noisy(image, seed=0):
    return image + 0.015 * np.random.default_rng(seed).normal(size=(*image.shape, 2)) @ [1, 1j]


@pytest.mark.parametrize(
    ("shape", "affine", "shift", "turn"),
    [
        ((56, 56, 1), IDENTITY, (2, -2, 0), (0, 0, 2)),
        ((56, 56, 3), IDENTITY, (-1.5, 2, 0), (0, 0, -2)),
        ((52, 52, 32), OBLIQUE, (2, -1.4, 2), (2, -1, 2)),
    ],
)
@pytest.mark.parametrize(
    "contrast", [lambda t: np.exp(-40 / t), lambda t: 1 - 2 * np.exp(-18 / t)], ids=["decay", "ir"]
)
def test_known_motion_is_recovered_across_contrast(shape, affine, shift, turn, contrast):
    (still, times), (moved, moved_times) = head(shape, affine), head(shape, affine, shift, turn)
    data = noisy(np.stack([moved * contrast(moved_times), still], axis=-1))
    aligned, (motion, reference) = correct_motion(data, affine)
    assert_motion(motion, shift, turn)
    assert reference.translation == reference.rotation == (0, 0, 0)
    np.testing.assert_array_equal(aligned[..., 1], data[..., 1])
    assert np.sqrt(np.nanmean(np.abs(aligned[..., 0] - still * contrast(times)) ** 2) / 2) < 0.016
    assert np.isnan(aligned[..., 0]).any()


def test_the_result_repeats_and_noise_is_not_moved():
    data = noisy(
        np.stack([head((56, 56, 1))[0], 0.5 * head((56, 56, 1), shift=(2, 0, 0))[0], np.zeros((56, 56, 1))], -1)
    )
    (first, motions), (second, again) = correct_motion(data[:, :, 0]), correct_motion(data[:, :, 0])
    np.testing.assert_array_equal(first, second)
    assert motions == again
    assert [json.loads(json.dumps(each.summary()))["measured"] for each in motions] == [True, True, False]


def test_maps_with_failed_voxels_on_different_grids():
    moving_affine = IDENTITY.copy()
    moving_affine[:2, 3] = -8
    maps = []
    for seed, (amplitude, times) in enumerate([head((56, 56, 2)), head((72, 72, 2), shift=(9, -2, 0), turn=(0, 0, 2))]):
        rng = np.random.default_rng(seed)
        valid = (amplitude > 0.3) & (rng.random(times.shape) > 0.02)
        maps.append(np.where(valid, times + rng.normal(size=times.shape), np.nan))
    motion = register(maps[1], maps[0], IDENTITY, moving_affine)
    assert_motion(motion, (9, -2, 0), (0, 0, 2))
    aligned = resample(maps[1], motion, IDENTITY, moving_affine, shape=maps[0].shape)
    assert np.nanstd(aligned - maps[0]) < 1.5


def turned(image):
    """The image, turned by 2° about its centre and shifted by 2 voxels along x."""
    return ndimage.shift(ndimage.rotate(image, 2, reshape=False, order=5), (2, 0) + (0,) * (image.ndim - 2), order=5)


@pytest.mark.parametrize("name", PHANTOMS)
def test_phantoms(name):
    phantom = PHANTOMS[name]()
    late = phantom.brightness * np.exp(-47 / (20 + 50 * phantom.level))
    _, motions = correct_motion(noisy(np.stack([phantom.brightness, turned(late)], axis=-1)))
    assert_motion(motions[1], (2, 0, 0), (0, 0, 2))


def test_kidney_echoes(data_dir):
    files = sorted((data_dir / "kidney-t2-nifti").glob("*.nii*"))
    first, *_, last = sorted((nibabel.load(file).get_fdata()[:, :, :2] for file in files), key=np.sum, reverse=True)
    assert_motion(correct_motion(np.stack([first, turned(last)], axis=-1))[1][1], (2, 0, 0), (0, 0, 2))


@pytest.mark.parametrize("series", ["t1-siemens", "t2-siemens"])
def test_system_phantom(data_dir, series):
    files = sorted((data_dir / "nist-phantom" / series).iterdir())
    first, *_, last = sorted((pydicom.dcmread(file).pixel_array * 1.0 for file in files), key=np.sum, reverse=True)
    assert_motion(correct_motion(np.stack([first, turned(last)], axis=-1))[1][1], (2, 0, 0), (0, 0, 2))


def test_resampling_keeps_most_of_the_noise():
    noise = np.random.default_rng(0).normal(size=(200, 200))
    assert np.nanstd(resample(noise, Motion((0.5, 0, 0)))) == pytest.approx(0.91, abs=0.01)


def test_labels_are_copied():
    labels = np.arange(12).reshape(4, 3)
    np.testing.assert_array_equal(resample(labels, Motion((1.2, 0, 0)), nearest=True), [*labels[1:], [np.nan] * 3])


def test_images_that_cannot_be_registered_are_refused():
    with pytest.raises(InputError, match="2-D or 3-D"):
        correct_motion(np.ones((100, 4)))
    with pytest.raises(InputError, match="nothing to register"):
        register(np.full((32, 32), np.nan), head((32, 32, 1))[0])
