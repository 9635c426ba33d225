"""A wheel built from this tree, installed into a new environment that borrows this one's dependencies."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from trainbook.catalog import recipe_names
from trainbook.common.paths import ROOT

from .helpers import read_json
from .test_templates import require_runnable

pytestmark = pytest.mark.skipif(os.name == "nt", reason="knows the layout of a POSIX environment")


def call(*command, cwd=ROOT, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder)
    venv.create(folder / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "--disable-pip-version-check"]
    call(*pip, "install", "--no-deps", "--no-index", *folder.glob("*.whl"))
    (packages,) = folder.glob("env/lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in packages.iterdir()} == {"trainbook"}
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env"


@pytest.mark.parametrize("recipe", recipe_names())
def test_it_runs_beside_the_users_own_modules_and_writes_nothing_into_itself(installed, tmp_path, recipe):
    require_runnable(recipe)
    for name in ("common.py", "data/__init__.py", "recipes/__init__.py", "conf/config.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('the user has this')")
    before = {path: path.stat().st_mtime_ns for path in installed.rglob("*")}
    call(installed / "bin/python", "-m", "trainbook", "run", recipe, "preset=smoke", cwd=tmp_path)
    assert read_json(*tmp_path.glob(f"runs/{recipe}/*/metrics.json"))["rows"]["test"]
    assert {path: path.stat().st_mtime_ns for path in installed.rglob("*")} == before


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
