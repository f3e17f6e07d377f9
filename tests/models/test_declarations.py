"""What a model can say, each checked on signals that are computed here with NumPy."""

import json
from typing import Annotated

import jax
import jax.numpy as jnp
import nibabel
import numpy as np
import pytest
from scipy.optimize import curve_fit

import spinplan as sp
from spinplan.noise import Complex, Gaussian, Rician

pytestmark = pytest.mark.long

Amplitude = Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)]
T1Time = Annotated[sp.Array, sp.Parameter("ms", bounds=(10, 6000), typical=(600, 1800))]
T2Time = Annotated[sp.Array, sp.Parameter("ms", bounds=(1, 500), typical=(20, 80))]
Echo = Annotated[sp.Array, sp.Setting("ms", limits=(1, 150), step=1)]
TE = np.array([10.0, 20, 40, 60, 90, 130])
EXACT = Gaussian(sigma=1e-3)


@sp.model
def readout_train(S0: Amplitude, T1: T1Time, flip: Annotated[sp.Array, sp.Setting("deg", limits=(1, 90))]):
    def pulse(mz, angle):
        return 1 - (1 - mz * jnp.cos(angle)) * jnp.exp(-200 / T1), mz * jnp.sin(angle)

    return S0 * jax.lax.scan(pulse, jnp.ones_like(T1), jnp.deg2rad(flip))[1]


def train_signal(flips, t1=1000):
    mz, signal = 1.0, []
    for angle in np.deg2rad(flips):
        signal.append(100 * mz * np.sin(angle))
        mz = 1 - (1 - mz * np.cos(angle)) * np.exp(-200 / t1)
    return np.tile(signal, (4, 1))


def test_an_excluded_pulse_still_acts_on_later_samples():
    flips = [20, 60, 30, 70, 40]
    scan, data = sp.Scan(readout_train, flip=flips), train_signal(flips)
    subsets = sp.compare_subsets(scan, data, [{"flip": [20, 30, 40]}], noise=EXACT)
    assert [error["mnae"] for error in subsets.summary()["error"].values()] == [pytest.approx(0, abs=1e-6)]
    data[:, [1, 3]] = 5
    np.testing.assert_allclose(sp.fit(scan, data, exclude=[2, 4], noise=EXACT)["T1"], 1000, rtol=1e-5)


def test_a_train_of_equal_pulses_is_identifiable():
    maps = sp.fit(sp.Scan(readout_train, flip=[40] * 6), train_signal([40] * 6), noise=EXACT)
    np.testing.assert_allclose(maps["T1"], 1000, rtol=1e-5)


def test_samples_are_left_out_of_single_voxels():
    data = np.tile(100 * np.exp(-TE / 50), (6, 1))
    spoiled = np.eye(6, dtype=bool)
    maps = sp.fit(sp.Scan("t2", te=TE), np.where(spoiled, 4095, data), exclude=spoiled, noise=EXACT)
    np.testing.assert_allclose(maps["T2"], 50, rtol=1e-5)
    for voxel in range(6):
        times = np.delete(TE, voxel)
        alone = sp.fit(sp.Scan("t2", te=times), 100 * np.exp(-times / 50)[None], noise=EXACT)
        assert maps.sd["T2"][voxel] == pytest.approx(alone.sd["T2"][0], rel=1e-4)


def test_a_masked_array_is_the_mask():
    data = np.ma.masked_array(np.tile(100 * np.exp(-TE / 50), (3, 1)))
    data[1] = np.ma.masked
    status = sp.fit(sp.Scan("t2", te=TE), data, noise=EXACT).status
    assert status.tolist() == [sp.Status.OK, sp.Status.OUTSIDE_MASK, sp.Status.OK]


