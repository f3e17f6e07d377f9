"""`simulate_phantom`: a digital phantom's scan, as a folder that `fit` reads."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np

from spinplan.base.signatures import takes_fields_of
from spinplan.base.units import convertible, factor
from spinplan.core.scan import Scan
from spinplan.io.images import write_image
from spinplan.io.results.plans import write_scan
from spinplan.io.text import write_csv, write_json
from spinplan.planning.options import ScanOptions
from spinplan.planning.phantom import SimulatedPhantom, scan_phantom
from spinplan.workflows.given_values import GivenValues, planned_scan
from spinplan.workflows.model_source import ModelOrPlan, ModelSource, UserModelOption
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.reading import SIMULATED_SCAN
from spinplan.workflows.tissue import PilotOptions, assumptions_for, split_off_truth


@dataclass(frozen=True)
class SimulateRequest(PilotOptions, ScanOptions, UserModelOption):
    """The arguments of `simulate_phantom`.

    Attributes:
        scan: A `Scan`; a `Plan` or a saved plan, whose prior and noise are reused unless they are given here; or a
            model, with `settings`.
        phantom: "tubes", five agar tubes; or "knee", cartilage layers with varying SNR.
        count: The number of measurements, where the settings are constant.
        seed: The same seed gives the same noise.
        output: The folder for the data, and for the true maps in its `truth`.
    """

    scan: ModelOrPlan
    phantom: str = "tubes"
    _: KW_ONLY
    count: int | None = None
    seed: int = 0
    output: str | Path | None = None


@takes_fields_of(SimulateRequest)
def simulate_phantom(request: SimulateRequest) -> SimulatedPhantom:
    """Scan a digital phantom. Its estimated parameters vary across their prior, and the others are typical."""
    source = ModelSource(request.scan, request.user_model, request.truth)
    request, of_truth = split_off_truth(request, request.truth, source)
    given = GivenValues.of(source, request.units)
    scan = planned_scan(source, given, given.settings(request.settings), request.channels, request.count)
    assumptions = assumptions_for(scan.model, source, request, given, of_truth)
    result = scan_phantom(scan, request.phantom, assumptions, request.seed)
    save_phantom(result, OutputOptions(output=request.output), given.files)
    return result


def save_phantom(result: SimulatedPhantom, where: OutputOptions, inputs: Iterable[Path] = ()) -> None:
    """Write the data with its scan and summary, and the truth."""

    def write(folder: Path) -> None:
        scan = result.scan
        data = result.data.astype(np.complex64 if np.iscomplexobj(result.data) else np.float32)
        frames_fourth = data.swapaxes(-1, -2) if scan.model.channels else data
        write_image(folder / "data.nii.gz", frames_fourth, result.phantom.affine, _sidecar(scan))
        write_json(folder / "summary.json", result.summary())
        write_scan(folder / SIMULATED_SCAN, scan)
        _write_truth(folder / "truth", result)

    where.write("simulate", inputs, write)


def _sidecar(scan: Scan) -> dict[str, np.ndarray]:
    """The settings under their header keys. BIDS keeps times in seconds."""
    sidecar = {}
    for name, key in scan.model.headers.items():
        if name in scan.listed() and name not in scan.by_slice:
            unit = scan.model.settings[name].unit
            sidecar[key] = scan.arrays[name] * (factor(unit, "s") if convertible(unit, "s") else 1)
    return sidecar


def _write_truth(folder: Path, result: SimulatedPhantom) -> None:
    phantom = result.phantom
    folder.mkdir()
    for name, values in result.truth.items():
        sidecar = {"Units": result.assumptions.truth.model.units[name]}
        write_image(folder / f"{name}.nii.gz", values.astype(np.float32), phantom.affine, sidecar)
    write_image(folder / "labels.nii.gz", phantom.labels, phantom.affine)
    write_csv(folder / "names.csv", ["label", "name"], phantom.names.items())
    if phantom.concentrations:
        write_csv(folder / "concentrations.csv", ["label", "concentration"], phantom.concentrations.items())
