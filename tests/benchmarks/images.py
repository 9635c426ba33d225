"""The figures of the three recipes for images."""

import sys
from functools import cache
from statistics import mean

from ..helpers import read_csv, write_csv
from . import generated
from .page import SCORE_HEADER, score_row, table
from .runs import probe, timed


def pair_section(bench):
    """Only KITTI, which is quick, has several seeds."""
    zoom = generated.zoom_pairs(bench.find("pairs/kodak"), bench.out / "data/zoom")
    kitti = bench.find("pairs/kitti")
    coil = bench.find("pairs/coil20")
    folds = [object_fold(coil, bench.out / f"data/coil_fold{fold}", fold) for fold in range(5)]

    def row(title, name, folders, *settings, seeds=1):
        runs = [
            bench.run(f"{name}{number}_{seed}", "image_pair", folder, *settings, f"seed={seed}")
            for number, folder in enumerate(folders)
            for seed in range(seeds)
        ]
        score, seconds = map(mean, zip(*map(peer, folders), strict=True))
        cells = score_row(title, runs, "r2")
        return [*cells[:4], f"{score:.3f}", *cells[4:7], f"{seconds:.0f} s", *cells[7:]]

    @cache
    def peer(folder):
        process = timed(sys.executable, "-m", f"{__package__}.flow_and_trees", folder)
        return float(process["printed"]), process["seconds"]

    rows = [
        row("Kodak zoom", "zoom_torch", [zoom]),
        row("Kodak zoom", "zoom_mxnet", [zoom], "backend=mxnet"),
        row("COIL-20, mean of five folds of objects", "coil", folds, "data.target=angle", "data.group=object"),
        row("KITTI, mean of three seeds", "kitti", [kitti], "data.target=forward", seeds=3),
    ]
    header = [*SCORE_HEADER[:3], "Score (each run)", "Plain flow and trees", *SCORE_HEADER[4:7], "The plain way's"]
    scores = table(header + SCORE_HEADER[7:], rows)
    plain, (first, later) = probe("yardsticks", "pairs", zoom / "train.csv"), probe("pair_iterator", zoom / "train.csv")
    speeds = [f"{plain:,.0f}", *(f"{rate:,.0f} (**{rate / plain:.1f}×**)" for rate in (first, later))]
    header = ["Pairs a second at 256×256: the yardstick", "`PairIter`'s first epoch", "Its later ones"]
    return f"{scores}\n\n{table(header, [speeds])}"


def object_fold(coil, folder, fold):
    """A folder whose test.csv has every fifth object, and whose train.csv has the others."""
    lists = {name: [["first", "second", "angle", "object"]] for name in ("train.csv", "test.csv")}
    for pair in read_csv(coil / "pairs.csv"):
        images = [(coil / pair[which]).absolute() for which in ("first", "second")]
        lists["test.csv" if int(pair["object"]) % 5 == fold else "train.csv"].append(
            [*images, pair["angle"], pair["object"]]
        )
    for name, rows in lists.items():
        write_csv(folder / name, rows)
    return folder


def gluon_section(bench):
    fashion = bench.find("images/fashion_mnist", "/usr/share/datasets/fashion-mnist")
    ratios = [[job, f"{ratio:.2f}×"] for job, ratio in probe("bridge", fashion).items()]
    rows = [score_row("Fashion-MNIST", [bench.run("fashion", "gluon_module", fashion)], "accuracy")]
    return f"{table(SCORE_HEADER, rows)}\n\n{table(['The bridge, with no training', 'Speed'], ratios)}"


def astro_section(bench):
    runs = bench.over_seeds("mirabest", "astro_npy", bench.find("astro/mirabest"))
    return table(SCORE_HEADER, [score_row("MiraBest", runs, "accuracy")])
