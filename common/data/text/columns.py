"""Which columns of a table hold the text, and which the label where that depends on the text."""

from collections.abc import Collection, Sequence

from ...console import listing
from ...errors import UserError
from ..files import extension
from ..labels import label_key
from ..listing import NoTargets, Query
from ..settings import Task
from ..table.numbers import is_number
from ..table.tables import JSON_EXTENSIONS, Table, plain
from ..targets import LABEL_NAMES, are_ids, group_column, named_targets, target_columns, usual_column

TITLE_NAMES = {"summary", "title", "headline", "subject"}
BODY_NAMES = {"text", "reviewtext", "reviewbody", "review", "content", "body", "description", "document"}
BODY_NAMES |= {"sentence", "message", "comment", "commenttext", "tweet", "question"}
USUAL_NAMES = {*TITLE_NAMES, *BODY_NAMES, *LABEL_NAMES}
AMAZON_FIELDS = ("reviewText", "asin", "overall")
BY_FILE_NAME = "filename"  # as data.label


def labelled_columns(table: Table, query: Query, is_in_folder: bool) -> tuple[list[int], list[int]]:
    """The columns of the text and of the targets. A file in a folder may have no target: its name is then the class."""
    may_be_a_class = is_in_folder and query.task == Task.classification
    is_a_class = may_be_a_class and query.setting("label") == BY_FILE_NAME
    group = group_column(table, query)
    text = table.columns(query.setting("text"), "data.text")
    targets = [] if is_a_class else named_targets(table, query) or _likely_label(table, query, [*text, group])
    others = _columns_but(table, [*targets, group])
    if not text and table.has_header and query.trained and query.trained.has_header:
        text = prediction_columns(table, query)
    elif not text:
        text = _usual_text(table, others) if table.has_header else _headerless_text(table, others)
    if not text and targets and len(others) == 1:
        text = others
    if not text:
        raise _ask_for(table, ["text"] if targets or may_be_a_class else ["text", query.target_setting])
    if is_a_class:
        return text, []
    if may_be_a_class and not targets:
        _require_no_labels(table, [column for column in others if column not in text])
        return text, []
    if targets and not table.has_header and not query.setting(query.target_setting):
        return text, targets
    return text, target_columns(table, query, text)


def prediction_columns(table: Table, query: Query) -> list[int]:
    """The columns that training used, if the table has them; else the usual ones, less any column of labels."""
    trained = query.trained
    if query.setting("text"):
        return table.columns(query.setting("text"), "data.text")
    if table.has_header:
        text = _like_training(table, trained.inputs if trained and trained.has_header else [])
    else:
        keys = {"", *map(label_key, query.classes)}
        shares = [sum(label_key(cell) in keys for cell in cells) / max(len(cells), 1) for cells in table.sample()]
        label = shares.index(max(shares)) if max(shares) > 0.5 and len(shares) > 1 else None
        text = _headerless_text(table, _columns_but(table, [label]))
        if trained and not trained.has_header and trained.width == len(shares):
            same = [int(name) - 1 for name in trained.inputs]
            text = same if label is not None and label not in same else text
    if not text:
        raise _ask_for(table, ["text"], f" The model was trained on {' | '.join(trained.inputs)}." if trained else "")
    return text


def longest_column(table: Table, columns: Sequence[int]) -> int | None:
    sample = table.sample()
    return max(columns, key=lambda column: sum(map(len, sample[column])), default=None)


def _columns_but(table: Table, taken: Collection[int | None]) -> list[int]:
    return [column for column in range(len(table.names)) if column not in taken]


def _likely_label(table: Table, query: Query, taken: Collection[int | None]) -> list[int]:
    """The column with a usual name or, without a header, the one with the fewest different values.

    That covers `label,text`, `text,label` and `class,title,description`.
    """
    if table.has_header:
        label = usual_column(table, LABEL_NAMES, f"data.{query.target_setting}", _columns_but(table, taken))
        return [] if label is None else [label]
    group = group_column(table, query)
    filled = {column: cells for column, cells in enumerate(table.sample()) if any(cells) and column != group}
    if len(filled) not in (2, 3):
        return []
    label = min(filled, key=lambda column: (len(set(filled[column])), sum(map(len, filled[column]))))
    may_lack_it = query.trained and query.trained.width > len(table.names)  # as a test set may
    if label in taken or are_ids(filled[label]) or (may_lack_it and not _repeat(filled[label])):
        return []
    return [label] if len(filled) == 2 or label == min(filled) else []


def _repeat(cells: list[str]) -> bool:
    """Whether a column's values repeat, as labels do and texts do not."""
    return any(cells) and len(set(cells)) <= len(cells) / 2


def _usual_text(table: Table, among: Sequence[int]) -> list[int]:
    """A title, then a body: this order, whatever the file's. A title alone will not do beside a longer column."""
    title = usual_column(table, TITLE_NAMES, "data.text", among)
    body = usual_column(table, BODY_NAMES, "data.text", among)
    if body is None and title != longest_column(table, among):
        return []
    return [column for column in (title, body) if column is not None]


def _headerless_text(table: Table, among: Sequence[int]) -> list[int]:
    """The columns beside the label, unless one may be a row number or a second label, which could give it away."""
    rest = {column: cells for column, cells in enumerate(table.sample()) if any(cells) and column in among}
    are_texts = all(not all(map(is_number, cells)) and len(set(cells)) > len(cells) / 10 for cells in rest.values())
    return list(rest) if len(rest) == 1 or (len(rest) == 2 and are_texts) else []


def _like_training(table: Table, names: list[str]) -> list[int]:
    same = [column for name in names if (column := table.find(name)) is not None]
    if same and len(same) == len(names):
        return same
    if len(table.names) == 1 and not same:
        return [0]
    # A usual body can stand in for the trained columns, but nothing less: a title alone would be another input.
    usual = _usual_text(table, range(len(table.names)))
    has_body = any(plain(table.names[column]) in BODY_NAMES for column in usual)
    is_replaceable = not same or all(plain(name) in USUAL_NAMES for name in names)
    return usual if not names or (has_body and is_replaceable) else []


def _require_no_labels(table: Table, others: list[int]) -> None:
    """Before a file's name is taken for the class, see that no column repeats its values as labels do."""
    if extension(table.path) in JSON_EXTENSIONS and any(table.find(name) is not None for name in AMAZON_FIELDS):
        return
    sample = table.sample()
    likely = [column for column in others if _repeat(sample[column])]
    if likely:
        raise NoTargets(
            f"{table.path}: the class may be the file's name, or a column ({listing(map(table.label, likely))}). "
            f"Set data.label={BY_FILE_NAME} or data.label=COLUMN."
        )


def _ask_for(table: Table, settings: list[str], note: str = "") -> UserError:
    wanted = " and ".join(f"data.{name}=COLUMN" for name in settings)
    return UserError(
        f"{table.path}: cannot tell which column to use. Set {wanted}. "
        f"Its columns ({table.layout}): {listing(table.names, 30)}.{note}"
    )
