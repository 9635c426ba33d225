"""crepe's figures."""

import sys
import tempfile
from pathlib import Path
from statistics import mean

from trainbook.common.training.backends import framework

from ..helpers import read_csv
from . import generated
from .page import SCORE_HEADER, score_row, table
from .runs import Bench, probe, timed

SETS = {"ag_news": "AG News", "amazon_reviews": "Amazon reviews", "toutiao": "Toutiao"}
ONE_SEED = {"amazon_reviews_mxnet", "toutiao_mxnet", "toutiao_torch"}  # to save time
TRAINING_ALONE = ["data.test_fraction=0", "data.validation_fraction=0"]


def section(bench):
    folders = {name: bench.find(f"text/{name}") for name in SETS}
    news = folders["ag_news"] / "train.csv"
    speeds, yardstick = paper_speeds(news)
    runs = {
        (name, backend): bench.over_seeds(
            f"{name}_{backend}", "crepe", folders[name], f"backend={backend}", once=ONE_SEED
        )
        for name in SETS
        for backend in ("mxnet", "torch")
    }
    epoch = len(news.read_bytes().splitlines()) / yardstick
    faster = min(mean(run["seconds"] for run in runs["ag_news", backend]) for backend in ("mxnet", "torch"))
    return "\n\n".join(
        [
            table(SCORE_HEADER, [score_row(SETS[name], each, "accuracy") for (name, _), each in runs.items()]),
            f"The yardstick trains on {yardstick:.0f} texts a second, so one epoch of this AG News file takes it "
            f"{epoch:.0f} s. The faster backend's whole run takes {faster / epoch:.2f} of that.",
            speeds,
            starts(),
        ]
    )


def paper_speeds(news):
    """The last epoch of real runs, with the yardstick measured before and after."""
    ways = [("mxnet", "fp32"), ("torch", "fp32"), *[("torch", "bf16")] * framework("torch").has_bf16("cpu")]
    with tempfile.TemporaryDirectory() as folder:
        bench, rates = Bench(Path(folder), Path(folder), 1), {}
        files = {"Full length, generated": (generated.full_length_texts(bench.data / "full.csv", 512), 2)}
        files["AG News"] = news, 1
        before = probe("yardsticks", "crepe")
        for title, (file, epochs) in files.items():
            for backend, precision in ways:
                settings = ["preset=paper", f"backend={backend}", f"precision={precision}", *TRAINING_ALONE]
                run = bench.run(
                    f"{file.stem}_{backend}_{precision}", "crepe", file, f"train.epochs={epochs}", *settings
                )
                seconds = float(read_csv(run["folder"] / "history.csv")[-1]["seconds"])
                rates.setdefault(title, []).append(run["rows"]["train"] / seconds)
        yardstick = mean([before, probe("yardsticks", "crepe")])
    header = ["`preset=paper`: texts a second", *(", ".join(way) for way in ways)]
    rows = [[title, *(f"{rate:.0f} (**{rate / yardstick:.1f}×**)" for rate in each)] for title, each in rates.items()]
    return table(header, rows), yardstick


def starts():
    rows = []
    for count in (175_000, 1_750_000):
        with tempfile.TemporaryDirectory() as folder:
            data = generated.reviews(Path(folder, "reviews"), count)
            command = [sys.executable, "-m", f"{__package__}.first_step", "run", "crepe", "--data", data, "device=cpu"]
            first, second = (timed(*command, "--out", Path(folder, name), cache=folder) for name in "ab")
        costs = ["{seconds:.1f} s, {gigabytes:.1f} GB".format(**start) for start in (first, second)]
        rows.append([f"{count:,}", *costs, f"**{first['seconds'] / second['seconds']:.1f}×**"])
    return table(["Generated reviews", "To the end of the first step", "The same, again", "Quicker by"], rows)
