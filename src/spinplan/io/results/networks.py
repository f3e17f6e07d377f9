"""`network.json`: a trained network as plain numbers, with the scan that it serves."""

from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.declaration.model import Model
from spinplan.fitting.network import Network, Perceptron
from spinplan.io.results.records import Numbers, ScanRecord, read_record, scan_fields
from spinplan.io.text import write_json
from spinplan.noise import named_noise
from spinplan.numerics.perceptron import Weights


class _NetworkRecord(ScanRecord):
    noise: str
    free: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]
    known: dict[str, Numbers]
    folded: bool
    hidden: list[list[float]]
    output: list[list[float]]
    input_scaling: tuple[list[float], list[float]]
    output_scaling: tuple[list[float], list[float]]


def write_network(path: Path, network: Network) -> None:
    """Write a network as JSON."""
    perceptron = network.perceptron
    own = {key: getattr(network, key) for key in ("noise", "free", "ranges", "known", "folded")}
    scalings = {"input_scaling": perceptron.inputs[..., 0], "output_scaling": perceptron.outputs[..., 0]}
    write_json(path, {**scan_fields(network.scan), **own, **perceptron.weights._asdict(), **scalings})


def load_network(path: str | Path, model: Model | None = None) -> Network:
    """A saved network. One for a user's model needs that `model`."""
    record = read_record(path, _NetworkRecord, "a network")
    scan = record.scan(model)
    features_a_sample = 2 if named_noise(record.noise).keeps_phase else 1
    inputs = scan.channels * scan.count * features_a_sample
    units, outputs = len(record.hidden), len(record.free)
    parts = (record.hidden, record.output, record.input_scaling, record.output_scaling)
    shapes = ((units, inputs + 1), (outputs, units + 1), (2, inputs), (2, outputs))
    if any([len(row) for row in part] != [width] * rows for part, (rows, width) in zip(parts, shapes, strict=True)):
        raise InputError(f"{path} is damaged: its weights do not fit its scan.")
    hidden, output, *scalings = map(np.array, parts)
    perceptron = Perceptron(Weights(hidden, output), *(scaling[..., None] for scaling in scalings))
    return Network(scan, record.noise, record.free, record.ranges, record.known, record.folded, perceptron)
