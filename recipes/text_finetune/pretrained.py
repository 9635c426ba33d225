"""Choosing an encoder, and getting its files from the Hugging Face hub or a folder. Nothing in them is run."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import ModelCard, try_to_load_from_cache
from transformers import AutoConfig, AutoTokenizer, BertConfig, BertTokenizer
from transformers.utils import cached_file, logging

from trainbook.common.console import say, shorten
from trainbook.common.errors import UserError, require

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
UNTRAINED = "untrained"  # a tiny BERT with random weights, for trying things without a network
WORD = re.compile(r"[^\W\d_]+")

logging.set_verbosity_error()  # `build` checks what its reports would warn of
logging.disable_progress_bar()


class Encoder(NamedTuple):
    """What TokenSpec takes from an encoder's files, under the same names."""

    encoder: dict[str, Any]
    tokenizer: str
    unknown: int | None
    licence: str
    window: int  # the longest that it takes
    pretrained: Path | None  # the folder of its weights


def choose_encoder(texts: list[str]) -> str:
    """The English encoder, unless over a tenth of the texts are mostly words that it does not know."""
    with loading(ENGLISH):
        known = _tokenizer(ENGLISH).get_vocab()
    words = [WORD.findall(text.lower()) for text in texts]
    foreign = sum(2 * sum(len(word) for word in each if word not in known) > sum(map(len, each)) for each in words)
    say(f"{1 - foreign / len(texts):.0%} of the texts look English.")
    return MULTILINGUAL if foreign > len(texts) / 10 else ENGLISH


def open_encoder(name: str, texts: list[str]) -> Encoder:
    if name == UNTRAINED:
        counts = Counter(word for text in texts for word in WORD.findall(text.lower()))
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(word for word, _ in counts.most_common(5000))]
        tiny = BertConfig(
            vocab_size=len(tokens), hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
        )
        return _describe(tiny, BertTokenizer({token: id for id, token in enumerate(tokens)}), "none", None)
    with loading(name):
        config = AutoConfig.from_pretrained(_source(name), trust_remote_code=False)
        is_text = hasattr(config, "vocab_size") and hasattr(config, "hidden_size") and not config.is_encoder_decoder
        require(is_text, f"model.name={name} is a {config.model_type} model, and not a text encoder such as BERT.")
        tokenizer = _tokenizer(name)
        require(tokenizer.is_fast, f"model.name={name} needs a tokenizer.json, which is what a run can save.")
        return _describe(config, tokenizer, _licence(name), folder=_file(name, "model.safetensors").parent)


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the hub's client, Transformers and safetensors each have errors of their own
        raise UserError(
            f"Cannot load the encoder {name}: {shorten(' '.join(str(error).split()), 300)}\n"
            "Check the name and the network, or set model.name to a folder. An encoder needs config.json, its "
            "tokenizer's files and model.safetensors. Pickled weights and code of its own are never loaded."
        ) from None


def _source(name: str, *files: str) -> str:
    """The model's folder in the hub's cache if these files are there, or else its name.

    Given a name, Transformers asks the hub at each load, and waits minutes if that is busy. `local_files_only` is no
    safe way round that, since a tokenizer whose files are missing loads with an empty vocabulary.
    """
    config = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and all(Path(config).with_name(file).is_file() for file in files):
        return str(Path(config).parent)
    return name


def _file(name: str, file: str) -> Path:
    return Path(cached_file(_source(name, file), file) or "")


def _tokenizer(name: str) -> Any:
    source = _source(name, "tokenizer.json", "tokenizer_config.json")
    return AutoTokenizer.from_pretrained(source, trust_remote_code=False)


def _describe(config: Any, tokenizer: Any, licence: str, folder: Path | None) -> Encoder:
    # A run saves the network's shape, without what depends on this machine or says where to find other files.
    dropped = ("_name_or_path", "transformers_version", "transformers_weights", "auto_map", "quantization_config")
    shape = {key: value for key, value in json.loads(config.to_json_string(False)).items() if key not in dropped}
    shape["hidden_size"] = config.hidden_size  # some files have another name for it
    positions = getattr(config, "max_position_embeddings", 0) - 2  # RoBERTa counts them from 2
    return Encoder(
        encoder=shape,
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        unknown=tokenizer.unk_token_id,
        licence=licence,
        window=min(positions, tokenizer.model_max_length) if positions > 0 else tokenizer.model_max_length,
        pretrained=folder,
    )


def _licence(name: str) -> str:
    try:
        stated = ModelCard.load(_file(name, "README.md")).data.get("license")
    except Exception:  # the card is missing or malformed, which need not stop a run
        stated = None
    return str(stated or "not stated in a model card")
