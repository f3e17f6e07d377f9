"""`spinplan recon`: raw k-space to complex images and their noise map."""

from spinplan.base.errors import InputError
from spinplan.cli.console import show
from spinplan.cli.options import Json, Output


def recon(
    source: str,
    *,
    output: Output,
    noise: str | None = None,
    calibration: str | None = None,
    axes: str | None = None,
    multislice: bool = False,
    oversampling: float = 1,
    voxel_size: tuple[float, float, float] | None = None,
    json: Json = False,
) -> None:
    """Reconstruct Cartesian multi-coil k-space by SENSE, into complex images that `fit` reads.

    Parameters
    ----------
    source
        The k-space: .h5 (ISMRMRD), .dat (Siemens), .cfl (BART), .npy or file.mat:variable.
    noise
        Noise samples as an array (samples, coils) or a BART file. By default, the noise lines of the source.
    calibration
        K-space for the coil maps, as an array or a BART file. By default, the fully sampled centre of the source.
    axes
        An array's axes in order, from x (readout), y, z, c (coils) and m (measurements). By default xyzcm.
    multislice
        The z axis of an array or BART file counts slices, and is not a second phase direction.
    oversampling
        The readout oversampling of an array or BART file, which is removed.
    voxel_size
        The voxel size of an array or BART file in mm, as three numbers.
    """
    import numpy as np

    from spinplan.io.arrays import shape_text
    from spinplan.io.images import write_image
    from spinplan.io.kspace import kspace_files, read_kspace
    from spinplan.io.outputs import check_output, output_folder, write_json
    from spinplan.reconstruction.sense import reconstruct

    if output is None:
        raise InputError("Give -o a folder for the images.")
    inputs = [file for each in (source, noise, calibration) if each is not None for file in kspace_files(each)]
    check_output(output, inputs)
    kspace = read_kspace(
        source,
        noise=noise,
        calibration=calibration,
        axes=axes,
        multislice=multislice,
        oversampling=oversampling,
        voxel_size=voxel_size,
    )
    result = reconstruct(kspace)
    *shape, count = result.images.shape
    coils = kspace.data.shape[3]
    sigma = None if result.sigma is None else float(np.nanmedian(result.sigma))
    summary = {
        "shape": shape,
        "measurements": count,
        "coils": coils,
        "acceleration": result.acceleration,
        "median_sigma": sigma,
        "times": dict(kspace.times),
        "notes": list(result.notes),
    }
    # BIDS gives a time that all volumes share as one number.
    sidecar: dict[str, object] = {name: each if len(set(each)) > 1 else each[0] for name, each in kspace.times.items()}
    with output_folder(output, kind="recon", inputs=inputs) as folder:
        if result.sigma is not None:
            sidecar["NoiseMap"] = "sigma.nii.gz"
            about = {"Description": "Standard deviation of one real channel of the images", "Units": "arbitrary"}
            write_image(folder / "sigma.nii.gz", result.sigma, kspace.affine, about)
        write_image(folder / "images.nii.gz", result.images, kspace.affine, {**sidecar, "Units": "arbitrary"})
        write_json(folder / "summary.json", summary)
    lines = [
        f"Images: {shape_text(shape)} voxels, {count} measurement{'s' * (count != 1)}",
        f"Coils: {coils}, undersampling {result.acceleration:.1f}",
        "Noise: unknown" if sigma is None else f"Noise: median sigma {sigma:.3g}",
        f"Wrote {output / 'images.nii.gz'}",
    ]
    show(summary, lines, json=json)
