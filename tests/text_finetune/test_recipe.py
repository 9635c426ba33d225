import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

import trainbook
from trainbook.common.paths import ROOT

from ..helpers import (
    chances,
    column,
    exported,
    load_data,
    read_csv,
    read_json,
    results,
    stop_after_first_epoch,
    write_csv,
)
from .conftest import RECIPE, TINY, WORDS, labelled, module, write_encoder


def test_a_run_resumes_exactly_without_the_encoders_files(train, table, cli, monkeypatch):
    settings = ["train.epochs=3", "model.dropout=0.1", "data.validation_fraction=0"]
    unbroken = train(table, *settings)
    assert "Its licence: cc-by-nc-4.0" in train.printed
    stop_after_first_epoch(monkeypatch)
    stopped = train(table, *settings, out="stopped", status=130)
    train.remove_encoder()
    cli("resume", stopped, status=130)
    cli("resume", stopped, status=130)
    cli("resume", stopped)
    assert results(stopped) == results(unbroken)


def test_the_exported_graph_follows_its_description(train, table, cli):
    from tokenizers import Tokenizer

    run = train(table, "model.prefix=it ", "model.windows=2")
    train.remove_encoder()
    graph, about = exported(cli, run)
    texts = ["apple", "ba be bi " * 20 + "drill", "it is a Puppy"]
    batch = np.full((3, 6, 19), about["padding"])
    encodings = Tokenizer.from_str(about["tokenizer"]).encode_batch([about["prefix"] + text for text in texts])
    for row, encoding in zip(batch, encodings, strict=True):
        for window, part in zip(row, [encoding, *encoding.overflowing], strict=False):
            window[: len(part.ids)] = part.ids
    np.testing.assert_allclose(graph(batch), trainbook.load(run).predict(texts).filter(like="p_"), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_ngram_model_is_scikit_learns_svm_on_tfidf(train, tmp_path, encoder, classes):
    rows = labelled(words=dict(list(WORDS.items())[:classes]), lengths=(4, 8))
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    model = trainbook.load(train(table, "train.epochs=1"))._trained
    data = load_data(RECIPE, table, *TINY, f"model.name={encoder}")
    words = [f"start {text} end" for text, _ in rows]
    tfidf = TfidfVectorizer(ngram_range=(1, 2), binary=True)
    learnt = np.union1d(data.split.train, data.split.all_validation)
    svm = LinearSVC().fit(tfidf.fit_transform([words[row] for row in learnt]), data.truth[learnt])
    tokens = torch.as_tensor(model.spec.encode([text for text, _ in rows]))
    found = model.network.ngrams.scores([module("model_torch").ngram_buckets(tokens, model.spec.buckets)]).numpy() / 4
    expected = svm.decision_function(tfidf.transform(words))
    # Two n-grams may share a row of the table, and the recipe's solver stops sooner.
    assert np.median(np.abs((found[:, 1] if classes == 2 else found) - expected)) < 5e-3


def test_a_long_text_costs_the_encoder_no_more_than_its_windows(train, table):
    model = trainbook.load(train(table, "train.epochs=1", "model.windows=2"))
    shapes = []
    model._trained.network.encoder.embeddings.register_forward_hook(lambda _, __, output: shapes.append(output.shape))
    model.predict(["ba be kitten " * 300])
    assert shapes == [(2, 16, 16)]
    model._trained.spec.most_windows = None  # as in a run of 0.2.0, which reads all of a text
    model.predict(["ba be kitten " * 1000])
    assert shapes[1:] == [(128, 16, 16), (87, 16, 16)]


def test_the_head_that_is_kept_has_learnt_the_validation_rows(train, tmp_path):
    rows = labelled(lengths=(3,))
    write_csv(tmp_path / "given/train.csv", [("text", "label"), *rows])
    extra = [(f"{first} {second}", "pet") for first in ("it", "is", "it is", "is it") for second in ("it it", "is is")]
    write_csv(tmp_path / "given/validation.csv", [("text", "label"), *extra])
    write_csv(tmp_path / "given/test.csv", [("text", "label"), *labelled(9, lengths=(5,))])
    trained = trainbook.load(train(tmp_path / "given", "train.epochs=1", "model.ngram_share=0"))._trained
    texts, labels = zip(*rows, *extra, strict=True)
    # The bias is not penalised, so a logistic fit gives each class its share of the very rows that it learnt.
    shares = torch.tensor(trained.predictor.outputs(texts)).softmax(1).mean(0)
    np.testing.assert_allclose(shares, np.unique(labels, return_counts=True)[1] / len(labels), atol=2e-3)


def test_the_window_fits_the_encoder_and_holds_every_token_once(table, encoder):
    data = load_data(RECIPE, table, f"model.name={encoder}")
    windows = data.spec.windows("ba be kitten " * 30)
    assert data.config.model.window == len(windows[0]) == 32
    assert [token for window in windows for token in window[1:-1]] == windows[0][1:4] * 30


@pytest.mark.parametrize("name", ["nobody/no-such-encoder", "not a name", "missing/folder/here"])
def test_an_encoder_that_cannot_be_had_leaves_no_folder(train, table, name):
    train(table, f"model.name={name}", status=2)
    assert f"Cannot load the encoder {name}" in train.printed


def test_damaged_weights_and_other_kinds_of_model_are_refused(train, table, encoder, tmp_path):
    train(table, f"model.name={write_encoder(tmp_path / 't5', 't5', d_ff=8, num_decoder_layers=1)}", status=2)
    assert "not a text encoder" in train.printed
    (encoder / "model.safetensors").write_bytes(b"cut short")
    train(table, status=2)
    assert "Cannot load the encoder" in train.printed


def test_balanced_bf16_training_scores_what_it_predicts(train, table):
    run = train(table, "train.balance=true", "precision=bf16")
    scored = read_csv(run / "predictions.csv")
    predicted = trainbook.load(run).predict(table).set_index("input").loc[[row["input"] for row in scored]]
    np.testing.assert_allclose(predicted.filter(like="p_"), chances(scored), atol=1e-5)
    assert read_json(run / "metrics.json")["test"]["accuracy"] > 0.8
    with pytest.warns(UserWarning, match="was trained on"):
        evaluated = trainbook.load(run).evaluate(table)
    rows = read_json(run / "metrics.json")["rows"]
    assert evaluated["trained_on"] == rows["train"] + rows["validation"]


def test_minimal_learns(tmp_path, encoder, capsys):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled(300, lengths=(1, 2))])
    module("minimal").main(str(table), str(encoder), 2)
    assert float(capsys.readouterr().out.split()[-4]) > 0.6


