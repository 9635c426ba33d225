import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from trainbook.catalog import find_recipe, recipe_names
from trainbook.common.config.settings import Device
from trainbook.common.imports import imported_files
from trainbook.common.paths import ROOT
from trainbook.common.training.backends import why_unusable

from .conftest import require_backend
from .helpers import copy_of_the_project, make_in, parse_csv, read_csv, read_json, require_extras, write_csv
from .test_links import broken_links

BROUGHT_BY_OTHERS = ("setuptools",)  # torch needs it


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
    assert broken_links(project) == []


def test_the_files_that_a_module_imports():
    sources = {
        "recipes/a/data.py": "import cv2\nfrom trainbook.common.near import used\nfrom . import sibling\n",
        "recipes/a/sibling.py": "from .data import circle\nfrom .absent import nothing\n",
        "recipes/a/__init__.py": "import trainbook.common.by_the_package\n",
        "common/by_the_package.py": "",
        "common/near.py": "def unused():\n    from .deep.far import name\n",
        "common/deep/__init__.py": "from ..above import name\n",
        "common/deep/far.py": "",
        "common/above.py": "",
    }
    others = {"common/deep/other.py": "from . import far\n", "common/cv2.py": "", "recipes/b/data.py": ""}
    available = {Path(path): source.encode() for path, source in (sources | others).items()}
    assert imported_files([Path("recipes/a/data.py")], available) == set(map(Path, sources))


IMAGES = {"opencv-python-headless", "imagecodecs", "simplejpeg", "tifffile"}


@pytest.mark.parametrize(
    ("recipe", "options", "required", "left_behind"),
    [
        ("astro_npy", [], {"torch", "torchvision", *IMAGES}, "mxnet|convert"),
        ("image_finetune", [], {"torch", "torchvision", "timm", *IMAGES}, "mxnet|convert"),
        ("gluon_module", [], {"mxnet", "gluoncv", "torch", "pooch", *IMAGES}, "torch_run"),
        ("image_pair", [], {"torch", *IMAGES}, "mxnet|/iterator|minimal|convert"),
        ("crepe", ["--backend", "mxnet"], {"mxnet", "pooch"}, "torch|convert"),
        ("linreg", [], {"torch"}, "mxnet|minimal|convert"),
    ],
)
def test_a_standalone_project_has_whole_files_and_one_backend(cli, tmp_path, recipe, options, required, left_behind):
    new = ["new", "mine", "--from", recipe, *options, "--standalone", "p"]
    cli(*new)
    project = tmp_path / "p"
    heavy = {"torch", "torchvision", "mxnet", "gluoncv", "timm", "transformers", "pooch", *IMAGES}
    assert requirements(project) & heavy == requirements(project, with_extras=False) & heavy == required
    assert {"joblib", "scikit-learn"} <= requirements(project) and "trainbook" not in requirements(project)
    assert ("onnx" in requirements(project)) == ("torch" in required)
    assert [path.parent.name for path in project.glob("recipes/*/__init__.py")] == ["mine"]
    code = [path.relative_to(project).as_posix() for path in project.rglob("*.py")]
    assert [path for path in code if re.search(f"{left_behind}|templates|trainbook", path)] == []

    for path in code:
        source = (project / path).read_text(encoding="utf-8")
        assert not re.search(r"(?m)^ *(from|import) trainbook", source), path
        if path.startswith(("common/", "mine/", "recipes/mine/")) and path != "recipes/mine/__init__.py":
            ours = ROOT / re.sub("^mine/", "trainbook/", path).replace("/mine/", f"/{recipe}/")
            assert source.replace("from mine.", "from trainbook.") == ours.read_text(encoding="utf-8"), path
    declaration = (project / "recipes/mine/__init__.py").read_text(encoding="utf-8")
    assert len(set(re.findall("torch|mxnet", declaration.lower()))) == 1
    assert broken_links(project) == []
    goals = set(re.findall(r"[\w-]+", make_in(project, "help")))
    assert {"predict", "lint"} <= goals and not {"FROM", "bench", "test-templates"} & goals
    assert ("SYMBOL" in goals) == (recipe == "gluon_module")
    assert "already holds" in cli(*new, status=2).err


