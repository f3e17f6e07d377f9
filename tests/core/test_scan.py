import subprocess
import sys

import numpy as np
import pytest

import spinplan as sp
from spinplan.base.formula import calculate


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("t1rho", {"tsl": [0, 0.01, 0.04, 0.08]}, '"tsl": "s"'),
        ("t1-ir", {"ti": [0.05, 0.4, 1.1, 2.5]}, '"ti": "s"'),
        ("t1-vfa", {"flip": [0.05, 0.35], "tr": 15}, '"flip": "rad"'),
        ("t1-vfa", {"flip": [3, 20], "tr": 0.015}, '"tr": "s"'),
        ("pyruvate", {"flip": 15, "tr": 2000}, '"tr": "ms"'),
        ("t1-vfa", {"flip": [3, 20]}, "needs tr"),
        ("t1-vfa", {"flip": [3, 20], "tr": [5, 6, 7]}, "flip has 2, tr has 3"),
        ("t1-ir", {"ti": [100, 3000], "tr": 2000}, "ti < tr"),
        ("t1rho", {"tsl": [1, np.nan]}, "finite"),
        ("t1rho", {"tsl": [-1, 20]}, "negative"),
        ("t1rho", {"tls": [1, 20]}, "Did you mean tsl"),
        ("t1roh", {"tsl": [1, 20]}, "Did you mean t1rho"),
        ("t1rho", {"tsl": np.arange(5000)}, "limit"),
        ("pyruvate", {"flip": 15, "tr": 2, "profile": [10, 100, 10]}, "peak near 1"),
    ],
)
def test_mistakes_are_named(model, settings, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.Scan(model, **settings)


def test_models_are_declared_without_loading_jax():
    code = "import sys, spinplan.models; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_units_convert_or_confirm():
    np.testing.assert_allclose(sp.Scan("t1rho", tsl=[0, 0.04], units={"tsl": "s"}).settings["tsl"], [0, 40])
    np.testing.assert_allclose(sp.Scan("t2star", te=[0.03, 0.5], units={"te": "ms"}).settings["te"], [0.03, 0.5])


def test_flip_angles_take_the_shapes_that_labs_keep():
    table = np.array([np.linspace(5, 20, 12), np.linspace(30, 60, 12)])
    for flip in (table, table.T):
        np.testing.assert_array_equal(sp.Scan("pyruvate", flip=flip, tr=2).settings["flip"], table)
    assert sp.Scan("pyruvate", flip=[10, 30], tr=2, count=12).settings["flip"][:, 5].tolist() == [10, 30]
    assert sp.Scan("pyruvate", flip=np.vstack([table, table[:1]]), tr=2).model.channels[-1] == "bicarbonate"
    assert sp.Scan("pyruvate", flip=table, tr=2).in_frames(4).arrays["flip"].shape == (2, 4, 3)


def test_scan_time_is_the_papers():
    assert sp.Scan("t1rho", tsl=[50]).duration() / 60 == pytest.approx(3.28, abs=0.005)


@pytest.mark.parametrize("formula", ["__import__('os')", "tsl.real", "[1]", "tsl +", "te", "1 if tsl else 2", "'a'"])
def test_a_formula_is_only_arithmetic(formula):
    with pytest.raises(sp.InputError):
        calculate(formula, {"tsl": 1})


def test_the_callers_jax_is_left_alone():
    script = (
        "import sys, spinplan as sp; assert 'jax' not in sys.modules; import jax; before = dict(jax.config.values); "
        "sp.simulate(sp.Scan('t2', te=[10, 20]), {}); print(jax.numpy.ones(1).dtype, before == dict(jax.config.values))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["float32", "True"]
