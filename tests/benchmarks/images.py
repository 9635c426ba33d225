"""The figures of the three recipes for images."""

from functools import cache
from statistics import mean

from ..helpers import read_csv, write_csv
from . import generated
from .page import SCORE_HEADER, score_row, table
from .runs import probe


def pair_section(bench):
    zoom, coil = generated.zoom_pairs(bench.find("pairs/kodak"), bench.out / "data/zoom"), bench.find("pairs/coil20")
    folds = [object_fold(coil, bench.out / f"data/coil_fold{fold}", fold) for fold in range(5)]
    by_object = "data.target=angle", "data.group=object"

    def row(title, name, folders, *settings):
        runs = [
            run
            for number, folder in enumerate(folders)
            for run in bench.over_seeds(f"{name}{number}", "image_pair", folder, *settings, once=["zoom_mxnet0"])
        ]
        cells = score_row(title, runs, "r2")
        return [*cells[:4], f"{mean(map(peer, folders)):.3f}", *cells[4:]]

    @cache
    def peer(folder):
        return probe("flow_and_trees", folder)

    rows = [
        row("Kodak zoom", "zoom_torch", [zoom]),
        row("Kodak zoom", "zoom_mxnet", [zoom], "backend=mxnet"),
        row("COIL-20, mean of five folds of objects", "coil", folds, *by_object),
    ]
    scores = table([*SCORE_HEADER[:3], "Score (each run)", "Plain flow and trees", *SCORE_HEADER[4:]], rows)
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
    rows = [score_row("Fashion-MNIST", bench.over_seeds("fashion", "gluon_module", fashion), "accuracy")]
    return f"{table(SCORE_HEADER, rows)}\n\n{table(['The bridge, with no training', 'Speed'], ratios)}"


def astro_section(bench):
    runs = bench.over_seeds("mirabest", "astro_npy", bench.find("astro/mirabest"))
    return table(SCORE_HEADER, [score_row("MiraBest", runs, "accuracy")])
