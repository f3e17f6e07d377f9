import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from pytest import approx

from spinplan.io.nifti import write_nifti
from spinplan.study.job import SeriesJob

pytestmark = pytest.mark.long

MODEL = """
from typing import Annotated
import jax.numpy as jnp
import spinplan as sp

@sp.model
def fading(
    S0: Annotated[sp.Array, sp.Parameter("a.u.", amplitude=True)],
    life: Annotated[sp.Array, sp.Parameter("ms", bounds=(1, 1000))],
    te: Annotated[sp.Array, sp.Setting("ms", header="EchoTime")],
):
    return S0 * jnp.exp(-te / life)
"""


@pytest.fixture
def images(dataset):
    return [dataset.echoes(f"sub-0{n}") for n in (1, 2)]


def maps_of(dataset, subject):
    return sorted(path.name for path in dataset.output.glob(f"{subject}/anat/[!.]*"))


def test_a_second_run_redoes_only_what_changed(dataset, images, batch):
    both = ["sub-01_MESE", "sub-02_MESE"]
    assert batch("t2", "--participant", "01").fitted == both[:1]
    assert batch("t2").fitted == both[1:]
    os.utime(images[0][0], (0, 0))
    assert batch("t2").up_to_date == both
    dataset.echoes("sub-02", 0.06)
    assert batch("t2").fitted == both[1:]
    assert dataset.median("sub-02_T2map") == approx(0.06, rel=0.01)
    dataset.text("sub-01/sub-01_MESE.json", {"RepetitionTime": 2})
    assert batch("t2").fitted == both[:1]
    dataset.image("sub-02_mask", 1)
    assert batch("t2").fitted == both[1:]
    (dataset.output / "sub-01/anat/sub-01_S0map.json").unlink()
    assert batch("t2").fitted == both[:1]
    assert batch("t2", "--bounds", "T2=1:300").fitted == both


def test_a_moved_study_is_still_current(dataset, images, batch):
    batch("t2")
    dataset.root = shutil.move(dataset.root, dataset.root.with_name("moved"))
    assert batch("t2").fitted == []


def test_a_users_model_is_an_input(dataset, batch):
    dataset.echoes("sub-01")
    dataset.text("code/fading.py", MODEL)
    arguments = f"{dataset.root}/code/fading.py:fading", "--suffix", "MESE"
    assert batch(*arguments).fitted == ["sub-01_MESE"]
    assert dataset.median("sub-01_lifemap") == approx(40, rel=0.01)
    assert "*_lifemap.*" in (dataset.output / ".bidsignore").read_text()
    assert batch(*arguments).fitted == []
    dataset.text("code/fading.py", MODEL.replace("return", "raise RuntimeError('edited')  #"))
    assert "edited" in batch(*arguments).messages


def test_a_plan_gives_the_settings_and_is_an_input(dataset, batch):
    dataset.echoes("sub-01", key="Unused")
    for scale in (1, 2):
        settings = {"te": [scale * te for te in (10, 20, 40, 80)]}
        dataset.text("code/plan.json", {"format": 1, "model": "t2", "settings": settings})
        assert batch(dataset.root / "code/plan.json").status == 0
        assert dataset.median("sub-01_T2map") == approx(0.04 * scale, rel=0.01)


def test_a_failure_costs_one_subject_and_takes_its_old_maps_away(dataset, images, batch):
    batch("t2")
    whole = images[0][1].read_bytes()
    images[0][1].write_bytes(whole[:200])
    result = batch("t2")
    assert (result.status, result.up_to_date) == (1, ["sub-02_MESE"])
    assert "Failed: sub-01_MESE: Cannot read" in result.messages
    assert maps_of(dataset, "sub-01") == []
    assert "sub-01" not in (dataset.output / "regions.csv").read_text()
    images[0][1].write_bytes(whole)
    assert batch("t2").fitted == ["sub-01_MESE"]


def test_an_unforeseen_error_costs_one_subject(images, batch, monkeypatch):
    real = SeriesJob.__call__
    monkeypatch.setattr(
        SeriesJob, "__call__", lambda job, s, *more: real(job, s, *more) if s.subject == "sub-02" else 1 / 0
    )
    result = batch("t2")
    assert (result.failed, result.fitted) == ({"sub-01_MESE": "ZeroDivisionError: division by zero"}, ["sub-02_MESE"])


def test_a_series_without_signal_fails(dataset, batch):
    for n in range(1, 5):
        dataset.image(f"sub-01_echo-{n}_MESE", 0, EchoTime=n / 100)
    assert (batch("t2").status, maps_of(dataset, "sub-01")) == (1, [])


def test_maps_of_a_removed_series_are_withdrawn(dataset, images, batch):
    batch("t2")
    shutil.rmtree(images[0][0].parent)
    assert "no longer in the dataset" in batch("t2").messages
    assert maps_of(dataset, "sub-01") == []


def test_a_changed_map_is_made_again_and_the_changed_one_kept(dataset, images, batch):
    batch("t2")
    (dataset.output / "sub-01/anat/sub-01_T2map.nii.gz").write_text("retouched")
    assert batch("t2").fitted == ["sub-01_MESE"]
    assert [path.read_text() for path in dataset.output.glob("sub-01/anat/.*.replaced")] == ["retouched"]


@pytest.mark.parametrize(
    ("name", "status"), [("dataset_description.json", 2), ("index.html", 2), ("sub-01/anat/sub-01_T2map.nii.gz", 1)]
)
def test_another_programs_file_is_never_replaced(dataset, images, batch, name, status):
    dataset.text(dataset.output / name, "{}")
    assert batch("t2").status == status
    assert (dataset.output / name).read_text() == "{}"


def test_the_output_may_not_hold_inputs_or_another_models_maps(dataset, images, batch):
    assert batch("t2", output=dataset.root).status == batch("t2", output=dataset.root / "sub-01").status == 2
    batch("t2")
    assert "is an input" in batch("t2", "--mask", dataset.output / "sub-01/anat/sub-01_S0map.nii.gz").messages
    assert "holds maps of t2" in batch("t2star", "--suffix", "MESE").messages
    assert batch("t2").fitted == []


@pytest.mark.parametrize("writes", [0, 3, 5, 12, 17, 20, 33])
def test_a_full_disk_leaves_nothing_half_written(dataset, images, batch, monkeypatch, writes):
    counter = itertools.count()

    def filling(write, path_of):
        def call(*arguments, **options):
            write(*arguments, **options)
            if next(counter) >= writes:
                os.truncate(path_of(arguments), 9)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        return call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", filling(Path.write_text, lambda arguments: arguments[0]))
        patch.setattr("spinplan.study.derivative.write_nifti", filling(write_nifti, lambda arguments: arguments[0]))
        result = batch("t2")
    assert (result.status > 0, "No space left" in result.messages) == (True, True)
    assert not (dataset.output / "summary.json").exists()
    assert all(np.isfinite(nibabel.load(path).get_fdata()).all() for path in dataset.output.rglob("*.nii.gz"))
    assert all(json.loads(path.read_text()) for path in dataset.output.rglob("*.json"))
    assert batch("t2").status == 0
    assert len(maps_of(dataset, "sub-01")) == len(maps_of(dataset, "sub-02")) == 13
