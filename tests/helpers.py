import csv
import gzip
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from trainbook.catalog import find_recipe
from trainbook.common.config.compose import compose_settings
from trainbook.common.errors import OPTIONAL_PACKAGES
from trainbook.common.paths import ROOT
from trainbook.common.runs import prepare
from trainbook.common.tasks.scores import format_score
from trainbook.common.training.run import Epoch

TRAINBOOK = [sys.executable, "-m", "trainbook"]


# Runs trainbook, and kills it while it writes the named file for the nth time, with half of that file on disk.
KILLED_WHILE_SAVING = """
import os, pathlib, sys
from trainbook.cli import main
name, remaining, replace = sys.argv.pop(1), int(sys.argv.pop(1)), pathlib.Path.replace
def replace_or_die(partial, target):
    global remaining
    remaining -= target.name == name
    if not remaining:
        os.truncate(partial, partial.stat().st_size // 2)
        os.kill(os.getpid(), 9)
    return replace(partial, target)
pathlib.Path.replace = replace_or_die
main()
"""


def kill_while_saving(name, count, *command):
    if os.name == "nt":
        pytest.skip("needs POSIX signals")
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, name, str(count), *command], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr


def missing_extras(recipe):
    return [package for package in find_recipe(recipe).needs if package in OPTIONAL_PACKAGES and not find_spec(package)]


def require_extras(recipe):
    if missing := missing_extras(recipe):
        pytest.skip(f"{missing[0]} is not installed")


def results(run):
    losses = [epoch["loss"] for epoch in read_csv(run / "history.csv")]
    return losses, (run / "model.safetensors").read_bytes(), (run / "predictions.csv").read_bytes()


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def write_csv(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def read_csv(path):
    return parse_csv(path.read_text(encoding="utf-8"))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def write_idx(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def exported(cli, run):
    """The run as an ONNX function, and the description beside it."""
    import onnxruntime

    path = run.with_name("exported.onnx")
    assert not cli("export", run, "--onnx", path).err
    session, described = onnxruntime.InferenceSession(path.read_bytes()), read_json(path.with_suffix(".onnx.json"))
    name, dtype = described["input"]["name"], described["input"]["type"]
    return lambda batch: session.run(None, {name: np.array(batch, dtype)})[0], described


def copy_of_the_project(folder):
    at_the_top = shutil.ignore_patterns(".git", ".venv", ".links", ".*_cache", ".hypothesis", "runs", "dist")
    return shutil.copytree(
        ROOT, folder, ignore=lambda path, names: at_the_top(path, names) if path == str(ROOT) else []
    )


def make_in(project, *arguments, status=0, python=sys.executable, **environment):
    if os.name == "nt" or not shutil.which("make"):
        pytest.skip("needs make and a POSIX shell")
    command = ["make", "--silent", *arguments, f"PYTHON={python}"]
    done = subprocess.run(command, cwd=project, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def shown(metrics, metric, scores=None):
    """A test score, or that among `scores`, as the terminal and the report show it."""
    return format_score(metric, (scores or metrics["test"])[metric], metrics["intervals"][metric])


def chances(rows):
    return np.array([[float(value) for name, value in row.items() if name.startswith("p_")] for row in rows])


def load_data(recipe, path, *overrides, test=None):
    """What a run would hand to the recipe's training loop."""
    return prepare.load_data(find_recipe(recipe), compose_settings(find_recipe(recipe), overrides), path, test)


def stop_after_first_epoch(monkeypatch):
    """Makes runs end as after Ctrl-C, once they have saved a checkpoint."""

    def finish_and_stop(*arguments, finish=Epoch.finish, **options):
        finish(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Epoch, "finish", finish_and_stop)
