"""Choosing an encoder, and getting its files from the Hugging Face hub or a folder. Nothing in them is run."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any

from huggingface_hub import ModelCard, hf_hub_download, try_to_load_from_cache
from transformers import AutoConfig, AutoTokenizer, BertConfig, BertTokenizer
from transformers.utils import logging

from trainbook.common.console import say
from trainbook.common.errors import UserError, require

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
UNTRAINED = "untrained"  # a tiny BERT with random weights, for trying things without a network
WORD = re.compile(r"[^\W\d_]+")

logging.set_verbosity_error()  # `build` checks what its reports would warn of
logging.disable_progress_bar()


def choose_encoder(texts: list[str]) -> str:
    """The English encoder, unless over a tenth of the texts are mostly words that it does not know."""
    with loading(ENGLISH):
        known = _tokenizer(ENGLISH).get_vocab()
    words = [WORD.findall(text.lower()) for text in texts]
    foreign = sum(2 * sum(len(word) for word in each if word not in known) > sum(map(len, each)) for each in words)
    say(f"{1 - foreign / len(texts):.0%} of the texts look English.")
    return MULTILINGUAL if foreign > len(texts) / 10 else ENGLISH


def open_encoder(name: str, texts: list[str]) -> dict[str, Any]:
    """What TokenSpec takes from an encoder's files, under the names of its fields."""
    if name == UNTRAINED:
        counts = Counter(word for text in texts for word in WORD.findall(text.lower()))
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(word for word, _ in counts.most_common(5000))]
        tiny = BertConfig(
            vocab_size=len(tokens), hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
        )
        return _describe(tiny, BertTokenizer({token: id for id, token in enumerate(tokens)}), licence="none")
    with loading(name):
        config = AutoConfig.from_pretrained(file_of(name, "config.json").parent, trust_remote_code=False)
        is_text = hasattr(config, "vocab_size") and hasattr(config, "hidden_size") and not config.is_encoder_decoder
        require(is_text, f"model.name={name} is a {config.model_type} model, and not a text encoder such as BERT.")
        tokenizer = _tokenizer(name)
        require(tokenizer.is_fast, f"model.name={name} needs a tokenizer.json, which is what a run can save.")
        # sentence-transformers keeps in files of its own how an encoder was trained.
        if longest := _json(name, "sentence_bert_config.json").get("max_seq_length"):
            tokenizer.model_max_length = longest
        return _describe(config, tokenizer, licence=_licence(name), pooling=_pooling(name), prefix=_prefix(name))


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the hub's client, Transformers and safetensors each have errors of their own
        raise UserError(
            f"Cannot load the encoder {name}: {shorten(str(error), 300)}\n"
            "Check the name and the network, or set model.name to a folder. An encoder needs config.json, its "
            "tokenizer's files and model.safetensors. Pickled weights and code of its own are never loaded."
        ) from None


def file_of(name: str, file: str) -> Path:
    """A file of a folder or of the hub. The hub is not asked if its cache has the file, or knows that there is none."""
    if Path(name).is_dir():
        return Path(name, file)
    path = try_to_load_from_cache(name, file) or hf_hub_download(name, file)
    if not isinstance(path, str):
        raise FileNotFoundError(f"It has no {file}.")
    return Path(path)


def _json(name: str, file: str) -> Any:
    """A file that an encoder may lack."""
    try:
        return json.loads(file_of(name, file).read_bytes())
    except OSError:  # the hub's errors are of this kind too
        return {}


def _pooling(name: str) -> str:
    modes = _json(name, "1_Pooling/config.json")  # older files have a flag for each mode
    stated = str(modes.get("pooling_mode") or list(filter(modes.get, modes)))
    return next((mode for mode in ("cls", "lasttoken") if mode in stated), "mean")


def _prefix(name: str) -> str:
    about = _json(name, "config_sentence_transformers.json")
    prompts = about.get("prompts", {})
    return prompts.get("classification") or prompts.get(about.get("default_prompt_name"), "")


def _tokenizer(name: str) -> Any:
    """From the hub's cache if its files are there. Given a name, Transformers asks the hub, and waits if that is busy.

    `local_files_only` is no safe way round that, since a tokenizer whose files are missing loads with no vocabulary.
    """
    folder = file_of(name, "config.json").parent
    is_whole = (folder / "tokenizer.json").exists() and (folder / "tokenizer_config.json").exists()
    return AutoTokenizer.from_pretrained(folder if is_whole else name, trust_remote_code=False)


def _describe(config: Any, tokenizer: Any, **stated: str) -> dict[str, Any]:
    # A run saves the network's shape, without what depends on this machine or says where to find other files.
    dropped = ("_name_or_path", "transformers_version", "transformers_weights", "auto_map", "quantization_config")
    shape = {key: value for key, value in json.loads(config.to_json_string(False)).items() if key not in dropped}
    shape["hidden_size"] = config.hidden_size  # some files have another name for it
    positions = getattr(config, "max_position_embeddings", 0) - 2  # RoBERTa counts them from 2
    return {
        "encoder": shape,
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "unknown": tokenizer.unk_token_id,
        "window": min(positions, tokenizer.model_max_length) if positions > 0 else tokenizer.model_max_length,
        **stated,
    }


def _licence(name: str) -> str:
    try:
        stated = ModelCard.load(file_of(name, "README.md")).data.get("license")
    except Exception:  # the card is missing or malformed, which need not stop a run
        stated = None
    return str(stated or "not stated in a model card")