def test_init_keeps_the_tuned_encoder_and_takes_a_new_class_without_the_encoders_files(train, table, cli, tmp_path):
    two = write_csv(tmp_path / "two.csv", [("text", "label"), *labelled(words=dict(list(WORDS.items())[:2]))])
    earlier = train(two, "data.validation_fraction=0")
    train.remove_encoder()
    cli("run", RECIPE, "--data", table, "--init", earlier, "--out", "later", *TINY, "train.epochs=1")
    then, now = (load_file(run / "model.safetensors") for run in (earlier, tmp_path / "later"))
    assert all(np.array_equal(then[name], now[name]) for name in then if name.startswith("encoder."))
    assert list(trainbook.load(tmp_path / "later").predict(["ba puppy", "drill"])["prediction"]) == ["pet", "tool"]


@pytest.mark.parametrize(("settings", "tokens"), [([], 32), (["model.windows=3"], 48)])
def test_init_reads_as_many_windows_as_the_earlier_run_unless_told_otherwise(train, table, cli, settings, tokens):
    earlier = train(table, "train.epochs=1", "model.windows=2", "model.ngram_share=0")
    new = write_csv(table.with_name("new.csv"), [("text", "label"), *labelled(lengths=(9,))])
    outcome = cli("run", RECIPE, "--data", new, "--init", earlier, *TINY, "train.epochs=1", *settings)
    assert f"first {tokens} tokens" in outcome.out


def test_folds_and_a_time_limit_still_fit_the_head_on_every_row(train, table):
    run = train(table, "data.folds=2", "train.max_minutes=1e-9")
    assert [fold["accuracy"] > 0.6 for fold in read_json(run / "metrics.json")["folds"]] == [True, True]
    assert results(run) == results(train(table, "train.epochs=1", out="frozen"))


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_take_the_steps_of_one(train, table, encoder, tmp_path):
    alone, shared = train(table, "train.batch_size=16"), tmp_path / "shared"
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "trainbook", "run", RECIPE]
    settings = ["--data", table, "--out", shared, *TINY, f"model.name={encoder}", "train.batch_size=8"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([*launch, *settings], cwd=ROOT, env=environment, check=True, timeout=300)
    for name in ("loss", "validation_loss"):
        np.testing.assert_allclose(*(column(read_csv(run / "history.csv"), name) for run in (shared, alone)), rtol=1e-4)


def test_folds_of_a_frozen_encoder_encode_the_texts_once(train, table, monkeypatch):
    probe_torch = module("probe_torch")
    calls = []
    features = probe_torch._features
    monkeypatch.setattr(probe_torch, "_features", lambda *arguments: calls.append(1) or features(*arguments))
    train(table, "train.epochs=1", "data.folds=3")
    assert len(calls) == 1 + 2  # for all the folds, and before and after the run's own epoch
