"""crepe's figures."""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import numpy as np

import trainbook
from trainbook.common.console import quietly
from trainbook.common.training.backends import framework

from ..helpers import load_data, read_csv, read_json, write_csv
from . import generated
from .page import table
from .runs import Bench, probe, timed

SETS = {
    "ag_news": "AG News",
    "amazon_reviews": "Amazon reviews",
    "toutiao": "Toutiao",
    "banking77": "Banking77",
    "clinc": "CLINC, ten rows a class",
    "movie_polarity": "Film reviews",
}
ONCE = ("ag_news", "banking77", "movie_polarity")  # the slowest, which get one seed
TRAINING_ALONE = ["data.test_fraction=0", "data.validation_fraction=0"]
HEADER = ["Data", "Training, test rows", "Seeds", "Accuracy", "Yardstick", "Macro F1", "Yardstick"]
HEADER += ["Time", "Yardstick", "Ratio", "Memory", "One row"]


def section(bench):
    folders = {name: bench.find(f"text/{name}") for name in SETS}
    rows, leads = [], []
    for name, folder in folders.items():
        runs = bench.over_seeds(name, "crepe", folder, "backend=torch", once=ONCE)
        with quietly():
            splits = [load_data("crepe", folder, f"seed={seed}") for seed in range(len(runs))]
        plain = [yardstick(data, np.append(data.split.train, data.split.all_validation)) for data in splits]
        rows.append(score_row(SETS[name], runs, plain, splits[0]))
        leads.append(100 * (average(runs, "accuracy") - average(plain, "accuracy")))
    summary = f"In points of accuracy over the yardstick, crepe has **{mean(leads):+.1f}** on average, "
    summary += f"and {min(leads):+z.1f} at worst."
    return "\n\n".join([table(HEADER, rows), summary, many_classes(bench), sample_run(), paper_speeds()])


def yardstick(data, rows):
    """The scores of `yardsticks.ngrams` on the run's test rows, and the seconds of its whole process."""
    with tempfile.TemporaryDirectory() as folder:
        files = [
            write_csv(Path(folder, name), [(data.rows.inputs[row], data.truth[row]) for row in chosen])
            for name, chosen in (("train.csv", rows), ("test.csv", data.split.test))
        ]
        process = timed(sys.executable, "-m", f"{__package__}.yardsticks", "ngrams", *files)
    return {"test": json.loads(process["printed"]), "seconds": process["seconds"]}


def average(runs, metric):
    return mean(run["test"][metric] for run in runs)


def score_row(title, runs, plain, data):
    first = runs[0]
    assert first["rows"] == data.split.counts()
    seconds, plain_seconds = (mean(run["seconds"] for run in each) for each in (runs, plain))
    return [
        title,
        "{train:,}, {test:,}".format(**first["rows"]),
        str(len(runs)),
        f"**{average(runs, 'accuracy'):.1%}**",
        f"{average(plain, 'accuracy'):.1%}",
        *(f"{average(each, 'macro_f1'):.1%}" for each in (runs, plain)),
        f"{seconds:.0f} s",
        f"{plain_seconds:.0f} s",
        f"{seconds / plain_seconds:.1f}×",
        f"{max(run['gigabytes'] for run in runs):.1f} GB",
        f"{1000 * one_row_seconds(first['folder'], data):.1f} ms",
    ]


def many_classes(bench, rows=50_000, classes=1000):
    with tempfile.TemporaryDirectory() as folder:
        file = generated.keyword_texts(Path(folder, "texts.csv"), rows, classes)
        run = bench.run("many_classes", "crepe", file, "backend=torch", "train.epochs=1")
    return (
        f"With `train.epochs=1`, a run on {rows:,} generated texts in {classes:,} classes takes "
        f"**{run['seconds']:.0f} s** and {run['gigabytes']:.1f} GB. It scores {run['test']['accuracy']:.1%}, and its "
        f"classical baseline {run['baselines']['classical']['accuracy']:.1%}."
    )


def one_row_seconds(folder, data):
    """The median, for a model that is already loaded, through the Python interface."""
    seconds = []
    with quietly():
        model = trainbook.load(folder, "device=cpu")
        for row in data.split.test[:: len(data.split.test) // 50 + 1]:
            start = time.perf_counter()
            model.predict([data.rows.inputs[row]])
            seconds.append(time.perf_counter() - start)
    return median(seconds)


def sample_run():
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        seconds = timed(sys.executable, "-m", "trainbook", "run", "crepe", "--out", out, cache=folder)["seconds"]
        metrics = read_json(out / "metrics.json")
    return (
        f"The run on the generated sample takes **{seconds:.0f} s**. It scores {metrics['test']['accuracy']:.1%}, "
        f"and its classical baseline {metrics['baselines']['classical']['accuracy']:.1%}."
    )


def paper_speeds():
    """The last epoch of real runs, with the plain network measured before and after."""
    ways = [("mxnet", "fp32"), ("torch", "fp32")]
    if framework("torch").has_bf16("cpu"):
        ways.append(("torch", "bf16"))
    with tempfile.TemporaryDirectory() as folder:
        bench, rates = Bench(Path(folder), Path(folder), 1), []
        file, before = generated.full_length_texts(bench.data / "full.csv", 512), probe("yardsticks", "crepe")
        for backend, precision in ways:
            settings = ["preset=paper", f"backend={backend}", f"precision={precision}", *TRAINING_ALONE]
            run = bench.run(f"{backend}_{precision}", "crepe", file, "train.epochs=2", *settings)
            rates.append(run["rows"]["train"] / float(read_csv(run["folder"] / "history.csv")[-1]["seconds"]))
        plain = mean([before, probe("yardsticks", "crepe")])
    header = ["`preset=paper`: texts a second", "Plain Gluon", *(", ".join(way) for way in ways)]
    cells = [f"{rate:.0f} (**{rate / plain:.1f}×**)" for rate in rates]
    return table(header, [["Full length, generated", f"{plain:.0f}", *cells]])
