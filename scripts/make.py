"""What the Makefile runs: `make.py GOAL NAME=value ...` becomes a trainbook command in the right environment.

It runs before anything is installed, so it uses the standard library alone.
"""

import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

VENV = Path(".venv")
HELP = """\
make run RECIPE=crepe [DATA=path] [TEST=path] [OUT=folder]   train; without DATA, on the recipe's sample
make predict RUN=folder DATA=path [OUT=file.csv]             predict with a finished run
make resume RUN=folder                                       continue an interrupted run
make check RECIPE=crepe [DATA=path] [TEST=path]              read and split the data, without training
make export RUN=folder ONNX=file.onnx                        write the network as ONNX
make new NAME=tickets FROM=crepe [STANDALONE=folder]         copy a recipe, here or into a project of its own
make smoke [DEVICE=cuda] [RECIPE=] [BACKEND=] [JUNIT=file]   train and predict briefly with every recipe
make bench DATA=folder [RECIPE=] [SEEDS=3] [OUT=folder]      measure, and write docs/results.md
make list                                                    name the recipes
make install | test | test-templates | lint

Settings:  ARGS='train.epochs=3 seed=1', or plain train.epochs=3; DEVICE=auto|cpu|cuda; BACKEND=auto|mxnet|torch
PYTHON=path/to/python uses that environment instead of .venv, and installs nothing."""

# For each goal: the variables that it requires, in order, and those that become options.
GOALS: dict[str, tuple[list[str], dict[str, str]]] = {
    "run": (["RECIPE"], {"DATA": "--data", "TEST": "--test-data", "OUT": "--out"}),
    "check": (["RECIPE"], {"DATA": "--data", "TEST": "--test-data"}),
    "predict": (["RUN", "DATA"], {"OUT": "--out"}),
    "resume": (["RUN"], {}),
    "export": (["RUN"], {"ONNX": "--onnx"}),
    "new": (["NAME"], {"FROM": "--from", "STANDALONE": "--standalone"}),
    "smoke": ([], {"DEVICE": "--device", "RECIPE": "--recipe", "BACKEND": "--backend", "JUNIT": "--junit"}),
    "bench": ([], {"DATA": "--data", "RECIPE": "--recipe", "SEEDS": "--seeds", "OUT": "--out"}),
}
REQUIRED_OPTIONS = {"export": "ONNX", "new": "FROM", "bench": "DATA"}
TAKE_SETTINGS = ("run", "check", "predict", "resume")
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
PLAIN_GOALS = {
    "install": [],
    "list": [["trainbook", "list"]],
    "test": [PYTEST],
    "test-templates": [[*PYTEST, "-m", "templates"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
}


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def command_arguments(goal: str, given: dict[str, str]) -> list[str]:
    required, options = GOALS[goal]
    arguments = []
    if goal in REQUIRED_OPTIONS and REQUIRED_OPTIONS[goal] not in given:
        refuse(f"make {goal} needs {REQUIRED_OPTIONS[goal]}=. See make help.")
    for name in required:
        value = given.pop(name, "") or refuse(f"make {goal} needs {name}=. See make help.")
        arguments.append(f"./{value}" if value.startswith("-") else value)
    for name, value in given.items():
        if name not in options and goal not in TAKE_SETTINGS:
            refuse(f"make {goal} does not take {name}=. See make help.")
        elif name == "ARGS":
            try:
                arguments += shlex.split(value)
            except ValueError as error:
                refuse(f"ARGS cannot be split into words: {error}.")
        elif name in options:
            # An unset shell variable must not turn a run on the user's data into a run on the sample.
            arguments.append(f"{options[name]}={value or refuse(f'{name}= is empty.')}")
        elif name in ("DEVICE", "BACKEND"):
            arguments.append(f"{name.lower()}={value}")
        elif name.isupper():
            refuse(f"make {goal} does not take {name}=. See make help.")
        else:
            arguments.append(f"{name}={value}")
    return arguments


def install() -> str:
    """Bring .venv up to date, and return its interpreter."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this is the check that tells users of an older Python)
        refuse("trainbook needs Python 3.11 or later. Put one first on PATH as python3.")
    import tomllib

    python, stamp, unfinished = VENV / "bin/python", VENV / ".installed", VENV / ".unfinished"
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    packages = project["dependencies"] + project["optional-dependencies"]["dev"]
    wanted = hashlib.sha256(repr(packages).encode() + Path("constraints.txt").read_bytes()).hexdigest()
    with Path("pyproject.toml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second make waits for the first one's install
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return str(python)
        print("Installing into .venv: a few minutes and about 6 GB, once.", file=sys.stderr)
        # A killed pip can leave half a package that it later takes for a whole one, so start again.
        if unfinished.exists() or not python.exists():
            VENV.mkdir(exist_ok=True)
            unfinished.touch()
            subprocess.run(["rm", "-rf", *VENV.glob("[!.]*")], check=True)
        stamp.unlink(missing_ok=True)
        unfinished.touch()
        pip = [str(python), "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
        steps = [[*pip, *packages]]
        # GluonCV brings opencv-python, whose cv2 needs libGL. The headless one must be the last to write those files.
        if any(package.startswith("gluoncv") for package in packages):
            steps.append([*pip, "--force-reinstall", "--no-deps", "opencv-python-headless"])
        if not (VENV / "bin/pip").exists():
            steps.insert(0, [sys.executable, "-m", "venv", str(VENV)])
        for step in steps:
            if subprocess.run(step, stdout=sys.stderr).returncode:
                refuse("The install failed, for the reason above. The next make tries again.")
        unfinished.unlink()
        stamp.write_text(wanted)
    return str(python)


def main(goal: str, *assignments: str) -> None:
    if goal == "help":
        print(HELP)
        return
    given = dict(assignment.split("=", 1) for assignment in assignments)
    own_python = given.pop("PYTHON", None)
    if goal in GOALS:
        program = ["tests.benchmarks"] if goal == "bench" else ["trainbook", goal]
        commands = [[*program, *command_arguments(goal, given)]]
    elif given:
        refuse(f"make {goal} does not take {next(iter(given))}=. See make help.")
    else:
        commands = PLAIN_GOALS[goal]
    python = sys.executable if own_python else install()
    if commands and commands[0][0] == "trainbook":
        # So that the commands which trainbook suggests are make commands too.
        os.environ["TRAINBOOK_MAKE"] = shlex.join([goal, *assignments])
        os.execv(python, [python, "-m", *commands[0]])
    for command in commands:
        if status := subprocess.run([python, "-m", *command]).returncode:
            sys.exit(status)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
