"""The Makefile, in a copy whose `trainbook` and `pip` only record what they were given."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from trainbook.common.paths import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
AWKWARD = "my dàta/a=b, 'c' \"d\" $HOME $(shell touch ran) `touch ran` ${x #1; *\\"


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "trainbook").mkdir()
    shutil.copy(ROOT / "trainbook/usage.py", tmp_path / "trainbook")
    (tmp_path / "trainbook/__init__.py").touch()
    (tmp_path / "trainbook/__main__.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")

    def call(*arguments, own_python=True, **environment):
        command = ["make", *arguments, f"PYTHON={sys.executable}"] if own_python else ["make", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)

    return call


def test_paths_arrive_as_typed(make, tmp_path):
    arguments = json.loads(make("run", "RECIPE=r", f"DATA={AWKWARD}", f"OUT={AWKWARD}2", "TEST=-t").stdout)
    assert arguments[:2] == ["run", "r"]
    assert set(arguments[2:]) == {f"--data={AWKWARD}", f"--out={AWKWARD}2", "--test-data=-t"}
    assert json.loads(make("predict", f"RUN={AWKWARD}", "DATA=-x").stdout) == ["predict", AWKWARD, "./-x"]
    assert not (tmp_path / "ran").exists() and not (tmp_path / ".venv").exists()


def test_settings_are_passed_on(make):
    result = make("run", "RECIPE=r", "train.epochs=3", "DEVICE=cpu", "ARGS=data.label=CO(GT) data.text='a b' seed=1")
    expected = {"train.epochs=3", "device=cpu", "data.label=CO(GT)", "data.text=a b", "seed=1"}
    assert set(json.loads(result.stdout)[2:]) == expected


def test_smoke_and_new_take_options(make):
    assert set(json.loads(make("smoke", "DEVICE=cuda", "BACKEND=torch").stdout)) == {
        "smoke",
        "--device=cuda",
        "--backend=torch",
    }
    assert json.loads(make("new", "NAME=a", "FROM=b", NAME="c").stdout) == ["new", "a", "--from=b"]


def test_the_environment_is_not_read(make):
    assert json.loads(make("run", "RECIPE=r", DATA="a", OUT="b", ARGS="c", DEVICE="d").stdout) == ["run", "r"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "RECIPE=r", "EPOCHS=3"], "does not take EPOCHS="),
        (["run", "RECIPE=r", "DATA="], "DATA= is empty"),
        (["resume", "RUN=r", "OUT=o"], "does not take OUT="),
        (["list", "seed=1"], "does not take seed="),
        (["smoke", "train.epochs=1"], "does not take train.epochs="),
        (["new", "NAME=a"], "needs FROM="),
        (["run"], "needs RECIPE="),
    ],
)
def test_nothing_is_ignored(make, arguments, message):
    result = make(*arguments)
    assert result.returncode == 2 and message in result.stderr and not result.stdout


def test_help_gives_each_commands_variables(make):
    lines = make("help").stdout.splitlines()
    assert "make run RECIPE=RECIPE [DATA=PATH] [TEST=PATH] [OUT=DIR] [INIT=RUN]" in lines
    assert "make export RUN=RUN ONNX=FILE.onnx" in lines


def test_an_only_recipe_need_not_be_named(make, tmp_path):
    for name, status in (("one", 0), ("two", 2)):
        (tmp_path / "recipes" / name).mkdir(parents=True)
        (tmp_path / "recipes" / name / "__init__.py").touch()
        result = make("run")
        assert result.returncode == status and (status or json.loads(result.stdout) == ["run", "one"])


def test_the_environment_imports_the_clone_from_another_folder(make, tmp_path):
    venv.create(tmp_path / ".venv", symlinks=True)
    (tmp_path / ".venv/bin/pip").touch()
    (tmp_path / "pip.py").touch()
    for _ in range(2):  # the second time, the environment is up to date and has lost the link
        for link in tmp_path.glob(".venv/lib/*/site-packages/*.pth"):
            link.unlink()
        make("list", own_python=False, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        command = [tmp_path / ".venv/bin/python", "-c", "import trainbook; print(trainbook.__file__)"]
        found = subprocess.run(command, cwd="/", env={}, capture_output=True, text=True)
        assert found.stdout.strip() == str(tmp_path / "trainbook/__init__.py"), found.stderr


def test_an_interrupted_install_starts_again(make, tmp_path):
    # `python -m` looks in the current folder first, so these stand in for the real venv and pip.
    (tmp_path / "venv.py").write_text(
        "import os\nos.makedirs('.venv/bin')\nopen('.venv/bin/pip', 'w')\n"
        f"os.symlink({os.path.realpath(sys.executable)!r}, '.venv/bin/python')"
    )
    (tmp_path / "pip.py").write_text("import os\nopen('.venv/half', 'w')\nos.kill(os.getppid(), 9)")
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    assert make("list", own_python=False, PATH=path).returncode and (tmp_path / ".venv/half").exists()

    (tmp_path / "pip.py").write_text("open('installs', 'a').write('x')")
    for _ in range(2):
        assert json.loads(make("list", own_python=False, PATH=path).stdout) == ["list"]
    assert (tmp_path / "installs").read_text() == "xx" and not (tmp_path / ".venv/half").exists()

    (tmp_path / "constraints.txt").write_text("numpy==2")
    make("install", own_python=False, PATH=path)
    assert (tmp_path / "installs").read_text() == "xxxx"


def test_an_extra_is_installed_once_and_only_when_it_is_needed(make, tmp_path):
    venv.create(tmp_path / ".venv", symlinks=True)
    (tmp_path / ".venv/bin/pip").touch()
    (tmp_path / "pip.py").write_text("import os, sys\nprint('pip', *sys.argv[5:])\nsys.exit(os.path.exists('offline'))")
    for name, needs in (("plain", '"torch"'), ("photos", '\n"torch",\n"timm",\n'), ("texts", '"transformers"')):
        (tmp_path / "recipes" / name).mkdir(parents=True)
        (tmp_path / "recipes" / name / "__init__.py").write_text(f"RECIPE = Recipe(needs=[{needs}])")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text('{"recipe": "texts"}')

    def installed(*arguments):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        said = make(*arguments, own_python=False, PATH=path).stderr
        return re.findall(r"(?m)^pip (timm|transformers|mlflow|astropy)", said)

    assert installed("run", "RECIPE=plain") == ["astropy"]
    (tmp_path / "offline").touch()
    assert installed("check", "RECIPE=photos") == ["timm"]
    (tmp_path / "offline").unlink()
    assert installed("run", "RECIPE=photos") == ["timm"]  # again, and without the rest
    assert installed("run", "RECIPE=photos") == installed("resume", "RUN=nowhere") == []
    assert installed("export", "RUN=run", "ONNX=a.onnx") == ["transformers"]
    assert installed("run", "RECIPE=plain", "ARGS=seed=1 tracker=mlflow") == ["mlflow"]
    for goal in ("smoke", "test"):
        for stamp in tmp_path.glob(".venv/.installed-*"):
            stamp.unlink()
        assert installed(goal) == ["timm", "transformers"]
