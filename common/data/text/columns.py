"""Which columns of a table hold the text and the label."""

from collections.abc import Collection
from dataclasses import dataclass

from ...console import listing
from ...errors import UserError, require
from ..files import extension
from ..labels import label_key
from ..table.numbers import is_number
from ..table.tables import JSON_EXTENSIONS, Table, plain

TITLE_NAMES = {"summary", "title", "headline", "subject"}
BODY_NAMES = {"text", "reviewtext", "reviewbody", "review", "content", "body", "description", "document"}
BODY_NAMES |= {"sentence", "message", "comment", "commenttext", "tweet", "question"}
LABEL_NAMES = {"label", "labels", "class", "classindex", "category", "target", "sentiment", "topic", "intent", "y"}
USUAL_NAMES = TITLE_NAMES | BODY_NAMES | LABEL_NAMES
AMAZON_FIELDS = ("reviewText", "asin", "overall")
BY_FILE_NAME = "filename"  # as data.label


@dataclass
class TextLayout:
    """What training read, so that prediction joins the same columns in the same order."""

    text: list[str]
    has_header: bool
    width: int


def usual_column(table: Table, names: Collection[str], setting: str, taken: Collection[int | None]) -> int | None:
    """The one column with a usual name. `text` and `label` win over the others; any other tie is the user's call."""
    found = [column for column, name in enumerate(table.names) if plain(name) in names and column not in taken]
    found = [column for column in found if plain(table.names[column]) in ("text", "label")] or found
    candidates = listing(table.names[column] for column in found)
    require(len(found) < 2, f"{table.path} has several likely columns ({candidates}). Choose with {setting}.")
    return found[0] if found else None


def usual_text_columns(table: Table, taken: Collection[int | None]) -> list[int]:
    """A title, then a body: this order, whatever the file's. A title alone will not do beside a longer column."""
    title, body = (usual_column(table, names, "data.text", taken) for names in (TITLE_NAMES, BODY_NAMES))
    if body is None and title != longest_column(table, [c for c in range(len(table.names)) if c not in taken]):
        return []
    return [column for column in (title, body) if column is not None]


def longest_column(table: Table, columns: list[int]) -> int | None:
    sample = table.sample()
    return max(columns, key=lambda column: sum(map(len, sample[column])), default=None)


def repeats(cells: list[str]) -> bool:
    """Whether a column's values repeat, as labels do and texts do not."""
    return any(cells) and len(set(cells)) <= len(cells) / 2


def headerless_label(table: Table, group: int | None) -> int | None:
    """In `label,text`, `text,label` and `class,title,description`: the column with the fewest different values."""
    filled = {column: cells for column, cells in enumerate(table.sample()) if any(cells) and column != group}
    if len(filled) not in (2, 3):
        return None
    label = min(filled, key=lambda column: (len(set(filled[column])), sum(map(len, filled[column]))))
    all_differ = len(set(filled[label])) == len(filled[label]) >= 10
    return label if (len(filled) == 2 or label == min(filled)) and not all_differ else None


def headerless_text(table: Table, taken: Collection[int | None]) -> list[int]:
    """The columns beside the label, unless one may be a row number or a second label, which could give it away."""
    rest = {column: cells for column, cells in enumerate(table.sample()) if any(cells) and column not in taken}
    worded = all(not all(map(is_number, cells)) and len(set(cells)) > len(cells) / 10 for cells in rest.values())
    return list(rest) if len(rest) == 1 or (len(rest) == 2 and worded) else []


def training_columns(
    table: Table, text_setting: str | None, label_setting: str | None, class_per_file: bool, group: int | None = None
) -> tuple[list[int], int | None]:
    """The text columns and the label column. With `class_per_file`, the label may be None: the file's name.

    The `group` column is never taken for either, unless a setting names it as text.
    """
    text = table.columns(text_setting, "data.text")
    label: int | None = None
    if label_setting and not (class_per_file and label_setting == BY_FILE_NAME):
        label = table.column(label_setting, "data.label")
    elif not label_setting and table.has_header:
        label = usual_column(table, LABEL_NAMES, "data.label", [*text, group])
    elif not label_setting:
        label = headerless_label(table, group)
    require(group is None or group != label, f"{table.path}: data.group names the label, so no class could be tested.")
    if not text:
        text = (usual_text_columns if table.has_header else headerless_text)(table, [label, group])
    others = [column for column in range(len(table.names)) if column not in (label, group)]
    if not text and label is not None and len(others) == 1:
        text = others
    missing = [] if text else ["data.text"]
    if label is None and not class_per_file:
        missing.append("data.label")
    if missing:
        raise _ask_for(table, missing)
    require(label not in text, f"{table.path}: the label column is also a text column. Set data.text and data.label.")
    is_amazon = extension(table.path) in JSON_EXTENSIONS and any(table.find(name) is not None for name in AMAZON_FIELDS)
    if label is None and not label_setting and not is_amazon:
        sample = table.sample()
        likely = [table.names[column] for column in others if column not in text and repeats(sample[column])]
        require(
            not likely,
            f"{table.path}: the class may be the file's name, or a column ({listing(likely)}). "
            f"Set data.label={BY_FILE_NAME} or data.label=COLUMN.",
        )
    return text, label


def prediction_columns(table: Table, setting: str | None, trained: TextLayout | None, classes: list[str]) -> list[int]:
    """The columns that training used, if the table has them; else the usual ones, less any column of labels."""
    if setting:
        return table.columns(setting, "data.text")
    if table.has_header:
        text = _like_training(table, trained.text if trained and trained.has_header else [])
    else:
        keys = {"", *map(label_key, classes)}
        shares = [sum(label_key(cell) in keys for cell in cells) / max(len(cells), 1) for cells in table.sample()]
        label = shares.index(max(shares)) if max(shares) > 0.5 and len(shares) > 1 else None
        text = headerless_text(table, [label])
        if trained and not trained.has_header and trained.width == len(shares):
            same = [int(name) - 1 for name in trained.text]
            text = same if label is not None and label not in same else text
    if not text:
        raise _ask_for(
            table, ["data.text"], f" The model was trained on {' | '.join(trained.text)}." if trained else ""
        )
    return text


def _like_training(table: Table, names: list[str]) -> list[int]:
    same = [column for name in names if (column := table.find(name)) is not None]
    if same and len(same) == len(names):
        return same
    if len(table.names) == 1 and not same:
        return [0]
    # A usual body can stand in for the trained columns, but nothing less: a title alone would be another input.
    usual = usual_text_columns(table, [])
    has_body = any(plain(table.names[column]) in BODY_NAMES for column in usual)
    replaceable = not same or all(plain(name) in USUAL_NAMES for name in names)
    return usual if not names or (has_body and replaceable) else []


def _ask_for(table: Table, settings: list[str], note: str = "") -> UserError:
    return UserError(
        f"{table.path}: cannot tell which column to use. Set {' and '.join(f'{name}=COLUMN' for name in settings)}. "
        f"Its columns ({table.layout}): {listing(table.names, 30)}.{note}"
    )
