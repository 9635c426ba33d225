"""When the Hugging Face hub is asked, and when its cache is enough."""

import shutil

import pytest

from trainbook.common.errors import UserError

from .conftest import TOKENS, module

COMMIT = "a" * 40


@pytest.fixture
def snapshot(encoder, tmp_path, monkeypatch):
    """The files of someone/encoder in the hub's cache."""
    repository = tmp_path / "hub/models--someone--encoder"
    shutil.copytree(encoder, repository / "snapshots" / COMMIT)
    absent = repository / ".no_exist" / COMMIT  # where the cache notes the files that the hub said it has not
    (absent / "1_Pooling").mkdir(parents=True)
    for file in ("1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"):
        (absent / file).touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return repository / "snapshots" / COMMIT


@pytest.fixture
def trips(monkeypatch):
    """Each attempt to connect. None gets through."""
    attempts = []

    def refuse(*address, **_):
        attempts.append(address)
        raise RuntimeError("The hub was asked.")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("socket.getaddrinfo", refuse)
    return attempts


def test_a_cached_encoder_makes_no_trip_to_the_hub(snapshot, trips):
    pretrained = module("pretrained")
    found = pretrained.open_encoder("someone/encoder", [])
    assert pretrained.file_of("someone/encoder", "model.safetensors").parent == snapshot
    assert found["licence"] == "cc-by-nc-4.0" and TOKENS[-1] in found["tokenizer"] and not trips


def test_a_tokenizer_that_is_not_cached_is_asked_for(snapshot, trips):
    (snapshot / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="Cannot load the encoder"):
        module("pretrained").open_encoder("someone/encoder", [])
    assert trips
