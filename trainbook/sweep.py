"""`run -m`: a run for each combination of settings, each in its own process and folder, and a table of them."""

import math
import re
import shlex
import shutil
import subprocess
import sys
from itertools import islice, product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from .common.config.compose import free_text_settings, parse_overrides
from .common.console import say, say_table
from .common.errors import Failed, UserError, require
from .common.paths import PACKAGE, program_environment
from .common.recipe import Recipe

MAX_JOBS = 1000
TEXT_CHOICE = re.compile(r""" *(?:'([^']*)'|"([^"]*)"|(\[[^\]]*\]|[^,]*[^, ]))""")


def expand(recipe: Recipe, overrides: list[str]) -> list[list[str]]:
    """Each job's overrides. The last setting varies fastest, as in Hydra."""
    free_text = free_text_settings(recipe)
    choices = [
        [f"{name}={choice}" for choice in ((_text_choices if name in free_text else _choices)(name, value))]
        for name, value in parse_overrides(overrides).items()
    ]
    require(0 < math.prod(map(len, choices)) <= MAX_JOBS, f"A sweep has from 1 to {MAX_JOBS:,} jobs.")
    return [list(job) for job in product(*choices)]


def _choices(name: str, value: str) -> list[str]:
    try:
        override = OverridesParser.create().parse_override(f"{name}={value}")
        if not override.is_sweep_override():
            return [value]
        require(override.is_choice_sweep() or override.is_range_sweep(), f"{name}={value} needs a list or a range.")
        return list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    except HydraException as error:
        raise UserError(f"{name}={value} is not a value or a sweep: {str(error).splitlines()[0]}") from None


def _text_choices(name: str, value: str) -> list[str]:
    """Split as Hydra does, which would also turn the column 2024_01 into a number."""
    if re.fullmatch(r"range\(.*\)", value):
        return _choices(name, value)
    listed = re.sub(r"^choice\((.*)\)$", r"\1", value)
    return ["".join(groups) for groups in TEXT_CHOICE.findall(listed)] or [value]


def sweep(recipe: Recipe, data: Path | None, test_data: Path | None, out: Path | None, jobs: list[list[str]]) -> None:
    from .common.runs.csv_out import write_csv
    from .common.runs.folder import RunFolder, create_folder

    paths = {"--data": data, "--test-data": test_data}
    for path in paths.values():
        require(not path or path.exists(), f"{path} does not exist.")
    command = [
        sys.executable,
        "-m",
        PACKAGE,
        "run",
        recipe.name,
        *(f"{key}={path}" for key, path in paths.items() if path),
    ]
    varied = [shlex.join(word for word in job if any(word not in other for other in jobs)) for job in jobs]
    was_there = out and out.exists()
    folder = create_folder(recipe.name, out, lambda _: None, "_sweep")
    scores: dict[int, dict[str, float] | None] = {}
    for number, job in enumerate(jobs):
        say(f"\nJob {number} ({number + 1} of {len(jobs)}): {varied[number]}")
        if subprocess.run([*command, f"--out={folder / str(number)}", *job], env=program_environment()).returncode == 0:
            scores[number] = RunFolder(folder / str(number)).read("metrics.json")["validation"]
    if not any(folder.iterdir()):
        if not was_there:
            shutil.rmtree(folder)
        raise UserError("No job could start, for the reasons above.")

    header, rows = ["rank", "job", "settings", "validation", "score"], _ranked(varied, scores)
    write_csv(folder / "sweep.csv", header, rows)
    say()
    say_table([header, *([*row[:-1], "" if row[-1] is None else f"{row[-1]:.6g}"] for row in rows)])
    for _, number, _, metric, _ in (row for row in rows if row[0] == 1):
        say(f"Best by validation {metric}: {folder / str(number)}")
    if rows[0][0]:
        say("Choose by this table, and not by the jobs' test scores.")
    elif scores:
        say("No job has validation rows, so none is ranked: choosing by test scores would spoil them.")
    say(f"Table: {folder / 'sweep.csv'}")
    if len(scores) < len(jobs):
        raise Failed(f"{len(jobs) - len(scores)} of {len(jobs)} jobs failed, for the reasons above.")


def _ranked(settings: list[str], scores: dict[int, dict[str, float] | None]) -> list[list[Any]]:
    """Jobs that are scored by different metrics are ranked apart."""
    from .common.tasks.scores import higher_is_better

    scored = [
        (metric, -higher_is_better(metric, score), found["loss"], number, score)
        for number, found in scores.items()
        if found
        for metric, score in found.items()
        if metric != "loss"
    ]
    rows: list[list[Any]] = []
    for metric, _, _, number, score in sorted(scored):
        rows.append([1 + sum(row[3] == metric for row in rows), number, settings[number], metric, score])
    unranked = (number for number in range(len(settings)) if not scores.get(number))
    return rows + [["", n, settings[n], "none" if n in scores else "failed", None] for n in unranked]
