"""JSON Lines, or one JSON document, as rows of stripped cells. A field inside another gets a dotted name."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

from ...console import listing
from ...errors import UserError, require
from ..files import lines
from .delimited import Row

MAX_DEPTH = 8  # an object that lies deeper is one cell
MAX_INNER_FIELDS = 1000  # an object with more different keys, such as counts of words, is one cell too
INSIDE_LIST = re.compile(r"\.\d+(\.|$)")  # as in annotations.0.label

# Numbers stay as they were spelled, and NaN, which pandas writes for a missing text, is missing.
JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)

Record = tuple[int, dict[str, Any] | str]  # a line or a place in an array, and its object or what is wrong with it
Records = Callable[[], Iterator[Record]]  # reads them afresh


def json_records(path: Path, encoding: str, is_known: Callable[[str], bool]) -> tuple[Records, str]:
    """The records of JSON Lines or of one document, and the field that holds them, if one does."""

    def line_records() -> Iterator[Record]:
        for number, line in enumerate(lines(path, encoding), 1):
            if text := line.rstrip():
                try:
                    yield number, _object_or_error(JSON.decode(text))
                except (json.JSONDecodeError, RecursionError) as error:
                    yield number, _json_error(error)

    head = list(islice(filter(None, map(str.strip, lines(path, encoding))), 2))
    require(head, f"{path} has no rows.")
    is_array = head[0].startswith("[") and not (len(head) > 1 and head[0].endswith("]"))
    is_indented = head[0].startswith("{") and head[0].endswith(("{", "[", ","))
    if not (is_array or is_indented or len(head) == 1):
        return line_records, ""
    try:
        field, values = _unwrap(path, JSON.decode("".join(lines(path, encoding))), is_known)
    except (json.JSONDecodeError, RecursionError) as error:
        if len(head) > 1 and head[1].startswith("{") and head[1].endswith("}") and not is_array:
            return line_records, ""  # JSON Lines, whose first line is broken
        raise UserError(f"{path}, line {getattr(error, 'lineno', 1)}: {_json_error(error)}.") from None
    return lambda: enumerate(map(_object_or_error, values), 1), field


def _object_or_error(value: Any) -> dict[str, Any] | str:
    return value if isinstance(value, dict) else "not a JSON object"


def _json_error(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg}, column {error.colno})"
    return "JSON that is nested too deeply"


def _unwrap(path: Path, document: Any, is_known: Callable[[str], bool]) -> tuple[str, list[Any]]:
    """The rows of a whole document, and the field that holds them, as `data` does in {"data": [{...}, {...}]}."""
    if not isinstance(document, dict):
        return "", document if isinstance(document, list) else [document]
    fields = _flat(document)
    lists = {name: rows for name, rows in fields.items() if rows and type(rows) is list and type(rows[0]) is dict}
    lists = {name: rows for name, rows in lists.items() if name in document} or lists
    own_names = sum(is_known(name) for name, value in document.items() if isinstance(value, str))
    if lists and own_names <= max(sum(map(is_known, rows[0])) for rows in lists.values()):
        require(
            len(lists) == 1,
            f"{path}: rows lie inside several fields ({listing(lists)}). Save each as a file of its own.",
        )
        return lists.popitem()
    require(
        not all(isinstance(value, dict | list) for value in document.values()),
        f"{path} is one nested JSON object, not an object for each row. From pandas, save with orient='records'.",
    )
    return "", [document]


def _flat(record: dict[str, Any], whole: Collection[str] = (), prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}, unless `a` is among the names to keep `whole`."""
    if not prefix and dict not in map(type, record.values()):
        return record
    fields: dict[str, Any] = {}
    for key, value in record.items():
        name = prefix + key
        if type(value) is dict and name not in whole and prefix.count(".") + 1 < MAX_DEPTH:
            fields |= _flat(value, whole, f"{name}.")
        else:
            fields[name] = value
    return fields


def _inside(value: Any, path: str) -> Any:
    """What lies at a path such as `annotations.0.label`, where a number is a place in a list; or None."""
    for step in path.split("."):
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def flattened(records: Records, asked_for: Collection[str]) -> tuple[list[str], Callable[[], Iterator[Row]]]:
    """The columns' names, and what reads the rows. Any record may bring a new column, so this reads them all once.

    An object that is asked for stays one cell. What lies inside a list is a column only if it is asked for.
    """
    paths = sorted(filter(INSIDE_LIST.search, asked_for))

    def fields(record: dict[str, Any]) -> dict[str, Any]:
        inside = {path: value for path in paths if (value := _inside(record, path)) is not None}
        return _flat(record, asked_for) | inside

    name_of = _column_names(fields(record) for _, record in records() if isinstance(record, dict))
    inner = Counter(key.partition(".")[0] for key in name_of)
    if crowded := [outer for outer, count in inner.items() if count > MAX_INNER_FIELDS and outer not in asked_for]:
        return flattened(records, {*asked_for, *crowded})
    blank = dict.fromkeys(name_of.values(), "")

    def rows() -> Iterator[Row]:
        for line, record in records():
            if isinstance(record, str):
                yield Row(line, [], record)
                continue
            cells = blank.copy()
            for key, value in fields(record).items():
                if value is not None:
                    cells[name_of[key]] = value.strip() if type(value) is str else json.dumps(value, ensure_ascii=False)
            yield Row(line, list(cells.values()))

    return list(blank), rows


def _column_names(records: Iterable[dict[str, Any]]) -> dict[str, str]:
    """Each field's spelling, and its column's name. `Text` is `text`, unless a record has both."""
    names: dict[str, str] = {}
    first_spelling: dict[str, str] = {}
    filled: set[str] = set()
    for record in filterfalse(filled.issuperset, records):
        for key, value in record.items():
            if key not in names:
                first = first_spelling.setdefault(key.casefold(), key)
                names[key] = key if first in record else first
            if value is not None:
                filled.add(key)
    # A null in place of an object is no column of its own.
    outers = {key[:place] for key in names for place, mark in enumerate(key) if mark == "."}
    return {key: name for key, name in names.items() if key in filled or key not in outers}
