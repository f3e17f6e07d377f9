import tracemalloc

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spinplan.base.errors import InputError
from spinplan.io.images import Image, as_mask, is_resampled, on_grid, read_image


def grid(shape, voxel, degrees=(0, 0, 0), centre=(5, -8, 3)):
    axes = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * voxel
    return shape, from_matvec(axes, centre - axes @ (np.array(shape) - 1) / 2)


def places(shape, affine):
    return np.moveaxis(apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)), -1, 0)


def drawn(function, shape, affine):
    return Image(function(*places(shape, affine)).astype(np.float32), affine, (), {})


def b1(x, y, z):
    return 1.15 - 0.3 * (x**2 + y**2) / 100**2 + 0.002 * z + 0.001 * x


def ball(x, y, z):
    return x**2 + y**2 + (2 * z) ** 2 < 50**2


def regions(x, y, z):
    return np.select([~ball(x, y, z), x < -12, y < 4], [0, 3, 40], 7)


DATA = grid((64, 64, 24), (2, 2, 3))


@pytest.mark.parametrize("shape", [(24, 24, 14), (16, 16, 6)])
def test_a_coarse_oblique_map_is_recovered_up_to_its_edge(shape):
    image = drawn(b1, *grid(shape, (8, 8, 12), (12, -8, 20)))
    result, truth = on_grid(image, *DATA), b1(*places(*DATA))
    index = places(DATA[0], np.linalg.solve(image.affine, DATA[1])).T
    margin = np.minimum(index + 0.5, np.subtract(shape, 0.5) - index).min(axis=-1).T
    np.testing.assert_allclose(result[margin > 0.01], truth[margin > 0.01], rtol=0.003)
    assert np.isnan(result[margin < -0.01]).all()
    assert is_resampled(image, *DATA)


@pytest.mark.parametrize("mark", [0, np.nan])
@pytest.mark.parametrize("source", [grid((24, 24, 20), (8, 8, 6), (12, -8, 20)), grid((130, 130, 72), 1, (0, 0, 5))])
def test_what_lies_outside_the_tissue_is_not_blended_in(source, mark):
    result = on_grid(drawn(lambda *at: np.where(ball(*at), b1(*at), mark), *source), *DATA)
    kept = result > 0
    np.testing.assert_allclose(result[kept], b1(*places(*DATA))[kept], rtol=0.02)
    assert kept.sum() == pytest.approx(ball(*places(*DATA)).sum(), rel=0.03)
    np.testing.assert_equal(result[32, 2, 12], mark)


def test_a_border_between_tissues_is_not_carried_outwards():
    values = np.array([0, 900, 100, 100, 900, 0], np.float32).reshape(6, 1, 1)
    result = on_grid(Image(values, grid((6, 1, 1), 4)[1], (), {}), *grid((24, 1, 1), 1))
    assert (result[4:20].min(), result[4:20].max()) == (100, 900)


@pytest.mark.parametrize("unit", [1, 1 + 2j])
def test_a_finer_map_is_averaged(unit):
    values = unit * np.random.default_rng(0).uniform(1, 2, (12, 8, 6))
    result = on_grid(Image(values, grid(values.shape, 1)[1], (), {}), *grid((4, 4, 1), (3, 2, 6)))
    np.testing.assert_allclose(result, values.reshape(4, 3, 4, 2, 1, 6).mean(axis=(1, 3, 5)))


@pytest.mark.parametrize(
    "source",
    [grid((128, 128, 72), 1), grid((150, 150, 70), (0.8, 0.8, 1.1), (10, 5, 30)), grid((50, 50, 30), 3, (0, 9, 9))],
)
def test_labels_and_masks_keep_their_sizes_and_means(source):
    image, truth = drawn(regions, *source), regions(*places(*DATA))
    labels, values = on_grid(image, *DATA, "labels"), b1(*places(*DATA))
    assert set(np.unique(labels)) == {0, 3, 7, 40}
    for label in (3, 7, 40):
        assert values[labels == label].mean() == pytest.approx(values[truth == label].mean(), rel=0.01)
    mask = on_grid(image, *DATA, "mask")
    assert mask.dtype == bool
    assert mask.sum() == pytest.approx(4 / 3 * np.pi * 50 * 50 * 25 / 12, rel=0.01)


def test_the_commonest_label_wins():
    labels = np.random.default_rng(0).choice([0, 2, 5, 9], (15, 15, 3)).astype(np.float32)
    result = on_grid(Image(labels, grid(labels.shape, 1)[1], (), {}), *grid((5, 5, 1), 3), "labels")
    blocks = labels.reshape(5, 3, 5, 3, 3).transpose(0, 2, 1, 3, 4).reshape(25, 27).astype(int)
    for block, winner in zip(blocks, result.flat, strict=True):
        assert (block == winner).sum() == np.bincount(block).max()


