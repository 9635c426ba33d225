import random
import re
from dataclasses import asdict
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from trainbook.common.data.text.ngram_model import presence
from trainbook.common.tasks import Classification, MultiLabel, Regression
from trainbook.common.training import ngram_svm
from trainbook.common.training.checkpoint import load_arrays

from ..helpers import chances, parse_csv, read_csv, read_json, results, write_csv
from .conftest import RECIPE, TINY_NGRAMS, TINY_PAPER, WORDS, labelled, load, module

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
    ngrams = module("ngrams")
    kinds = np.array([ngrams.GAP, ngrams.GAP, *map(ngrams.kind_of, data.spec.characters)])
    model = ngram_svm.NgramSvm(data, lambda codes: ngrams.find_ngrams(codes, kinds)).fit(np.arange(60))
    return texts, data, ngrams.MixedNgrams(**asdict(model), kinds=kinds, cnn_weight=np.float32([0.5]))


def test_two_texts_share_as_many_buckets_as_they_share_ngrams(fitted):
    texts, data, model = fitted
    for sort, found in enumerate(map(presence, module("ngrams").find_ngrams(data.spec.encode(texts), model.kinds))):
        sets = [plain_ngrams(text)[sort] for text in texts]
        expected = np.array([[len(first & second) for second in sets] for first in sets])
        extra = (found.astype(int) @ found.T).toarray() - expected
        assert np.mean(extra == np.median(extra)) > 0.99  # every text also has the few n-grams of its padding


def test_torch_gives_the_scores_that_were_fitted_however_much_padding_there_is(fitted):
    texts, data, model = fitted
    find = module("ngrams").find_ngrams
    codes = data.spec.encode([*texts, "a" * 16, "\u2603", ","])
    expected = np.concatenate([model.scores(find(row[None, row > 0], model.kinds)) for row in codes]) + 0.5
    found = module("ngrams_torch").AddNgrams(model)(torch.ones(len(codes), 3), torch.tensor(codes))
    assert expected.std(axis=0).min() > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("shard", [10**6, 1500])
def test_the_ngrams_alone_find_a_rare_class_in_one_shard_or_several(shard, train, tmp_path, monkeypatch):
    monkeypatch.setattr(ngram_svm, "SHARD", shard)
    rows = [row for number, row in enumerate(labelled(360)) if row[1] != "pet" or number < 60]
    run = train(write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), *UNTRAINED)
    assert read_json(run / "metrics.json")["test"]["macro_f1"] == 1


@pytest.mark.parametrize(
    ("task", "truth_of"),
    [
        (Classification([*"abc"]), lambda outputs, rng: (outputs + rng.gumbel(size=outputs.shape)).argmax(1)),
        (MultiLabel([*"abc"], [0.5] * 3), lambda outputs, rng: outputs + rng.logistic(size=outputs.shape) > 0),
        (Regression([*"abc"], [7] * 3, [9] * 3), lambda outputs, rng: 7 + 9 * rng.normal(outputs)),
    ],
)
def test_the_mix_is_that_which_made_the_truth(task, truth_of):
    def chosen(parts, truth):
        return module("second_step").choose_mix(task, parts, truth, 0)

    rng = np.random.default_rng(0)
    parts = rng.normal(size=(5000, 3, 3))
    for mix in ([2, 0, 0.5], [0, 1, 0], [1, 0.5, 1]):
        np.testing.assert_allclose(chosen(parts, truth_of(parts @ mix, rng)), mix, atol=0.12)
    assert chosen(parts[:60], truth_of(parts[:60] @ [3, 0, 0], rng))[1] == 0


def test_a_network_that_lowers_the_loss_and_loses_a_rare_label_is_left_out():
    rng = np.random.default_rng(0)
    truth = rng.random((4000, 2)) < [0.5, 0.01]
    signs = 2 * truth - 1
    ngrams = signs * [0.5, 0.2] + rng.normal(size=truth.shape) * [1, 0.01] - [0, 4]
    network = signs * [1, 0] + rng.normal(size=truth.shape) - [0, 1]
    task = MultiLabel(["common", "rare"], [0.5, 0.01])
    parts = np.stack([ngrams, network, 0 * ngrams], axis=2)
    mix = module("second_step").choose_mix(task, parts, truth, 0)
    assert mix[1] == 0 and task.log_loss(parts @ mix, truth) > task.log_loss(ngrams + network, truth) + 100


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
        patch.setattr(module("second_step"), "choose_mix", Mock(side_effect=KeyboardInterrupt))
        cli("run", RECIPE, "--data", table, "--out", "stopped", *TINY_NGRAMS, status=130)
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(train(table))


