import random
from importlib import import_module
from pathlib import Path

import pytest

from ..helpers import load_data, write_csv

RECIPE = Path(__file__).parent.name
SMALL = ["device=cpu", "precision=fp32", "model.filters=32", "train.epochs=2", "baseline.classical=false"]
TINY_NGRAMS = [*SMALL, "model.ngrams=5000"]
TINY = [*SMALL, "model.ngrams=0"]  # all of it is trained by the loop, as the tests of the shared code expect
TINY_PAPER = [*SMALL, "model.name=paper", "text.length=150"]
WORDS = {"fruit": ["apple", "mango", "cherry"], "tool": ["hammer", "wrench", "drill"], "pet": ["kitten", "puppy"]}


def module(name):
    return import_module(f"trainbook.recipes.{RECIPE}.{name}")


def labelled(count=150, words=WORDS, filler="abcdefghij", space=" "):
    """Generated (text, label) rows: one word tells the class, among noise of very different lengths."""
    rng = random.Random(0)
    rows = []
    for label in (list(words) * count)[:count]:
        noise = ["".join(rng.choices(filler, k=3)) for _ in range(rng.choice([2, 3, 4, 12]))]
        rows.append((space.join(rng.sample([*noise, rng.choice(words[label])], len(noise) + 1)), label))
    return rows


def load(path, *overrides):
    return load_data(RECIPE, path, *overrides)


@pytest.fixture
def mixed(monkeypatch):
    """Keeps a tiny convolution in the model, although the n-grams would do without it."""
    monkeypatch.setattr(module("second_step"), "choose_mix", lambda *_, **__: module("second_step").USUAL_MIX)


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "texts.csv", [("text", "label"), *labelled()])


@pytest.fixture
def train(cli, tmp_path):
    """Trains a tiny network, and returns its folder. What it printed is in `train.out`."""

    def call(data, *overrides, out="run", base=TINY_NGRAMS):
        call.out = cli("run", RECIPE, "--data", data, "--out", out, *base, *overrides).out
        return tmp_path / out

    return call