@pytest.mark.templates
def test_a_fresh_project_opens_a_run_of_an_earlier_release(cli, tmp_path):
    with tarfile.open(ROOT / "tests/released/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run = tmp_path / "crepe/finished"
    texts = write_csv(tmp_path / "texts.csv", [["text"], ["a ripe mango"], ["an old drill"]])
    cli("new", "crepe", "--from", "crepe", "--standalone", "project")
    python = environment_without(IMAGES, tmp_path / "env")
    predict = ["predict", f"RUN={run}", f"DATA={texts}", "OUT=found.csv", "backend=torch"]
    make_in(tmp_path / "project", *predict, python=python, PYTHONPATH="")
    assert read_csv(tmp_path / "project/found.csv") == parse_csv(cli("predict", run, texts, "backend=torch").out)


def test_a_backend_that_the_recipe_lacks_is_refused(cli, tmp_path):
    said = cli("new", "mine", "--from", "astro_npy", "--backend", "mxnet", "--standalone", "p", status=2).err
    assert "has no mxnet backend" in said and not (tmp_path / "p").exists()


@pytest.fixture
def copy(tmp_path):
    """The folder of a copy of crepe, in a project that also has a few texts."""
    project = copy_of_the_project(tmp_path / "project")
    make_in(project, "new", "NAME=mine", "FROM=crepe")
    rows = [(f"{word} number {index}", word) for index in range(20) for word in ("apple", "drill")]
    write_csv(project / "texts.csv", [("text", "label"), *rows])
    return project / "recipes/mine"


def train(copy, *settings, status=0):
    small = ["preset=smoke", "train.epochs=1", "model.ngrams=0", "device=cpu"]
    return make_in(copy.parents[1], "run", "RECIPE=mine", "DATA=texts.csv", *small, *settings, status=status)


def test_a_copy_has_one_backend_and_can_be_copied_again(copy):
    project = copy.parents[1]
    assert list(copy.glob("*_torch.py")) and not list(copy.glob("*mxnet*"))
    assert "has no mxnet backend" in train(copy, "backend=mxnet", status=2)
    edit(copy / "data.py", "from .config import", "from trainbook.recipes.mine.config import")
    make_in(project, "new", "NAME=second", "FROM=mine", "BACKEND=torch")
    assert "trainbook.recipes.second.config" in (copy.with_name("second") / "data.py").read_text(encoding="utf-8")


@pytest.mark.templates
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.kernel = spec.kernel", "self.kernel = = spec.kernel"),
        ("from .config import Network", "import a_missing_library"),
        ("self.out(self.dropout(", "self.out(features[:, :5]) + (self.dropout("),
        ("def build(spec: CharacterSpec, outputs: int)", "def build(spec, _, outputs=7)"),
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
    edit(copy / "train_torch.py", "run.criterion()", "nn.CrossEntropyLoss()")
    assert "loss was exactly 0" in train(copy, "backend=torch", status=2)


@pytest.mark.templates
@pytest.mark.parametrize(("recipe", "chosen"), [*((name, None) for name in recipe_names()), ("linreg", "mxnet")])
def test_a_standalone_project_works_without_the_other_dependencies(cli, tmp_path, recipe, chosen):
    """It holds the same files as a copy in place, and has no original to lean on."""
    require_runnable(recipe)
    options = ["--backend", require_backend(chosen)] if chosen else []
    cli("new", "tickets", "--from", recipe, *options, "--standalone", "project")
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

    shared_suite = ["tests/test_recipes.py", "-k", "csv_file or dated", f"--basetemp={tmp_path / 'suite'}"]
    # Planning the tests imports them all, and their fixtures. The last check reads the copy's cases.
    for check in (["ruff", "check", "."], ["pytest", "--setup-plan", "-q"], ["pytest", *shared_suite]):
        environment = os.environ | {"PYTHONPATH": ""}
        done = subprocess.run([python, "-m", *check], cwd=project, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    if recipe == "linreg" and not chosen:  # the quickest
        # The files are those that `make test` has tried. So run only the tests that a new name or one backend affects.
        chosen_tests = f"-x -k 'python or export or pitfalls or killed' --basetemp={tmp_path / 'temp'}"
        said = make_in(project, "test", **alone, PYTEST_ADDOPTS=chosen_tests, PYTEST_XDIST_AUTO_NUM_WORKERS="0")
        assert " passed" in said and " skipped" in said
        make_in(project, "smoke", **alone)
