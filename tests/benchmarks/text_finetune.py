"""text_finetune's figures. As a program, given a folder with train.csv and test.csv, this is its yardstick."""

import json
import os
import sys
from pathlib import Path

from ..helpers import read_csv, write_csv
from .page import SCORE_HEADER, score_row, table
from .runs import timed

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EVERY = {"train.csv": 10, "test.csv": 2}  # the yardstick is too slow for every row


def download_encoder():
    """So that no time includes its download, although each run starts from an empty cache."""
    from huggingface_hub.constants import HF_HOME
    from transformers import AutoModel

    os.environ["HF_HOME"] = HF_HOME
    AutoModel.from_pretrained(ENCODER)


def section(bench):
    folder, part = bench.find("text/banking77"), bench.out / "data/banking77_part"
    download_encoder()
    whole = bench.run("banking77", "text_finetune", folder)
    for name, step in EVERY.items():
        write_csv(part / name, [("text", "label"), *(row.values() for row in read_csv(folder / name)[::step])])
    plain = timed(sys.executable, "-m", __name__, part, bench.device)
    rows = [["The yardstick", f"{json.loads(plain['printed']):.1%}", f"{plain['seconds']:.0f} s", ""]]
    for name, settings in {"default": [], "frozen": ["train.epochs=1"]}.items():
        run = bench.run(f"part_{name}", "text_finetune", part, "baseline.classical=false", *settings)
        costs = f"{run['seconds']:.0f} s", f"**{run['seconds'] / plain['seconds']:.2f}**"
        rows.append(
            [" ".join(["text_finetune", *map("`{}`".format, settings)]), f"{run['test']['accuracy']:.1%}", *costs]
        )
    return "\n\n".join(
        [
            table(SCORE_HEADER, [score_row("Banking77", [whole], "accuracy")]),
            "The yardstick fine-tunes the same encoder as Transformers' Trainer does: a random head, shuffled batches "
            "of 32, fp32, and five epochs of AdamW from a rate of 0.0002. Both get a tenth of Banking77's training "
            "rows and half of its test rows. Times are of the whole process.",
            table(["On that part", "Accuracy", "Time", "Share of the yardstick's time"], rows),
        ]
    )


def yardstick(folder, device, epochs=5):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.manual_seed(0)
    train, test = read_csv(folder / "train.csv"), read_csv(folder / "test.csv")
    number = {label: place for place, label in enumerate(sorted({row["label"] for row in train + test}))}
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    network = AutoModelForSequenceClassification.from_pretrained(ENCODER, num_labels=len(number)).to(device).train()

    def collate(rows):
        texts, labels = [row["text"] for row in rows], torch.tensor([number[row["label"]] for row in rows])
        batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        return batch.to(device), labels.to(device)

    loader = torch.utils.data.DataLoader(train, 32, shuffle=True, collate_fn=collate)
    optimizer = torch.optim.AdamW(network.parameters(), 2e-4, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(loader))
    for _ in range(epochs):
        for batch, labels in loader:
            network(**batch, labels=labels).loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    network.eval()
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(test, 8, collate_fn=collate)
        return sum(int((network(**batch).logits.argmax(1) == labels).sum()) for batch, labels in batches) / len(test)


if __name__ == "__main__":
    print(yardstick(Path(sys.argv[1]), sys.argv[2]))
