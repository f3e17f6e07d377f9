"""What a fit says of data that its model does not describe."""

import numpy as np
import pytest

import spinplan as sp
from spinplan.base.arguments import as_options
from spinplan.base.notes import headed

TE = 10.0 * np.arange(1, 9)
DECAY = np.exp(-TE / 50)


def warning(curve, te=TE, **options):
    data = curve + np.random.default_rng(0).normal(0, 0.003, (200, len(te)))
    maps = sp.fit(sp.Scan("t2", te=te), data, noise="gaussian", sigma=0.003, as_named=True, **options)
    (note,) = (as_options(headed(note)) for note in maps.notes if not headed(note).startswith("Note: "))
    return note, maps


@pytest.mark.parametrize("bad", [1, 4, 8])
def test_a_lone_bad_measurement_is_named(bad):
    note, _ = warning(DECAY - 0.12 * (np.arange(1, 9) == bad))
    assert note.startswith(f"Warning: Misfit: measurement {bad} (te = {10 * bad} ms)")
    assert note.endswith(f"--exclude {bad} leaves it out.")


def test_the_numbers_are_the_scans_own_after_an_exclusion():
    note, maps = warning(DECAY - 0.12 * np.isin(np.arange(1, 9), [1, 5]), exclude=[1])
    assert "measurement 5 (te = 50 ms)" in note
    assert "--exclude 1,5 " in note
    (axes,) = sp.report.figures.residuals(maps).axes
    assert "5\n50" in [label.get_text() for label in axes.get_xticklabels()]
    assert min(axes.patches[1:], key=lambda bar: bar.get_height()).get_center()[0] == pytest.approx(5)


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        (0.3 * np.exp(-TE / 300) + 1.4 * np.exp(-TE / 20), "several pools"),
        (DECAY * (1 + 0.08 * (-1) ** np.arange(1, 9)), "Odd and even ones alternate"),
        (DECAY + 0.06 * np.cos(2 * np.pi * (TE - 5) / 40), "swings"),
    ],
)
def test_a_pattern_is_explained_and_no_measurement_is_blamed(curve, cause):
    note, _ = warning(curve)
    assert cause in note
    assert "exclude" not in note
