import gzip
import json
import random
import string
from types import SimpleNamespace

import pandas as pd
import pytest

from trainbook.common.data.examples import list_examples
from trainbook.common.data.listing import Query, TableLayout
from trainbook.common.data.reading import read_new_rows, read_training_rows
from trainbook.common.data.settings import OnBad, Task, TextSettings
from trainbook.common.data.text.cleaning import clean
from trainbook.common.data.text.spec import TextSpec
from trainbook.common.data.text.texts import Texts
from trainbook.common.errors import UserError

from ..helpers import write_csv, write_jsonl

ROWS = [
    ("1", "Rain due", "Take a coat"),
    ("2", "Cup won", "By one goal"),
    ("1", "Sun", "All week"),
    ("2", "Tie", "Again"),
]
JOINED = [(f"{title} | {body}", label) for label, title, body in ROWS]


def read(data, test_data=None, **settings):
    config = SimpleNamespace(data=TextSettings(**settings))
    return read_training_rows(TextSpec, config, Task.classification, data, test_data)


def predicted(source, trained=None, classes=(), **settings):
    """The texts that `predict` would give to a model."""
    config = SimpleNamespace(data=TextSettings(**settings))
    examples = list_examples(source, None, Texts(), Query(config.data, None, trained=trained, classes=classes))
    texts = list(TextSpec().stream(examples, config))
    assert len(texts) == len(examples)
    return texts


def layout(text, has_header, width):
    return TableLayout(inputs=text, targets=[], has_header=has_header, width=width)


def pairs(found):
    return [(text, found.targets[row]) for row, text in enumerate(found.inputs)]


def inputs(found):
    return list(found.names)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        JOINED,
        [row[::-1] for row in JOINED],
        [("Class Index", "Title", "Description"), *ROWS],
        [("BODY", "id", "Label", "headline"), *[(body, 7, label, title) for label, title, body in ROWS]],
        [("words", "label"), *JOINED],
        [("text", "label", "category"), *[(*row, "x") for row in JOINED]],
    ],
)
def test_columns_are_found_unaided(tmp_path, rows):
    found = read(write_csv(tmp_path / "a.csv", rows))
    assert pairs(found) == JOINED
    assert inputs(found) == ["1", "2", "3", "4"]


def test_the_choice_is_printed(tmp_path, capsys):
    read(write_csv(tmp_path / "a.csv", [("topic", "title", "body"), *ROWS]))
    assert "text = title | body; label = topic" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "setting"),
    [
        ([("topic", "text", "sentiment"), *ROWS], "data.label"),
        ([("label", "review", "comment"), *ROWS], "data.text"),
        ([("a", "b", "c"), *ROWS], "data.text=COLUMN and data.label=COLUMN"),
        ([(label, number, body) for number, (label, _, body) in enumerate(ROWS)], "data.text"),
        ([(number, label, body) for number, (label, _, body) in enumerate(ROWS)], "data.label"),
    ],
)
def test_doubtful_columns_are_not_guessed(tmp_path, rows, setting):
    with pytest.raises(UserError, match=setting):
        read(write_csv(tmp_path / "a.csv", rows))


def test_named_columns(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("kind (a, b)", "Top", "Rest"), *ROWS])
    assert pairs(read(path, text="top,rest", label="kind (a, b)")) == pairs(read(path, text="2,3", label="1")) == JOINED
    with pytest.raises(UserError, match="no column 'Rst'.*Did you mean Rest"):
        read(path, text="Rst", label="1")


def test_amazon_files_are_one_class_each(tmp_path):
    review = {"reviewText": "body", "summary": "head", "overall": 5.0}
    (tmp_path / "reviews_Toys_and_Games_5.json.gz").write_bytes(gzip.compress(json.dumps(review).encode()))
    (tmp_path / "Books_5.json.gz").write_bytes(gzip.compress(json.dumps(review).encode()))
    write_jsonl(tmp_path / "Tools.jsonl", [review])
    (tmp_path / "._Tools.jsonl").write_bytes(b"\xff")
    found = read(tmp_path)
    assert pairs(found) == [("head | body", name) for name in ("Books", "Tools", "Toys_and_Games")]
    assert inputs(found)[1] == "Tools.jsonl:1"
    assert pairs(read(tmp_path, label="overall")) == [("head | body", "5.0")] * 3


