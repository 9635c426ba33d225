import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from trainbook.catalog import recipe_names
from trainbook.common.config.settings import Device
from trainbook.common.paths import ROOT
from trainbook.common.training.backends import backends_of, why_unusable

from .helpers import copy_of_the_project, make_in, read_json

each_recipe = pytest.mark.parametrize("recipe", recipe_names())


def requirements(project):
    lines = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    return {re.match(r"[\w-]+", line)[0] for line in lines}


def environment_without(packages, folder):
    """This environment's packages, as links, less the named ones."""
    hidden = {module for module, owners in packages_distributions().items() if packages & set(owners)}
    assert hidden
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name.partition("-")[0] not in hidden:
            (site / entry.name).symlink_to(entry)
    return folder / "bin/python"


def require_runnable(recipe):
    if all(reasons := [why_unusable(backend, Device.cpu) for backend in backends_of(recipe)]):
        pytest.skip(reasons[0])


@pytest.mark.parametrize(
    "name", ["crepe", "CREPE", "common", "helpers", "preset", "seed", "my-recipe", "2nd", "class", "../x", "é", ""]
)
def test_a_name_that_is_taken_or_no_identifier_is_refused(cli, monkeypatch, name):
    monkeypatch.setattr("pathlib.Path.mkdir", lambda *_, **__: pytest.fail("it was copied"))
    assert re.search("is taken|cannot name|a setting", cli("new", name, "--from", "linreg", status=2).err)


def test_an_edit_to_the_copy_leaves_the_original_alone(tmp_path):
    project = copy_of_the_project(tmp_path / "project")
    before = set(project.rglob("*"))
    make_in(project, "new", "NAME=prices", "FROM=linreg")
    (table,) = (path for path in set(project.rglob("*.csv")) - before)
    table.write_text("".join(f"{x},{7 * x}\n" for x in range(10)))
    assert "7" in make_in(project, "run", "RECIPE=prices").partition("refit.")[2].splitlines()[1]
    assert (project / "data/a.csv").read_bytes() == (ROOT / "data/a.csv").read_bytes()
    assert "make run RECIPE=prices" in (project / "recipes/prices/README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("recipe", "has", "lacks"),
    [
        ("astro_npy", {"torch", "astropy", "onnxscript"}, {"mxnet", "gluoncv", "pandas"}),
        ("gluon_module", {"mxnet", "gluoncv"}, {"torch", "onnx", "astropy"}),
        ("crepe", {"mxnet", "torch", "openpyxl"}, {"gluoncv", "torchvision", "opencv-python-headless"}),
    ],
)
def test_a_standalone_project_has_one_recipe_and_its_dependencies_alone(cli, tmp_path, recipe, has, lacks):
    cli("new", "mine", "--from", recipe, "--standalone", "p")
    project = tmp_path / "p"
    assert has <= requirements(project) and not lacks & requirements(project)
    assert [path.parent.name for path in project.glob("recipes/*/recipe.py")] == ["mine"]
    assert all((project / path.relative_to(ROOT)).exists() for path in (ROOT / "common").rglob("*.py"))
    for page in project.rglob("*.md"):
        links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
        assert all((page.parent / link).exists() for link in links), page
    assert "already holds" in cli("new", "mine", "--from", recipe, "--standalone", "p", status=2).err


@pytest.mark.templates
@each_recipe
def test_a_copy_trains_and_passes_its_tests(tmp_path, recipe):
    require_runnable(recipe)
    project = copy_of_the_project(tmp_path / "project")
    make_in(project, "new", "NAME=tickets", f"FROM={recipe}")
    (project / "recipes" / recipe).rename(tmp_path / "original")  # so that nothing can lean on it
    make_in(project, "run", "RECIPE=tickets", "preset=smoke", "OUT=run")
    assert read_json(project / "run/metrics.json")["recipe"] == "tickets"
    tests = [sys.executable, "-m", "pytest", "-qx", "tests/tickets", f"--basetemp={tmp_path / 'temp'}"]
    done = subprocess.run(tests, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.templates
@each_recipe
def test_a_standalone_project_trains_and_passes_its_tests_without_the_other_dependencies(cli, tmp_path, recipe):
    require_runnable(recipe)
    cli("new", "tickets", "--from", recipe, "--standalone", "project")
    project = tmp_path / "project"
    python = environment_without(requirements(ROOT) - requirements(project) - {"setuptools"}, tmp_path / "env")
    make_in(project, "run", "RECIPE=tickets", "preset=smoke", python=python)
    options = {"PYTEST_ADDOPTS": f"-x --basetemp={tmp_path / 'temp'}", "PYTEST_XDIST_AUTO_NUM_WORKERS": "0"}
    assert " passed" in make_in(project, "test", python=python, **options)
