import os
import re
import shutil
import subprocess
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from trainbook.catalog import find_recipe, recipe_names
from trainbook.common.config.settings import Device
from trainbook.common.paths import ROOT
from trainbook.common.training.backends import why_unusable
from trainbook.templates.reach import Reach

from .conftest import require_backend
from .helpers import copy_of_the_project, make_in, read_csv, read_json, require_extras, write_csv

each_recipe = pytest.mark.parametrize("recipe", recipe_names())
BROUGHT_BY_OTHERS = ("pillow", "setuptools")  # Matplotlib and torch need them


def requirements(project, with_extras=True):
    """What the project can install in order to run."""
    metadata = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [lines for name, lines in metadata["optional-dependencies"].items() if name not in ("all", "dev")]
    groups = [metadata["dependencies"], *extras] if with_extras else [metadata["dependencies"]]
    return {re.match(r"[\w-]+", line)[0] for lines in groups for line in lines}


def environment_without(packages, folder):
    """This environment's packages, as links, less the named ones."""
    hidden = {module for module, owners in packages_distributions().items() if packages & set(owners)}
    assert hidden
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name.partition("-")[0] not in hidden and entry.name != "trainbook.pth":
            (site / entry.name).symlink_to(entry)
    (folder / "bin/ruff").symlink_to(Path(sysconfig.get_path("scripts"), "ruff"))
    return folder / "bin/python"


def require_runnable(recipe):
    require_extras(recipe)
    if all(reasons := [why_unusable(backend, Device.cpu) for backend in find_recipe(recipe).backends]):
        pytest.skip(reasons[0])


def edit(path, old, new):
    """Returns the number of the line."""
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), encoding="utf-8")
    return text[: text.index(old)].count("\n") + 1


@pytest.mark.parametrize(
    "name", ["crepe", "CREPE", "common", "helpers", "preset", "seed", "my-recipe", "2nd", "class", "../x", "é", ""]
)
def test_a_name_that_is_taken_or_no_identifier_is_refused(cli, monkeypatch, name):
    monkeypatch.setattr("pathlib.Path.mkdir", lambda *_, **__: pytest.fail("it was copied"))
    assert re.search("is taken|cannot name|a setting", cli("new", name, "--from", "linreg", status=2).err)


@pytest.mark.parametrize(
    "name", ["json", "Random", "torch", "sklearn", "yaml", "sympy", "trainbook", "tests", "common"]
)
def test_a_project_cannot_hide_a_module(cli, tmp_path, name):
    assert "is taken" in cli("new", name, "--from", "linreg", "--standalone", "p", status=2).err
    assert not (tmp_path / "p").exists()


def test_an_edit_to_the_copy_leaves_the_original_alone(tmp_path):
    project = copy_of_the_project(tmp_path / "project")
    before = set(project.rglob("*"))
    make_in(project, "new", "NAME=prices", "FROM=linreg")
    (table,) = (path for path in set(project.rglob("*.csv")) - before)
    table.write_text("".join(f"{x},{7 * x}\n" for x in range(10)))
    make_in(project, "run", "RECIPE=prices", "OUT=run")
    assert float(read_csv(project / "run/coefficients.csv")[1]["coefficient"]) == pytest.approx(7, abs=1e-3)
    assert (project / "data/a.csv").read_bytes() == (ROOT / "data/a.csv").read_bytes()
    assert "make run RECIPE=prices" in (project / "recipes/prices/README.md").read_text(encoding="utf-8")


def test_only_what_is_reached_is_kept():
    used = "import math\n\nTWO = 2\n\n\ndef used():\n    return math.sqrt(TWO)\n"
    unused = "\n\n# About it.\n@cache\ndef unused():\n    from . import far\n"
    sources = {"p.__init__": "", "p.main": "from .near import used\n", "p.far": "import cv2\n"}
    reach = Reach(sources | {"p.near": f"from functools import cache\n{used}{unused}"}, lambda module: False)
    reach.add("p.main")
    assert set(reach.trees) == {"p.__init__", "p.main", "p.near"} and reach.libraries == {"math"}
    assert reach.source("p.near") == used


