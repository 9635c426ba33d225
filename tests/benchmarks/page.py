"""Figures as Markdown, each recipe's between two marks in the results page."""

import os
import platform
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import mean

from trainbook.common.config.settings import Backend, Device
from trainbook.common.console import counted
from trainbook.smoke.devices import describe_build

SCORE_HEADER = ["Data", "Backend", "Training, test rows", "Score (each seed)", "Classical", "Trivial", "Time", "Memory"]
SCORE_HEADER += ["Data wait"]


def table(header, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def score_row(title, runs, metric):
    """Means over the seeds, but the largest memory and wait."""
    form = "{:.1%}" if metric == "accuracy" else "{:z.3f}"
    scores, first = [run["test"][metric] for run in runs], runs[0]
    each = f" ({', '.join(map(form.format, scores))})" if len(runs) > 1 else ""
    return [
        title,
        first["backend"],
        "{train:,}, {test:,}".format(**first["rows"]),
        f"**{form.format(mean(scores))}**{each}",
        *(form.format(mean(run["baselines"][kind][metric] for run in runs)) for kind in ("classical", "trivial")),
        f"{mean(run['seconds'] for run in runs):.0f} s",
        f"{max(run['gigabytes'] for run in runs):.1f} GB",
        f"{max(run['data_wait_share'] for run in runs):.1%}",
    ]


def machine(device):
    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", described)), platform.processor())
    cores = counted(int(os.environ["OMP_NUM_THREADS"]), "core")
    if device == "cuda":
        return f"Machine: {cores} of {name}; torch {describe_build(Backend.torch, Device.cuda)}."
    mxnet = f"MXNet {version('mxnet')}, " if find_spec("mxnet") else ""
    return (
        f"Machine: {cores} of {name}, with{'' if '_bf16' in described else 'out'} bf16; "
        f"{platform.system()}, Python {platform.python_version()}, {mxnet}torch {version('torch')}."
    )


def replace_section(page, recipe, text):
    opening, closing = f"<!-- make bench: {recipe} -->\n", "<!-- end -->"
    before, rest = page.read_text(encoding="utf-8").split(opening)
    page.write_text(f"{before}{opening}{text}\n{rest[rest.index(closing) :]}", encoding="utf-8")
