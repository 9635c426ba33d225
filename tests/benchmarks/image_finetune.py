"""image_finetune beside a plain timm loop, on the same pretrained network.

Run as a program, this file is that loop, and prints its accuracy on the tiles' test rows.
"""

import csv
import json
import os
import sys
from pathlib import Path
from statistics import mean

NETWORK = "convnext_atto.d2_in1k"
OTHER_SETS = [("ants", "Ants and bees", "images/ants_bees"), ("cifar", "CIFAR-10 subset", "images/cifar10_subset")]
TILE_SETTINGS = [f"model.name={NETWORK}", "data.group=part"]
SIDE = 160
EPOCHS = 12
BATCH_SIZE = 16


def download_network():
    """Each run starts from an empty cache, and must not download the weights again."""
    from huggingface_hub import constants, hf_hub_download

    os.environ["HF_HOME"] = constants.HF_HOME
    hf_hub_download(f"timm/{NETWORK}", "model.safetensors")


def section(bench):
    from .page import SCORE_HEADER, score_row, table

    download_network()
    tiles = bench.find("images/tiles")
    runs = bench.over_seeds("tiles", "image_finetune", tiles, *TILE_SETTINGS)
    rows = [score_row("Tile defects", runs, "accuracy")]
    for name, title, location in OTHER_SETS:
        run = bench.run(name, "image_finetune", bench.find(location), f"model.name={NETWORK}")
        rows.append(score_row(title, [run], "accuracy"))
    plain = [plain_run(bench, tiles, seed) for seed in range(bench.seeds)]  # one seed's score is largely luck
    scores = [run["test"]["accuracy"] for run in plain]
    seconds = mean(run["seconds"] for run in plain)
    each = ", ".join(f"{score:.1%}" for score in scores)
    share = mean(run["seconds"] for run in runs) / seconds
    beside = f"On the tiles, the plain loop has **{mean(scores):.1%}** ({each}) in {seconds:.0f} s."
    return f"{table(SCORE_HEADER, rows)}\n\n{beside} The recipe takes **{share:.2f}×** as long."


def plain_run(bench, tiles, seed=0):
    from .runs import timed

    record = bench.out / "image_finetune" / f"{bench.device}_plain_{seed}.json"
    if not record.exists():
        record.write_text(json.dumps(timed(sys.executable, "-P", __file__, tiles, bench.device, seed)))
    run = json.loads(record.read_text())
    return run | {"test": {"accuracy": float(run["printed"].split()[-1])}}


def plain_loop(folder, device, seed):
    """A random head, random crops, colour jitter, label smoothing and one cycle of AdamW, on every training row."""
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms

    def read(name):
        rows = list(csv.DictReader((folder / name).read_text().splitlines()))
        pictures = (Image.open(folder / row["path"]).convert("RGB").resize((SIDE, SIDE)) for row in rows)
        return torch.stack(list(map(transforms.ToTensor(), pictures))), [row["label"] for row in rows]

    def logits_of(batch):
        return network(((batch - 0.45) / 0.225).to(device, memory_format=torch.channels_last))

    torch.manual_seed(seed)
    pixels, labels = read("train.csv")
    classes = sorted(set(labels))
    targets = torch.tensor([classes.index(label) for label in labels])
    network = timm.create_model(NETWORK, pretrained=True, num_classes=len(classes), drop_path_rate=0.1)
    network.to(device, memory_format=torch.channels_last)
    crop = transforms.RandomResizedCrop(SIDE, scale=(0.75, 1), ratio=(0.85, 1.18))
    jitter = transforms.ColorJitter(brightness=0.4, contrast=0.4)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(pixels)).split(BATCH_SIZE)]
    criterion = torch.nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=5e-4, total_steps=len(batches), pct_start=0.2)
    for rows in batches:
        batch = torch.stack([jitter(crop(each)) for each in pixels[rows]])
        with torch.autocast(device, torch.bfloat16):
            loss = criterion(logits_of(batch), targets[rows].to(device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), max_norm=1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    pixels, labels = read("test.csv")
    network.eval().requires_grad_(False)
    chosen = [place for batch in pixels.split(32) for place in logits_of(batch).argmax(1).tolist()]
    return sum(classes[place] == label for place, label in zip(chosen, labels, strict=True)) / len(labels)


if __name__ == "__main__":
    print(plain_loop(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
