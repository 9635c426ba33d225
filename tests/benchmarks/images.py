"""The figures of the three recipes for images."""

from . import generated
from .page import SCORE_HEADER, score_row, table
from .runs import probe


def pair_section(bench):
    zoom, coil = generated.zoom_pairs(bench.find("pairs/kodak"), bench.out / "data/zoom"), bench.find("pairs/coil20")
    plain, (first, later) = probe("yardsticks", "pairs", zoom / "train.csv"), probe("pair_iterator", zoom / "train.csv")
    speeds = [f"{plain:,.0f}", *(f"{rate:,.0f} (**{rate / plain:.1f}×**)" for rate in (first, later))]
    rows = []
    for name, title, data, setting in (
        ("zoom", "Kodak zoom", zoom, "data.symmetries=hflip,rot90"),
        ("coil", "COIL-20", coil / "pairs.csv", "data.target=angle"),
    ):
        for backend in ("mxnet", "torch"):
            runs = bench.over_seeds(
                f"{name}_{backend}", "image_pair", data, f"backend={backend}", setting, once=["zoom_mxnet"]
            )
            rows.append(score_row(f"{title}, `{setting}`", runs, "r2"))
    header = ["Pairs a second at 256×256: the yardstick", "`PairIter`'s first epoch", "Its later ones"]
    return f"{table(SCORE_HEADER, rows)}\n\n{table(header, [speeds])}"


def gluon_section(bench):
    fashion = bench.find("images/fashion_mnist", "/usr/share/datasets/fashion-mnist")
    ratios = [[job, f"{ratio:.2f}×"] for job, ratio in probe("bridge", fashion).items()]
    rows = [score_row("Fashion-MNIST", bench.over_seeds("fashion", "gluon_module", fashion), "accuracy")]
    return f"{table(SCORE_HEADER, rows)}\n\n{table(['The bridge, with no training', 'Speed'], ratios)}"


def astro_section(bench):
    runs = bench.over_seeds("mirabest", "astro_npy", bench.find("astro/mirabest"))
    return table(SCORE_HEADER, [score_row("MiraBest", runs, "accuracy")])
