"""crepe's figures."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import FeatureUnion
from sklearn.svm import LinearSVC

import trainbook
from trainbook.common.console import quietly
from trainbook.common.training.backends import framework

from ..helpers import load_data, read_csv, read_json
from . import generated
from .page import table
from .runs import Bench, probe, timed

SETS = {
    "ag_news": "AG News",
    "amazon_reviews": "Amazon reviews",
    "toutiao": "Toutiao",
    "banking77": "Banking77",
    "movie_polarity": "Film reviews",
}
ON_MXNET = "banking77"
TRAINING_ALONE = ["data.test_fraction=0", "data.validation_fraction=0"]
HEADER = ["Data", "Backend", "Training, test rows", "Accuracy", "Yardstick", "Yardstick with validation rows"]
HEADER += ["Macro F1", "Yardstick", "Time", "Yardstick", "Memory", "One row"]


def section(bench):
    folders = {name: bench.find(f"text/{name}") for name in SETS}
    rows, leads = [], []
    for name, folder in folders.items():
        with quietly():
            splits = [load_data("crepe", folder, f"seed={seed}") for seed in range(bench.seeds)]
        plain = [yardstick(data, data.split.train) for data in splits]
        fuller = [yardstick(data, np.append(data.split.train, data.split.all_validation)) for data in splits]
        runs = bench.over_seeds(f"{name}_torch", "crepe", folder, "backend=torch")
        rows.append(score_row(SETS[name], runs, plain, fuller, splits[0]))
        leads.append([100 * (average(runs, "accuracy") - average(each, "accuracy")) for each in (plain, fuller)])
        if name == ON_MXNET:
            run = bench.run(f"{name}_mxnet", "crepe", folder, "backend=mxnet")
            rows.append(score_row(SETS[name], [run], plain[:1], fuller[:1], splits[0]))
    (lead, fuller_lead), (least, fuller_least) = np.mean(leads, 0), np.min(leads, 0)
    summary = (
        f"In points of accuracy over the yardstick, crepe has **{lead:+.1f}** on average, and {least:+.1f} at worst. "
        f"When the yardstick also trains on the validation rows, those are {fuller_lead:+.1f} and {fuller_least:+z.1f}."
    )
    return "\n\n".join([table(HEADER, rows), summary, sample_run(), paper_speeds(), starts()])


def yardstick(data, rows):
    """A linear SVM on TF-IDF of words, word pairs and the 1- to 5-grams in words, scored on the run's test rows."""
    start, test = time.perf_counter(), data.split.test
    kinds = {"words": {"ngram_range": (1, 2)}, "runs": {"ngram_range": (1, 5), "analyzer": "char_wb", "min_df": 2}}
    tfidf = FeatureUnion([(name, TfidfVectorizer(sublinear_tf=True, **options)) for name, options in kinds.items()])
    svm = LinearSVC(C=0.5, random_state=0)
    svm.fit(tfidf.fit_transform([data.rows.inputs[row] for row in rows]), data.truth[rows])
    truth, found = data.truth[test], svm.predict(tfidf.transform([data.rows.inputs[row] for row in test]))
    scores = {"accuracy": accuracy_score(truth, found), "macro_f1": f1_score(truth, found, average="macro")}
    return {"test": scores, "seconds": time.perf_counter() - start}


def average(runs, metric):
    return mean(run["test"][metric] for run in runs)


def score_row(title, runs, plain, fuller, data):
    first = runs[0]
    assert first["rows"] == data.split.counts()
    return [
        title,
        first["backend"],
        "{train:,}, {test:,}".format(**first["rows"]),
        f"**{average(runs, 'accuracy'):.1%}**",
        *(f"{average(each, 'accuracy'):.1%}" for each in (plain, fuller)),
        *(f"{average(each, 'macro_f1'):.1%}" for each in (runs, plain)),
        *(f"{mean(run['seconds'] for run in each):.0f} s" for each in (runs, plain)),
        f"{max(run['gigabytes'] for run in runs):.1f} GB",
        f"{1000 * one_row_seconds(first['folder'], data):.1f} ms",
    ]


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


def starts(count=175_000):
    with tempfile.TemporaryDirectory() as folder:
        data = generated.reviews(Path(folder, "reviews"), count)
        command = [sys.executable, "-m", f"{__package__}.first_step", "run", "crepe", "--data", data, "device=cpu"]
        first, second = (timed(*command, "--out", Path(folder, name), cache=folder) for name in "ab")
    costs = ["{seconds:.1f} s, {gigabytes:.1f} GB".format(**start) for start in (first, second)]
    row = [f"{count:,}", *costs, f"**{first['seconds'] / second['seconds']:.1f}×**"]
    return table(["Generated reviews", "To the end of the first step", "The same, again", "Quicker by"], [row])
