"""Overrides as the user types them, rewritten in Hydra's grammar.

That grammar would turn a column named 2024_01 into a number and refuse CO(GT), so free text is quoted for it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Any
from urllib.parse import quote, unquote

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from ..errors import UserError, require, suggestion
from .settings import Settings

GROUPS = ("preset", "experiment")  # the config groups that every recipe has
FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
QUOTED_NULL = ("'null'", '"null"')
# One of a sweep's values: quoted, in brackets, or up to the next comma that is outside an interpolation.
CHOICE = re.compile(r"""'[^']*'|"[^"]*"|\[[^\]]*\]|(?![ ,])(?:\$\{[^}]*\}|[^,])+""")

# OmegaConf cannot escape `???`, which means a missing value to it. What a resolver returns, it leaves alone.
OmegaConf.register_new_resolver("percent_decoded", unquote, replace=True)


class Schema:
    """A recipe's settings, by their dotted names."""

    def __init__(self, config: type[Settings]) -> None:
        self.config = config
        self.types = dict(_walk(config()))

    def is_text(self, name: str) -> bool:
        return name in FOLDERS or self.types.get(name) in (str, str | None)

    def has_interpolation(self, text: str) -> bool:
        """Whether a `${` in the text names a setting or a resolver. Any other is a part of a name or a path."""
        keys = re.findall(r"\$\{\s*([\w.]+)\s*\}", text)
        resolvers = re.findall(r"\$\{\s*([\w.]+)\s*:", text)
        names_a_setting = any(key in self.types or key.startswith((".", "hydra.")) for key in keys)
        return names_a_setting or any(map(OmegaConf.has_resolver, resolvers))

    def no_such_setting(self, name: str) -> UserError:
        namesakes = [known for known in self.types if known.endswith(f".{name.rpartition('.')[2]}")]
        hint = suggestion(name, namesakes or [*self.types, *GROUPS])
        if len(namesakes) == 1:
            hint = f" Did you mean {namesakes[0]}?"
        return UserError(f"There is no setting {name}.{hint} The recipe's README lists them.")


def name_of(override: str) -> str:
    require(
        "=" in override or override.startswith("~"),
        f"{override!r} is not a setting, which is name=value. Quote a path with spaces.",
    )
    return override.partition("=")[0].lstrip("+~")


def for_hydra(schema: Schema, overrides: Sequence[str], is_group: Callable[[str], bool], is_sweep: bool) -> list[str]:
    """The overrides in Hydra's grammar. Of two for one setting, the later is kept."""
    rewritten: dict[str, str] = {}
    for override in overrides:
        name = name_of(override)
        value = override.partition("=")[2]
        members = [known for known in schema.types if name == known or known.startswith(f"{name}.")]
        if override.startswith("~") and (members or name in GROUPS):
            require("=" not in override, f"~{name} restores the default, and takes no value.")
            defaults = {each: attrgetter(each)(schema.config()) for each in members} or {name: "null"}
            rewritten |= {each: exact_override(each, default) for each, default in defaults.items()}
        elif name in GROUPS:
            rewritten[name] = f"{name}={_group_value(value)}"
        elif schema.is_text(name):
            rewritten[name] = f"{name}={_text_value(schema, value, is_sweep and name not in FOLDERS)}"
        elif name in schema.types:  # without its `+`, since every setting exists already
            rewritten[name] = f"{name}={value}"
        elif name.startswith(("hydra.", "hydra/")) or is_group(name.partition("@")[0]):
            rewritten[name] = override
        else:
            raise schema.no_such_setting(name)
    return list(rewritten.values())


def exact_override(name: str, value: object) -> str:
    """The override, in Hydra's grammar, that gives a setting exactly this value."""
    if isinstance(value, str):
        return f"{name}={_quoted(literal(str(value)))}"
    return f"{name}={'null' if value is None else value}"


def as_typed(schema: Schema, value: object) -> str:
    """What a user types to give a setting this value."""
    text = str(value)
    if value is None:
        return "null"
    if text == "null":
        return QUOTED_NULL[0]
    return text.replace("${", "\\${") if schema.has_interpolation(text) else text


def literal(text: str) -> str:
    """The value that OmegaConf resolves to exactly this text."""
    if text == "???" or "${" in text:
        return '${percent_decoded:"' + quote(text) + '"}'
    return text


def _text_value(schema: Schema, value: str, is_sweep: bool) -> str:
    if is_sweep and re.fullmatch(r"range\(.*\)", value):
        return value
    return ",".join(_one_text(schema, choice) for choice in (_choices(value) if is_sweep else [value]))


def _one_text(schema: Schema, text: str) -> str:
    if text == "null":
        return text
    if text in QUOTED_NULL:
        return _quoted("null")
    return _quoted(text if schema.has_interpolation(text) else literal(text))


def _group_value(value: str) -> str:
    return value if value.startswith(("[", "glob(")) else ",".join(map(_quoted, _choices(value)))


def _choices(value: str) -> list[str]:
    """A sweep's values, split as Hydra splits them."""
    choices = []
    for choice in CHOICE.findall(re.sub(r"^choice\((.*)\)$", r"\1", value)):
        is_quoted = re.fullmatch(r"""(['"]).*\1""", choice) and choice not in QUOTED_NULL
        choices.append(choice[1:-1] if is_quoted else choice.rstrip(" "))
    return choices or [value]


def _quoted(text: str) -> str:
    """Quote text for Hydra. A plain word stays bare, since overrides appear in folder names and Optuna's results."""
    if re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII) and text.lower() not in ("null", "true", "false", "inf", "nan"):
        return text
    return QuotedString(text, Quote.single).with_quotes()


def _walk(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted name and type."""
    for field in fields(node):
        value = getattr(node, field.name)
        if is_dataclass(value):
            yield from _walk(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type
