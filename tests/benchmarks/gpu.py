"""Every torch recipe on one device, beside its peer. It needs no MXNet."""

import json
import sys
import time

from trainbook.common.console import quietly

from ..helpers import load_data
from . import crepe, generated, image_finetune, text_finetune
from .page import table
from .runs import probe, timed

HEADER = ["Run", "Score", "Training, with validation", "With `train.replay=false`", "Whole process", "Peer"]
PAPER_EPOCHS = 10


def section(bench):
    news, zoom = bench.find("text/ag_news"), generated.zoom_pairs(bench.find("pairs/kodak"), bench.out / "data/zoom")
    with quietly():
        texts = load_data("crepe", news)
    svm, start = crepe.yardstick(texts, texts.split.train), time.perf_counter()
    trees = f"flow and trees on the CPU: {probe('flow_and_trees', zoom):.3f} in {time.perf_counter() - start:.0f} s"
    plain_seconds = PAPER_EPOCHS * len(texts.split.train) / probe("yardsticks", "torch_crepe", bench.device)
    plain = f"the plain network, on as many texts: {plain_seconds:.1f} s"
    paper = "preset=paper", f"train.epochs={PAPER_EPOCHS}"
    rows = [
        [*replayed(bench, "AG News", "crepe", news), f"n-gram SVM on the CPU: {outcome(svm)}"],
        [*replayed(bench, f"AG News, `{' '.join(paper)}`", "crepe", news, *paper), plain],
        [*replayed(bench, "Kodak zoom", "image_pair", zoom), trees],
        [*replayed(bench, "MiraBest", "astro_npy", bench.find("astro/mirabest")), "none"],
        image_row(bench),
        text_row(bench),
    ]
    return table(HEADER, rows)


def replayed(bench, title, recipe, data, *settings):
    """A run with replay, however short it is, and one without."""
    name = "_".join([bench.device, *settings])
    ordinary = bench.run(f"{name}_ordinary", recipe, data, *settings, "train.replay=false")
    run = bench.run(name, recipe, data, *settings, "train.replay=true")
    return cells(f"{recipe}, {title}", run, f"{ordinary['train_seconds']:.1f} s")


def image_row(bench):
    tiles = bench.find("images/tiles")
    image_finetune.download_network()
    run = bench.run(f"{bench.device}_tiles", "image_finetune", tiles, *image_finetune.TILE_SETTINGS)
    peer = outcome(image_finetune.plain_run(bench, tiles))
    return [*cells("image_finetune, tile defects", run), f"plain timm loop: {peer}"]


def text_row(bench):
    data = bench.find("text/banking77")
    text_finetune.download_encoder()
    plain = timed(sys.executable, "-m", text_finetune.__name__, data, bench.device, "fine_tuned")
    peer = outcome(plain | {"test": {"accuracy": json.loads(plain["printed"])}})
    run = bench.run(bench.device, "text_finetune", data)
    return [*cells("text_finetune, Banking77", run), f"plain fine-tuning: {peer}"]


def cells(title, run, without_replay="the default"):
    score = f"{run['test']['accuracy']:.1%}" if "accuracy" in run["test"] else f"{run['test']['r2']:.3f}"
    return [title, score, f"**{run['train_seconds']:.1f} s**", without_replay, f"{run['seconds']:.0f} s"]


def outcome(run):
    return f"{run['test']['accuracy']:.1%} in {run['seconds']:.0f} s"
