"""The memory of a whole run at each limit in docs/limits.md, on generated data. It needs Linux, and 8 GB.

python -m tests.benchmarks.memory [CASE ...]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from trainbook.common.paths import program_environment

from ..helpers import TRAINBOOK, write_csv

rng = np.random.default_rng(0)
WORDS = np.array(["".join(word) for word in rng.choice(list("abcdefghijklmnop"), (20_000, 7))])


def texts(folder, lengths, classes=2, columns=2):
    header = ["text", "label", *(f"x{number}" for number in range(columns - 2))]
    rows = [
        [" ".join(rng.choice(WORDS, length // 8)), f"c{row % classes}", *[1] * (columns - 2)]
        for row, length in enumerate(lengths)
    ]
    return write_csv(folder / "texts.csv", [header, *rows])


def numbers(folder, rows, columns):
    header = ",".join([*(f"x{number}" for number in range(columns)), "y"])
    np.savetxt(folder / "table.csv", rng.normal(size=(rows, columns + 1)), "%.4f", ",", header=header, comments="")
    return folder / "table.csv"


def pictures(folder, sizes):
    for row, size in enumerate(sizes):
        (folder / f"c{row % 2}").mkdir(exist_ok=True)
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).resize(size).save(
            folder / f"c{row % 2}/{row}.jpg"
        )
    return folder


def pairs(folder):
    files = sorted(pictures(folder, [(1024, 1024)] * 48).glob("*/*.jpg"))
    rows = zip(files[::2], files[1::2], rng.normal(size=24), strict=True)
    return write_csv(folder / "pairs.csv", [["first", "second", "target"], *rows])


def cutouts(folder, shapes):
    for row, shape in enumerate(shapes):
        (folder / f"c{row % 2}").mkdir(exist_ok=True)
        np.save(folder / f"c{row % 2}/{row}.npy", rng.standard_normal(shape, np.float32))
    return folder


CASES = {
    "line": ("crepe", lambda to: texts(to, [9_990_000, *[80] * 60])),
    "columns": ("crepe", lambda to: texts(to, [80] * 60, columns=10_000)),
    "classes": ("crepe", lambda to: texts(to, [80] * 5000, classes=1000)),
    "length": ("crepe", lambda to: texts(to, [100_000] * 40)),
    "terms": ("linreg", lambda to: numbers(to, 3000, 1999), "data.target=y"),
    "pixels": ("image_finetune", lambda to: pictures(to, [(12_000, 10_000), *[(224, 224)] * 40])),
    "pair_side": ("image_pair", pairs, "data.size=1024", "train.batch_size=4"),
    "gluon_side": ("gluon_module", lambda to: pictures(to, [(512, 512)] * 24), "data.size=512", "train.batch_size=8"),
    "values": ("astro_npy", lambda to: cutouts(to, [(7070, 7070), *[(64, 64)] * 40]), "data.size=64"),
    "astro_side": ("astro_npy", lambda to: cutouts(to, [(1024, 1024)] * 24), "data.size=1024"),
}


def resident_bytes(process):
    """Of a process and all its descendants, such as the baseline's."""
    total = 0
    with suppress(OSError, IndexError):
        total = 4096 * int(Path(f"/proc/{process}/statm").read_text().split()[1])
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(resident_bytes, children.read_text().split()))
    return total


def peak_gigabytes(recipe, write, *settings):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").mkdir()
        command = [*TRAINBOOK, "run", recipe, "--data", write(Path(folder, "data")), "train.epochs=2", *settings]
        environment = program_environment() | {"XDG_CACHE_HOME": folder}
        peak = 0
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, resident_bytes(process.pid))
                time.sleep(0.05)
    return "failed" if process.returncode else f"{peak / 1e9:.1f} GB"


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(name, peak_gigabytes(*CASES[name]), flush=True)
