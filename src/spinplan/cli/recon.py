"""`spinplan recon`."""

from typing import Annotated

from spinplan.cli import options
from spinplan.cli.console import show
from spinplan.cli.options import option
from spinplan.workflows import reconstructing


def recon(
    source: Annotated[str, option("The k-space: .h5 (ISMRMRD), .dat (Siemens), .cfl (BART), .npy or file.mat:NAME.")],
    *,
    output: options.NeededOutput,
    noise: Annotated[
        str | None, option("Noise samples (samples, coils). By default, the source's noise lines.")
    ] = None,
    calibration: Annotated[str | None, option("K-space for the coil maps. By default, the source's centre.")] = None,
    sequence: Annotated[
        str | None, option("The scan.seq from export. By default it is sought beside the source.")
    ] = None,
    axes: Annotated[
        str | None, option("An array's axes in order: x (readout), y, z, c (coils), m (measurements).")
    ] = None,
    multislice: Annotated[bool, option("The z axis of an array or BART file counts slices.")] = False,
    oversampling: Annotated[float, option("The readout oversampling of an array or BART file.")] = 1,
    voxel_size: Annotated[tuple[float, float, float] | None, option("That of an array or BART file, in mm.")] = None,
    json: options.Json = False,
) -> None:
    """Reconstruct Cartesian multi-coil k-space by SENSE, into complex images that fit reads."""
    result = reconstructing.recon(
        source,
        output,
        noise=noise,
        calibration=calibration,
        sequence=sequence,
        axes=axes,
        multislice=multislice,
        oversampling=oversampling,
        voxel_size=voxel_size,
    )
    show(result.summary(), [*result.blocks(), f"Wrote {output / 'images.nii.gz'}"], json=json)
