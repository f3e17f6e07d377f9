import numpy as np
import pytest

import spinplan as sp
from spinplan.noise import Complex

SCAN, NOISE = sp.Scan("t1rho", tsl=[1, 47, 48]), Complex(snr=42.43)
TRUTH = np.random.default_rng(0).uniform(20, 70, 5000)
DATA = sp.simulate(SCAN, {"S0": 700 * np.exp(1j * TRUTH), "T1rho": TRUTH}, noise=NOISE)


@pytest.fixture(scope="module")
def maps():
    return sp.fit(SCAN, DATA, estimator="ann", bounds={"T1rho": (10, 100)})


def test_the_network_is_about_as_good_as_least_squares(maps):
    errors = [np.nanmean(abs(found["T1rho"] / TRUTH - 1)) for found in (maps, sp.fit(SCAN, DATA))]
    assert errors[0] < 1.06 * errors[1]
    assert (maps.status == 0).mean() > 0.999
    assert np.nanmedian(maps["S0"]) == pytest.approx(700, rel=0.01)


def test_a_saved_network_gives_the_same_maps(maps, tmp_path):
    sp.save(maps.network, tmp_path)
    again = sp.fit(SCAN, DATA, estimator=sp.load_network(tmp_path / "network.json"))
    np.testing.assert_allclose(again["T1rho"], maps["T1rho"], rtol=1e-6)


def test_voxels_outside_the_training_range_get_a_status(maps):
    data = sp.simulate(SCAN, {"S0": 1 + 0j, "T1rho": [5, 40, 130, 2000]})
    found = sp.fit(SCAN, data, estimator=maps.network, noise=NOISE)
    assert found.status.tolist() == [sp.Status.OUTSIDE_TRAINING, 0, *[sp.Status.OUTSIDE_TRAINING] * 2]


def test_other_data_is_refused(maps):
    with pytest.raises(sp.InputError, match="trained for Scan"):
        sp.fit(sp.Scan("t1rho", tsl=[1, 20, 40]), DATA, estimator=maps.network)
    with pytest.raises(sp.InputError, match="complex data"):
        sp.fit(SCAN, abs(DATA), estimator=maps.network)


def test_it_is_built_from_any_declaration():
    scan, quick = sp.Scan("t1rho-stretched", tsl=[1, 8, 30, 90]), sp.NetworkTraining(samples=4000, iterations=60)
    result = sp.evaluate(scan, noise=sp.noise.Rician(snr=100), estimator=quick, trials=4000)
    for name in ("T1rho", "beta"):
        assert result.error[name].rmse < 1.3 * result.sd[name]
