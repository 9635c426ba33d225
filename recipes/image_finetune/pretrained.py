"""Finding a pretrained network. Only its config.json and model.safetensors are read, so no code of its runs."""

import json
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from trainbook.common.data.settings import Resize
from trainbook.common.errors import UserError, require, suggestion

from .backbone import Backbone


def find_backbone(name: str) -> Backbone:
    """timm describes its own models without the network."""
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("timm/")
    if "/" in name or Path(name).is_dir():
        try:
            saved = json.loads(fetch(name, "config.json").read_bytes())
            architecture = saved["architecture"]
            described = saved["pretrained_cfg"]
            arguments = {key: saved[key] for key in ("num_classes", "global_pool") if key in saved}
            arguments |= saved.get("model_args", {})
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{name} is not a timm model: its config.json has no `pretrained_cfg`.") from None
        require(timm.is_model(architecture), f"timm {timm.__version__} has no {architecture}, which {name} needs.")
        source = name
    else:
        tagged = timm.list_pretrained()
        is_known = name in tagged or (timm.is_model(name) and "." not in name)
        require(is_known, f"model.name={name} is neither a timm model nor a folder.{suggestion(name, tagged)}")
        described = timm.get_pretrained_cfg(name).to_dict()  # type: ignore[union-attr]
        architecture = name
        arguments = {}
        source = described.get("hf_hub_id") or ""  # to_dict leaves out what is None
    is_fixed = described.get("fixed_input_size", False)
    channels, *size = (not is_fixed and described.get("test_input_size")) or described["input_size"]
    require(channels == 3, f"{name} takes {channels} channels, and this recipe gives it red, green and blue.")
    return Backbone(
        source=source,
        licence=described.get("license") or "not stated",
        architecture=architecture,
        arguments=arguments,
        size=size,
        has_fixed_size=is_fixed,
        mean=list(described["mean"]),
        std=list(described["std"]),
        resize=described["interpolation"] if described.get("interpolation") in list(Resize) else "bicubic",
    )


def fetch(source: str, file: str) -> Path:
    """A file of a folder, or of a repository on the hub, which is downloaded once."""
    path = Path(source, file)
    if path.parent.is_dir():
        require(path.is_file(), f"{source} has no {file}. A model needs config.json and model.safetensors.")
        return path
    try:
        cached = try_to_load_from_cache(source, file)  # first, since a busy hub takes minutes to refuse
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, file))
    except Exception as error:  # the hub's errors, and those of its HTTP client
        raise UserError(
            f"{source} is not a folder, and its {file} could not be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check model.name and the connection, or name a folder that holds the "
            "model's config.json and model.safetensors."
        ) from error
