"""`recon`: raw k-space to complex images and their noise map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base.text import Block, counted
from spinplan.io.arrays import shape_text
from spinplan.io.images import write_image
from spinplan.io.kspace import kspace_files, read_kspace, sequence_of
from spinplan.io.outputs import check_output
from spinplan.io.text import write_json
from spinplan.reconstruction.sense import Reconstruction, reconstruct
from spinplan.workflows.output import OutputOptions


@dataclass(frozen=True, eq=False)
class ReconstructedSeries(Reconstruction):
    """Complex `images` (x, y, z, measurements) and their `sigma` (x, y, z), with what the raw data says of them.

    Attributes:
        affine: From voxel indices to RAS millimetres, where the file gives a geometry.
        times: The header's times in seconds, one for each measurement, by their BIDS key.
        coils: The number of receive coils.
        files: The files that were read.
        played: What an exported sequence's preparations played, by sidecar key, with times in seconds.
    """

    affine: np.ndarray | None
    times: Mapping[str, Sequence[float]]
    coils: int
    files: tuple[Path, ...]
    played: Mapping[str, object] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The facts, as `summary.json` holds them."""
        *shape, count = self.images.shape
        return {
            "shape": shape,
            "measurements": count,
            "coils": self.coils,
            "acceleration": self.acceleration,
            "median_sigma": None if self.sigma is None else float(np.nanmedian(self.sigma)),
            "times": dict(self.times),
            "notes": list(self.notes),
        }

    def blocks(self) -> list[Block]:
        """The same in sentences."""
        summary = self.summary()
        sigma = summary["median_sigma"]
        return [
            f"Images: {shape_text(summary['shape'])} voxels, {counted(summary['measurements'], 'measurement')}",
            f"Coils: {self.coils}, undersampling {self.acceleration:.1f}",
            "Noise: unknown" if sigma is None else f"Noise: median sigma {sigma:.3g}",
        ]


def recon(
    source: str | Path,
    output: str | Path | None = None,
    *,
    noise: str | Path | None = None,
    calibration: str | Path | None = None,
    sequence: str | Path | None = None,
    axes: str | None = None,
    multislice: bool = False,
    oversampling: float = 1,
    voxel_size: tuple[float, float, float] | None = None,
) -> ReconstructedSeries:
    """Reconstruct Cartesian multi-coil k-space by SENSE, into complex images that `fit` reads.

    Args:
        source: The k-space: .h5 (ISMRMRD), .dat (Siemens), .cfl (BART), .npy or file.mat:variable.
        output: The folder for the images and their noise map.
        noise: Noise samples as an array (samples, coils) or a BART file. By default, the noise lines of the source.
        calibration: K-space for the coil maps, as an array or a BART file. By default, the centre of the source.
        sequence: The scan.seq that `export` wrote, or its folder. By default it is sought beside the source, under the
            source's name or its own.
        axes: An array's axes in order, from x (readout), y, z, c (coils) and m (measurements). By default xyzcm.
        multislice: The z axis of an array or BART file counts slices, and is not a second phase direction.
        oversampling: The readout oversampling of an array or BART file, which is removed.
        voxel_size: The voxel size of an array or BART file in mm, as three numbers.
    """
    files = tuple(file for each in (source, noise, calibration) if each is not None for file in kspace_files(each))
    played = sequence_of(source, sequence)
    if played:
        files += (played.path,)
    if output is not None:
        check_output(Path(output), files)
    kspace = read_kspace(
        source,
        noise=noise,
        calibration=calibration,
        sequence=played,
        axes=axes,
        multislice=multislice,
        oversampling=oversampling,
        voxel_size=voxel_size,
    )
    solved = reconstruct(kspace)
    coils = kspace.data.shape[3]
    result = ReconstructedSeries(
        **vars(solved),
        affine=kspace.affine,
        times=kspace.times,
        coils=coils,
        files=files,
        played=played.fields if played else {},
    )
    save_reconstruction(result, OutputOptions(output=output))
    return result


def save_reconstruction(result: ReconstructedSeries, where: OutputOptions) -> None:
    """Write the images, their noise map and the summary."""

    def write(folder: Path) -> None:
        # BIDS gives a time that all volumes share as one number.
        sidecar: dict[str, object] = {
            key: each if len(set(each)) > 1 else each[0] for key, each in result.times.items()
        }
        if result.sigma is not None:
            sidecar["NoiseMap"] = "sigma.nii.gz"
            about = {"Description": "Standard deviation of one real channel of the images", "Units": "arbitrary"}
            write_image(folder / "sigma.nii.gz", result.sigma, result.affine, about)
        write_image(
            folder / "images.nii.gz", result.images, result.affine, {**result.played, **sidecar, "Units": "arbitrary"}
        )
        write_json(folder / "summary.json", result.summary())

    where.write("recon", result.files, write)
