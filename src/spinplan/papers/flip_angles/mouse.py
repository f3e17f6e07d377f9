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
from spinplan.papers.figures import PaperFigure, Picture, Plot, PlottedCurve
from spinplan.papers.flip_angles.experiment import FISHER, PUBLISHED, TIME_AXIS, TIMES, TR
from spinplan.papers.flip_angles.schedules import by_metabolite
from spinplan.papers.study import Findings, FindingsTable, Row, column

#: The file of each schedule, and the unit in which it holds the flip angles.
_EXPERIMENTS = {
    FISHER: ("exp1_raw_data.mat", "deg"),
    "t1-effective": ("exp2_raw_data.mat", "deg"),
    "rf-compensated": ("exp3_raw_data.mat", "rad"),
}
_TUMOUR = "tumour_roi.npy"
_BACKGROUND = "background_roi.npy"
_PROFILE = "slice_profile.txt"
_ANATOMY = "fsems_anatomy.mat"
#: The slice of the anatomy, from 0, that the metabolic images show.
_ANATOMY_SLICE = 4
#: The paper holds R1P at this value, in 1/s.
_R1P = 0.05
#: The colours of kTRANS end at this quantile, so that the vessels do not darken the rest.
_TOP_QUANTILE = 0.98
#: Some of the anatomy shows even through the best-perfused voxels.
_MOST_OPAQUE = 0.85
#: The paper shows kPL only where kTRANS is at least this, in 1/s.
_PERFUSED = 0.02


@dataclass(frozen=True)
class _Experiment:
    """The data (rows, columns, metabolites, frames) of the paper's slice, and its fit."""

    data: np.ndarray
    maps: sp.Maps


def mouse(folder: Path) -> Findings:
    """The two-step fit of each experiment in `folder`, through the slice profile and with R1P fixed."""
    needed = [file for file, _ in _EXPERIMENTS.values()] + [_TUMOUR, _BACKGROUND, _PROFILE, _ANATOMY]
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. docs/papers.md describes the folder for `data`.")
    tumour = read_array(folder / _TUMOUR)[..., 0] > 0
    background = read_array(folder / _BACKGROUND)[..., 0] > 0
    experiments = {}
    for name in track(_EXPERIMENTS, "Fitting", len(_EXPERIMENTS)):
        experiments[name] = _fitted(folder, name, tumour, background)
    columns = {
        "schedule": column("schedule", str),
        "σ² pyruvate": lambda row: f"{row['variance_pyruvate']:,.0f} ({row['published_variance_pyruvate']:,})",
        "σ² lactate": lambda row: f"{row['variance_lactate']:,.0f} ({row['published_variance_lactate']:,})",
        "median kPL in the tumour (1/s)": column("kPL", lambda rate: number(rate, 3)),
        "R1L (1/s)": column("R1L", lambda rate: number(rate, 3)),
        "misfit of the first step": column("residual", percent),
    }
    rows = [_row(name, experiment.maps, tumour) for name, experiment in experiments.items()]
    table = FindingsTable("Table III, with the published values in brackets, and the fits of the mouse", rows, columns)
    remark = (
        "The authors' maps show kPL of 0.09 to 0.13 /s. Their script takes an element-wise product where section V-C "
        "has a matrix product; these fits follow the equation."
    )
    anatomy = read_array(f"{folder / _ANATOMY}:im_h")[..., _ANATOMY_SLICE]
    return Findings({"table3": table}, _figures(experiments, tumour, anatomy), [remark])


def _fitted(folder: Path, name: str, tumour: np.ndarray, background: np.ndarray) -> _Experiment:
    file, unit = _EXPERIMENTS[name]
    flip = read_array(f"{folder / file}:flips")
    pyruvate = read_array(f"{folder / file}:pa")[..., 0]
    lactate = read_array(f"{folder / file}:lac")[..., 0]
    data = np.stack([pyruvate, lactate], axis=-2)
    scan = sp.Scan("pyruvate", flip=flip, units={"flip": unit}, tr=TR, profile=read_numbers(str(folder / _PROFILE)))
    maps = sp.fit(scan, data, noise="rician", known={"R1P": _R1P}, input_roi=tumour, noise_roi=background)
    return _Experiment(data, maps)