def test_a_run_whose_alphabet_was_counted_on_more_texts_resumes_with_it(cli, table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module("second_step"), "choose_mix", Mock(side_effect=KeyboardInterrupt))
        cli("run", RECIPE, "--data", table, "--out", "stopped", *TINY_NGRAMS, status=130)
    began_with = read_json(tmp_path / "stopped/model.json")["characters"]
    monkeypatch.setattr("trainbook.common.data.text.alphabet.CHARACTERS_COUNTED", 500)
    cli("resume", "stopped")
    assert read_json(tmp_path / "stopped/model.json")["characters"] == began_with


def test_init_fits_the_ngrams_to_the_new_rows_and_classes(cli, train, table, tmp_path):
    rows = labelled(120, {"fruit": ["lemon"], "tree": ["birch"]})
    new = write_csv(tmp_path / "new.csv", [("text", "label"), *rows])
    cli("run", RECIPE, "--data", new, "--init", train(table), "--out", "next", "device=cpu", *UNTRAINED)
    assert read_json(tmp_path / "next/metrics.json")["test"]["accuracy"] == 1


def test_init_refuses_texts_of_another_alphabet(cli, train, table, tmp_path):
    greek = str.maketrans("abcdefghijklmnopqrstuvwx", "".join(map(chr, range(0x3B1, 0x3C9))))
    rows = [(text.translate(greek), label) for text, label in labelled(120)]
    new = write_csv(tmp_path / "new.csv", [("text", "label"), *rows])
    assert "lacks the commonest" in cli("run", RECIPE, "--data", new, "--init", train(table), status=2).err


def test_the_verdict_names_the_ngrams_when_they_predict_alone(train, table):
    run = train(table, *UNTRAINED)
    assert "The n-gram model beats" in train.out and "The network" not in train.out
    assert "The n-gram model beats" in (run / "report.html").read_text(encoding="utf-8")


def test_the_verdict_names_the_network_when_it_has_a_part(mixed, train, table):
    train(table)
    assert "The network beats" in train.out


def payments(merchants, is_dated):
    """A generated bank statement, in which each merchant has one category, and a few merchants have most payments."""
    rng = random.Random(0)
    words = ["".join(rng.choices("ABCDEFGHIJKLMNOPQRSTUVWXYZ", k=7)) for _ in range(3 * merchants)]
    names = [" ".join(words[place::merchants]) for place in range(merchants)]
    rows = []
    for row, place in enumerate(rng.choices(range(merchants), [1 / (rank + 1) for rank in range(merchants)], k=2000)):
        text = f"CARD PAYMENT TO {names[place]} {rng.randrange(9999)} GBP {rng.random() * 90:.2f}"
        day = [str(np.datetime64("2024-01-01") + row // 8)] if is_dated else []
        rows.append((text, f"kind {place % 4}", *day))
    return ("description", "category", "date")[: len(rows[0])], rows


@pytest.mark.parametrize(
    ("merchants", "is_dated", "has_test_file"),
    [(100, True, True), (100, True, False), (12, True, True), (100, False, True), (12, False, True)],
)
def test_recurring_merchants_are_recognised(merchants, is_dated, has_test_file, train, tmp_path):
    # Without dates, whole merchants are held out for validation, and there the n-grams look worthless.
    header, rows = payments(merchants, is_dated)
    write_csv(tmp_path / "d/train.csv", [header, *(rows[:1600] if has_test_file else rows)])
    if has_test_file:
        write_csv(tmp_path / "d/test.csv", [header, *rows[1600:]])
    metrics = read_json(
        train(tmp_path / ("d" if has_test_file else "d/train.csv"), "model.ngrams=50000") / "metrics.json"
    )
    assert metrics["rows"]["skipped"] == 0 and metrics["test_new"]["rows"] < 10
    assert metrics["test"]["accuracy"] > 0.98


def test_a_network_with_no_place_for_ngrams_is_saved_and_described_as_itself(train, table, monkeypatch):
    spec = load(table, *TINY_PAPER).spec
    monkeypatch.setattr(
        module("model_torch"), "build", lambda _, outputs: module("paper_torch").PaperCNN(spec, outputs)
    )
    run = train(table, "backend=torch", "text.length=150")
    assert "n-gram" not in train.out and "ngrams.weight" not in load_arrays(run / "model.safetensors")[0]


def test_the_mix_is_chosen_with_the_network_of_the_best_epoch(backend, train, tmp_path):
    # The validation labels are wrong, so the more the network learns, the worse they score.
    rows = labelled(300)
    write_csv(tmp_path / "d/train.csv", rows[:240])
    write_csv(tmp_path / "d/val.csv", [(rows[row][0], rows[row - 1][1]) for row in range(240, 300)])
    run = train(tmp_path / "d", f"backend={backend}", "train.epochs=8", "train.lr=0.01")
    history = [float(epoch["validation_accuracy"]) for epoch in read_csv(run / "history.csv")]
    assert history[-1] < max(history) and f"convolution {max(history):.3f}" in train.out
