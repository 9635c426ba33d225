"""A wheel built from this tree, installed into a new environment that borrows this one's dependencies."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from trainbook import __version__
from trainbook.catalog import recipe_names
from trainbook.common.paths import ROOT

from .helpers import read_json
from .test_templates import require_runnable

pytestmark = pytest.mark.skipif(os.name == "nt", reason="knows the layout of a POSIX environment")


def call(*command, cwd=ROOT, status=0):
    done = subprocess.run(command, cwd=cwd, env=os.environ | {"PYTHONPATH": ""}, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(project, environment):
    """By way of an sdist, as pip and PyPI would. Returns the names that are then in site-packages."""
    built = Path(tempfile.mkdtemp(dir=environment.parent))
    call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", built, cwd=project)
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    call(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", built, *built.glob("*.tar.gz"))
    call(*pip, "--python", environment / "bin/python", "install", "--no-deps", "--no-index", *built.glob("*.whl"))
    return {path.name.partition("-")[0] for path in environment.glob("lib/*/site-packages/*")} - {"borrowed.pth"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    environment = tmp_path_factory.mktemp("installed") / "env"
    venv.create(environment, symlinks=True)
    assert install(ROOT, environment) == {"trainbook"}
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return environment


@pytest.fixture
def own_modules(tmp_path):
    for name in ("common.py", "data/__init__.py", "recipes.py", "conf/config.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('the user has this')")


@pytest.mark.parametrize("recipe", recipe_names())
@pytest.mark.templates
def test_it_runs_beside_the_users_own_modules_and_writes_nothing_into_itself(installed, own_modules, tmp_path, recipe):
    require_runnable(recipe)
    before = {path: path.stat().st_mtime_ns for path in installed.rglob("*")}
    call(installed / "bin/python", "-m", "trainbook", "run", recipe, "preset=smoke", cwd=tmp_path)
    assert read_json(*tmp_path.glob(f"runs/{recipe}/*/metrics.json"))["rows"]["test"]
    assert {path: path.stat().st_mtime_ns for path in installed.rglob("*")} == before


def test_a_missing_extra_names_the_wheel_that_was_installed(installed, tmp_path):
    code = "from trainbook.common.extras import install_command; print(install_command('onnx'))"
    said = call(installed / "bin/python", "-c", code, cwd=tmp_path)
    assert re.search(rf" 'trainbook\[onnx\] @ file:///.*/trainbook-{__version__}-py3-none-any.whl'$", said)


def test_new_writes_the_same_project_as_from_the_checkout_and_nothing_else(installed, cli, tmp_path):
    new = ["new", "mine", "--from", "linreg"]
    assert "--standalone" in call(installed / "bin/trainbook", *new, cwd=tmp_path, status=2)
    call(installed / "bin/trainbook", *new, "--standalone", "a", cwd=tmp_path)
    cli(*new, "--standalone", "b")
    a, b = (
        {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}
        for root in (tmp_path / "a", tmp_path / "b")
    )
    assert a == b != {}


@pytest.mark.templates
def test_the_other_commands_and_the_python_interface(installed, own_modules, tmp_path):
    for command in (
        "list",
        "sample linreg sample",
        "check linreg --data sample/a.csv",
        "run linreg --data sample/a.csv --out sweep -m seed=0,1",
        "resume sweep/0",
        "predict sweep/0 sample/a.csv",
        "export sweep/0 --onnx model.onnx",
        "smoke --recipe linreg --backend torch",
    ):
        call(installed / "bin/trainbook", *command.split(), cwd=tmp_path)
    code = "import trainbook; print(trainbook.load('sweep/0').predict('sample/a.csv').shape, trainbook.__file__)"
    assert f"(10, 2) {installed}" in call(installed / "bin/python", "-c", code, cwd=tmp_path)


def test_a_standalone_project_installs_beside_trainbook(installed, own_modules, tmp_path):
    call(installed / "bin/trainbook", "new", "prices", "--from", "linreg", "--standalone", "project", cwd=tmp_path)
    assert install(tmp_path / "project", installed) == {"prices", "trainbook"}
    assert call(installed / "bin/prices", "list", cwd=tmp_path).split()[0] == "prices"
    code = "import prices, trainbook; print(prices.train('prices'), trainbook.train('linreg'))"
    assert re.search("<prices model .*<linreg model ", call(installed / "bin/python", "-c", code, cwd=tmp_path))
