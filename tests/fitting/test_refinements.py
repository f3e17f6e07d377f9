"""The step that lets a richer model take the place of the one that was named, on a user's own models."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest

import spinplan as sp
from spinplan.noise import Gaussian

pytestmark = pytest.mark.long

Size = Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)]
Time = Annotated[sp.Array, sp.Parameter("ms", bounds=(1, 1000), typical=(20, 80))]
Delay = Annotated[sp.Array, sp.Setting("ms", limits=(1, 100), step=1)]
DELAYS = np.arange(5.0, 100, 12)


@sp.model
def ringing(
    S0: Size,
    T: Time,
    depth: Annotated[sp.Array, sp.Parameter("", bounds=(-0.5, 0.5), typical=(0, 0.2))],
    delay: Delay,
    period: Annotated[sp.Array, sp.Setting("ms", per="scan", default=30, candidates=(30, 45))],
):
    return S0 * jnp.exp(-delay / T) * (1 + depth * jnp.cos(2 * np.pi * delay / period))


@sp.model(
    refinements=[
        sp.Refinement(reason="The curve rings", model=ringing, needed=lambda played: "period" in played.settings),
        sp.Refinement(reason="The curve levels off", frees=("floor",)),
    ]
)
def plain(
    S0: Size,
    T: Time,
    floor: Annotated[sp.Array, sp.Parameter("", bounds=(-0.5, 0.5), default=0, caveat="No floor was assumed.")],
    delay: Delay,
):
    return S0 * (jnp.exp(-delay / T) + floor)


SCAN = sp.Scan(plain, delay=DELAYS)


def curves(depth=0.0, period=30, floor=0.0, voxels=200, snr=200, seed=0):
    clean = np.exp(-DELAYS / 40) * (1 + depth * np.cos(2 * np.pi * DELAYS / period)) + floor
    return clean + np.random.default_rng(seed).standard_normal((voxels, len(DELAYS))) / snr


def test_plain_data_keeps_the_named_model():
    maps = sp.fit(SCAN, curves(), noise="gaussian")
    assert maps.scan.model is plain
    assert maps.notes == ("No floor was assumed.",)


def test_a_pattern_brings_the_model_and_the_setting_that_remove_it():
    maps = sp.fit(SCAN, curves(depth=0.2, period=45), noise="gaussian")
    assert (maps.summary()["model"], maps.summary()["settings"]["period"], maps.targets) == ("ringing", 45, ("T",))
    assert np.median(maps["T"]) == pytest.approx(40, rel=0.005)
    before = np.median(sp.fit(SCAN, curves(depth=0.2, period=45), noise="gaussian", as_named=True)["T"])
    assert maps.notes[0].startswith("The curve rings, so ringing was fitted in place of plain, which moved the median")
    assert f"from {before:.3g} to {np.median(maps['T']):.3g} ms" in maps.notes[0]


def test_a_parameter_is_freed_unless_the_caller_gave_it():
    maps = sp.fit(SCAN, curves(floor=0.2), noise="gaussian")
    assert np.median(maps["floor"]) == pytest.approx(0.2, abs=0.003)
    assert [note.partition(", which")[0] for note in maps.notes] == ["The curve levels off, so floor was estimated"]
    assert "floor" not in sp.fit(SCAN, curves(floor=0.2), noise="gaussian", known={"floor": 0})


def test_what_was_played_can_settle_it():
    maps = sp.fit(plain, curves(), settings={"delay": DELAYS, "period": 20}, noise="gaussian")
    assert (maps.summary()["model"], maps.summary()["settings"]["period"]) == ("ringing", 20)


def test_the_test_does_not_lean_on_sigma():
    for sigma in (1e-4, 0.1):
        assert "depth" in sp.fit(SCAN, curves(depth=0.2), noise=Gaussian(sigma=sigma))
        assert list(sp.fit(SCAN, curves(), noise=Gaussian(sigma=sigma)).bounds) == ["S0", "T"]


def test_subsets_get_the_model_of_the_whole_scan():
    subsets = {"long": [0, 1, 2, 4, 6], "short": [0, 4]}
    comparison = sp.compare_subsets(SCAN, curves(depth=0.2, snr=2000), subsets, noise="gaussian")
    assert np.nanmedian(abs(comparison.error_maps["long"])) < 0.005
    assert "short is too short for ringing, so it got plain." in comparison.notes


def test_a_refinement_must_keep_the_targets():
    @sp.model(refinements=[sp.Refinement(reason="It rings", model=ringing)])
    def other(S0: Size, tau: Time, delay: Delay):
        return S0 * jnp.exp(-delay / tau)

    with pytest.raises(sp.InputError, match="a refinement needs tau in the same unit"):
        sp.Scan(other, delay=DELAYS)
