"""Raw Cartesian k-space: ISMRMRD, Siemens, BART and plain arrays. No patient details are read from any header."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.arrays import is_array_file, shape_text, split_source
from spinplan.io.images import read_image
from spinplan.io.kspace.bart import read_bart
from spinplan.io.kspace.mrd import read_mrd
from spinplan.io.kspace.siemens import read_siemens
from spinplan.reconstruction.kspace import KSpace

_WITH_HEADERS = {".h5": read_mrd, ".hdf5": read_mrd, ".mrd": read_mrd, ".dat": read_siemens}
_BART = (".cfl", ".hdr")
_AXES = "xyzcm"


def read_kspace(
    source: str | Path,
    *,
    noise: str | Path | None = None,
    calibration: str | Path | None = None,
    axes: str | None = None,
    multislice: bool = False,
    oversampling: float = 1,
    voxel_size: tuple[float, float, float] | None = None,
) -> KSpace:
    """Read `.h5` (ISMRMRD), `.dat` (Siemens), `.cfl` (BART), `.npy` or `file.mat:variable`.

    `noise` (samples, coils) and `calibration` (k-space) name arrays or BART files that replace what `source` holds.
    The other options describe files without a header: `axes` names an array's axes in order, from x, y, z, c (coils)
    and m (measurements); `multislice` says that z counts slices; `oversampling` is that of the readout; `voxel_size`
    is in mm.
    """
    read = _WITH_HEADERS.get(split_source(source)[0].suffix.lower())
    if read is None:
        kspace = _read_bare(source, axes, multislice, oversampling, voxel_size)
    elif multislice or oversampling != 1 or voxel_size or (axes and calibration is None):
        raise InputError(f"{source} has a header, so leave out --axes, --multislice, --oversampling and --voxel-size.")
    else:
        kspace = read(kspace_files(source)[0])
    if noise is not None:
        kspace = _extended(kspace, noise, noise=_read_noise(noise, kspace.data.shape[3]))
    if calibration is not None:
        kspace = _extended(kspace, calibration, calibration=_read_grid(calibration, axes or _AXES, single=True)[0])
    return kspace


def kspace_files(source: str | Path) -> tuple[Path, ...]:
    """The files that `source` stands for. BART's are named by either suffix, or by none."""
    path = split_source(source)[0]
    stem = path.with_suffix("") if path.suffix in _BART else path
    pair = tuple(Path(f"{stem}{suffix}") for suffix in _BART)
    files = pair if path.suffix in _BART or (not path.is_file() and pair[0].is_file()) else (path,)
    for file in files:
        if not file.is_file():
            raise InputError(f"There is no file {file}.")
    return files


def _read_bare(
    source: str | Path, axes: str | None, multislice: bool, oversampling: float, voxel_size: tuple[float, ...] | None
) -> KSpace:
    if not 1 <= oversampling <= 8:
        raise InputError(f"--oversampling must be from 1 to 8, not {oversampling}.")
    if voxel_size and not all(0 < size < np.inf for size in voxel_size):
        raise InputError(f"--voxel-size must be three positive numbers of mm, not {voxel_size}.")
    data, has_slices = _read_grid(source, axes or _AXES)
    try:
        return KSpace(
            data,
            multislice=multislice or has_slices,
            matrix=(round(len(data) / oversampling), *data.shape[1:3]),
            affine=np.diag([*voxel_size, 1.0]) if voxel_size else None,
        )
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _read_grid(source: str | Path, axes: str, single: bool = False) -> tuple[np.ndarray, bool]:
    """The samples as (x, y, z, coils, measurements), and whether the file says that z counts slices."""
    files = kspace_files(source)
    if len(files) == 2:
        return read_bart(*files)
    data = _read_array(source)
    if len(set(axes)) < len(axes) or not set(axes) <= set(_AXES):
        raise InputError(f"--axes takes each of the letters x, y, z, c and m once at most, not {axes!r}.")
    if single and data.ndim == len(axes) - 1:
        axes = axes.replace("m", "")
    if data.ndim != len(axes):
        raise InputError(
            f"{source} has shape {shape_text(data.shape)}, not the {len(axes)} axes {axes}. Name its axes in order "
            "with --axes, from x (readout), y, z, c (coils) and m (measurements): for example --axes xycm."
        )
    order = axes + "".join(axis for axis in _AXES if axis not in axes)
    return data.reshape(data.shape + (1,) * (5 - data.ndim)).transpose([order.index(axis) for axis in _AXES]), False


def _read_noise(source: str | Path, coils: int) -> np.ndarray:
    files = kspace_files(source)
    noise = np.moveaxis(read_bart(*files)[0], 3, -1) if len(files) == 2 else _read_array(source)
    if noise.shape[-1:] != (coils,) and noise.shape[:1] == (coils,):
        noise = noise.T
    if noise.shape == (coils, coils):
        raise InputError(f"{source} looks like a covariance matrix. Give the noise samples, as (samples, coils).")
    return noise.reshape(-1, noise.shape[-1] if noise.ndim > 1 else 1)


def _read_array(source: str | Path) -> np.ndarray:
    if not is_array_file(split_source(source)[0]):
        raise InputError(
            f"Cannot read {source} as k-space. Give .cfl (BART), .npy or file.mat:variable; "
            "the main file may also be .h5 (ISMRMRD) or .dat (Siemens)."
        )
    return read_image(source).data


def _extended(kspace: KSpace, source: str | Path, **parts: np.ndarray) -> KSpace:
    try:
        return replace(kspace, **parts)  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