@pytest.mark.parametrize(
    ("recipe", "has", "lacks", "left_behind"),
    [
        (
            "astro_npy",
            {"torch", "astropy", "onnxscript", "openpyxl"},
            {"mxnet", "gluoncv", "timm"},
            "mxnet|/text/|convert",
        ),
        ("image_finetune", {"torch", "timm", "openpyxl"}, {"mxnet", "transformers", "astropy"}, "mxnet|/text/"),
        ("gluon_module", {"mxnet", "gluoncv", "torch"}, {"torchvision", "astropy"}, "torch_run|/text/"),
        ("crepe", {"mxnet", "torch", "openpyxl"}, {"gluoncv", "torchvision", "opencv-python-headless"}, "/image/"),
        (
            "linreg",
            {"mxnet", "torch", "openpyxl"},
            {"astropy", "pillow", "opencv-python-headless"},
            "/image/|/text/|convert",
        ),
    ],
)
def test_a_standalone_project_has_one_recipe_and_what_it_reaches(cli, tmp_path, recipe, has, lacks, left_behind):
    cli("new", "mine", "--from", recipe, "--standalone", "p")
    project = tmp_path / "p"
    assert has <= requirements(project) and not lacks & requirements(project)
    required = requirements(project, with_extras=False) & {"mxnet", "timm", "onnx", "astropy"}
    assert required == {"gluon_module": {"mxnet"}, "image_finetune": {"timm"}}.get(recipe, set())
    assert [path.parent.name for path in project.glob("recipes/*/__init__.py")] == ["mine"]
    code = [path.relative_to(project).as_posix() for path in project.rglob("*.py")]
    assert [path for path in code if re.search(f"{left_behind}|templates|trainbook", path)] == []
    for page in project.rglob("*.md"):
        text = page.read_text(encoding="utf-8")
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text)), page
        assert not set(re.findall(r"\w+", text)) & set(recipe_names()) - {recipe} and "make new" not in text, page
        assert not re.search(r"\.ci/|tests/test_", text), page
        assert recipe != "astro_npy" or not re.search("MXNet|public data set|`convert`", text), page
    assert "already holds" in cli("new", "mine", "--from", recipe, "--standalone", "p", status=2).err


@pytest.fixture
def copy(tmp_path):
    """The folder of a copy of crepe, in a project that also has a few texts."""
    project = copy_of_the_project(tmp_path / "project")
    make_in(project, "new", "NAME=mine", "FROM=crepe")
    rows = [(f"{word} number {index}", word) for index in range(20) for word in ("apple", "drill")]
    write_csv(project / "texts.csv", [("text", "label"), *rows])
    return project / "recipes/mine"


def train(copy, *settings, status=0):
    small = ["preset=smoke", "train.epochs=1", "model.buckets=100", "device=cpu"]
    return make_in(copy.parents[1], "run", "RECIPE=mine", "DATA=texts.csv", *small, *settings, status=status)


def without_a_relu(copy, backend):
    """Another network with the same weights."""
    edit(copy / f"model_{backend}.py", "self.norm(features).relu()", "self.norm(features)")


def test_one_edited_backend_trains_and_its_twin_does_not(copy):
    edit(copy / "model_mxnet.py", "The network, in Gluon.", "Mine.")
    edit(copy / "train_mxnet.py", "# for the device", "# a comment is no edit")
    without_a_relu(copy, "torch")
    said = train(copy)
    assert "Backend: torch" in said and "mxnet twin has not" in said
    assert "mxnet twin has not" in train(copy, "backend=mxnet", status=2)
    edit(copy / "data.py", "from .config import", "from trainbook.recipes.mine.config import")
    make_in(copy.parents[1], "new", "NAME=second", "FROM=mine")
    assert "trainbook.recipes.second.config" in (copy.with_name("second") / "data.py").read_text(encoding="utf-8")
    assert "mxnet twin has not" in make_in(copy.parents[1], "run", "RECIPE=second", "backend=mxnet", status=2)


@pytest.mark.templates
def test_twins_that_are_both_edited_must_be_one_network(copy):
    require_backend("mxnet")
    without_a_relu(copy, "torch")
    edit(copy / "train_mxnet.py", "trainer.step(1)", "trainer.step(batch_size=1)")
    assert "no longer match" in train(copy, status=2) and not (copy.parents[1] / "runs").exists()
    assert "no longer match" in train(copy, "backend=torch")
    without_a_relu(copy, "mxnet")
    assert "no longer match" not in train(copy)


