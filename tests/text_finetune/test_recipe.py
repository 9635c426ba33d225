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

    run = train(table)
    train.remove_encoder()
    graph, about = exported(cli, run)
    texts = ["apple", "ba be bi " * 20 + "drill", "it is a Puppy"]
    batch = np.full((3, 6, 19), about["padding"])
    for row, encoding in zip(batch, Tokenizer.from_str(about["tokenizer"]).encode_batch(texts), strict=True):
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
    svm = LinearSVC().fit(tfidf.fit_transform([words[row] for row in data.split.train]), data.truth[data.split.train])
    found = model.network.ngrams(torch.as_tensor(model.spec.encode([text for text, _ in rows]))).numpy() / 4
    expected = svm.decision_function(tfidf.transform(words))
    # Two n-grams may share a row of the table, and the recipe's solver stops sooner.
    assert np.median(np.abs((found[:, 1] - found[:, 0] if classes == 2 else found) - expected)) < 5e-3


def test_long_texts_pass_in_bounded_pieces_with_the_same_gradients(table, encoder, monkeypatch):
    spec = load_data(RECIPE, table, *TINY, f"model.name={encoder}").spec
    network, sizes = module("model_torch").build(spec, 3), []
    network.encoder.embeddings.register_forward_hook(lambda _, __, output: sizes.append(output.shape[:2].numel()))
    tokens = torch.as_tensor(spec.encode(["ba be kitten " * 30, "mango"]))
    tuned = [weight for weight in network.parameters() if weight.requires_grad]
    whole = torch.autograd.grad(network(tokens).square().sum(), tuned)
    monkeypatch.setattr(module("model_torch"), "TOKENS_AT_ONCE", 50)
    torch.testing.assert_close(torch.autograd.grad(network(tokens).square().sum(), tuned), whole)
    assert sizes[0] > 200 and max(sizes[1:]) <= 50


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
    assert evaluated["trained_on"] == read_json(run / "metrics.json")["rows"]["train"]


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
