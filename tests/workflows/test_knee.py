"""The tutorial on the real knee, as the manual prints it."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

PAGE = (Path(__file__).parents[2] / "docs/knee.md").read_text(encoding="utf-8")


def decay_of_power(time, size, T1rho):
    return size * np.exp(-2 * time / T1rho)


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
        maps, inside = made["maps"], made["labels"] == row["label"]
        floor = maps.noise.dimensions * np.mean(maps["sigma"][inside] ** 2)
        power = np.mean(made["knee"].data[inside].astype(float) ** 2, axis=0) - floor
        errors = np.sqrt(power + floor / 2)  # The error of a power grows with its root.
        fitted = curve_fit(decay_of_power, [1, 10, 30, 60], power, (power[0], 40), errors)[0][1]
        assert row["mean_signal"] == pytest.approx(fitted, rel=0.05)
    np.testing.assert_allclose(made["plan"].scan.settings["tsl"], [1, 39, 39, 39], atol=1)
