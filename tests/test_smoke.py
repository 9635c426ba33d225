import re
from xml.etree import ElementTree

import pytest

from trainbook.common.config.settings import Backend, Device
from trainbook.common.errors import Failed
from trainbook.common.runs import train as training
from trainbook.common.training import torch_run
from trainbook.common.training.backends import gpu_is_present
from trainbook.common.training.torch_replay import Replayed
from trainbook.common.training.torch_state import TorchState
from trainbook.smoke import job, suite
from trainbook.smoke.suite import Outcome

from .helpers import copy_of_the_project, make_in


def verdicts(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {(case.get("classname"), case.get("name").split()[0]): case[0].tag for case in cases}


@pytest.mark.templates
def test_a_new_recipe_joins_and_fails_without_its_optimiser_step(backend, tmp_path):
    project = copy_of_the_project(tmp_path / "project")
    make_in(project, "new", "NAME=tickets", "FROM=crepe", f"BACKEND={backend}")
    loop = project / f"recipes/tickets/train_{backend}.py"
    without_step, removed = re.subn(r"(?m)^ +(optimizer|trainer)\.step\(.*\n", "", loop.read_text())
    assert removed == 1
    loop.write_text(without_step)
    printed = make_in(project, "smoke", "RECIPE=tickets", f"BACKEND={backend}", status=2)
    assert verdicts(project / "runs/smoke.xml") == {("tickets", backend): "failure"}
    assert "not a fall" in printed


@pytest.mark.skipif(gpu_is_present(), reason="this machine has a GPU")
def test_cuda_fails_without_a_gpu(cli, tmp_path):
    assert "cannot drive a GPU" in cli("smoke", "--device", "cuda", status=1).out
    assert set(verdicts(tmp_path / "runs/smoke.xml").values()) == {"failure"}
    counts = ElementTree.parse(tmp_path / "runs/smoke.xml").find("testsuite").attrib
    assert counts["failures"] == counts["tests"] and counts["errors"] == counts["skipped"] == "0"


@pytest.mark.parametrize("recipe", ["linreg", "image_pair"])  # a Gluon loop, and a Module
def test_training_that_stays_on_the_cpu_is_noticed(backend, recipe, tmp_path, monkeypatch):
    def train_on_the_cpu(asked, train=training.train):
        asked.config.device = Device.cpu
        train(asked)

    monkeypatch.setattr(training, "train", train_on_the_cpu)
    with pytest.raises(Failed, match=r"weights on \['cpu'\], not cuda"):
        job.try_recipe(recipe, Backend(backend), Device.cuda, tmp_path)


def test_a_resume_that_loses_the_optimisers_state_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(TorchState, "restore", lambda state, checkpoint: state.set_weights(checkpoint.weights))
    with pytest.raises(Failed, match="stopped and resumed"):
        job.try_recipe("astro_npy", Backend.torch, Device.cpu, tmp_path)


@pytest.mark.parametrize("is_stale", [False, True])
def test_replay_is_checked_and_a_stale_one_is_noticed(tmp_path, monkeypatch, is_stale):
    """On a CPU, torch traces the network in the same way, and then runs the trace without a CUDA graph."""
    for module in (job, torch_run):
        monkeypatch.setattr(module, "can_replay", lambda *_: True)
    if not is_stale:
        detail = job.try_recipe("astro_npy", Backend.torch, Device.cpu, tmp_path)
        assert "replayed steps within" in detail and "resumed exactly" in detail
        return
    monkeypatch.setattr(Replayed, "forward", lambda self, batch: self.module(vars(self).setdefault("first", batch)))
    with pytest.raises(Failed, match="replayed steps differ"):
        job.try_recipe("astro_npy", Backend.torch, Device.cpu, tmp_path)


def test_the_tolerance_is_a_share_of_the_largest_prediction():
    assert job.difference({"a": [10], "b": [-200]}, {"b": [-200], "a": [11], "c": [0]}) == 1 / 200
    assert not job.difference({"a": [1]}, {"a": [float("nan")]}) <= job.TOLERANCE


@pytest.mark.parametrize(
    ("arguments", "status"),
    [([], 0), (["--recipe", "crepe"], 0), (["--recipe", "gluon_module"], 1), (["--backend", "mxnet"], 1)],
)
def test_what_cannot_run_is_skipped_unless_it_is_named(cli, tmp_path, monkeypatch, arguments, status):
    def as_with_a_gpu(recipe, backend, _):
        return Outcome(recipe, backend, *(("skipped", "no CUDA <here>\x1b") if backend == "mxnet" else ("passed", "")))

    monkeypatch.setattr(suite, "in_own_process", as_with_a_gpu)
    assert "no CUDA" in cli("smoke", "--device", "cuda", *arguments, status=status).out
    of_mxnet = {tag for (_, backend), tag in verdicts(tmp_path / "runs/smoke.xml").items() if backend == "mxnet"}
    assert of_mxnet == {"failure" if status else "skipped"}


def test_a_file_that_is_no_report_is_not_replaced(cli, tmp_path):
    (tmp_path / "pom.xml").write_text("<project/>")
    assert "would be lost" in cli("smoke", "--junit", "pom.xml", status=2).err
    assert (tmp_path / "pom.xml").read_text() == "<project/>"