def test_parts_of_a_labelled_table_are_not_classes(tmp_path):
    for part in (0, 1):
        write_jsonl(tmp_path / f"part{part}.jsonl", [{"text": t, "label": y} for t, y in JOINED[2 * part :][:2]])
    assert pairs(read(tmp_path)) == JOINED


def test_class_folders(tmp_path, capsys):
    for name in ("pos/a.txt", "pos/deep/b.TXT", "neg/c.txt", "neg/.hidden.txt", "__MACOSX/pos/d.txt", "README.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    found = read(tmp_path)
    assert pairs(found) == [("neg/c.txt", "neg"), ("pos/a.txt", "pos"), ("pos/deep/b.TXT", "pos")]
    assert inputs(found) == [text for text, _ in pairs(found)]
    assert "Not read" in capsys.readouterr().out


def test_given_splits(tmp_path):
    for name, rows in (("Train.csv", ROWS), ("dev.csv", ROWS[:2]), ("TEST.csv", ROWS[1:])):
        write_csv(tmp_path / "split" / name, rows)
    found = read(tmp_path / "split")
    assert found.given.tolist() == [0] * 4 + [1] * 2 + [2] * 3
    assert inputs(found)[-1] == "TEST.csv:3"
    assert read(tmp_path / "split", write_csv(tmp_path / "own.csv", ROWS)).given.tolist() == [0] * 4 + [1] * 2 + [2] * 4


def test_given_split_of_class_folders(tmp_path):
    for name in ("train/a/1.txt", "train/b/1.txt", "test/b/1.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(name)
    found = read(tmp_path)
    assert (found.given.tolist(), [label for _, label in pairs(found)]) == ([0, 0, 2], ["a", "b", "b"])


def test_a_broken_line_stops_or_is_skipped(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"text": "a", "label": 1}\n{"text": "b\n{"text": " ", "label": 1}\n')
    with pytest.raises(UserError, match="(?s)a.jsonl, line 2: not valid JSON.*data.on_bad=skip"):
        read(path)
    unusable = read(path, on_bad=OnBad.skip).unusable
    assert list(unusable) == [1, 2] and "line 2" in unusable[1] and unusable[2] == "empty text"


def test_a_changed_file_is_read_again(tmp_path):
    path = write_csv(tmp_path / "a.csv", ROWS)
    before = read(path)
    path.write_bytes(path.read_bytes().replace(b"Rain", b"Hail"))
    assert read(path).inputs[0].startswith("Hail") and read(path).fingerprint != before.fingerprint


AG_NEWS = layout(["2", "3"], False, 3)
NAMED = layout(["top", "rest"], True, 3)


@pytest.mark.parametrize(
    ("rows", "trained"),
    [
        (ROWS, AG_NEWS),
        ([row[1:] for row in ROWS], AG_NEWS),
        ([("", *row[1:]) for row in ROWS], AG_NEWS),
        ([(label, text) for text, label in JOINED], AG_NEWS),
        ([(text,) for text, _ in JOINED], AG_NEWS),
        ([("description", "title"), *[row[:0:-1] for row in ROWS]], AG_NEWS),
        ([("Rest", "text", "Top"), *[(body, "x", title) for _, title, body in ROWS]], NAMED),
        ([("text",), *[(text,) for text, _ in JOINED]], NAMED),
        (JOINED, layout(["2"], False, 2)),
        (ROWS, None),
    ],
)
def test_prediction_finds_the_text_with_or_without_labels(tmp_path, rows, trained):
    assert predicted(write_csv(tmp_path / "new.csv", rows), trained, ["1", "2"]) == [text for text, _ in JOINED]


def test_prediction_does_not_drop_a_column_that_training_used(tmp_path):
    path = write_csv(tmp_path / "new.csv", [("id", "title"), (1, "Rain")])
    with pytest.raises(UserError, match=r"data.text.*trained on title \| body"):
        predicted(path, layout(["title", "body"], True, 3))


def test_one_text_a_line(tmp_path):
    (tmp_path / "new.txt").write_bytes('\ufefftext\r\n\r\n"a, b\r\n\r\n'.encode())
    assert predicted(tmp_path / "new.txt") == ["text", None, '"a, b']


@pytest.mark.parametrize(
    ("name", "content", "trained"),
    [
        ("a.jsonl", '{"title": "a", "notes": "bb"}', layout(["title", "text"], True, 3)),
        ("a.csv", "id,subject,Feedback text\n1,long subject,b\n", layout(["Feedback"], True, 2)),
        ("a.csv", "7,good\n8,bad\n", layout(["1"], False, 2)),
    ],
)
def test_prediction_asks_rather_than_score_another_column(tmp_path, name, content, trained):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match="data.text"):
        predicted(tmp_path / name, trained, ["neg", "pos"])


@pytest.mark.parametrize("index", [True, False])
def test_a_missing_text_keeps_its_row(tmp_path, index):
    pd.DataFrame({"text": ["good", None, "bad"]}).to_csv(tmp_path / "a.csv", index=index)
    assert predicted(tmp_path / "a.csv") == ["good", None, "bad"]


def test_pandas_default_names_are_a_header(tmp_path):
    pd.DataFrame(JOINED).to_csv(tmp_path / "a.csv", index=False)
    assert pairs(read(tmp_path / "a.csv", text="0", label="1")) == JOINED


def test_a_title_is_not_the_text_beside_a_longer_column(tmp_path):
    with pytest.raises(UserError, match="data.text"):
        read(write_csv(tmp_path / "a.csv", [("category", "subject", "Email Body"), *ROWS]))


def test_file_names_are_not_classes_beside_a_likely_label(tmp_path):
    for month in ("jan", "feb"):
        write_csv(tmp_path / f"{month}.csv", [("text", "team"), *JOINED])
    with pytest.raises(UserError, match="data.label=filename or data.label=COLUMN"):
        read(tmp_path)
    assert read(tmp_path, label="filename").targets.spellings == ["feb", "jan"]


def test_sets_are_known_by_a_word_but_a_class_may_be_called_train(tmp_path):
    for name in ("reviews_train.csv", "reviews_test.csv"):
        write_csv(tmp_path / "split" / name, ROWS)
    assert read(tmp_path / "split").given.tolist() == [0] * 4 + [2] * 4
    for name in ("car", "train"):
        write_csv(tmp_path / "classes" / name / "1.txt", [[name]])
    assert pairs(read(tmp_path / "classes")) == [("car", "car"), ("train", "train")]


def test_the_body_is_the_longest_column_in_any_order(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("a", "b", "label"), ("same long body", "x", 1), ("same long body", "y", 2)])
    for text in ("a,b", "b,a"):
        relations = read(path, text=text).relations
        assert relations.copies[0] == relations.copies[1] and relations.exact[0] != relations.exact[1]


def test_a_body_is_known_under_a_long_new_title_unless_it_is_a_stock_phrase(tmp_path):
    rng = random.Random(0)

    def words(count):
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(count))

    bodies = ["Works well", "works  WELL", *["No comment"] * 8, *(words(40) for _ in range(30))]
    rows = [(words(6), body, row % 2) for row, body in enumerate(bodies)]
    copies = read(write_csv(tmp_path / "a.csv", [("title", "body", "label"), *rows])).relations.copies.ravel()
    assert copies[0] == copies[1] and len(set(copies)) == len(rows) - 1


