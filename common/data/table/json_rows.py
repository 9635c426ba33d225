"""JSON Lines, or one JSON document, as rows of stripped cells. A field inside another gets a dotted name."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ...console import listing
from ...errors import UserError, require
from ..files import lines
from .delimited import Row

MAX_DEPTH = 8  # an object that lies deeper is one cell
MAX_INNER_FIELDS = 1000  # an object with more different keys, such as counts of words, is one cell too

# Numbers stay as they were spelled, and NaN, which pandas writes for a missing text, is missing.
JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)

Record = tuple[int, dict[str, Any] | str]  # a line or a place in an array, and its object or what is wrong with it


def json_records(
    path: Path, encoding: str, is_known: Callable[[str], bool]
) -> tuple[Callable[[], Iterator[Record]], str]:
    """A function that reads the records afresh, and the field that holds them, if one does."""
    head = list(islice((line.strip() for line in lines(path, encoding) if line.strip()), 2))
    require(head, f"{path} has no rows.")
    is_array = head[0].startswith("[") and not (len(head) > 1 and head[0].endswith("]"))
    is_indented = head[0].startswith("{") and head[0].endswith(("{", "[", ","))
    if not (is_array or is_indented or len(head) == 1):
        return partial(_line_records, path, encoding), ""
    try:
        document = JSON.decode("".join(lines(path, encoding)))
    except (json.JSONDecodeError, RecursionError) as error:
        if len(head) > 1 and head[1].startswith("{") and head[1].endswith("}") and not is_array:
            return partial(_line_records, path, encoding), ""  # JSON Lines, whose first line is broken
        raise UserError(f"{path}, line {getattr(error, 'lineno', 1)}: {_json_error(error)}.") from None
    field, values = _unwrap(path, document, is_known)
    records = [(place, _object_or_error(value)) for place, value in enumerate(values, 1)]
    return records.__iter__, field


def _line_records(path: Path, encoding: str) -> Iterator[Record]:
    for number, line in enumerate(lines(path, encoding), 1):
        if text := line.rstrip():
            try:
                yield number, _object_or_error(JSON.decode(text))
            except (json.JSONDecodeError, RecursionError) as error:
                yield number, _json_error(error)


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
    lists = _lists_of_objects(document) or _lists_of_objects(_flat(document, set()))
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


def _lists_of_objects(fields: dict[str, Any]) -> dict[str, list[Any]]:
    return {name: value for name, value in fields.items() if value and type(value) is list and type(value[0]) is dict}


def _flat(record: dict[str, Any], whole: set[str], depth: int = 1, prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}, unless `a` is among the names to keep `whole`."""
    if not prefix and dict not in map(type, record.values()):
        return record
    fields = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix + key not in whole and depth < MAX_DEPTH:
            fields.update(_flat(value, whole, depth + 1, f"{prefix}{key}."))
        else:
            fields[prefix + key] = value
    return fields


def _inside(value: Any, path: str) -> Any:
    """What lies at a path such as `annotations.0.label`, where a number is a place in a list; or None."""
    for step in path.split("."):
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


class Fields:
    """The columns of a JSON file. Finding them takes a pass of its own, since any record may bring a new one."""

    def __init__(self, records: Iterable[Record], whole: Iterable[str], limit: int) -> None:
        self.whole = set(whole)
        self.paths = sorted(name for name in self.whole if any(map(str.isdecimal, name.split(".")[1:])))
        spellings = self._find(records, limit)
        self.names = list(dict.fromkeys(spellings.values()))
        places = {name: column for column, name in enumerate(self.names)}
        self.columns = {spelling: places[name] for spelling, name in spellings.items()}

    def _fields(self, record: dict[str, Any]) -> dict[str, Any]:
        """A record's values by their dotted names. What lies inside a list is a field only if it was asked for."""
        inside = {path: value for path in self.paths if (value := _inside(record, path)) is not None}
        return _flat(record, self.whole) | inside

    def _find(self, records: Iterable[Record], limit: int) -> dict[str, str]:
        """Each field's spelling, and its column's name. `Text` is `text`, unless a record has both."""
        names: dict[str, str] = {}
        first_spelling: dict[str, str] = {}
        filled: set[str] = set()
        inner: Counter[str] = Counter()
        for _, record in records:
            fields = self._fields(record) if isinstance(record, dict) else {}
            if filled.issuperset(fields):
                continue
            filled.update(key for key, value in fields.items() if value is not None)
            for key in [key for key in fields if key not in names]:
                first = first_spelling.setdefault(key.casefold(), key)
                names[key] = key if first in fields else first
                if key not in record:
                    inner[key.partition(".")[0]] += 1
            for outer in [outer for outer, count in inner.items() if count > MAX_INNER_FIELDS]:
                del inner[outer]
                self.whole.add(outer)
                names = {key: name for key, name in names.items() if not key.startswith(f"{outer}.")} | {outer: outer}
            if len(names) > limit:
                break
        # A null in place of an object is no column of its own.
        outers = {key[:place] for key in names for place, mark in enumerate(key) if mark == "."}
        return {key: name for key, name in names.items() if key in filled or key not in outers}

    def rows(self, records: Iterable[Record]) -> Iterator[Row]:
        for line, record in records:
            if isinstance(record, str):
                yield Row(line, [], record)
                continue
            cells = [""] * len(self.names)
            for key, value in self._fields(record).items():
                if value is not None:
                    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                    cells[self.columns[key]] = text
            yield Row(line, cells)
