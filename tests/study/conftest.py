import json
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from spinplan.cli import main

ECHOES = (0.01, 0.02, 0.04, 0.08)


class Dataset:
    """A BIDS dataset whose signals are computed here, without spinplan's models."""

    def __init__(self, root):
        self.root, self.output, self.random = root, root.parent / "out", np.random.default_rng(0)
        self.text("dataset_description.json", {"Name": "Knees", "BIDSVersion": "1.11.0"})

    def path(self, name, datatype="anat", below=""):
        folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
        return Path(self.root, below, *folders, datatype, f"{name}.nii.gz")

    def text(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def image(self, name, values, *, datatype="anat", below="", shape=(6, 5, 4), noise=0, **sidecar):
        path = self.path(name, datatype, below)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = np.broadcast_to(values, shape) + noise * self.random.standard_normal(shape)
        nibabel.save(nibabel.Nifti1Image(data.astype("float32"), np.diag([0.5, 0.5, 2, 1])), path)
        if sidecar:
            self.text(path.with_name(f"{name}.json"), sidecar)
        return path

    def echoes(self, prefix, time=0.04, suffix="MESE", key="EchoTime", entity="echo", **options):
        return [
            self.image(f"{prefix}_{entity}-{n}_{suffix}", 1000 * np.exp(-te / time), noise=2, **{key: te}, **options)
            for n, te in enumerate(ECHOES, 1)
        ]

    def inversions(self, prefix):
        for n, ti in enumerate((0.05, 0.1, 0.2, 0.4, 0.6, 0.8), 1):
            self.image(f"{prefix}_inv-{n}_IRT1", abs(1000 * (1 - 2 * np.exp(-ti / 0.3))), noise=1, InversionTime=ti)

    def flips(self, prefix):
        """T1 is 1 s at a B1 of 0.8, and seems to be 0.638 s at a B1 of 1."""
        self.text("VFA.json", {"RepetitionTimeExcitation": 0.015})
        for n, (flip, signal) in enumerate([(3, 39.578), (20, 77.356)], 1):
            self.image(f"{prefix}_flip-{n}_VFA", signal, FlipAngle=flip)

    def map(self, name, datatype="anat"):
        return nibabel.load(self.output / self.path(name, datatype).relative_to(self.root)).get_fdata()

    def median(self, name, datatype="anat"):
        return np.nanmedian(self.map(name, datatype))


@pytest.fixture
def dataset(tmp_path):
    return Dataset(tmp_path / "raw")


@pytest.fixture
def batch(dataset, capsys):
    """Runs the command in this process, and gives its status, its messages and its summary."""

    def run(model, *options, workers=("--workers", "0"), output=None):
        arguments = ["batch", model, dataset.root, "-o", output or dataset.output, "--json", *workers, *options]
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, messages=printed.err, **json.loads(printed.out or "{}"))

    return run
