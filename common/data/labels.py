"""Labels as people spell them, to class numbers."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress

import numpy as np

from ..console import listing, say, shorten
from ..errors import UserError, require
from .table.numbers import is_missing, is_number, split_unit, to_number

MAX_CLASSES = 1000
NO_LABEL = -1
NEVER_A_NAME = re.compile(r"nan|null|<na>|#?n/a|(?-i:\\N)", re.IGNORECASE)  # databases export NULL as \N
WHOLE_AS_FLOAT = re.compile(r"\+\d+|-?\d+(\.0+|,00?|(\.\d+)?[eE][-+]\d\d?)")  # as pandas, Excel and np.savetxt write 5
LIST_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|(-?\d+(?:\.\d+)?)""")
LIST = re.compile(rf"\[\s*(?:(?:{LIST_ITEM.pattern})(?:[,\s]+|(?=\])))*\]")  # as JSON, Python and NumPy write one
OBJECT = re.compile(r"""[\[\s]*\{\s*("[^"]*"|'[^']*')\s*:""")  # the start of one, or of a list of them
LIST_MARK = re.compile(r"\s*[;|,]\s*")
RATING = re.compile(r"-?\d+,(0+|50?|[27]5)")  # with a decimal comma


@dataclass
class Labels:
    """Each row's target as it was spelled: row i has `spellings[spelled[i]]`."""

    spellings: list[str]
    spelled: np.ndarray
    exact: bool = False  # every spelling is a class of its own

    @classmethod
    def of(cls, labels: Sequence[str], exact: bool = False) -> "Labels":
        places = {spelling: place for place, spelling in enumerate(sorted(set(labels)))}
        return cls(list(places), np.array([places[label] for label in labels], np.int64), exact)

    @classmethod
    def of_folders(cls, labels: Sequence[str], is_trained: np.ndarray) -> "Labels":
        """Training's folders `a` and `A` are two classes. Otherwise, a test folder `Cat` is training's `cat`."""
        trained = set(compress(labels, is_trained))
        counts = Counter(map(label_key, trained))
        own_spelling = {label_key(label): label for label in trained if counts[label_key(label)] == 1}
        spelling_of = {label: own_spelling.get(label_key(label), label) for label in set(labels)}
        return cls.of([spelling_of[label] for label in labels], exact=True)

    def __getitem__(self, row: int) -> str:
        return self.spellings[self.spelled[row]]

    def numbered(self) -> tuple[list[str], np.ndarray]:
        """The class names in order, and each row's class or NO_LABEL."""
        if not self.exact:
            refuse_objects(self.spellings)
        return number_classes(
            self.spellings if self.exact else _single_labels(self.spellings), self.spelled, self.exact
        )


def label_key(spelling: str) -> str:
    """Spellings with one key are one class: `Spam` and `spam`, or `5` and `5.0`."""
    if WHOLE_AS_FLOAT.fullmatch(spelling) and (value := Decimal(spelling.replace(",", "."))) == int(value):
        return str(int(value))
    return " ".join(unicodedata.normalize("NFKC", spelling).casefold().split())


def number_classes(spellings: list[str], spelled: np.ndarray, exact: bool) -> tuple[list[str], np.ndarray]:
    """The class names in order, and each row's class or NO_LABEL. Row i is labelled `spellings[spelled[i]]`."""
    # Among numbers, NA is a missing label. Among names it is a name, perhaps North America's.
    numeric = any(map(is_number, spellings)) and all(is_number(each) or is_missing(each) for each in spellings)
    counts = np.bincount(spelled, minlength=len(spellings))
    variants: dict[str, Counter[str]] = {}
    for spelling, count in zip(spellings, counts, strict=True):
        if spelling and (exact or not (is_missing(spelling) if numeric else NEVER_A_NAME.fullmatch(spelling))):
            variants.setdefault(spelling if exact else label_key(spelling), Counter())[spelling] += count
    require(
        len(variants) <= MAX_CLASSES,
        f"The labels have {len(variants):,} different values ({listing(variants, 3)}), and the limit is "
        f"{MAX_CLASSES:,} classes. Is it the right column?",
    )
    if merged := [" = ".join(group) for group in variants.values() if len(group) > 1]:
        say(f"Labels taken as one class: {listing(merged)}. data.exact_labels=true keeps them apart.")
    groups = {group.most_common(1)[0][0]: group for group in variants.values()}
    classes = sorted(groups, key=lambda name: (_value(name) if numeric else 0, name))
    number = {spelling: index for index, name in enumerate(classes) for spelling in groups[name]}
    return classes, np.array([number.get(spelling, NO_LABEL) for spelling in spellings], dtype=np.int64)[spelled]


def refuse_objects(spellings: Sequence[str]) -> None:
    """Stop at annotations such as [{"label": 2, "user": 7}], of which each label and user would make a class."""
    for spelling in filter(OBJECT.match, spellings):
        advice = "Put the label itself in a column of its own."
        with suppress(ValueError, RecursionError):
            if paths := listing(_paths(json.loads(spelling)), 8):
                advice += f" In a JSON or Parquet file, add one of these to the name in data.label instead: {paths}"
        raise UserError(f"The labels are objects, such as {shorten(spelling)}. {advice}")


def _paths(value: object, start: str = "") -> Iterator[str]:
    """The way to each plain value, such as `.0.label`, through the first item of each list."""
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from _paths(inner, f"{start}.{step}")
    else:
        yield start


def list_items(cell: str) -> list[str]:
    """The items of a list as JSON, Python or NumPy writes it."""
    return list(map("".join, LIST_ITEM.findall(cell)))


def _single_labels(spellings: list[str]) -> list[str]:
    """A list of one label is that label, and an empty list is none. Several labels in a cell are an error."""
    lists = {each: list_items(each) for each in spellings if LIST.fullmatch(each)}
    several = [each for each, items in lists.items() if len(items) > 1] or _joined_labels(spellings)
    require(
        not several,
        f"Some rows have several labels ({listing(map(repr, several), 3)}), and data.label takes one class for each "
        "row. Name the column with data.multilabel instead, or set data.exact_labels=true to make each combination a "
        "class.",
    )
    return ["".join(lists[each]) if each in lists else each for each in spellings]


def _joined_labels(spellings: list[str]) -> list[str]:
    """Labels such as `a;b`, whose parts all occur in other labels, and not always in the same place.

    `Home, Garden` shares no parts, and in `Men|Shoes` and `Women|Shoes` each part keeps its place.
    """
    parts = {each: tuple(filter(None, LIST_MARK.split(label_key(each)))) for each in spellings}
    different = set(parts.values()) - {()}
    uses = Counter(part for label in different for part in set(label))
    moving = {label[0] for label in different} & {part for label in different for part in label[1:]}
    compound = [each for each in spellings if len(set(parts[each])) > 1]
    if all(map(RATING.fullmatch, compound)):
        return []
    joined = [each for each in compound if all(uses[part] > 1 for part in parts[each]) and moving & set(parts[each])]
    return joined if 2 * len(joined) >= len(compound) else []  # fewer are chance, as `Sport|Other` beside `Other` is


def _value(name: str) -> float:
    return (to_number(split_unit(name)[0].replace(",", "."), ".") or 0) if is_number(name) else np.inf
