"""The speed of exported folders, beside the plain way. As a program, this times one of them on one thread."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

from trainbook.common.paths import ROOT

from ..helpers import TRAINBOOK, read_csv, write_csv
from .page import table
from .text_finetune import ENCODER, download_encoder

EVERY = {"train.csv": 4, "test.csv": 3}
QUICK = ("train.epochs=1", "baseline.classical=false")
NETWORKS = ("convnext_atto.d2_in1k", "resnet18.a1_in1k")
SIDE = 224


def on_one_thread(*command, folder=ROOT):
    """The processor seconds of a whole process, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(map(str, command), cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}\nThis failed: {' '.join(map(str, command))}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def measured(*arguments):
    return json.loads(on_one_thread(sys.executable, "-m", __name__, *arguments)[1].splitlines()[-1])


def exported(run, name, *options):
    folder = run.with_name(f"{run.name}_{name}")
    shutil.rmtree(folder, ignore_errors=True)
    on_one_thread(*TRAINBOOK, "export", run, "--out", folder, *options)
    return folder


def row(title, plain, ours, form):
    return [title, form.format(plain), form.format(ours), f"**{ours / plain:.2f}**"]


def section(bench):
    rows = [*text_rows(bench), *image_rows(bench), *command_rows(bench)]
    return table(["On one thread, by processor time", "The yardstick", "Ours", "Ratio"], rows)


def text_rows(bench):
    part = bench.out / "data/banking77_export"
    for name, step in EVERY.items():
        rows = read_csv(bench.find("text/banking77") / name)[::step]
        write_csv(part / name, [("text", "label"), *(row.values() for row in rows)])
    download_encoder()
    run = bench.run("export", "text_finetune", part, *QUICK)["folder"]
    test = part / "test.csv"
    plain = measured("pipeline", test)["rate"]
    folders = {"Banking77": exported(run, "fp32"), "`--int8`": exported(run, "int8", "--int8", "--data", test)}
    for title, folder in folders.items():
        found = measured("folder", test, folder)
        title += f" ({found['accuracy']:.1%} right): texts a second, beside Transformers' `pipeline`"
        yield row(title, plain, found["rate"], "{:.0f}")
    command = on_one_thread(*TRAINBOOK, "predict", run, run / "examples.txt")[0]
    script = "from predict import predict; predict(['my card is late'])"
    first = on_one_thread(sys.executable, "-c", script, folder=folders["Banking77"])[0]
    yield row("From starting Python to the first answer, beside `trainbook predict`", command, first, "{:.2f} s")


def image_rows(bench):
    photos = bench.find("images/ants_bees")
    for name in NETWORKS:
        settings = [f"model.name={name}", "model.pretrained=false", f"data.size={SIDE}"]  # weights change no speed
        run = bench.run(f"export_{name}", "image_finetune", photos, *QUICK, *settings)["folder"]
        plain = measured("timm", photos / "test", name)["rate"]
        ours = measured("folder", photos / "test", exported(run, "fp32"))["rate"]
        yield row(f"`{name}` at {SIDE}: JPEG files a second, beside timm", plain, ours, "{:.1f}")


def command_rows(bench):
    for recipe, name in (("crepe", "examples.txt"), ("linreg", "examples.csv")):
        run = bench.out / recipe / "export"
        if not run.exists():
            on_one_thread(*TRAINBOOK, "run", recipe, "--out", run, "backend=torch", "device=cpu")
        plain = on_one_thread(sys.executable, "-c", "import torch")[0]
        ours = on_one_thread(*TRAINBOOK, "predict", run, run / name)[0]
        yield row(f"`trainbook predict` on a few rows with {recipe}, beside `import torch`", plain, ours, "{:.2f} s")


def with_folder(folder):
    sys.path.insert(0, folder)
    from predict import predict

    return lambda items: [each["prediction"] for each in predict(items)]


def with_pipeline():
    from transformers import pipeline

    classify = pipeline("text-classification", ENCODER, device="cpu")
    return lambda texts: classify(texts, batch_size=32)


def with_timm(name):
    import timm
    import torch
    from PIL import Image

    network = timm.create_model(name, num_classes=2).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config({"img_size": SIDE}, model=network))

    @torch.inference_mode()
    def predict(paths):
        batches = (paths[start : start + 32] for start in range(0, len(paths), 32))
        images = ([prepare(Image.open(path).convert("RGB")) for path in batch] for batch in batches)
        return [label for batch in images for label in network(torch.stack(batch)).argmax(1).tolist()]

    return predict


def main(way, source, *arguments):
    if source.endswith(".csv"):
        items, truth = zip(*(row.values() for row in read_csv(Path(source))), strict=True)
    else:
        items, truth = zip(*((str(path), path.parent.name) for path in Path(source).glob("*/*.jpg")), strict=True)
    predict = {"folder": with_folder, "pipeline": with_pipeline, "timm": with_timm}[way](*arguments)
    predict(list(items[:8]))
    start = time.process_time()
    found = predict(list(items))
    rate = len(items) / (time.process_time() - start)
    right = sum(each == true for each, true in zip(found, truth, strict=True))
    print(json.dumps({"rate": rate, "accuracy": right / len(items)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
