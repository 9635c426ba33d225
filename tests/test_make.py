"""The Makefile, in a copy whose `trainbook` and `pip` only record what they were given."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from trainbook.common.extras import why_no_mxnet
from trainbook.common.paths import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("make"), reason="needs make and a POSIX shell")
AWKWARD = "my dàta/a=b, 'c' \"d\" $HOME $(shell touch ran) `touch ran` ${x #1; *\\"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# `python -m` looks in the current folder first, so a pip.py and a uv.py there stand in for the real ones.
PIP = """
import glob, os, sys
print("pip", *sys.argv[1:], file=open("calls", "a"))
print("WARNING: noise", file=sys.stderr)
if "uninstall" in sys.argv:
    os.rmdir(*glob.glob(".venv/lib/*/site-packages/torch-*"))
sys.exit("no network" if os.path.exists("offline") else 0)
"""
UV = """
import glob, os, sys
print("uv", *sys.argv[1:], file=open("calls", "a"))
if not os.path.exists("reachable"):
    sys.exit("error: noise")
os.mkdir(glob.glob(".venv/lib/*/site-packages")[0] + "/torch-2.0+cpu.dist-info")
"""
without_a_card = pytest.mark.skipif(
    sys.platform != "linux" or bool(shutil.which("nvidia-smi")), reason="needs Linux without a card"
)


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
    assert "make export RUN=RUN [OUT=DIR] [ONNX=FILE.onnx] [INT8=1] [DATA=PATH]" in lines


def test_an_only_recipe_need_not_be_named(make, tmp_path):
    for name, status in (("one", 0), ("two", 2)):
        (tmp_path / "recipes" / name).mkdir(parents=True)
        (tmp_path / "recipes" / name / "__init__.py").touch()
        result = make("run")
        assert result.returncode == status and (status or json.loads(result.stdout) == ["run", "one"])


@pytest.fixture
def installing(make, tmp_path):
    """Runs make with its own .venv. Returns the calls of pip and uv, and keeps what make said in `said`."""
    venv.create(tmp_path / ".venv", symlinks=True)
    (tmp_path / ".venv/bin/pip").touch()
    (tmp_path / "pip.py").write_text(PIP)
    (tmp_path / "uv.py").write_text(UV)

    def call(*arguments, status=0, path=PATH):
        (tmp_path / "calls").write_text("")
        result = make(*arguments, own_python=False, PATH=path)
        call.said = result.stderr
        assert status is None or result.returncode == status, result.stderr
        return (tmp_path / "calls").read_text()

    return call


def test_the_environment_imports_the_clone_from_another_folder(installing, tmp_path):
    for _ in range(2):  # the second time, the environment is up to date and has lost the link
        for link in tmp_path.glob(".venv/lib/*/site-packages/*.pth"):
            link.unlink()
        installing("list")
        command = [tmp_path / ".venv/bin/python", "-c", "import trainbook; print(trainbook.__file__)"]
        found = subprocess.run(command, cwd="/", env={}, capture_output=True, text=True)
        assert found.stdout.strip() == str(tmp_path / "trainbook/__init__.py"), found.stderr


def test_an_interrupted_install_starts_again(installing, tmp_path):
    (tmp_path / "venv.py").write_text(
        "import os\nos.makedirs('.venv/bin')\nopen('.venv/bin/pip', 'w')\n"
        f"os.symlink({os.path.realpath(sys.executable)!r}, '.venv/bin/python')"
    )
    (tmp_path / "pip.py").write_text("import os\nopen('.venv/half', 'w')\nos.kill(os.getppid(), 9)")
    installing("list", status=2)
    assert (tmp_path / ".venv/half").exists()

    (tmp_path / "pip.py").write_text(PIP)
    assert "torch>=" in installing("list") and not (tmp_path / ".venv/half").exists()
    assert not installing("list")
    (tmp_path / "constraints.txt").write_text("numpy==2")
    assert "torch>=" in installing("install")


def test_an_extra_is_installed_once_and_only_when_it_is_needed(installing, tmp_path):
    for name, needs in (("plain", '"mxnet"'), ("photos", '\n"torch",\n"timm",\n'), ("texts", '"transformers"')):
        (tmp_path / "recipes" / name).mkdir(parents=True)
        (tmp_path / "recipes" / name / "__init__.py").write_text(f"RECIPE = Recipe(needs=[{needs}])")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text('{"recipe": "texts"}')

    def installed(*arguments):
        calls = installing(*arguments, status=None)
        return [name for name in ("astropy", "mxnet", "onnx", "timm", "transformers", "mlflow") if f" {name}" in calls]

    assert installed("run", "RECIPE=plain") == ["astropy", "mxnet", "onnx"]
    (tmp_path / "offline").touch()
    assert installed("check", "RECIPE=photos") == ["timm"] and "no network" in installing.said
    (tmp_path / "offline").unlink()
    assert installed("run", "RECIPE=photos") == ["timm"]  # again, and without the rest
    assert installed("run", "RECIPE=photos") == installed("resume", "RUN=nowhere") == []
    assert installed("export", "RUN=run", "ONNX=a.onnx") == ["transformers"]
    assert installed("run", "RECIPE=plain", "ARGS=seed=1 tracker=mlflow") == ["mlflow"]
    for goal in ("smoke", "test"):
        for stamp in tmp_path.glob(".venv/.installed-*"):
            stamp.unlink()
        assert installed(goal) == ["timm", "transformers"]


@without_a_card
def test_where_the_cpu_build_cannot_be_reached_the_install_goes_on_quietly(installing):
    calls = installing("install")
    assert calls.index("--torch-backend=cpu") < calls.index("torch>=")
    assert "cannot be reached" in installing.said and "noise" not in installing.said


@without_a_card
@pytest.mark.parametrize("has_card", [False, True])
def test_the_cpu_build_gives_way_to_a_card_or_a_request(installing, tmp_path, has_card):
    (tmp_path / "reachable").touch()
    assert " torch torchvision\n" in installing("install") and "cannot be reached" not in installing.said
    (tmp_path / "nvidia-smi").touch(0o755)
    calls = installing("list", path=f"{tmp_path}:{PATH}") if has_card else installing("install", "DEVICE=cuda")
    assert calls.index("uninstall") < calls.index("torch>=") and "--torch-backend" not in calls

    (next(tmp_path.glob(".venv/lib/*/site-packages")) / "torch-2.0.dist-info").mkdir()
    (tmp_path / "constraints.txt").write_text("torch==2.1")
    assert "--torch-backend" not in installing("install")


def script():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/environment.py")))


def test_progress_is_read_from_pip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = "Collecting a>=1\n  Downloading https://host/b/nvidia_cublas-13.1-py3-none-any.whl (423.1 MB)\n"
    assert script().progress(output, set()) == "fetching nvidia_cublas (423.1 MB)"
    (tmp_path / ".venv/lib/python/site-packages/a-1.dist-info").mkdir(parents=True)
    assert script().progress(f"{output}Installing collected packages: a, b, c\n", set()) == "installed 1 of 3 packages"


@pytest.mark.parametrize(
    ("system", "machine", "release", "python", "refusal"),
    [
        ("Linux", "x86_64", "2.28", (3, 11), ""),
        ("Linux", "x86_64", "2.36", (3, 12), ""),
        ("Linux", "x86_64", "2.36", (3, 13), ""),
        ("Linux", "aarch64", "2.36", (3, 11), ""),
        ("Darwin", "arm64", "15.1", (3, 11), ""),
        ("Linux", "x86_64", "2.36", (3, 30), "no wheel for Python"),
        ("Linux", "x86_64", "2.17", (3, 11), "glibc 2.28"),
        ("Linux", "x86_64", "", (3, 11), "Alpine"),
        ("Linux", "armv7l", "2.36", (3, 11), "64-bit"),
        ("Darwin", "x86_64", "15.1", (3, 11), "Intel Mac"),
        ("Darwin", "arm64", "13.6", (3, 11), "macOS 14"),
        ("Windows", "AMD64", "", (3, 11), "pip install"),
    ],
)
def test_each_platform_is_told_what_it_lacks(monkeypatch, system, machine, release, python, refusal):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    facts = {"sys_platform": system.lower(), "platform_machine": machine, "python_version": "{}.{}".format(*python)}
    gets_mxnet = {Requirement(line).marker.evaluate(facts) for line in extras["mxnet"]}
    why_no_torch = script().why_no_torch
    with monkeypatch.context() as pretend:
        pretend.setattr("platform.system", lambda: system)
        pretend.setattr("platform.machine", lambda: machine)
        pretend.setattr("platform.libc_ver", lambda: ("glibc" if release else "", release))
        pretend.setattr("platform.mac_ver", lambda: (release,))
        pretend.setattr("sys.platform", system.lower())
        pretend.setattr("sys.version_info", python)
        without_torch, without_mxnet = why_no_torch(), why_no_mxnet()
    assert refusal in without_torch and bool(refusal) == bool(without_torch)
    assert gets_mxnet == {not without_mxnet}