@pytest.mark.templates
@pytest.mark.parametrize("pattern", ["*_mxnet.py", "train_mxnet.py"])
def test_a_backend_can_be_deleted(copy, pattern):
    for path in copy.glob(pattern):
        path.unlink()
    said = train(copy)
    assert "Backend: torch" in said and "twin" not in said
    assert "out of `backends`" in train(copy, "backend=mxnet", status=2)


@pytest.mark.templates
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.kernel = spec.kernel", "self.kernel = = spec.kernel"),
        ("from .config import Network", "import a_missing_library"),
        ("self.out(self.dropout(", "self.out(features[:, :5]) + (self.dropout("),
        ("def build(spec: TextSpec, outputs: int)", "def build(spec, _, outputs=7)"),
    ],
)
def test_an_error_in_a_copy_shows_its_file_and_line(copy, old, new):
    place = f"recipes/mine/model_torch.py, line {edit(copy / 'model_torch.py', old, new)}"
    assert place in train(copy, "backend=torch", status=2)
    if "features" in new:
        make_in(copy.parents[1], "smoke", "RECIPE=mine", "BACKEND=torch", status=2)
        assert place in (copy.parents[1] / "runs/smoke.xml").read_text(encoding="utf-8")


def test_a_broken_copy_leaves_the_other_recipes_working(copy):
    project = copy.parents[1]
    place = f"recipes/mine/config.py, line {edit(copy / 'config.py', 'PAPER_LENGTH = 1014', 'PAPER_LENGTH = = 1')}"
    listed = make_in(project, "list")
    assert place in listed and all(name in listed for name in recipe_names())
    assert place in train(copy, status=2)
    assert "nowhere does not exist" in make_in(project, "check", "RECIPE=crepe", "DATA=nowhere", status=2)
    make_in(project, "new", "NAME=second", "FROM=crepe")
    for name in [*recipe_names(), "second"]:
        shutil.rmtree(project / "recipes" / name)
    assert place in make_in(project, "smoke", status=2)


@pytest.mark.templates
def test_a_regression_that_kept_its_cross_entropy_fails(copy):
    edit(copy / "__init__.py", "Task.classification", "Task.regression")
    write_csv(copy.parents[1] / "texts.csv", [("text", "label"), *((f"{'a' * n} number", n) for n in range(1, 41))])
    assert "task has no classes" in train(copy, "backend=torch", status=2)
    edit(copy / "train_torch.py", "run.class_weights()", "None")
    assert "loss was exactly 0" in train(copy, "backend=torch", status=2)


@pytest.mark.templates
@each_recipe
def test_a_standalone_project_works_without_the_other_dependencies(cli, tmp_path, recipe):
    """It holds the same files as a copy in place, and has no original to lean on. One backend stands for both."""
    require_runnable(recipe)
    cli("new", "tickets", "--from", recipe, "--standalone", "project")
    project = tmp_path / "project"
    metadata = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    kept = {*requirements(project), *metadata["optional-dependencies"]["dev"], *BROUGHT_BY_OTHERS}
    python = environment_without(requirements(ROOT) - kept, tmp_path / "env")
    alone = {"python": python, "PYTHONPATH": ""}

    make_in(project, "run", "preset=smoke", "OUT=run", **alone)
    assert read_json(project / "run/metrics.json")["recipe"] == "tickets"
    sample = make_in(project, "sample", "OUT=sample", **alone).strip()
    make_in(project, "predict", "RUN=run", f"DATA={sample}", "OUT=predicted.csv", **alone)
    assert len(read_csv(project / "predicted.csv")) >= read_json(project / "run/metrics.json")["rows"]["test"]

    # ruff finds any name that was pruned by mistake. Collecting the tests imports them all, and their fixtures.
    for check in (["ruff", "check", "."], ["pytest", "--setup-plan", "-q"]):
        command, environment = [python, "-m", *check], os.environ | {"PYTHONPATH": ""}
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    if recipe == "linreg":  # the quickest
        options = {"PYTEST_ADDOPTS": f"-x --basetemp={tmp_path / 'temp'}", "PYTEST_XDIST_AUTO_NUM_WORKERS": "0"}
        assert " passed" in make_in(project, "test", **alone, **options)
        make_in(project, "smoke", **alone)
