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
    found = module("pretrained").open_encoder("someone/encoder", [])
    assert (found.pretrained, found.licence) == (snapshot, "cc-by-nc-4.0")
    assert TOKENS[-1] in found.tokenizer and not trips


def test_a_tokenizer_that_is_not_cached_is_asked_for(snapshot, trips):
    (snapshot / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="Cannot load the encoder"):
        module("pretrained").open_encoder("someone/encoder", [])
    assert trips
