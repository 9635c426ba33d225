"""Fine-tuning on a CSV of text,label: python minimal.py FILE [ENCODER] [EPOCHS], or main(file) in a notebook."""

import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

WINDOW = 128


def main(file: str, name: str = "sentence-transformers/all-MiniLM-L6-v2", epochs: int | str = 2) -> None:
    torch.manual_seed(0)
    # "NA" is a text, and a repeated text is kept once, so it cannot be on both sides of the split.
    table = pd.read_csv(file, dtype=str, keep_default_na=False).drop_duplicates("text")
    texts = table["text"].to_numpy()
    classes, labels = np.unique(table["label"], return_inverse=True)
    test, validation, train = np.split(torch.randperm(len(texts)).numpy(), [len(texts) // 5, len(texts) * 3 // 10])

    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, padding_side="right")
    encoder = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32)
    head = torch.nn.Linear(encoder.config.hidden_size, len(classes))
    model = torch.nn.ModuleList([encoder, head]).eval()  # no dropout
    window = min(WINDOW, tokenizer.model_max_length)
    lengths = np.array([len(tokens) for tokens in tokenizer(list(texts))["input_ids"]])
    print(f"{(lengths > window).sum()} of {len(texts)} texts are cut at {window} tokens")

    def features(rows: np.ndarray) -> torch.Tensor:
        batch = tokenizer(list(texts[rows]), padding=True, truncation=True, max_length=window, return_tensors="pt")
        return F.normalize((encoder(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1))

    def batches(rows: np.ndarray) -> list[np.ndarray]:
        return np.array_split(rows[np.argsort(lengths[rows], kind="stable")], -(-len(rows) // 32))

    @torch.no_grad()
    def accuracy(rows: np.ndarray) -> float:
        return sum((head(features(some)).argmax(1).numpy() == labels[some]).sum() for some in batches(rows)) / len(rows)

    # The head first: the gradients of a random one would spoil the encoder's features.
    steps = batches(train)
    with torch.no_grad():
        probe = LogisticRegression(C=30, max_iter=500)
        probe.fit(torch.cat([features(some) for some in steps]), labels[np.concatenate(steps)])
        head.weight.zero_()
        head.bias.zero_()
        fitted = probe.classes_[-len(probe.coef_) :]  # of two classes, scikit-learn fits only the second
        head.weight[fitted] = torch.tensor(probe.coef_).float()
        head.bias[fitted] = torch.tensor(probe.intercept_).float()
    best = accuracy(validation)
    kept = deepcopy(model.state_dict())
    print(f"frozen: validation accuracy {best:.3f}")

    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-4, total_steps=int(epochs) * len(steps))
    for epoch in range(int(epochs)):
        for step in torch.randperm(len(steps)):
            F.cross_entropy(head(features(steps[step])), torch.tensor(labels[steps[step]])).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        print(f"epoch {epoch + 1}: validation accuracy {(score := accuracy(validation)):.3f}")
        if score > best:
            best = score
            kept = deepcopy(model.state_dict())
    model.load_state_dict(kept)
    print(f"test accuracy {accuracy(test):.3f} on {len(test)} texts")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])
