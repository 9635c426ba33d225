"""Chooses the jobs, runs each in its own process, and reports them as a table and as JUnit XML."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..catalog import find_recipe, other_samples, recipe_names
from ..common.console import printable, say, say_table
from ..common.errors import Failed, describe_error, require
from ..common.paths import program_environment
from ..common.runs.folder import write_text

TIME_LIMIT = 600  # seconds, for one job


@dataclass
class Outcome:
    recipe: str
    backend: str
    status: str  # passed, failed or skipped
    detail: str
    seconds: float = 0.0
    log: str = ""


def run_suite(device: str, recipe: str | None, backend: str | None, junit: Path) -> None:
    jobs = []
    outcomes = []
    for name in [recipe] if recipe else recipe_names():
        try:
            jobs += [(name, str(own)) for own in find_recipe(name).backends if backend in (None, own)]
            if backend in (None, "torch") and "torch" in find_recipe(name).backends:
                jobs += [(f"{name} {setting}", "torch") for setting in other_samples(find_recipe(name))]
        except Exception as error:  # a broken copy fails, and the other recipes still run
            if recipe:
                raise
            outcomes.append(Outcome(name, backend or "any", "failed", describe_error(error)))
    require(jobs or outcomes, f"{recipe or 'Each recipe'} has no {backend} backend.")
    require(junit.suffix.lower() == ".xml", f"Name a file that ends in .xml, so that {junit} is not lost by mistake.")
    require(
        not junit.exists() or b'name="smoke on ' in junit.read_bytes(),
        f"{junit} is not a smoke run's report, and would be lost. Name another file.",
    )
    junit.parent.mkdir(parents=True, exist_ok=True)
    junit.unlink(missing_ok=True)  # or a suite that is killed would leave an older pass behind

    builds = {each: in_own_process("", each, device) for each in sorted({own for _, own in jobs})}
    for each, build in builds.items():
        say(f"{each}: {build.detail}")
    for name, own in jobs:
        build = builds[own]
        if build.status == "passed":
            say(f"Running {name} with {own} on {device}", sys.stderr)
            outcomes.append(in_own_process(name, own, device))
        else:
            outcomes.append(Outcome(name, own, build.status, build.detail, log=build.log))
    if backend or all(outcome.status == "skipped" for outcome in outcomes):
        for outcome in outcomes:  # what was asked for by name must run, and so must something
            outcome.status = outcome.status.replace("skipped", "failed")

    failures = [outcome for outcome in outcomes if outcome.status == "failed"]
    for outcome in failures:
        if outcome.log:
            say(f"\n--- {outcome.recipe} with {outcome.backend} ---\n{outcome.log[-4000:]}", sys.stderr)
    rows = [
        [each.recipe, each.backend, device, each.status, f"{each.seconds:.0f} s", " ".join(each.detail.split())]
        for each in outcomes
    ]
    say()
    say_table([["recipe", "backend", "device", "result", "time", "detail"], *rows])
    write_text(junit, as_junit(outcomes, device, {each: build.detail for each, build in builds.items()}))
    say(f"JUnit XML: {junit}")
    if failures:
        raise Failed(f"The smoke run on {device} failed: {len(failures)} of {len(outcomes)} jobs.")


def in_own_process(recipe: str, backend: str, device: str) -> Outcome:
    """Run a job in a new process. Without a recipe, it only tries the backend on the device, and describes both."""
    started = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="trainbook-") as folder:
        try:
            process = subprocess.run(
                [sys.executable, "-m", f"{__package__}.job", recipe, backend, device, folder],
                env=program_environment() | {"XDG_CACHE_HOME": folder},
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=TIME_LIMIT,
            )
        except subprocess.TimeoutExpired:
            return Outcome(recipe, backend, "failed", f"not done after {TIME_LIMIT} s", seconds=TIME_LIMIT)
        if process.returncode == 0:
            status, detail = json.loads(Path(folder, "outcome.json").read_bytes())
        else:
            last_line = process.stdout.strip().rpartition("\n")[2]
            status = "failed"
            detail = f"the process ended with status {process.returncode}: {last_line}"
    return Outcome(recipe, backend, status, detail, seconds=time.perf_counter() - started, log=process.stdout)


def as_junit(outcomes: list[Outcome], device: str, builds: dict[str, str]) -> str:
    statuses = [outcome.status for outcome in outcomes]
    counts = {"tests": len(statuses), "failures": statuses.count("failed"), "skipped": statuses.count("skipped")}
    counts["errors"] = 0  # some readers need it. A job that crashes counts as a failure
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", {key: str(n) for key, n in counts.items()}, name=f"smoke on {device}")
    properties = SubElement(suite, "properties")
    for name, value in builds.items():
        SubElement(properties, "property", name=name, value=printable(value))
    for each in outcomes:
        name = f"{each.backend} on {device}"
        case = SubElement(suite, "testcase", classname=each.recipe, name=name, time=f"{each.seconds:.1f}")
        if each.status != "passed":
            SubElement(case, "failure" if each.status == "failed" else "skipped", message=printable(each.detail))
        SubElement(case, "system-out").text = printable(each.log)
    indent(root)
    return tostring(root, "unicode") + "\n"
