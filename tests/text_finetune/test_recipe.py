import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

import trainbook

from ..helpers import chances, exported, load_data, read_csv, read_json, results, stop_after_first_epoch, write_csv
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
    # Two n-grams may share a row of the table.
    assert np.median(np.abs((found[:, 1] - found[:, 0] if classes == 2 else found) - expected)) < 1e-3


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


def test_minimal_learns(tmp_path, encoder, capsys):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled(300, lengths=(1, 2))])
    module("minimal").main(str(table), str(encoder), 2)
    assert float(capsys.readouterr().out.split()[-4]) > 0.6
