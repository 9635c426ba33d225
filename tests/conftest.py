import gc
import inspect
import itertools
import os
import re
import sys
from typing import NamedTuple

import pytest

from trainbook.catalog import find_recipe, recipe_names
from trainbook.cli import main
from trainbook.common.config.settings import Backend, Device
from trainbook.common.paths import program_environment
from trainbook.common.training.backends import use_the_whole_machine, why_unusable

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers have the cores between them
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ.update(program_environment())
use_the_whole_machine()

# How a test's own source shows that it needs a backend.
SIGNS_OF_BACKEND = {
    "mxnet": r'backend=mxnet|_mxnet"|require_backend.*"mxnet"',
    "torch": r'backend=torch|_torch"|require_backend.*"torch"|"mxnet", "torch"|import torch|\bexported\(|"export"',
}


def pytest_runtest_setup(item):
    """A copy of a recipe has one backend, so skip those of its tests that need the other."""
    recipe = item.path.parent.name
    if recipe not in recipe_names():
        return
    source = inspect.getsource(item.function)
    needed = {name for name, signs in SIGNS_OF_BACKEND.items() if re.search(signs, source)}
    if "mx" in item.fixturenames:
        needed.add("mxnet")
    if "backend" in item.fixturenames:
        needed.add(item.callspec.params["backend"])
    for name in needed - set(find_recipe(recipe).predicts_with):
        pytest.skip(f"{recipe} has no {name} backend")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    for name in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "TRAINBOOK_MAKE", "PYTEST_ADDOPTS", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def quick_collections():
    """Gluon's DataLoader collects garbage every epoch. Frozen, the imported libraries are not searched each time."""
    gc.collect()
    gc.freeze()


def require_backend(name):
    if reason := why_unusable(Backend(name), Device.cpu):
        pytest.skip(reason)
    return name


@pytest.fixture(scope="session", params=["mxnet", "torch"])
def backend(request):
    return require_backend(request.param)


@pytest.fixture(scope="session")
def mx():
    require_backend("mxnet")
    from trainbook.common.training.mxnet_backend import mx

    return mx


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs the command line in this process, standing in the test's own folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # a Dataset of the user's adds its folder

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["__main__.py", *map(str, arguments)])
        capfd.readouterr()
        outcome = Outcome(main(), *capfd.readouterr())
        assert outcome.status == status, outcome.out + outcome.err
        return outcome

    return call


@pytest.fixture
def trainer(cli, tmp_path):
    """Makes a function that trains a recipe and returns the run's folder. What it printed is in its `out`."""
    numbers = itertools.count()

    def make(recipe, settings):
        def call(data, *overrides):
            out = tmp_path / f"run{next(numbers)}"
            outcome = cli("run", recipe, *["--data", data] * bool(data), "--out", out, *settings, *overrides)
            call.out = outcome.out
            assert not outcome.err
            return out

        return call

    return make
