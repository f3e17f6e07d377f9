from pathlib import Path
from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest

import spinplan as sp

Amplitude = Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)]
Time = Annotated[sp.Array, sp.Parameter("ms", bounds=(10, 6000), typical=(600, 1800))]
Delay = Annotated[sp.Array, sp.Setting("ms", limits=(10, 5000))]
SOURCE = '''
from __future__ import annotations
from typing import Annotated
import jax.numpy as jnp
import spinplan as sp

@sp.model
def recovery(
    S0: Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)],
    T1: Annotated[sp.Array, sp.Parameter("ms", bounds=(10, 6000), typical=(600, 1800))],
    delay: Annotated[sp.Array, sp.Setting("ms", limits=(10, 5000))],
) -> sp.Array:
    """Saturation recovery."""
    open("ran", "w").close()
    return S0 * (1 - jnp.exp(-delay / T1))
'''


def test_a_file_gets_every_verb_and_a_plan_never_runs_it(command):
    Path("own.py").write_text(SOURCE)
    assert "T1" in command("models own.py:recovery")["recovery"]["parameters"]
    plan = command("design own.py:recovery --vary delay=50:5000:50 -o plan --no-report")
    assert plan["verdict"] == "optimal"
    Path("ran").unlink()
    assert "--model" in command.refused("evaluate plan/plan.json")
    assert command("evaluate plan --model own.py:recovery")["sd"] == pytest.approx(plan["sd"])
    command("simulate plan --model own.py:recovery -o phantom")
    command("fit plan phantom --model own.py:recovery -o maps --no-report")
    error = command("compare maps --reference phantom/truth")["error"]["maps"]
    assert error["mnae"] == pytest.approx(0.8 * plan["relative_sd"]["T1"], rel=0.15)


def test_faults_in_a_file_are_named(command):
    Path("own.py").write_text(SOURCE.replace("@sp.model", ""))
    assert "@sp.model" in command.refused("design own.py:recovery")
    assert "It has: none" in command.refused("design own.py:other")
    Path("broken.py").write_text("x = 1\nimport not_installed\n")
    assert "broken.py, line 2" in command.refused("design broken.py:recovery")


def test_an_unannotated_argument_is_refused():
    with pytest.raises(sp.InputError, match="Argument T1"):
        sp.model(lambda T1: T1)


def with_numpy(S0: Amplitude, T1: Time, delay: Delay):
    return S0 * np.exp(-delay / T1)


def summed(S0: Amplitude, T1: Time, delay: Delay):
    return S0 * jnp.exp(-delay / T1).sum()


def squared(S0: Amplitude, T1: Time, delay: Delay):
    return S0**2 * jnp.exp(-delay / T1)


def unbounded(S0: Amplitude, T1: Annotated[sp.Array, sp.Parameter("ms")], delay: Delay):
    return S0 * jnp.exp(-delay / T1)


def backwards(T1: Annotated[sp.Array, sp.Parameter("ms", bounds=(6000, 10))], delay: Delay):
    return jnp.exp(-delay / T1)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (with_numpy, "jax.numpy"),
        (summed, "shape"),
        (squared, "proportional"),
        (unbounded, "finite bounds"),
        (backwards, "low below high"),
    ],
)
def test_mistakes_in_a_declaration_are_named(function, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.Scan(sp.model(function), delay=[100, 1000])


def test_no_bound_is_claimed_where_measurements_interact():
    @sp.model
    def train(S0: Amplitude, T1: Time, delay: Delay):
        return S0 * jnp.exp(-jnp.cumsum(delay) / T1)

    plan = sp.design(train, count=3, vary={"delay": sp.Grid(50, 2000, 50)})
    assert plan.lower_bound is None
    assert "starts agreed" in plan.verdict


def test_a_target_that_is_typically_zero():
    @sp.model
    def offset(S0: Amplitude, T1: Time, C: Annotated[sp.Array, sp.Parameter("a.u.", typical=0.0)], delay: Delay):
        return S0 * jnp.exp(-delay / T1) + C

    plan = sp.design(offset, count=6, vary={"delay": sp.Grid(100, 5000, 100)}, criterion="crlb")
    data = sp.simulate(plan.scan, {"T1": np.full(200, 1000)}, noise=sp.noise.Gaussian(snr=100))
    assert (sp.fit(plan.scan, data).status == 0).all()


def test_a_model_with_many_minima_and_no_amplitude():
    @sp.model
    def nutation(rate: Annotated[sp.Array, sp.Parameter("1/s", bounds=(0.5, 25))], delay: Delay):
        return jnp.cos(rate * delay / 1000)

    scan, truth = sp.Scan(nutation, delay=np.linspace(50, 2000, 20)), np.linspace(1, 24, 500)
    maps = sp.fit(scan, sp.simulate(scan, {"rate": truth}, noise=sp.noise.Gaussian(sigma=0.05)))
    np.testing.assert_allclose(maps["rate"], truth, atol=0.1)