@pytest.mark.parametrize("parent", [Gaussian, Rician, Complex])
def test_an_empty_subclass_of_a_noise_model_is_its_parent(parent):
    scan = sp.Scan("t1-ir", ti=[50, 300, 900, 1500, 3000], tr=5000)
    results = []
    for noise in (parent(snr=60), type("Own", (parent,), {})(snr=60)):
        data = sp.simulate(scan, {"T1": np.linspace(600, 1500, 50)}, noise=noise)
        scored = sp.evaluate(scan, noise=noise, estimator="nls", trials=300)
        results.append([*sp.fit(scan, data, noise=noise)["T1"], scored.sd["T1"], scored.error["T1"].mnae])
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_a_dark_first_channel_loses_no_voxel():
    @sp.model(channels=("fat", "water"))
    def two_species(S0: Amplitude, share: Annotated[sp.Array, sp.Parameter("", (-1, 1), 0.2)], T2: T2Time, te: Echo):
        return S0 * jnp.stack([share, 1 - share])[:, None] * jnp.exp(-te / T2)

    data = np.tile(np.outer([0, 100], np.exp(-TE / 50)), (3, 1, 1))
    np.testing.assert_allclose(sp.fit(sp.Scan(two_species, te=TE), data, noise=EXACT)["T2"], 50, rtol=1e-5)


def test_every_range_reaches_both_of_its_corners():
    Share = Annotated[sp.Array, sp.Parameter("", bounds=(0, 1), typical=(0.2, 0.8))]

    @sp.model
    def wide(S0: Amplitude, a: Share, b: Share, c: Share, d: Share, e: Share, f: Share, g: Share, te: Echo):
        return S0 * jnp.polyval(jnp.stack([a, b, c, d, e, f, g, jnp.ones_like(a)]), te / 100)

    corners = sp.evaluate(sp.Scan(wide, te=np.linspace(1, 150, 12))).assumptions.corners
    assert {name: (corners[name].min(), corners[name].max()) for name in "abcdefg"} == dict.fromkeys(
        "abcdefg", pytest.approx((0.2, 0.8))
    )


def test_a_requirement_that_only_a_zero_meets():
    Played = Annotated[sp.Array, sp.Setting("ms", limits=(0, 60), step=10)]

    @sp.model(requires="tsl * te < 1", count=4)
    def either(S0: Amplitude, T1rho: T2Time, T2: T2Time, tsl: Played, te: Played):
        return S0 * jnp.exp(-tsl / T1rho - te / T2)

    settings = sp.design(either).scan.settings
    assert not (settings["tsl"] * settings["te"]).any()
    assert min(settings["tsl"].max(), settings["te"].max()) > 0


@sp.model(derived={"R2": sp.Derived("1/s", lambda T2: 1000 / T2), "area": sp.Derived("", lambda S0, T2: S0 * T2)})
def with_area(S0: Amplitude, T2: T2Time, te: Echo):
    return S0 * jnp.exp(-te / T2)


def test_a_derived_map_has_the_error_that_the_covariance_gives():
    data = 100 * np.exp(-TE / 50) + np.random.default_rng(0).normal(size=len(TE))
    maps = sp.fit(sp.Scan(with_area, te=TE), data[None], noise=Gaussian(sigma=1))
    (s0, t2), covariance = curve_fit(lambda t, a, b: a * np.exp(-t / b), TE, data, (90, 40), absolute_sigma=True)
    assert maps["area"][0] == pytest.approx(s0 * t2, rel=1e-5)
    assert maps.sd["area"][0] == pytest.approx(np.sqrt([t2, s0] @ covariance @ [t2, s0]), rel=1e-4)


def test_a_derived_target_is_designed_as_the_model_of_it_is():
    options = {"vary": {"te": sp.Grid(1, 55, 1)}, "count": 3, "criterion": "crlb", "prior": {"T2": (20, 70)}}
    assert sp.design(with_area, target="R2", **options).scan.settings["te"].tolist() == [1, 38, 38]  # As for r1rho.