def test_cleaning_keeps_case_and_copies_ignore_it(tmp_path):
    assert clean([" Cafe\u0301\r\n OPEN ", "", "half \ud83d"]) == "Caf\u00e9 OPEN | half ?"
    rows = read(write_csv(tmp_path / "a.csv", [("text", "label"), ("Rain due", 1), ("RAIN due", 1), ("Sun", 2)]))
    assert list(rows.inputs) == ["Rain due", "RAIN due", "Sun"] and rows.store.lengths.tolist() == [8, 8, 3]
    assert rows.relations.exact.tolist() == [0, 0, 2]


def test_other_columns_of_one_file_are_not_taken_from_the_cache(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("label", "title", "body"), *ROWS])
    assert [read(path, text=text).inputs[0] for text in ("title", "body")] == ["Rain due", "Take a coat"]


def test_a_large_tables_labels_come_from_the_cache_until_it_changes(tmp_path, monkeypatch):
    def summary(**settings):
        found = read(path, group="shop", on_bad=OnBad.skip, **settings)
        return pairs(found), found.unusable, found.relations.links.tolist(), found.relations.tickets.tolist()

    rows = [(*row, shop) for row, shop in zip(JOINED, "xyyz", strict=True)]
    path = write_csv(tmp_path / "a.csv", [("text", "label", "shop"), *rows, ("too", "many", "cells", "here")])
    parsed = summary()
    monkeypatch.setattr("trainbook.common.data.table.cached_words.LEAST_BYTES", 0)
    assert summary() == parsed and "line 6" in parsed[1][4]
    with monkeypatch.context() as patch:
        patch.setattr("trainbook.common.data.sheets.read_columns", lambda *_, **__: pytest.fail("It was parsed again."))
        assert summary() == parsed
    path.write_text(path.read_text().replace(",2,", ",3,"))
    assert [label for _, label in summary()[0][:4]] == ["1", "3", "1", "3"]