def _row(name: str, maps: sp.Maps, tumour: np.ndarray) -> Row:
    assert maps.input is not None and maps.sigma is not None
    row: dict[str, object] = {"schedule": name}
    for channel, sigma, theirs in zip(maps.scan.model.channels, maps.sigma, PUBLISHED["table3"][name], strict=True):
        row[f"variance_{channel}"] = sigma**2
        row[f"published_variance_{channel}"] = theirs
    row["kPL"] = float(np.nanmedian(maps["kPL"][tumour]))
    row["R1L"] = float(maps.input.values["R1L"])
    row["residual"] = maps.input.residual
    return row


def _figures(experiments: dict[str, _Experiment], tumour: np.ndarray, anatomy: np.ndarray) -> dict[str, PaperFigure]:
    fits = {name: experiment.maps for name, experiment in experiments.items()}
    voxels = np.argwhere(tumour)
    centre = tuple(voxels[len(voxels) // 2].tolist())
    inputs = [_input_plot(name, maps) for name, maps in fits.items()]
    rates = [_rate_plot(rate, fits, tumour) for rate in ("kTRANS", "kPL")]
    curves = [_voxel_plot(name, experiment, centre) for name, experiment in experiments.items()]
    pictures = _pictures(fits, anatomy)
    return {
        "figure13": PaperFigure("Figure 13: the input function ± its standard error", inputs, columns=3),
        "figure14": PaperFigure("Figure 14: estimates in the tumour", rates),
        "figure15": PaperFigure("Figure 15: the fit of the tumour's central voxel", curves, columns=3),
        "figure16": PaperFigure(f"Figure 16: maps, with kPL where kTRANS ≥ {_PERFUSED} /s", pictures, columns=3),
    }


def _with_error(label: str, x: np.ndarray, values: np.ndarray, sd: np.ndarray) -> PlottedCurve:
    """Values that cannot be negative, in a band of one standard error."""
    return PlottedCurve(label, x, values, "joined", band=(np.maximum(values - sd, 0), values + sd))


def _input_plot(name: str, maps: sp.Maps) -> Plot:
    assert maps.input is not None
    # The last value would drive a frame that is never acquired.
    values = maps.input.values[INPUT][:-1]
    sd = maps.input.sd[INPUT][:-1]
    return Plot(name, TIME_AXIS, "input (a.u.)", [_with_error(name, TIMES[1:], values, sd)])


def _rate_plot(rate: str, fits: dict[str, sp.Maps], tumour: np.ndarray) -> Plot:
    numbers = 1 + np.arange(tumour.sum())
    curves = [_with_error(name, numbers, maps[rate][tumour], maps.sd[rate][tumour]) for name, maps in fits.items()]
    return Plot(f"{rate} ± its standard error", "voxel of the tumour, row by row", f"{rate} (1/s)", curves)


def _voxel_plot(name: str, experiment: _Experiment, voxel: tuple[int, ...]) -> Plot:
    measured = by_metabolite(experiment.data[voxel], style="points")
    fitted = by_metabolite(experiment.maps.curves(voxel)[0], ", fitted")
    return Plot(name, TIME_AXIS, "signal (a.u.)", [*measured, *fitted])


def _pictures(fits: dict[str, sp.Maps], anatomy: np.ndarray) -> list[Picture]:
    """One row an experiment, all on the same scales."""
    perfused = {name: np.where(maps["kTRANS"] >= _PERFUSED, maps["kPL"], np.nan) for name, maps in fits.items()}
    most_perfusion = float(np.nanquantile([maps["kTRANS"] for maps in fits.values()], _TOP_QUANTILE))
    limits = (0, float(np.nanmax(list(perfused.values()))))
    pictures = []
    for name, maps in fits.items():
        opacity = np.clip(np.nan_to_num(maps["kTRANS"]) / most_perfusion, 0, _MOST_OPAQUE)
        pictures += [
            Picture(f"{name}: perfusion", "kTRANS", "1/s", maps["kTRANS"], (0, most_perfusion)),
            Picture(f"{name}: metabolism", "kPL", "1/s", perfused[name], limits),
            Picture("On the anatomy, where perfused", "kPL", "1/s", perfused[name], limits, anatomy, opacity),
        ]
    return pictures
