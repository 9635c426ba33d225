import random
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from ..helpers import write_csv

RECIPE = Path(__file__).parent.name
TINY = ["device=cpu", "precision=fp32", "model.window=16", "train.epochs=2", "baseline.classical=false"]
WORDS = {"fruit": ["apple", "mango", "cherry"], "tool": ["hammer", "wrench", "drill"], "pet": ["kitten", "puppy"]}
FILLER = [first + second for first in "bdfgklmn" for second in "aeiou"]
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "is", *FILLER, *sum(WORDS.values(), [])]


def module(name):
    return import_module(f"trainbook.recipes.{RECIPE}.{name}")


def labelled(count=90, words=WORDS, lengths=(4, 5, 8, 20)):
    """Generated (text, label) rows: the last word tells the class, after noise of very different lengths."""
    rng = random.Random(0)
    return [
        (" ".join([*rng.choices(FILLER, k=rng.choice(lengths)), rng.choice(words[label])]), label)
        for label in (list(words) * count)[:count]
    ]


def write_encoder(folder, kind="bert", **options):
    """A tiny encoder with random weights, saved as the hub has them."""
    import torch
    from transformers import AutoConfig, AutoModel, BertTokenizer

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(TOKENS), "max_position_embeddings": 34, "initializer_range": 0.2}
    AutoModel.from_config(AutoConfig.for_model(kind, **sizes | options)).save_pretrained(folder)
    BertTokenizer({token: id for id, token in enumerate(TOKENS)}, model_max_length=32).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return folder


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture
def encoder(tmp_path):
    return write_encoder(tmp_path / "encoder")


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "texts.csv", [("text", "label"), *labelled()])


@pytest.fixture
def train(cli, tmp_path, encoder):
    """Trains on the tiny encoder, and returns the run's folder. What it printed is in `train.printed`."""

    def call(data, *overrides, out="run", status=0):
        settings = [*TINY, f"model.name={encoder}", *overrides]
        outcome = cli("run", RECIPE, "--data", data, "--out", out, *settings, status=status)
        call.printed = outcome.out + outcome.err
        assert status != 2 or not (tmp_path / out).exists()
        return tmp_path / out

    call.remove_encoder = lambda: shutil.rmtree(encoder)
    return call
