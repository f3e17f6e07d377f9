"""Raw Cartesian k-space: ISMRMRD, Siemens, BART and plain arrays. No patient details are read from any header."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.arrays import is_array_file, read_array, shape_text, split_source
from spinplan.io.kspace.bart import BareSamples, read_bart
from spinplan.io.kspace.mrd import read_mrd
from spinplan.io.kspace.siemens import read_siemens
from spinplan.io.sequences.definitions import PlayedSequence, find_sequence
from spinplan.io.text import naming
from spinplan.reconstruction.kspace import KSpace

_WITH_HEADERS = {".h5": read_mrd, ".hdf5": read_mrd, ".mrd": read_mrd, ".dat": read_siemens}
_BART = (".cfl", ".hdr")
_AXES = "xyzcm"
#: Scanners oversample the readout twofold, so a factor above this is a mistake.
_MOST_OVERSAMPLING = 8
#: BART keeps the first dimension of non-Cartesian files for up to three coordinates, and the readout in the second.
_MOST_COORDINATES = 3
#: Cartesian lines fade by orders of magnitude away from the centre, but every spoke or spiral arm passes through it.
#: So lines are spokes if there are enough to tell, even the weak ones reach this share of the strongest peak, and
#: their peaks stand this far above the rest of the line, as they do not in noise or for a point.
_FEWEST_SPOKES = 8
_SPOKE_SHARE = 0.5
_SPOKE_CONTRAST = 10


def read_kspace(
    source: str | Path,
    *,
    noise: str | Path | None = None,
    calibration: str | Path | None = None,
    sequence: PlayedSequence | None = None,
    axes: str | None = None,
    multislice: bool = False,
    oversampling: float = 1,
    voxel_size: tuple[float, float, float] | None = None,
) -> KSpace:
    """Read `.h5` (ISMRMRD), `.dat` (Siemens), `.cfl` (BART), `.npy` or `file.mat:variable`.

    `noise` (samples, coils) and `calibration` (k-space) name arrays or BART files that replace what `source` holds.
    `sequence` is the exported one that was played, as `sequence_of` gives it.
    The other options describe files without a header: `axes` names an array's axes in order, from x, y, z, c (coils)
    and m (measurements); `multislice` says that z counts slices; `oversampling` is that of the readout; `voxel_size`
    is in mm.
    """
    read = _WITH_HEADERS.get(split_source(source)[0].suffix.lower())
    if read is None:
        kspace = _read_bare(source, axes, multislice, oversampling, voxel_size)
    elif multislice or oversampling != 1 or voxel_size or (axes and calibration is None):
        raise InputError(f"{source} has a header, so leave out `axes`, `multislice`, `oversampling` and `voxel_size`.")
    else:
        kspace = read(kspace_files(source)[0], sequence)
    if noise is not None:
        samples = _read_noise(noise, coils=kspace.data.shape[3])
        with naming(noise):
            kspace = replace(kspace, noise=samples)
    if calibration is not None:
        samples = _read_grid(calibration, axes or _AXES, single=True).data
        with naming(calibration):
            kspace = replace(kspace, calibration=samples)
    return kspace


def sequence_of(source: str | Path, named: str | Path | None) -> PlayedSequence | None:
    """The exported sequence that is `named`, or that lies beside a scanner's raw data."""
    path = split_source(source)[0]
    if path.suffix.lower() in _WITH_HEADERS:
        return find_sequence(path, named)
    if named is not None:
        raise InputError(
            f"{source} has no labelled readouts, so leave out `sequence`. It goes with .h5 and .dat files."
        )
    return None


def kspace_files(source: str | Path) -> tuple[Path, ...]:
    """The files that `source` stands for. BART's are named by either suffix, or by none."""
    path = split_source(source)[0]
    stem = path.with_suffix("") if path.suffix in _BART else path
    pair = tuple(Path(f"{stem}{suffix}") for suffix in _BART)
    is_bart = path.suffix in _BART or (not path.is_file() and pair[0].is_file())
    files = pair if is_bart else (path,)
    for file in files:
        if not file.is_file():
            raise InputError(f"There is no file {file}.")
    return files


def _read_bare(
    source: str | Path, axes: str | None, multislice: bool, oversampling: float, voxel_size: tuple[float, ...] | None
) -> KSpace:
    if not 1 <= oversampling <= _MOST_OVERSAMPLING:
        raise InputError(f"`oversampling` must be from 1 to {_MOST_OVERSAMPLING}, not {oversampling}.")
    if voxel_size and not all(0 < size < np.inf for size in voxel_size):
        raise InputError(f"`voxel_size` must be three positive numbers of mm, not {voxel_size}.")
    samples = _read_grid(source, axes or _AXES)
    readout, lines, partitions = samples.data.shape[:3]
    if readout <= _MOST_COORDINATES:
        raise InputError(
            f"{source} has shape {shape_text(samples.data.shape)}, with no readout along its first axis. That is how "
            "BART stores radial and spiral data; only Cartesian k-space can be read."
        )
    with naming(source):
        kspace = KSpace(
            samples.data,
            averages=samples.averages,
            multislice=multislice or samples.multislice,
            matrix=(round(readout / oversampling), lines, partitions),
            affine=np.diag([*voxel_size, 1.0]) if voxel_size else None,
        )
    if _looks_like_spokes(kspace.data):
        raise InputError(
            f"{source} does not look Cartesian: every line is as strong as the central one, as radial spokes and "
            "spiral arms are. Only Cartesian k-space can be read. If it is, check `axes`."
        )
    return kspace


def _looks_like_spokes(data: np.ndarray) -> bool:
    """Judge (x, y, z, coils, K) by the lines along y in the strongest plane of its first measurement."""
    strength = np.linalg.norm(data[..., 0], axis=3)
    plane = strength[:, :, strength.max(axis=(0, 1)).argmax()]
    lines = plane[:, plane.any(axis=0)]
    if lines.shape[1] < _FEWEST_SPOKES:
        return False
    peaks = lines.max(axis=0)
    weak_peak = np.quantile(peaks, 0.1)
    return bool(weak_peak > _SPOKE_SHARE * peaks.max() and weak_peak > _SPOKE_CONTRAST * np.median(lines[lines > 0]))


def _read_grid(source: str | Path, axes: str, single: bool = False) -> BareSamples:
    """Read a BART file, or an array with these `axes`. A `single` measurement may lack the axis m."""
    files = kspace_files(source)
    if files[0].suffix in _BART:
        return read_bart(*files)
    data = _read_array(source)
    if len(set(axes)) < len(axes) or not set(axes) <= set(_AXES):
        raise InputError(f"`axes` takes each of the letters x, y, z, c and m once at most, not {axes!r}.")
    if single and data.ndim == len(axes) - 1:
        axes = axes.replace("m", "")
    if data.ndim != len(axes):
        raise InputError(
            f"{source} has shape {shape_text(data.shape)}, not the {len(axes)} axes {axes}. Name its axes in order "
            'with `axes`, from x (readout), y, z, c (coils) and m (measurements): for example `axes="xycm"`.'
        )
    lacking = [axis for axis in _AXES if axis not in axes]
    order = [*axes, *lacking]
    data = data.reshape(data.shape + (1,) * len(lacking))
    return BareSamples(data.transpose([order.index(axis) for axis in _AXES]))


def _read_noise(source: str | Path, coils: int) -> np.ndarray:
    """Noise as (samples, coils), whichever way round an array holds it."""
    files = kspace_files(source)
    noise = np.moveaxis(read_bart(*files).data, 3, -1) if files[0].suffix in _BART else _read_array(source)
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
    return read_array(source)
