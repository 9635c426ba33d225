"""Write the archive of run folders for the format that is about to be released. It needs MXNet and every extra.

    python -m tests.released.freeze

The data and the untrained models come from the earlier archives. Add the new archive to test_formats.py.
"""

import lzma
import shutil
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest import MonkeyPatch

from trainbook.cli import main
from trainbook.common.runs.folder import FORMAT, RunFolder

from ..helpers import read_csv, stop_after_first_epoch, write_csv

HERE = Path(__file__).resolve().parent
SOURCES = ["format_2_in_0.2.0", "format_2"]  # the first that has a folder gives its data
SHARED = ["device=cpu", "train.epochs=2", "baseline.classical=false"]
CREPE = ["backend=torch", "model.filters=16", "model.embedding=8"]
IMAGE_MODEL = "model.name=image_finetune/model"
ENCODER = ["model.name=text_finetune/model", "model.window=16"]
# For each folder of the archive: the recipe, the data within the folder, and the settings.
RUNS = {
    "crepe": ("crepe", "data/texts.csv", CREPE),
    "crepe_number": ("crepe", "data/texts.csv", [*CREPE, "data.target=length"]),
    "crepe_topics": ("crepe", "data/texts.csv", [*CREPE, "data.multilabel=topics"]),
    "linreg": ("linreg", "data/table.csv", ["backend=torch"]),
    "linreg_classes": ("linreg", "data/table.csv", ["backend=torch", "data.label=town", "train.epochs=20"]),
    "image_pair": ("image_pair", "data/pairs.csv", ["backend=torch", "model.width=4"]),
    "image_pair_classes": ("image_pair", "data/pairs.csv", ["backend=torch", "model.width=4", "data.label=side"]),
    "image_pair_arrays": ("image_pair", "data/pairs.csv", ["backend=torch", "model.width=4"]),
    "gluon_module": ("gluon_module", "data", ["backend=mxnet", "model.width=4"]),
    "astro_npy": ("astro_npy", "data", ["backend=torch", "model.width=4"]),
    "astro_npy_catalogue": ("astro_npy", "data/catalogue.csv", ["backend=torch", "model.width=4", "data.target=width"]),
    "image_finetune": ("image_finetune", "data", [IMAGE_MODEL]),
    "image_finetune_tags": ("image_finetune", "data/tags.csv", [IMAGE_MODEL, "data.multilabel=tags"]),
    "text_finetune": ("text_finetune", "data/texts.csv", ENCODER),
    "text_finetune_number": ("text_finetune", "data/texts.csv", [*ENCODER, "data.target=length"]),
}


def freeze(name, recipe, data, settings):
    folder = Path(name)
    finished = folder / "finished"
    stopped = folder / "stopped"
    command = ["run", recipe, "--data", folder / data, *SHARED, *settings]
    call(*command, "--out", finished)
    call("predict", finished, folder / data, "--out", folder / "expected.csv", "device=cpu")
    shutil.copyfile(finished / "history.csv", folder / "unbroken.csv")
    with MonkeyPatch.context() as patch:
        stop_after_first_epoch(patch)
        call(*command, "--out", stopped, status=130)
    for path in [finished / "report.html", *stopped.glob(".*"), *finished.glob(".*"), *folder.glob(".*")]:
        path.unlink()
    for run in (finished, stopped):  # absolute paths would name this machine
        for file in ("run.json", "model.json", "config.yaml"):
            (run / file).write_text((run / file).read_text().replace(f"{Path.cwd()}/", ""))
        RunFolder(run).record_checksums("model.json", "config.yaml")


def call(*arguments, status=0):
    sys.argv = ["trainbook", *map(str, arguments)]
    assert main() == status


def extract_inputs():
    for source in SOURCES:
        present = {path.name for path in Path().iterdir()}
        with tarfile.open(HERE / f"{source}.tar.xz") as packed:
            members = [(each, Path(each.name).parts) for each in packed]
            inputs = [
                each for each, parts in members if parts[1:2] in [("data",), ("model",)] and parts[0] not in present
            ]
            packed.extractall(members=inputs, filter="data")


def write_other_tasks():
    """The same inputs, with another kind of thing to predict."""
    for name in ("linreg_classes", "image_pair_classes", "image_finetune_tags"):
        shutil.copytree(f"{RUNS[name][0]}/data", f"{name}/data")
    sides = [(row["first"], row["second"], float(row["y"]) > 1) for row in read_csv(Path("image_pair/data/pairs.csv"))]
    write_csv(Path("image_pair_classes/data/pairs.csv"), [("first", "second", "side"), *sides])
    pictures = [path.relative_to("image_finetune/data") for path in sorted(Path("image_finetune/data").glob("*/*.png"))]
    tags = [(path, path.parent.name + ";odd" * (int(path.stem) % 2)) for path in pictures]
    write_csv(Path("image_finetune_tags/data/tags.csv"), [("file", "tags"), *tags])
    rows = [(row["text"], row["label"]) for row in read_csv(Path("crepe/data/texts.csv"))]
    topics = [(text, label + ";long" * (len(text) > 25)) for text, label in rows]
    for recipe in ("crepe", "text_finetune"):
        lengths = [(row["text"], len(row["text"])) for row in read_csv(Path(recipe, "data/texts.csv"))]
        write_csv(Path(f"{recipe}_number/data/texts.csv"), [("text", "length"), *lengths])
    write_csv(Path("crepe_topics/data/texts.csv"), [("text", "topics"), *topics])


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        extract_inputs()
        write_other_tasks()
        for name, run in RUNS.items():
            freeze(name, *run)
        with tarfile.open(HERE / f"format_{FORMAT}.tar.xz", "w:xz", preset=9 | lzma.PRESET_EXTREME) as packed:
            for name in RUNS:
                packed.add(name, filter=without_owner)
