"""`spinplan simulate`."""

from typing import Annotated

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.units import factor
from spinplan.cli import options, parsing
from spinplan.cli.assumed import Assumed, planned_scan
from spinplan.cli.console import show
from spinplan.cli.options import option
from spinplan.cli.subject import SIMULATED_SCAN, Subject
from spinplan.io.images import write_image
from spinplan.io.outputs import output_folder, write_csv, write_json
from spinplan.io.results.plans import write_scan
from spinplan.planning.phantom import simulate_phantom


def simulate(
    model: options.ModelName,
    /,
    *,
    set: options.Set = (),
    unit: options.Unit = (),
    count: options.Count = None,
    channels: options.Channels = None,
    phantom: Annotated[
        str, option("tubes (default): five agar tubes. knee: cartilage layers with varying SNR.")
    ] = "tubes",
    assumed: Assumed = Assumed(),  # noqa: B008
    seed: options.Seed = 0,
    user_model: options.UserModel = None,
    output: options.Output = None,
    json: options.Json = False,
) -> None:
    """Scan a digital phantom whose tissue spans the prior. `fit` reads the folder; truth/ holds the true maps."""
    if output is None:
        raise InputError("Give -o a folder for the phantom.")
    subject = Subject(model, user_model)
    reader = parsing.SettingReader(subject.model, unit)
    scan = planned_scan(subject, reader.values(set, "--set"), reader, count, channels)
    assumptions = assumed.assumptions(scan.model, subject, reader)
    result = simulate_phantom(scan, phantom, assumptions=assumptions, seed=seed)
    geometry, declared = result.phantom, scan.model.settings
    data = result.data.astype(np.complex64 if np.iscomplexobj(result.data) else np.float32)
    sidecar = {  # BIDS keeps times in seconds
        str(declared[name].header): scan.arrays[name] * (factor("ms", "s") if declared[name].unit == "ms" else 1)
        for name in scan.listed()
        if declared[name].header
    }
    summary = {
        "model": scan.model.name,
        "simulated": True,
        "phantom": phantom,
        "data": "data.nii.gz",
        "shape": list(geometry.labels.shape),
        "settings": scan.listed(),
        "noise": assumptions.noise.name,
        "sigma": assumptions.sigma,
        "assumptions": assumptions.described(),
    }
    with output_folder(output, kind="simulate", inputs=[*subject.files, *reader.files]) as folder:
        write_image(
            folder / "data.nii.gz", data.swapaxes(-1, -2) if scan.model.channels else data, geometry.affine, sidecar
        )
        write_json(folder / "summary.json", summary)
        write_scan(folder / SIMULATED_SCAN, scan)
        truth = folder / "truth"
        truth.mkdir()
        for name, values in result.truth.items():
            write_image(
                truth / f"{name}.nii.gz",
                values.astype(np.float32),
                geometry.affine,
                {"Units": scan.model.parameters[name].unit},
            )
        write_image(truth / "labels.nii.gz", geometry.labels, geometry.affine)
        write_csv(truth / "names.csv", ["label", "name"], geometry.names.items())
        if geometry.concentrations:
            write_csv(truth / "concentrations.csv", ["label", "concentration"], geometry.concentrations.items())
    size = " × ".join(map(str, geometry.labels.shape))
    show(summary, [f"Simulated {phantom}, {size} voxels and {scan.count} measurements, in {output}."], json=json)