def test_a_cropped_mask_returns_to_its_place():
    mask = ball(*places(*DATA))
    cropped = Image(mask[3:56, 9:, 2:20].astype(np.float32), DATA[1] @ from_matvec(np.eye(3), [3, 9, 2]), (), {})
    np.testing.assert_array_equal(on_grid(cropped, *DATA, "mask"), mask)


def test_a_thin_slice_marks_the_thick_one_that_it_lies_in():
    image = drawn(ball, *grid((128, 128, 1), 1))
    shape, affine = grid((64, 64, 1), (2, 2, 5))
    assert on_grid(image, shape[:2], affine, "mask").sum() == pytest.approx(image.data.sum() / 4, rel=0.02)


@pytest.mark.parametrize("kind", ["map", "labels"])
def test_the_same_grid_is_not_touched(kind):
    image = drawn(regions, *DATA)
    assert np.shares_memory(on_grid(image, *DATA, kind), image.data)
    assert not is_resampled(image, *DATA)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (drawn(ball, *grid((32, 32, 12), (4, 4, 6), centre=(125, -8, 3))), "hardly overlaps.* 6.25%"),
        (drawn(lambda x, y, z: x > 100, *grid((32, 32, 12), 9)), "covers no voxel"),
        (Image(np.ones(DATA[0]), np.eye(4), (), {}), "without its position"),
        (Image(np.ones((8, 8, 8, 2)), DATA[1], (), {}), "one volume"),
    ],
)
def test_what_cannot_be_placed_is_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        on_grid(image, *DATA, "mask")


def test_a_large_label_image_takes_less_memory_than_itself():
    labels = np.zeros((512, 512, 160), np.float32, order="F")
    labels[100:400, 100:300, 40:120] = 4
    image = Image(labels, grid(labels.shape, (0.5, 0.5, 1))[1], (), {})
    tracemalloc.start()
    result = on_grid(image, *grid((128, 128, 40), (2, 2, 4)), "labels")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result == 4).sum() == 75 * 50 * 20
    assert peak < labels.nbytes


@pytest.mark.parametrize("scale", [1, 100, 255])
@pytest.mark.parametrize("blur", [0.5, 1, 3])
def test_a_soft_mask_is_cut_at_half(scale, blur):
    soft = scale * ndimage.gaussian_filter(ball(*places(*DATA)).astype(float), blur)
    stored = soft if scale == 1 else np.rint(soft).astype(np.uint8)
    np.testing.assert_array_equal(as_mask(stored, "mask"), stored >= scale / 2)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("scale", [1, 255])
def test_an_interpolated_mask_keeps_its_size(order, scale):
    mask = ball(*places(*DATA))
    moved = ndimage.shift(scale * mask.astype(float), (0.25, 0.25, 0), order=order)
    stored = moved if scale == 1 else np.rint(moved)
    assert as_mask(stored, "mask").sum() == pytest.approx(mask.sum(), rel=0.01)


@pytest.mark.parametrize(
    "labels", [(1, 1, 1), (255, 255, 255), (0.3, 0.3, 0.3), (1, 2, 3), (2, 41, 255), (10, 50, 100)]
)
@pytest.mark.parametrize("outside", [0, np.nan])
def test_every_label_is_inside(labels, outside):
    truth = regions(*places(*DATA))
    stored = np.select([truth == 3, truth == 7, truth == 40], labels, outside)
    np.testing.assert_array_equal(as_mask(stored, "mask"), truth > 0)


def test_an_atlas_of_many_labels_is_a_mask():
    atlas = np.kron(np.random.default_rng(0).permutation(256).reshape(8, 8, 4), np.ones((4, 4, 4)))
    np.testing.assert_array_equal(as_mask(atlas, "atlas"), atlas > 0)


def check_refused_at_every_scale(anatomy):
    shares = anatomy / anatomy.max()
    for stored in (anatomy, shares, np.rint(100 * shares), np.rint(255 * shares)):
        with pytest.raises(InputError, match=r"scan\.nii does not look like a mask"):
            as_mask(stored, "scan.nii")


def test_anatomy_is_no_mask():
    tissue = np.select([regions(*places(*DATA)) == label for label in (3, 7, 40)], [400, 600, 900])
    check_refused_at_every_scale(abs(tissue + np.random.default_rng(0).normal(0, 30, tissue.shape)))


@pytest.mark.parametrize("folder", ["kidney-t2-nifti", "kidney-t2star"])
def test_real_anatomy_is_no_mask(data_dir, folder):
    check_refused_at_every_scale(read_image(min((data_dir / folder).glob("*.nii*"))).data)
