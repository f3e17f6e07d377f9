"""Spin-echo trains, against plain rotations of spins, against ukat, and on real scans."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spinplan as sp
from tests.models.echo_trains import bloch_train, pulse_profile

TE = 12.0 * np.arange(1, 11)
HARD = {"excitation_profile": [1, 1], "refocusing_profile": [1, 1]}
PLACES = np.linspace(0, 1.6, 17)


@pytest.fixture(scope="module")
def expected(data_dir):
    def read(name):
        if not (file := data_dir.parent / "expected" / name).is_file():
            pytest.skip(f"{name} is not in the folder expected, beside SPINPLAN_DATA")
        return json.loads(file.read_text())

    return read


def vendor_pulses(stimfit, vendor):
    angles = stimfit["profiles"][vendor]
    return {
        "excitation_profile": np.array(angles["excite_rad"]) / (np.pi / 2),
        "refocusing_profile": np.array(angles["refocus_rad"]) / np.pi,
    }


@given(T2=st.floats(5, 300), T1=st.floats(1000, 4000), B1=st.floats(0.3, 1.7), refocusing=st.floats(90, 180))
def test_the_closed_form_is_what_spins_do(T2, T1, B1, refocusing):
    scan = sp.Scan("t2-epg", te=TE, refocusing=refocusing, **HARD)
    spins = bloch_train(T2, T1, 12, 10, B1 * np.pi / 2, B1 * np.radians(refocusing))
    np.testing.assert_allclose(sp.simulate(scan, {"T2": T2, "T1": T1, "B1": B1}), spins, atol=1e-6)


def test_a_train_may_lack_its_first_echo_but_not_a_later_one():
    whole, late = (sp.simulate(sp.Scan("t2-epg", te=te), {}) for te in (TE, TE[1:]))
    np.testing.assert_allclose(late, whole[1:])
    with pytest.raises(sp.InputError, match="multiples of their spacing"):
        sp.Scan("t2-epg", te=np.delete(TE, 3))


def test_a_profile_in_degrees_is_refused():
    with pytest.raises(sp.InputError, match="shares of the nominal angle"):
        sp.Scan("t2-epg", te=TE, excitation_profile=[90, 45], refocusing_profile=[180, 120])


@pytest.mark.long
@pytest.mark.parametrize(
    ("time_bandwidth", "width", "window"),
    [(2, 1, np.hamming), (4, 1.3, np.hamming), (6, 1, np.blackman), (2, 100, np.hanning)],
)
def test_t2_is_right_under_pulses_that_the_fit_is_not_told(time_bandwidth, width, window):
    excitation, refocusing = (pulse_profile(PLACES / each, time_bandwidth, window) for each in (1, width))
    T2, scales = np.array([40, 80, 160]), [0.75, 0.9, 1, 1.1]
    trains = [
        [bloch_train(t, 1200, 12, 10, b * np.pi / 2 * excitation, b * np.pi * refocusing) for t in T2] for b in scales
    ]
    noise = np.random.default_rng(0).standard_normal((2, 60, *np.shape(trains))) * np.max(trains) / 150
    maps = sp.fit("t2", abs(trains + noise[0] + 1j * noise[1]), settings={"te": TE})
    assert maps.summary()["model"] == "t2-epg"
    np.testing.assert_allclose(np.nanmedian(maps["T2"], axis=0) / T2, 1, atol=0.04)
    assert np.mean(maps.status == 0) > 0.85


def test_two_pools_are_not_taken_for_stimulated_echoes():
    data = 0.6 * np.exp(-TE / 150) + 0.4 * np.exp(-TE / 15) + np.random.default_rng(0).normal(0, 0.01, (300, 10))
    assert sp.fit("t2", data, settings={"te": TE}).summary()["model"] == "t2"


@pytest.mark.parametrize("vendor", ["philips", "siemens", "ge"])
def test_the_echoes_are_ukats_but_for_their_scale(expected, vendor):
    stimfit = expected("stimfit.json")
    scan = sp.Scan("t2-epg", te=stimfit["kidney"]["te_ms"], **vendor_pulses(stimfit, vendor))
    echoes = sp.simulate(scan, {"T2": 80, "B1": 0.9, "T1": 1500})
    ratios = echoes / stimfit["profiles"][vendor]["echoes_T2_80_B1_0.9_T1_1500_esp_12.9"]
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("pulses", ["selective", "non_selective"])
def test_the_kidney_is_ukats_with_the_same_pulses(expected, pulses):
    stimfit = expected("stimfit.json")
    kidney = stimfit["kidney"]
    scan = sp.Scan(
        "t2-epg", te=kidney["te_ms"], **(vendor_pulses(stimfit, "philips") if pulses == "selective" else HARD)
    )
    maps = sp.fit(scan, kidney["signal"], known={"T1": 1500}, noise="gaussian")
    np.testing.assert_allclose(maps["T2"], kidney[pulses]["T2"], rtol=0.005)


@pytest.mark.long
@pytest.mark.parametrize("pulses", ["selective", "non_selective"])
@pytest.mark.parametrize("vendor", ["philips", "siemens"])
def test_the_phantoms_are_ukats_on_the_same_side_of_the_best_refocusing(expected, vendor, pulses):
    stimfit = expected("stimfit.json")
    phantom = stimfit[f"t2-{vendor}"]
    scan = sp.Scan("t2-epg", te=phantom["te_ms"], **(vendor_pulses(stimfit, vendor) if pulses == "selective" else HARD))
    ukat = {name: np.array(phantom[pulses][name]) for name in ("T2", "B1")}
    below = sp.fit(scan, phantom["signal"], known={"T1": 1500}, noise="gaussian")
    best = below.bounds["B1"][1]
    above = sp.fit(scan, phantom["signal"], known={"T1": 1500}, noise="gaussian", bounds={"B1": (best, 1.8)})
    found = np.where(ukat["B1"] > best, above["T2"], below["T2"])
    # ukat compares a negative echo with its magnitude, sign and all.
    is_positive = (sp.simulate(scan, {**ukat, "T1": 1500}) >= 0).all(axis=1)
    assert is_positive.sum() > 70
    np.testing.assert_allclose(found[is_positive], ukat["T2"][is_positive], rtol=0.005)


@pytest.mark.long
def test_the_kidney_with_no_option(data_dir, expected):
    maps = sp.fit("t2", data_dir / "kidney-t2-nifti")
    kidneys = np.concatenate([maps["T2"][16:26, 38:53, 3], maps["T2"][68:78, 45:60, 3]])
    print(np.nanmedian(kidneys), maps.notes)
    assert np.nanmedian(kidneys) == pytest.approx(
        np.median(expected("stimfit.json")["kidney"]["selective"]["T2"]), rel=0.05
    )
    assert not any("exclude" in note for note in maps.notes)


@pytest.mark.long
def test_the_system_phantom_with_no_option(data_dir, expected):
    maps = sp.fit("t2", data_dir / "nist-phantom/t2-philips")
    centres = expected("nist_phantom.json")["t2-philips"]["centres_ras_mm"]
    found = []
    for centre in centres[2:10]:
        x, y, z = np.round(np.linalg.solve(maps.affine, [*centre, 1])[:3]).astype(int)
        found.append(np.median(maps["T2"][x - 1 : x + 2, y - 1 : y + 2, z]))
    print(np.divide(found, expected("stimfit.json")["t2-philips"]["nominal"][2:10]), maps.notes)
    np.testing.assert_allclose(found, expected("stimfit.json")["t2-philips"]["nominal"][2:10], rtol=0.06)
