"""What the Makefile runs: `make.py GOAL NAME=value ...` becomes a trainbook command in the right environment.

It runs before anything is installed, so it uses the standard library alone.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from environment import PACKAGE, install, refuse

# The package's own commands and their variables. Importing it would need the dependencies.
USAGE = runpy.run_path(f"{PACKAGE}/usage.py")
COMMANDS = USAGE["COMMANDS"]
ABSENT = USAGE["ABSENT_COMMANDS"]
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
PROJECT_GOALS = {
    "install": [],
    "test": [PYTEST],
    "test-templates": [[*PYTEST, "-m", "templates"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
}
BENCH_VARIABLES = {"DATA": "--data", "RECIPE": "--recipe", "SEEDS": "--seeds", "OUT": "--out", "DEVICE": "--device"}
BENCH_HELP = """\
make bench DATA=DIR [RECIPE=RECIPE] [SEEDS=3] [OUT=DIR] [DEVICE=cuda]
    measure, and write docs/results.md"""
HELP_END = f"""\
make {" | ".join(goal for goal in PROJECT_GOALS if goal not in ABSENT)}
    `make install DEVICE=cuda` takes PyTorch's CUDA build even where there is no card

Settings:  ARGS='train.epochs=3 seed=1', or plain train.epochs=3; DEVICE=auto|cpu|cuda|mps; BACKEND=auto|mxnet|torch
PYTHON=path/to/python uses that environment instead of .venv, and installs nothing."""


def print_help() -> None:
    for goal, command in COMMANDS.items():
        variables = [
            ("{}={}" if each.is_required or not each.flag else "[{}={}]").format(each.variable, each.value or 1)
            for each in command.arguments
            if each.variable
        ]
        print(" ".join(["make", goal, *variables]) + f"\n    {command.summary}")
    if "bench" not in ABSENT:
        print(BENCH_HELP)
    print(HELP_END)


def split(name: str, value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError as error:
        refuse(f"{name} cannot be split into words: {error}.")


def command_arguments(goal: str, given: dict[str, str]) -> list[str]:
    """Turn make's variables into the command's arguments, and refuse any that it does not take."""
    if goal == "bench":
        positional = []
        options = BENCH_VARIABLES
        switches = []
        required = ["DATA"]
        takes_settings = False
    else:
        known = [each for each in COMMANDS[goal].arguments if each.variable]
        positional = [each.variable for each in known if not each.flag]
        options = {each.variable: each.flag for each in known if each.flag}
        switches = [each.variable for each in known if not each.value]
        required = [each.variable for each in known if each.is_required]
        takes_settings = bool(COMMANDS[goal].setting)
    recipes = [path.parent.name for path in Path("recipes").glob("*/__init__.py")]
    if "RECIPE" in positional and len(recipes) == 1:
        given.setdefault("RECIPE", recipes[0])
    for name in (name for name in [*required, *positional] if not given.get(name)):
        refuse(f"make {goal} needs {name}=. See make help.")
    values = split("RUNS", given.pop("RUNS")) if "RUNS" in positional else list(map(given.pop, positional))
    arguments = [f"./{value}" if value.startswith("-") else value for value in values]
    for name, value in given.items():
        if name not in options and not takes_settings:
            refuse(f"make {goal} does not take {name}=. See make help.")
        elif name == "ARGS":
            arguments += split(name, value)
        elif name in switches:
            if value not in ("0", "1"):
                refuse(f"{name}= takes 1 or 0.")
            arguments += [options[name]] * int(value)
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
    if goal in ("compare", "install", "list", "new", "sample"):
        return set()
    recipe = given.get("RECIPE", "*")
    settings = " ".join(f"{name}={value}" for name, value in given.items())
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
    if goal in ABSENT or goal not in (*COMMANDS, "bench", *PROJECT_GOALS):
        refuse(f"There is no goal {goal!r}. See make help.")
    given = dict(assignment.split("=", 1) for assignment in assignments)
    own_python = given.pop("PYTHON", None)
    for_cuda = goal == "install" and given.get("DEVICE") == "cuda"
    if for_cuda:
        del given["DEVICE"]
    extras = words_that_name_extras(goal, given)
    if goal in (*COMMANDS, "bench"):
        program = ["tests.benchmarks"] if goal == "bench" else [PACKAGE, goal]
        commands = [[*program, *command_arguments(goal, given)]]
    elif given:
        refuse(f"make {goal} does not take {next(iter(given))}=. See make help.")
    else:
        commands = PROJECT_GOALS[goal]
    python = sys.executable if own_python else install(extras, for_cuda)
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
