"""The tutorial on the real knee, as the manual prints it."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

PAGE = (Path(__file__).parents[2] / "docs/knee.md").read_text(encoding="utf-8")


@pytest.mark.long
def test_the_tutorial_gives_its_table_and_its_plan(data_dir, command):
    Path("knee-t1rho").symlink_to(data_dir / "knee-t1rho")
    assert "--tag tsl=EchoTime" in command.refused("fit t1rho knee-t1rho")
    made = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, made)

    for row in (row for row in made["maps"].regions if row["map"] == "T1rho"):
        printed = re.search(rf"\| {row['name']} \| (\d+) \| ([\d.]+) \|", PAGE)
        assert (row["voxels"], row["median"]) == (int(printed[1]), pytest.approx(float(printed[2]), rel=0.02))
        mean = made["knee"].data[made["labels"] == row["label"]].mean(axis=0)
        plain = curve_fit(lambda t, size, time: size * np.exp(-t / time), [1, 10, 30, 60], mean, (mean[0], 40))[0][1]
        assert row["median"] == pytest.approx(plain, rel=0.12)  # SciPy ignores the noise floor, which lengthens it.
    np.testing.assert_allclose(made["plan"].scan.settings["tsl"], [1, 39, 39, 40], atol=1)
