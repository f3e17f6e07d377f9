import numpy as np
import pytest
from scipy import ndimage

from spinplan.imaging.phantoms import PHANTOMS


@pytest.mark.parametrize("name", PHANTOMS)
def test_arrays_agree(name):
    phantom = PHANTOMS[name]()
    tissue = phantom.labels > 0
    assert set(np.unique(phantom.labels)) == {0, *phantom.names}
    assert phantom.brightness[tissue].mean() == pytest.approx(1)
    assert not phantom.brightness[~tissue].any()
    assert 0 < phantom.level[tissue].min() < phantom.level.max() < 1


def test_the_rate_of_the_tubes_is_linear_in_concentration():
    tubes = PHANTOMS["tubes"]()
    rates = ndimage.mean(1 / (20 + 50 * tubes.level), tubes.labels, list(tubes.concentrations))
    assert list(tubes.concentrations.values()) == [2, 3, 4, 5, 6]
    assert np.corrcoef(rates, [2, 3, 4, 5, 6])[0, 1] == pytest.approx(1)


def test_the_knee_has_a_fourfold_snr_and_cartilage_that_rises_to_the_joint():
    knee = PHANTOMS["knee"]()
    assert knee.brightness.max() / knee.brightness[knee.labels > 0].min() == pytest.approx(4)
    femoral, tibial = (knee.level[42, knee.labels[42, :, 2] == label, 2] for label in (1, 2))
    assert np.diff(femoral).max() < 0 < np.diff(tibial).min()
