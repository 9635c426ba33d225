"""What the Makefile runs: `make.py GOAL NAME=value ...` becomes a trainbook command in the right environment.

It runs before anything is installed, so it uses the standard library alone.
"""

import fcntl
import hashlib
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

VENV = Path(".venv")
PYTHON, UNFINISHED = VENV / "bin/python", VENV / ".unfinished"
PACKAGE = "trainbook"
# The package's own commands and their variables. Importing it would need Python 3.11, which is checked later.
COMMANDS = runpy.run_path(f"{PACKAGE}/usage.py")["COMMANDS"]
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
PROJECT_GOALS = {
    "install": [],
    "test": [PYTEST],
    "test-templates": [[*PYTEST, "-m", "templates"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
}
BENCH_VARIABLES = {"DATA": "--data", "RECIPE": "--recipe", "SEEDS": "--seeds", "OUT": "--out", "DEVICE": "--device"}
HELP_END = f"""\
make bench DATA=DIR [RECIPE=RECIPE] [SEEDS=3] [OUT=DIR] [DEVICE=cuda]
    measure, and write docs/results.md
make {" | ".join(PROJECT_GOALS)}

Settings:  ARGS='train.epochs=3 seed=1', or plain train.epochs=3; DEVICE=auto|cpu|cuda|mps; BACKEND=auto|mxnet|torch
PYTHON=path/to/python uses that environment instead of .venv, and installs nothing."""


def print_help() -> None:
    for goal, command in COMMANDS.items():
        variables = [
            f"{each.variable}={each.value}" if each.is_required or not each.flag else f"[{each.variable}={each.value}]"
            for each in command.arguments
            if each.variable
        ]
        print(" ".join(["make", goal, *variables]) + f"\n    {command.summary}")
    print(HELP_END)


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def command_arguments(goal: str, given: dict[str, str]) -> list[str]:
    if goal == "bench":
        positional, options, required, takes_settings = [], BENCH_VARIABLES, ["DATA"], False
    else:
        known = [each for each in COMMANDS[goal].arguments if each.variable]
        positional = [each.variable for each in known if not each.flag]
        options = {each.variable: each.flag for each in known if each.flag}
        required, takes_settings = [each.variable for each in known if each.is_required], COMMANDS[goal].setting
    recipes = [path.parent.name for path in Path("recipes").glob("*/__init__.py")]
    if "RECIPE" in positional and len(recipes) == 1:
        given.setdefault("RECIPE", recipes[0])
    for name in (name for name in [*required, *positional] if not given.get(name)):
        refuse(f"make {goal} needs {name}=. See make help.")
    arguments = [f"./{value}" if value.startswith("-") else value for value in map(given.pop, positional)]
    for name, value in given.items():
        if name not in options and not takes_settings:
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


def words_that_name_extras(goal: str, given: dict[str, str]) -> set[str]:
    """What this command's recipes list under `needs`, and its tracker. Those that are extras get installed."""
    if goal in ("install", "list", "new", "sample"):
        return set()
    recipe, settings = given.get("RECIPE", "*"), " ".join(f"{name}={value}" for name, value in given.items())
    if "RUN" in given:
        try:
            run = Path(given["RUN"]).expanduser()
            recipe = json.loads((run / "run.json").read_bytes())["recipe"]
            settings = (run / "config.yaml").read_text(encoding="utf-8") if goal == "resume" else ""
        except (OSError, ValueError, LookupError, TypeError):  # trainbook itself says what is wrong with the folder
            return set()
    words = set(re.findall(r"\btracker[=:] ?(\w+)", settings))
    for path in Path("recipes").glob("*/__init__.py"):
        if recipe in ("*", path.parent.name):
            needs = re.search(r"\bneeds=[\[(]([^\])]*)", path.read_text(encoding="utf-8", errors="replace"))
            words.update(re.findall(r"[\w-]+", needs[1]) if needs else [])
    return words


def install(extras: set[str]) -> str:
    """Bring .venv up to date, with those of `extras` that pyproject.toml has, and return its interpreter."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this is the check that tells users of an older Python)
        refuse("trainbook needs Python 3.11 or later. Put one first on PATH as python3.")
    import tomllib

    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = project["optional-dependencies"]
    with Path("pyproject.toml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second make waits for the first one's install
        # A killed pip can leave half a package that it later takes for a whole one, so start again.
        if UNFINISHED.exists() or not PYTHON.exists():
            VENV.mkdir(exist_ok=True)
            UNFINISHED.touch()
            subprocess.run(["rm", "-rf", *VENV.glob("[!.]*"), *VENV.glob(".installed*")], check=True)
        install_once(project["dependencies"] + optional["dev"], ".installed", "a few minutes and about 6 GB")
        for extra in sorted(extras & optional.keys()):
            install_once(optional[extra], f".installed-{extra}", f"the extra {extra}")
        link_the_clone()  # an environment from an earlier release, or one that was moved, may lack the link
    return str(PYTHON)


def install_once(packages: list[str], stamp_name: str, description: str) -> None:
    stamp = VENV / stamp_name
    wanted = hashlib.sha256(repr(packages).encode() + Path("constraints.txt").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into .venv: {description}, once.", file=sys.stderr)
    stamp.unlink(missing_ok=True)
    UNFINISHED.touch()
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
    steps = [[*pip, *packages]]
    # GluonCV brings opencv-python, whose cv2 needs libGL. The headless one must be the last to write those files.
    if any(package.startswith("gluoncv") for package in packages):
        steps.append([*pip, "--force-reinstall", "--no-deps", "opencv-python-headless"])
    if not (VENV / "bin/pip").exists():
        steps.insert(0, [sys.executable, "-m", "venv", str(VENV)])
    for step in steps:
        if status := subprocess.run(step, stdout=sys.stderr).returncode:
            if status > 0 and (VENV / ".installed").exists():  # an extra that cannot be had must not cost the rest
                UNFINISHED.unlink()
            refuse("The install failed, for the reason above. The next make tries again.")
    UNFINISHED.unlink()
    stamp.write_text(wanted)


def link_the_clone() -> None:
    """So that .venv's Python, and a notebook on it, import the clone from any folder."""
    for site in VENV.glob("lib/*/site-packages"):
        link, clone = site / f"{PACKAGE}.pth", os.path.relpath(Path.cwd(), site.resolve())
        if not link.exists() or link.read_text() != clone:
            link.write_text(clone)


def link_for_type_checkers() -> None:
    """mypy and editors do not run the package's __init__.py, so show them its folders as they are when installed."""
    links = Path(".links", PACKAGE)
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir(parents=True)
    for path in [*Path(PACKAGE).glob("[!.]*"), Path("common"), Path("data"), Path("recipes")]:
        if path.name != "__pycache__":
            (links / path.name).symlink_to(Path("../..", path))


def main(goal: str, *assignments: str) -> None:
    if goal == "help":
        print_help()
        return
    given = dict(assignment.split("=", 1) for assignment in assignments)
    own_python = given.pop("PYTHON", None)
    extras = words_that_name_extras(goal, given)
    if goal in (*COMMANDS, "bench"):
        program = ["tests.benchmarks"] if goal == "bench" else [PACKAGE, goal]
        commands = [[*program, *command_arguments(goal, given)]]
    elif goal not in PROJECT_GOALS:
        refuse(f"There is no goal {goal!r}. See make help.")
    elif given:
        refuse(f"make {goal} does not take {next(iter(given))}=. See make help.")
    else:
        commands = PROJECT_GOALS[goal]
    python = sys.executable if own_python else install(extras)
    if commands and commands[0][0] == PACKAGE:
        # So that the commands which trainbook suggests are make commands too.
        os.environ["TRAINBOOK_MAKE"] = shlex.join([goal, *assignments])
        os.execv(python, [python, "-m", *commands[0]])
    if goal in ("install", "lint"):
        link_for_type_checkers()
    for command in commands:
        if status := subprocess.run([python, "-m", *command]).returncode:
            sys.exit(status)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
