"""text_finetune's figures. As a program, given a folder with train.csv and test.csv, a device and a name, a peer."""

import csv
import json
import os
import sys
from pathlib import Path

from ..helpers import read_csv
from .page import SCORE_HEADER, score_row, table
from .runs import timed

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BESIDE_THE_PEER = {"github_issues": "GitHub issues", "clinc": "CLINC, ten rows a class"}
PEER_HEADER = ["Data", "text_finetune", "Time", "The peer", "Its time", "Ratio of the times"]


def download_encoder():
    """So that no time includes its download, although each run starts from an empty cache."""
    from huggingface_hub.constants import HF_HOME

    from trainbook.recipes.text_finetune.pretrained import file_of, open_encoder

    os.environ["HF_HOME"] = HF_HOME
    open_encoder(ENCODER, [])
    file_of(ENCODER, "model.safetensors")


def section(bench):
    download_encoder()
    scores, comparisons = [], []
    for name, title in (BESIDE_THE_PEER | {"banking77": "Banking77"}).items():
        folder = bench.find(f"text/{name}")
        run = bench.run(name, "text_finetune", folder)
        scores.append(score_row(title, [run], "accuracy"))
        if name in BESIDE_THE_PEER:
            peer = timed(sys.executable, "-m", __name__, folder, bench.device, "frozen")
            ours = f"**{run['test']['accuracy']:.1%}**", f"{run['seconds']:.0f} s"
            theirs = f"{json.loads(peer['printed']):.1%}", f"{peer['seconds']:.0f} s"
            comparisons.append([title, *ours, *theirs, f"{run['seconds'] / peer['seconds']:.1f}×"])
    return "\n\n".join(
        [
            table(SCORE_HEADER, scores),
            "The peer leaves the same encoder frozen, and fits scikit-learn's logistic regression to the mean of its "
            "outputs for a text's first 256 tokens. Times are of the whole process.",
            table(PEER_HEADER, comparisons),
        ]
    )


def frozen(folder, device):
    import torch
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoModel, AutoTokenizer

    csv.field_size_limit(2**30)  # an issue may hold a whole log
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    encoder = AutoModel.from_pretrained(ENCODER).to(device)

    def embedded(file):
        """The vectors and the labels of the file's rows, shortest first."""
        rows = [(row.get("text") or f"{row['title']} {row['body']}", row["label"]) for row in read_csv(folder / file)]
        texts, labels = zip(*sorted(rows, key=lambda row: len(row[0])), strict=True)
        vectors = []
        for start in range(0, len(texts), 32):
            some = list(texts[start : start + 32])
            batch = tokenizer(some, padding=True, truncation=True, max_length=256, return_tensors="pt").to(device)
            with torch.inference_mode():
                vectors.append(torch.einsum("btw,bt->bw", encoder(**batch)[0], batch["attention_mask"].float()))
        return torch.nn.functional.normalize(torch.cat(vectors)).cpu().numpy(), labels

    return LogisticRegression(C=30, max_iter=500).fit(*embedded("train.csv")).score(*embedded("test.csv"))


def fine_tuned(folder, device, epochs=5):
    """As Transformers' Trainer does it: a random head, shuffled batches of 32, fp32 and AdamW. For a GPU's figures."""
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
    print({"frozen": frozen, "fine_tuned": fine_tuned}[sys.argv[3]](Path(sys.argv[1]), sys.argv[2]))
