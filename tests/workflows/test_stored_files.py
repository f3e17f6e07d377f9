"""What the release of format 1 stored opens whole. The fixtures were written by commit 349e48f."""

import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import spinplan as sp

FIXTURES = Path(__file__).parent.parent / "fixtures"


def stored(name):
    return json.loads((FIXTURES / name).read_text())


def test_a_plan_opens_whole(tmp_path):
    plan = sp.load_plan(FIXTURES / "plan-1.json")
    assert plan.scan.settings["tsl"].tolist() == stored("plan-1.json")["settings"]["tsl"]
    assert plan.assumptions.prior["T1rho"] == sp.LogUniform(20, 70)
    assert sp.evaluate(plan).sd == pytest.approx(plan.scored.evaluation.sd)
    assert sp.design(plan).cost == pytest.approx(plan.cost)
    sp.save(plan, tmp_path)
    assert sp.load_plan(tmp_path / "plan.json").summary() == plan.summary()


def test_a_pyruvate_plan_keeps_its_angles_and_its_error():
    plan, content = sp.load_plan(FIXTURES / "pyruvate-plan-1.json"), stored("pyruvate-plan-1.json")
    np.testing.assert_array_equal(plan.scan.settings["flip"], content["settings"]["flip"])
    assert plan.cost == pytest.approx(content["cost"], rel=1e-6)
    assert sp.evaluate(plan).sd["kPL"] == pytest.approx(content["sd"]["kPL"], rel=1e-6)


def test_a_plan_with_bicarbonate_keeps_the_relaxation_that_it_assumed():
    plan, content = sp.load_plan(FIXTURES / "bicarbonate-plan-1.json"), stored("bicarbonate-plan-1.json")
    assert plan.assumptions.typical["R1B"] == 1 / 25 != plan.scan.model.parameters["R1B"].default
    assert plan.cost == pytest.approx(content["cost"], rel=1e-6)
    assert sp.evaluate(plan).sd == pytest.approx(content["sd"], rel=1e-6)


def test_a_network_still_fits():
    network, truth = sp.load_network(FIXTURES / "network-1.json"), np.linspace(25, 65, 9)
    data = sp.simulate(network.scan, {"S0": 1j, "T1rho": truth})
    maps = sp.fit(network.scan, data, estimator=network, noise=sp.noise.Complex(snr=40))
    np.testing.assert_allclose(maps["T1rho"], truth, rtol=0.03)


@pytest.mark.parametrize(("folder", "name"), [("maps-1", "T2"), ("pyruvate-maps-1", "kPL")])
def test_a_maps_folder_opens_with_its_geometry(folder, name):
    maps, image = sp.load_maps(FIXTURES / folder), nibabel.load(FIXTURES / folder / f"{name}.nii.gz")
    np.testing.assert_array_equal(np.squeeze(maps[name]), np.squeeze(image.get_fdata()))
    has_position = image.header["sform_code"] > 0
    np.testing.assert_array_equal(maps.affine, image.affine if has_position else None)
    assert np.array_equal(np.isfinite(maps.sd[name]), maps.status == sp.Status.OK)
    assert maps.summary()["settings"] == stored(f"{folder}/summary.json")["settings"]


def test_the_regions_of_a_maps_folder_open():
    with (FIXTURES / "maps-1/regions.csv").open() as file:
        medians = [float(row["median"]) for row in csv.DictReader(file)]
    assert [row["median"] for row in sp.load_maps(FIXTURES / "maps-1").regions] == pytest.approx(medians)


@pytest.mark.long
def test_a_region_joins_a_new_first_step():
    folder = FIXTURES / "pyruvate-maps-1"
    earlier, data = sp.load_maps(folder), np.load(FIXTURES / "pyruvate-data.npy")
    maps = sp.fit(earlier.scan, data, joint=[folder])
    assert np.nanmedian(maps["kPL"]) == pytest.approx(np.nanmedian(earlier["kPL"]), rel=0.01)


def test_a_study_is_refitted_once_with_nothing_lost(tmp_path):
    study = Path(shutil.copytree(FIXTURES / "study-1", tmp_path / "study"))
    raw, derivative = study / "raw", study / "derivative"
    (derivative / "notes.txt").write_text("the user's own")
    before = {path for path in derivative.rglob("*") if path.is_file()}
    t2_map = derivative / "sub-01/anat/sub-01_T2map.nii.gz"
    earlier = nibabel.load(t2_map).get_fdata()

    first = sp.batch("t2", raw, derivative, workers=0, report=False)
    assert (sorted(first.fitted), first.failures) == (["sub-01_MESE", "sub-02_MESE"], {})
    assert [path for path in before if not path.is_file()] == []
    np.testing.assert_allclose(nibabel.load(t2_map).get_fdata(), earlier, rtol=1e-3)
    assert not sp.batch("t2", raw, derivative, workers=0, report=False).fitted


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "plan.json").write_text('{"format": 99}')
    with pytest.raises(sp.InputError, match="upgrade"):
        sp.load_plan(tmp_path / "plan.json")
