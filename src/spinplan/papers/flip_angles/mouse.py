"""Table III and Figures 13 to 16, from the authors' three experiments on one mouse."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import spinplan as sp
from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.base.text import number, percent
from spinplan.declaration.model import INPUT
from spinplan.io.arrays import read_array
from spinplan.io.tables.numbers import read_numbers
from spinplan.papers.charts import Chart, Curve, Picture, Plot
from spinplan.papers.flip_angles.experiment import FISHER, PUBLISHED, TIME_AXIS, TIMES, TR
from spinplan.papers.flip_angles.schedules import by_metabolite
from spinplan.papers.study import Findings, FindingsTable, Row, column

#: The file of each schedule, and the unit in which it holds the flip angles.
_EXPERIMENTS = {
    FISHER: ("exp1_raw_data.mat", "deg"),
    "t1-effective": ("exp2_raw_data.mat", "deg"),
    "rf-compensated": ("exp3_raw_data.mat", "rad"),
}
_TUMOUR, _BACKGROUND, _PROFILE, _ANATOMY = (
    "tumour_roi.npy",
    "background_roi.npy",
    "slice_profile.txt",
    "fsems_anatomy.mat",
)
_ANATOMY_SLICE = 4
#: The paper shows kPL only where kTRANS is at least this, in 1/s.
_PERFUSED = 0.02


@dataclass(frozen=True)
class _Experiment:
    """The data (rows, columns, metabolites, frames) of the paper's slice, and its fit."""

    data: np.ndarray
    maps: sp.Maps


def mouse(folder: Path) -> Findings:
    """The two-step fit of each experiment, through the slice profile and with R1P fixed."""
    needed = [*(file for file, _ in _EXPERIMENTS.values()), _TUMOUR, _BACKGROUND, _PROFILE, _ANATOMY]
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. docs/papers.md describes the folder for --data.")
    tumour, background = (read_array(folder / name)[..., 0] > 0 for name in (_TUMOUR, _BACKGROUND))
    experiments = {
        name: _fitted(folder, name, tumour, background) for name in track(_EXPERIMENTS, "Fitting", len(_EXPERIMENTS))
    }
    columns = {
        "schedule": column("schedule", str),
        "σ² pyruvate": lambda row: f"{row['variance_pyruvate']:,.0f} ({row['published_variance_pyruvate']:,})",
        "σ² lactate": lambda row: f"{row['variance_lactate']:,.0f} ({row['published_variance_lactate']:,})",
        "median kPL in the tumour (1/s)": column("kPL", lambda rate: number(rate, 3)),
        "R1L (1/s)": column("R1L", lambda rate: number(rate, 3)),
        "misfit of the first step": column("residual", percent),
    }
    rows = [_row(name, experiment.maps, tumour) for name, experiment in experiments.items()]
    sheet = FindingsTable("Table III, with the published values in brackets, and the fits of the mouse", rows, columns)
    remark = (
        "The authors' maps show kPL of 0.09 to 0.13 /s. Their script takes an element-wise product where section V-C "
        "has a matrix product; these fits follow the equation."
    )
    anatomy = read_array(f"{folder / _ANATOMY}:im_h")[..., _ANATOMY_SLICE]
    return Findings({"table3": sheet}, _charts(experiments, tumour, anatomy), [remark])


def _fitted(folder: Path, name: str, tumour: np.ndarray, background: np.ndarray) -> _Experiment:
    file, unit = _EXPERIMENTS[name]
    flip, *metabolites = (read_array(f"{folder / file}:{variable}") for variable in ("flips", "pa", "lac"))
    data = np.stack([images[..., 0] for images in metabolites], axis=-2)
    scan = sp.Scan("pyruvate", flip=flip, units={"flip": unit}, tr=TR, profile=read_numbers(str(folder / _PROFILE)))
    maps = sp.fit(scan, data, noise="rician", known={"R1P": 0.05}, input_roi=tumour, noise_roi=background)
    return _Experiment(data, maps)


def _row(name: str, maps: sp.Maps, tumour: np.ndarray) -> Row:
    assert maps.input is not None and maps.sigma is not None
    row: dict[str, object] = {"schedule": name}
    for channel, sigma, theirs in zip(maps.scan.model.channels, maps.sigma, PUBLISHED["table3"][name], strict=True):
        row |= {f"variance_{channel}": sigma**2, f"published_variance_{channel}": theirs}
    rates = {"kPL": float(np.nanmedian(maps["kPL"][tumour])), "R1L": float(maps.input.values["R1L"])}
    return row | rates | {"residual": maps.input.residual}


def _charts(experiments: dict[str, _Experiment], tumour: np.ndarray, anatomy: np.ndarray) -> dict[str, Chart]:
    fits = {name: experiment.maps for name, experiment in experiments.items()}
    voxels = np.argwhere(tumour)
    centre, numbers = tuple(voxels[len(voxels) // 2]), np.arange(len(voxels)) + 1
    rates = [
        Plot(
            f"{rate} ± its standard error",
            "voxel of the tumour, row by row",
            f"{rate} (1/s)",
            [_with_error(name, numbers, maps[rate][tumour], maps.sd[rate][tumour]) for name, maps in fits.items()],
        )
        for rate in ("kTRANS", "kPL")
    ]
    curves = [
        Plot(
            name,
            TIME_AXIS,
            "signal (a.u.)",
            [*by_metabolite(each.data[centre], "", "points"), *by_metabolite(each.maps.curves(centre)[0], ", fitted")],
        )
        for name, each in experiments.items()
    ]
    return {
        "figure13": Chart("Figure 13: the input function ± its standard error", [_input(*x) for x in fits.items()], 3),
        "figure14": Chart("Figure 14: estimates in the tumour", rates),
        "figure15": Chart("Figure 15: the fit of the tumour's central voxel", curves, 3),
        "figure16": Chart(f"Figure 16: maps, with kPL where kTRANS ≥ {_PERFUSED} /s", _pictures(fits, anatomy), 3),
    }


def _with_error(label: str, x: np.ndarray, values: np.ndarray, sd: np.ndarray) -> Curve:
    return Curve(label, x, values, "joined", (np.maximum(values - sd, 0), values + sd))


def _input(name: str, maps: sp.Maps) -> Plot:
    assert maps.input is not None
    # The last value would drive a frame that is never acquired.
    values, sd = maps.input.values[INPUT][:-1], maps.input.sd[INPUT][:-1]
    return Plot(name, TIME_AXIS, "input (a.u.)", [_with_error(name, TIMES[1:], values, sd)])


def _pictures(fits: dict[str, sp.Maps], anatomy: np.ndarray) -> list[Picture]:
    """One row an experiment, all on the same scales."""
    perfused = {name: np.where(maps["kTRANS"] >= _PERFUSED, maps["kPL"], np.nan) for name, maps in fits.items()}
    most_perfusion = float(np.nanquantile([maps["kTRANS"] for maps in fits.values()], 0.98))
    limits = (0, float(np.nanmax(list(perfused.values()))))
    pictures = []
    for name, maps in fits.items():
        opacity = np.clip(np.nan_to_num(maps["kTRANS"]) / most_perfusion, 0, 0.85)
        pictures += [
            Picture(f"{name}: perfusion", "kTRANS (1/s)", maps["kTRANS"], (0, most_perfusion)),
            Picture(f"{name}: metabolism", "kPL (1/s)", perfused[name], limits),
            Picture("On the anatomy, opaque where perfused", "kPL (1/s)", perfused[name], limits, anatomy, opacity),
        ]
    return pictures