def test_a_changed_or_unreadable_document_is_noticed(tmp_path):
    for name in ("a", "b"):
        write_csv(tmp_path / name / "1.txt", [[name]])
    before = read(tmp_path)
    (tmp_path / "b/1.txt").write_bytes(b"caf\xe9")
    for _ in ("first", "cached"):
        with pytest.raises(UserError, match="1.txt is not utf-8 text"):
            read(tmp_path)
    assert list(read(tmp_path, on_bad=OnBad.skip).unusable) == [1]
    after = read(tmp_path, encoding="cp1252")
    assert after.inputs[1] == "caf\u00e9" and after.fingerprint != before.fingerprint


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("test.csv", [("id", "text"), (1, "Hail"), (2, "Draw")]),
        ("test.csv", [("text",), ("Hail",), ("Draw",)]),
        ("test.csv", [("text", "label"), ("Hail", -1), ("Draw", -1)]),
        ("test/part.csv", [("text",), ("Hail",), ("Draw",)]),
        ("test/1.txt", [("Hail",)]),
    ],
)
def test_an_unlabelled_test_set_is_left_for_predict(tmp_path, capsys, name, rows):
    write_csv(tmp_path / "train.csv", [("text", "label"), *JOINED])
    write_csv(tmp_path / name, rows)
    assert pairs(read(tmp_path)) == JOINED
    assert "left for predict" in capsys.readouterr().out
    with pytest.raises(UserError, match="label"):
        read(tmp_path / "train.csv", tmp_path / name.partition("/")[0])


def test_an_unlabelled_test_set_may_have_no_header(tmp_path):
    write_csv(tmp_path / "train.csv", ROWS)
    write_csv(tmp_path / "test.csv", [row[1:] for row in ROWS])
    assert pairs(read(tmp_path)) == JOINED


def test_ids_are_not_taken_for_labels(tmp_path):
    with pytest.raises(UserError, match="data.label"):
        read(write_csv(tmp_path / "a.csv", [("id", "text"), *[(row, "word " * row) for row in range(1, 13)]]))