def test_a_vector_for_each_measurement():
    Diffusivity = Annotated[sp.Array, sp.Parameter("", bounds=(0, 5), typical=1.0)]

    @sp.model
    def two_axes(S0: Amplitude, Dx: Diffusivity, Dy: Diffusivity, q: Annotated[sp.Array, sp.Setting("", size=2)]):
        return S0 * jnp.exp(-Dx * q[:, 0] ** 2 - Dy * q[:, 1] ** 2)

    q = np.array([[0, 0], [1, 0], [0, 1], [0.6, 0.8]])
    maps = sp.fit(sp.Scan(two_axes, q=q), 100 * np.exp(-(q**2) @ [1.7, 0.3])[None], noise=EXACT)
    assert (maps["Dx"][0], maps["Dy"][0]) == pytest.approx((1.7, 0.3), rel=1e-5)


def test_a_setting_that_differs_by_slice():
    ti = np.array([100.0, 400, 900, 1800, 3000]) + 53.7 * np.arange(4)[:, None]
    data = np.tile(100 * (1 - 2 * np.exp(-ti / 1200)), (2, 3, 1, 1))
    stepped = sp.fit("t1-ir", data, settings={"ti": ti[0]}, slice_step={"ti": 53.7}, noise=EXACT)
    np.testing.assert_allclose(stepped["T1"], 1200, rtol=1e-5)
    np.testing.assert_allclose(sp.fit(sp.Scan("t1-ir", ti=ti), data, noise=EXACT)["T1"], 1200, rtol=1e-5)


def test_work_is_done_once_for_a_scan_that_has_no_schedule():
    calls = []

    def echo_times(spacing: Annotated[sp.Array, sp.Setting("ms", per="scan")], count):
        calls.append(count)
        return np.cumsum(np.full(count, float(spacing)))

    @sp.model
    def even_train(S0: Amplitude, T2: T2Time, te: Annotated[sp.Array, sp.Precomputed(echo_times)]):
        return S0 * jnp.exp(-te / T2)

    scan = sp.Scan(even_train, spacing=12, count=9)
    maps = sp.fit(scan, np.tile(100 * np.exp(-12 * np.arange(1, 10) / 50), (5000, 1)), noise=EXACT)
    np.testing.assert_allclose(maps["T2"], 50, rtol=1e-5)
    assert calls == [9]


def test_a_header_key_of_its_own(tmp_path):
    @sp.model
    def prepared(S0: Amplitude, T2: T2Time, wait: Annotated[sp.Array, sp.Setting("ms", header="OwnWait")]):
        return S0 * jnp.exp(-wait / T2)

    data = np.tile(100 * np.exp(-TE / 50), (3, 3, 1, 1))
    nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), tmp_path / "series.nii")
    (tmp_path / "series.json").write_text(json.dumps({"OwnWait": TE.tolist()}))
    maps = sp.fit(prepared, tmp_path / "series.nii", units={"wait": "ms"}, noise=EXACT)
    np.testing.assert_allclose(maps["T2"], 50, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_an_offset_beside_an_amplitude(scale):
    @sp.model
    def with_offset(S0: Amplitude, T2: T2Time, c: Annotated[sp.Array, sp.Parameter("a.u.", typical=0.1)], te: Echo):
        return S0 * jnp.exp(-te / T2) + c

    data = scale * (100 * np.exp(-TE / 50) + 12)
    maps = sp.fit(sp.Scan(with_offset, te=TE), data[None], noise=Gaussian(sigma=scale / 100))
    assert (maps["T2"][0], maps["c"][0]) == pytest.approx((50, 12 * scale), rel=1e-5)


def test_two_amplitudes():
    @sp.model
    def with_fluid(S0: Amplitude, fluid: Amplitude, T2: T2Time, te: Echo):
        return S0 * jnp.exp(-te / T2) + fluid * jnp.exp(-te / 800)

    data = 900 * np.exp(-TE / 40) + 200 * np.exp(-TE / 800)
    maps = sp.fit(sp.Scan(with_fluid, te=TE), data[None], noise=EXACT)
    assert (maps["S0"][0], maps["fluid"][0], maps["T2"][0]) == pytest.approx((900, 200, 40), rel=1e-5)
