"""The mistakes that README.md lists, in its order."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import trainbook
from trainbook.common.data.text.ngram_model import NgramModel

from ..helpers import load_data, read_json, write_csv
from .conftest import RECIPE, labelled, module, write_encoder


@pytest.mark.parametrize("settings", [[], ["model.ngram_share=0", "model.windows=2"]])
def test_the_end_of_a_long_text_counts(train, tmp_path, settings):
    table = write_csv(tmp_path / "long.csv", [("text", "label"), *labelled(300, lengths=(6, 7))])
    wide = write_encoder(tmp_path / "wide", hidden_size=96, initializer_range=0.02)
    run = train(table, f"model.name={wide}", "model.window=8", "train.epochs=1", *settings)
    assert read_json(run / "metrics.json")["test"]["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("modes", "prompts", "settings", "token", "prefix"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"query": "it "}, [], 0, "it "),
        ({"pooling_mode": "lasttoken"}, {"query": "it ", "classification": "is "}, [], -1, "is "),
        ({"pooling_mode_cls_token": False}, {"query": "it "}, ["model.prefix=ba: "], slice(None), "ba: "),
    ],
)
def test_an_encoder_is_read_as_it_was_trained(table, encoder, modes, prompts, settings, token, prefix):
    from transformers import AutoModel, AutoTokenizer

    (encoder / "1_Pooling").mkdir()
    (encoder / "1_Pooling/config.json").write_text(json.dumps(modes))
    (encoder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 12}))
    about = {"prompts": prompts, "default_prompt_name": "query"}
    (encoder / "config_sentence_transformers.json").write_text(json.dumps(about))
    spec = load_data(RECIPE, table, f"model.name={encoder}", *settings).spec
    assert spec.prefix == prefix
    texts = ["apple", "ba be kitten " * 30]
    tokenizer, plain = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder)
    found = module("model_torch").build(spec, 3).eval().features(torch.as_tensor(spec.encode(texts)))
    for text, features in zip(texts, found, strict=True):
        outputs = plain(**tokenizer(prefix + text, truncation=True, max_length=12, return_tensors="pt"))[0][0]
        pooled = outputs[token].reshape(-1, 16).mean(0)
        torch.testing.assert_close(features, pooled / pooled.norm())


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_padding_does_not_change_a_prediction(table, tmp_path, kind):
    folder = write_encoder(tmp_path / kind, kind)
    spec = load_data(RECIPE, table, f"model.name={folder}", "model.windows=2").spec
    weight = np.random.default_rng(0).normal(size=(spec.buckets, 3)).astype(np.float32)
    is_known = np.arange(spec.buckets) > 0
    ngrams = NgramModel(np.flatnonzero(is_known), is_known.astype(np.float32), weight, bias=weight[0])
    spec.load_arrays(ngrams.arrays() | {"ngrams.share": np.array([0.5])})
    network = module("model_torch").build(spec, 3).eval()
    texts = ["apple", "ba be kitten " * 30, "it is a drill"]
    with torch.no_grad():
        alone = torch.cat([network(torch.as_tensor(spec.encode([text]))) for text in texts])
        torch.testing.assert_close(network(torch.as_tensor(spec.encode(texts))), alone, atol=1e-5, rtol=0)


def test_an_encoder_that_cannot_mask_padding_is_refused(train, table, tmp_path):
    train(table, f"model.name={write_encoder(tmp_path / 'fnet', 'fnet')}", status=2)
    assert "Padding changes the outputs" in train.printed


def test_the_head_is_fitted_first_and_tuning_that_does_harm_is_not_kept(train, table, encoder):
    run = train(table, "train.lr=10", "model.ngram_share=0")
    saved, pretrained = load_file(run / "model.safetensors"), load_file(encoder / "model.safetensors")
    assert read_json(run / "metrics.json")["best_epoch"] == 1
    for name, array in pretrained.items():
        np.testing.assert_array_equal(saved[f"encoder.{name}"], array)


def test_weights_that_are_missing_are_not_left_random(train, table, encoder):
    weights = load_file(encoder / "model.safetensors")
    save_file({name.replace("query", "q"): array for name, array in weights.items()}, encoder / "model.safetensors")
    train(table, status=2)
    assert "has no weights for" in train.printed and "query" in train.printed


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["It is an apple.", "Kitten, 12 €"], True),
        (["It is a drill"] * 19 + ["Es ist ein Bohrer"], True),
        (["It is a drill"] * 4 + ["Es ist ein Bohrer"], False),
        (["这是一个苹果"], False),
    ],
)
def test_other_languages_get_a_multilingual_encoder(encoder, monkeypatch, capsys, texts, is_english):
    pretrained = module("pretrained")
    monkeypatch.setattr(pretrained, "ENGLISH", str(encoder))
    assert pretrained.choose_encoder(texts) == (str(encoder) if is_english else pretrained.MULTILINGUAL)
    assert (int(capsys.readouterr().out.partition("% of the texts look English")[0]) >= 90) == is_english


def test_texts_that_the_tokenizer_cannot_read_are_refused_in_training_and_flagged_in_prediction(train, table, tmp_path):
    rows = [(text.translate({code: code + 0x4E00 for code in range(97, 123)}), label) for text, label in labelled()]
    train(write_csv(tmp_path / "other.csv", [("text", "label"), *rows]), status=2)
    assert "does not know 100% of the tokens" in train.printed
    with pytest.warns(UserWarning, match="Do not trust 1 prediction"):
        trainbook.load(train(table)).predict([rows[0][0], "apple"])


def test_pickled_weights_are_not_loaded(train, table, encoder):
    weights = load_file(encoder / "model.safetensors")
    torch.save({name: torch.tensor(array) for name, array in weights.items()}, encoder / "pytorch_model.bin")
    (encoder / "model.safetensors").unlink()
    train(table, status=2)
    assert "model.safetensors" in train.printed


def test_code_beside_the_weights_is_not_run(train, table, encoder, tmp_path):
    (encoder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = read_json(encoder / "config.json") | {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (encoder / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    train(table, status=2)
    assert "Cannot load the encoder" in train.printed and not (tmp_path / "ran").exists()


def test_the_run_predicts_without_the_encoders_files(train, table, cli):
    run = train(table)
    train.remove_encoder()
    assert list(trainbook.load(run).predict(["ba apple", "PUPPY"])["prediction"]) == ["fruit", "pet"]
    described = read_json(run / "model.json")
    described["tokenizer"] = described["tokenizer"].replace("apple", "pear")
    (run / "model.json").write_text(json.dumps(described))
    assert "model.json has changed" in cli("predict", run, table, status=2).err