def test_columns_of_0_and_1_are_classes(tmp_path):
    rows = [(text, int(label == "1"), int(label == "2")) for text, label in JOINED]
    found = read(write_csv(tmp_path / "a.csv", [("text", "weather", "sport"), *rows]))
    assert [label for _, label in pairs(found)] == ["weather", "sport"] * 2


def test_labels_inside_a_list_of_annotations(tmp_path):
    records = [
        {"data": {"text": text}, "annotations": [{"label": label, "user": user}]}
        for user, (text, label) in enumerate(JOINED)
    ]
    path = write_jsonl(tmp_path / "a.jsonl", records)
    assert pairs(read(path, text="data.text", label="annotations.0.label")) == JOINED
    with pytest.raises(UserError, match="objects"):
        read(path, text="data.text", label="annotations").targets.numbered()


def test_a_folder_saved_by_datasets(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    for name, rows in (("train/data-00000", JOINED[:2]), ("train/data-00001", JOINED[2:]), ("test/data-00000", JOINED)):
        path = tmp_path / f"{name}.arrow"
        path.parent.mkdir(exist_ok=True)
        table = arrow.Table.from_pylist([{"text": text, "label": label} for text, label in rows])
        with arrow.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
        for bookkeeping in ("state.json", "dataset_info.json"):
            path.with_name(bookkeeping).write_text('{"_split": "train"}')
    assert pairs(read(tmp_path / "train")) == JOINED
    assert pairs(read(tmp_path)) == JOINED * 2 and read(tmp_path).given.tolist() == [0] * 4 + [2] * 4


def test_new_rows_are_read_by_the_names_of_trainings_columns(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("kind", "top", "rest"), *ROWS])
    spec = TextSpec(columns=read(path, text="top,rest", label="kind").examples.layout)
    new = write_csv(tmp_path / "new.csv", [("rest", "top", "kind"), *[row[::-1] for row in ROWS]])
    config = SimpleNamespace(data=TextSettings())
    assert pairs(read_new_rows(spec, config, Task.classification, ["1", "2"], new)) == JOINED


def test_a_list_from_python(tmp_path):
    (tmp_path / "a.txt").write_text("In a\nfile")
    items = ["a\rb", ("Title", float("nan"), "body"), None, "nan", tmp_path / "a.txt"]
    assert predicted(items) == ["a b", "Title | body", None, "nan", "In a file"]
    with pytest.raises(UserError, match="Item 2 is not a text"):
        predicted(["a", 5])


def texts_in(tmp_path, content):
    (tmp_path / "new.txt").write_text(content)
    return predicted(tmp_path / "new.txt", classes=["up", "down"])


@pytest.mark.parametrize(
    "content",
    [
        "id\ttext\n1\tso good\n2\tbad, sadly\n3\tfine\n",
        'text,stars\nso good,5\n"bad, sadly",1\nfine,3\n',
        "label|review\nup|so good\ndown|bad, sadly\nup|fine\n",
        'id, text\n1, so good\n2, "bad, sadly"\n3, fine\n',
        "up\tso good\ndown\tbad, sadly\nup\tfine\n",
        "__label__up so good\n__label__down bad, sadly\n__label__up fine\n",
    ],
)
def test_a_txt_file_may_be_a_table(tmp_path, content):
    assert texts_in(tmp_path, content) == ["so good", "bad, sadly", "fine"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Question, if I may", "Yes, go on", "Well, no"],
        ["good;cheap", "bad;dear", "fine;fair"],
        ["\tAn indented line", "\tand another"],
        ["Up | The Post", "Down | The Mail", "Flat | The Sun"],
        ["1,500 came", "2,000 left", "3,100 stayed"],
    ],
)
def test_prose_is_still_one_text_a_line(tmp_path, lines):
    assert texts_in(tmp_path, "\n".join(lines)) == [line.strip() for line in lines]
