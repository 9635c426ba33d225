import random
import re
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from trainbook.common.training.checkpoint import load_arrays

from ..helpers import chances, parse_csv, read_csv, read_json, results, write_csv
from .conftest import RECIPE, TINY_NGRAMS, WORDS, labelled, load, module

UNTRAINED = ["train.epochs=1", "train.lr=1e-9"]  # so that only the n-gram model can know anything


def plain_ngrams(text):
    padded = [f" {word} " for word in text.split()]
    runs = {word[start : start + size] for word in padded for size in range(1, 6) for start in range(len(word))}
    words = re.findall(r"[^\W_]+", text)
    return runs, {*words, *zip([None, *words], [*words, None], strict=True)}


@pytest.fixture
def fitted(tmp_path):
    """Texts in which n-grams recur, their data, and its n-gram model."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcé中7,-", k=rng.randint(1, 9))) for _ in range(60)]
    texts = [" ".join(["word", *rng.choices(words, k=rng.randint(1, 6))]) for _ in range(60)]
    data = load(write_csv(tmp_path / "a.csv", [("text", "label"), *zip(texts, "xyz" * 20, strict=True)]), *TINY_NGRAMS)
    data.split.train = np.arange(60)
    return texts, data, module("svm").fit_ngrams(data, data.split.train)


def test_two_texts_share_as_many_buckets_as_they_share_ngrams(fitted):
    texts, data, model = fitted
    for sort, found in enumerate(module("ngrams").find_ngrams(data.spec.encode(texts), model.kinds)):
        sets = [plain_ngrams(text)[sort] for text in texts]
        expected = np.array([[len(first & second) for second in sets] for first in sets])
        extra = (found.astype(int) @ found.T).toarray() - expected
        assert np.mean(extra == np.median(extra)) > 0.99  # every text also has the few n-grams of its padding


def test_torch_gives_the_scores_that_were_fitted_however_much_padding_there_is(fitted):
    texts, data, model = fitted
    model.cnn_weight[:] = 0.5
    codes = data.spec.encode([*texts, "a" * 16, "\u2603", ","])
    expected = np.concatenate([model.scores(row[None, row > 0]) for row in codes]) + 0.5
    found = module("ngrams_torch").AddNgrams(model)(torch.ones(len(codes), 3), torch.tensor(codes))
    assert expected.std(axis=0).min() > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("shard", [10**6, 1500])
def test_the_ngrams_alone_find_a_rare_class_in_one_shard_or_several(shard, train, tmp_path, monkeypatch):
    monkeypatch.setattr(module("svm"), "SHARD", shard)
    rows = [row for number, row in enumerate(labelled(360)) if row[1] != "pet" or number < 60]
    run = train(write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), *UNTRAINED)
    assert read_json(run / "metrics.json")["test"]["macro_f1"] == 1


def test_the_mix_is_that_which_made_the_labels():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(5000, 3, 3))
    for mix in ([2, 0, 0.5], [0, 1, 0], [1, 0.5, 1]):
        labels = (parts @ mix + rng.gumbel(size=(5000, 3))).argmax(1)
        np.testing.assert_allclose(module("svm").choose_mix(parts, labels), mix, atol=0.12)
    assert module("svm").choose_mix(parts[:60], parts[:60, :, 0].argmax(1))[1] == 0


@pytest.mark.parametrize("balance", [False, True])
def test_learning_the_validation_rows_does_not_make_it_sure_of_noise(balance, train, tmp_path):
    rng = random.Random(0)
    rows = [(text, rng.choice("abbb")) for text, _ in labelled(800)]
    path = write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    run = train(path, f"train.balance={balance}", "data.validation_fraction=0.3")
    of_a = chances(read_csv(run / "predictions.csv"))[:, 0]
    assert of_a.mean() == pytest.approx(0.25, abs=0.07) and of_a.std() < 0.12
    assert float(load_arrays(run / "model.safetensors")[1]["temperature"]) == 1


def test_it_learns_from_validation_rows_and_never_from_test_rows(cli, train, tmp_path):
    for name, word in (("train", "cherry"), ("val", "quince"), ("test", "walnut")):
        write_csv(tmp_path / f"d/{name}.csv", labelled(60, WORDS | {"fruit": [word]}, filler="abcdefghij" + word[0]))
    run = train(tmp_path / "d", *UNTRAINED)
    held_out = [row for row in labelled(60, WORDS | {"fruit": ["quince"]}, "abcdefghijq") if row[1] == "fruit"]
    (tmp_path / "new.txt").write_text("quince\nwalnut\n")
    seen, unseen = chances(parse_csv(cli("predict", run, "new.txt").out))[:, 0]
    assert seen > 0.8 and unseen < 0.6
    assert "trained on 20 of these" in "".join(cli("evaluate", run, write_csv(tmp_path / "a.csv", held_out))[1:])


def test_a_resumed_run_fits_the_same_ngrams(cli, train, table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module("svm"), "choose_mix", Mock(side_effect=KeyboardInterrupt))
        cli("run", RECIPE, "--data", table, "--out", "stopped", *TINY_NGRAMS, status=130)
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(train(table))


def test_init_fits_the_ngrams_to_the_new_rows_and_classes(cli, train, table, tmp_path):
    rows = labelled(120, {"fruit": ["lemon"], "tree": ["birch"]})
    new = write_csv(tmp_path / "new.csv", [("text", "label"), *rows])
    cli("run", RECIPE, "--data", new, "--init", train(table), "--out", "next", "device=cpu", *UNTRAINED)
    assert read_json(tmp_path / "next/metrics.json")["test"]["accuracy"] == 1
