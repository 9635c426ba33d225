"""image_finetune beside fastai, on the same pretrained network.

fastai need not be in this environment: FASTAI_PYTHON names an interpreter that has it, and timm.
Run as a program, this file is the yardstick, and prints its accuracy on the test folder.
"""

import json
import os
import subprocess
import sys

NETWORK = "convnext_atto.d2_in1k"
SETS = [("ants", "Ants and bees", "images/ants_bees", 224), ("cifar", "CIFAR-10 subset", "images/cifar10_subset", 64)]


def prepare_peer():
    """An interpreter that has fastai, or None."""
    from huggingface_hub.constants import HF_HOME

    os.environ["HF_HOME"] = HF_HOME  # each run starts from an empty cache, and must not download the weights again
    python = os.environ.get("FASTAI_PYTHON", sys.executable)
    return None if subprocess.run([python, "-c", "import fastai, timm"], capture_output=True).returncode else python


def section(bench):
    from .page import SCORE_HEADER, score_row, table

    python = prepare_peer()
    scores, races = [], []
    for name, title, location, side in SETS:
        data = bench.find(location)
        runs = bench.over_seeds(name, "image_finetune", data, f"model.name={NETWORK}", once=["cifar"])
        scores.append(score_row(title, runs, "accuracy"))
        if python:
            settings = [f"model.name={NETWORK}", "train.epochs=1", "baseline.classical=false"]
            head = bench.run(f"{name}_head", "image_finetune", data, *settings)
            races.append([title, *race(fastai_run(bench, name, python, data, side), head, runs[0])])
    header = [
        "Whole processes",
        "fastai's `fine_tune(3)`",
        "`train.epochs=1`",
        "Default",
        "Time to come within a point",
    ]
    beside = table(header, races) if races else "fastai is not installed, so it was not measured."
    return f"{table(SCORE_HEADER, scores)}\n\n{beside}"


def fastai_run(bench, name, python, data, side):
    from .runs import timed

    record = bench.out / "image_finetune" / f"{name}_fastai.json"
    if not record.exists():
        record.write_text(json.dumps(timed(python, "-P", __file__, data, side, bench.device)))
    run = json.loads(record.read_text())
    return run | {"test": {"accuracy": float(run["printed"].split()[-1])}}


def race(theirs, *ours):
    """Each run's score and time; and the time of our first that is within a point of theirs, as a share of theirs."""
    near = [run for run in ours if run["test"]["accuracy"] >= theirs["test"]["accuracy"] - 0.01]
    share = f"**{near[0]['seconds'] / theirs['seconds']:.2f}×**" if near else "not reached"
    return [*(f"{run['test']['accuracy']:.1%} in {run['seconds']:.0f} s" for run in (theirs, *ours)), share]


def yardstick(folder, side, device):
    """As fastai's tutorial has it: one frozen epoch and three thawed ones, with its standard augmentation."""
    import fastai.vision.all as fv

    fv.set_seed(0)
    images = fv.DataBlock(
        (fv.ImageBlock, fv.CategoryBlock),
        get_items=fv.get_image_files,
        get_y=fv.parent_label,
        splitter=fv.GrandparentSplitter(valid_name="test"),  # scored each epoch, and nothing is chosen on it
        item_tfms=fv.Resize(side),
        batch_tfms=fv.aug_transforms(),
    )
    batches = images.dataloaders(folder, bs=32, num_workers=0 if device == "cpu" else None, device=device)
    learner = fv.vision_learner(batches, NETWORK, metrics=fv.accuracy)
    with learner.no_logging(), learner.no_bar():
        learner.fine_tune(3)
    return learner.final_record[-1]


if __name__ == "__main__":
    print(yardstick(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
