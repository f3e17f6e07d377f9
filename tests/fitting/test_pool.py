import numpy as np
import pytest

import spinplan as sp
from tests.fitting.scenes import DISC, FOUR, PLAN, X, bias, coverage, decay, good, magnitudes


def layered(shape):
    """A layer four voxels thick between two other tissues, with lesions six voxels across."""
    depth, *along = np.indices(shape)
    layer = (depth >= 6) & (depth < 10)
    lesion = layer & np.all([place // 6 % 3 == 1 for place in along], axis=0)
    amplitude = np.select([layer, depth < 6], [1, 0], 0.7)
    return layer, lesion, amplitude, np.select([lesion, layer], [54, 40], 30)


@pytest.mark.parametrize(("scan", "shape"), [(PLAN, (14, 54, 54)), (FOUR, (14, 54, 54)), (PLAN, (14, 1800))])
def test_pooling_halves_the_error_of_a_thin_layer_and_keeps_a_lesion(scan, shape):
    layer, lesion, amplitude, time = layered(shape)
    data = magnitudes(decay(scan, amplitude, time), 1 / 12)
    plain, pooled = (sp.fit(scan, data, pool=pool, as_named=True) for pool in (False, True))
    before, after = (np.nanmean(abs(maps[maps.targets[0]] / time - 1)[layer]) for maps in (plain, pooled))
    assert after < before / 2
    assert abs(bias(pooled, time, lesion)) < 0.03
    assert coverage(pooled, time, layer) > 0.88
    assert good(pooled, layer) >= good(plain, layer)
    assert good(pooled, amplitude == 0) < 0.002


def test_pooling_allows_for_the_floor_of_several_coils_and_ignores_the_mask_and_the_memory_order():
    data, half = magnitudes(decay(FOUR, DISC, 25), 1 / 15, coils=8), DISC & (X < 0)
    whole = sp.fit(FOUR, data, pool=True)
    assert abs(bias(whole, 25, DISC)) < 0.02
    assert coverage(whole, 25, DISC) > 0.88
    masked = sp.fit(FOUR, np.asfortranarray(data), pool=True, mask=half)
    assert np.isnan(masked["T2"][~half]).all()
    assert np.nanmedian(abs(masked["T2"] / whole["T2"] - 1)) < 1e-3


def test_pooling_averages_a_known_map_with_the_data():
    scan, b1 = sp.Scan("t1-vfa", flip=[3, 10, 20], tr=15), 1 + 0.2 * X
    data = magnitudes(sp.simulate(scan, {"T1": 1000, "B1": b1}), 0.003)
    plain, pooled = (sp.fit(scan, data, known={"B1": b1}, pool=pool) for pool in (False, True))
    assert np.nanstd(pooled["T1"]) < np.nanstd(plain["T1"]) / 2
    assert abs(bias(pooled, 1000)) < 0.01


@pytest.mark.parametrize(
    ("data", "cause"), [(magnitudes(decay(FOUR, np.ones(99), 40), 0.1), "axes"), (decay(FOUR, DISC, 40), "sigma")]
)
def test_pooling_needs_an_image_and_its_noise(data, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.fit(FOUR, data, pool=True)


def test_each_slice_keeps_its_own_times():
    ti = np.array([100, 400, 900, 3000]) + 100 * np.arange(4)[:, None]
    data = 100 * (1 - 2 * np.exp(-ti / 1200)) + np.random.default_rng(0).normal(0, 2, (16, 16, 4, 4))
    maps = sp.fit(sp.Scan("t1-ir", ti=ti), data, pool=True, known={"efficiency": 1}, as_named=True)
    assert coverage(maps, 1200) > 0.88
    assert np.median(maps["T1"], axis=(0, 1)) == pytest.approx([1200] * 4, rel=0.01)
