import gzip
import json
from functools import partial

import pandas as pd
import pytest

from trainbook.common.data.settings import OnBad, TextSettings
from trainbook.common.data.text.columns import TextLayout
from trainbook.common.data.text.corpus import read_corpus
from trainbook.common.data.text.texts import unlabelled_texts
from trainbook.common.errors import UserError

from ..helpers import write_csv, write_jsonl

ROWS = [
    ("1", "Rain due", "Take a coat"),
    ("2", "Cup won", "By one goal"),
    ("1", "Sun", "All week"),
    ("2", "Tie", "Again"),
]
JOINED = [(f"{title} | {body}", label) for label, title, body in ROWS]


def join(parts):
    return " | ".join(part.strip() for part in parts if part.strip())


def read(data, test_data=None, **settings):
    return read_corpus(data, test_data, TextSettings(**settings), partial(join))


def pairs(corpus):
    return [(text, corpus.targets[row]) for row, text in enumerate(corpus.inputs)]


def inputs(corpus):
    return list(corpus.names)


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
    corpus = read(write_csv(tmp_path / "a.csv", rows))
    assert pairs(corpus) == JOINED
    assert inputs(corpus) == ["1", "2", "3", "4"]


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
    corpus = read(tmp_path)
    assert pairs(corpus) == [("head | body", name) for name in ("Books", "Tools", "Toys_and_Games")]
    assert inputs(corpus)[1] == "Tools.jsonl:1"
    assert pairs(read(tmp_path, label="overall")) == [("head | body", "5.0")] * 3


def test_parts_of_a_labelled_table_are_not_classes(tmp_path):
    for part in (0, 1):
        write_jsonl(tmp_path / f"part{part}.jsonl", [{"text": t, "label": y} for t, y in JOINED[2 * part :][:2]])
    assert pairs(read(tmp_path)) == JOINED


def test_class_folders(tmp_path, capsys):
    for name in ("pos/a.txt", "pos/deep/b.TXT", "neg/c.txt", "neg/.hidden.txt", "__MACOSX/pos/d.txt", "README.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    corpus = read(tmp_path)
    assert pairs(corpus) == [("neg/c.txt", "neg"), ("pos/a.txt", "pos"), ("pos/deep/b.TXT", "pos")]
    assert inputs(corpus) == [text for text, _ in pairs(corpus)]
    assert "Not read" in capsys.readouterr().out


def test_given_splits(tmp_path):
    for name, rows in (("Train.csv", ROWS), ("dev.csv", ROWS[:2]), ("TEST.csv", ROWS[1:])):
        write_csv(tmp_path / "split" / name, rows)
    corpus = read(tmp_path / "split")
    assert corpus.given.tolist() == [0] * 4 + [1] * 2 + [2] * 3
    assert inputs(corpus)[-1] == "TEST.csv:3"
    assert read(tmp_path / "split", write_csv(tmp_path / "own.csv", ROWS)).given.tolist() == [0] * 4 + [1] * 2 + [2] * 4


def test_given_split_of_class_folders(tmp_path):
    for name in ("train/a/1.txt", "train/b/1.txt", "test/b/1.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(name)
    corpus = read(tmp_path)
    assert (corpus.given.tolist(), [label for _, label in pairs(corpus)]) == ([0, 0, 2], ["a", "b", "b"])


def test_a_broken_line_stops_or_is_skipped(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"text": "a", "label": 1}\n{"text": "b\n{"text": " ", "label": 1}\n')
    with pytest.raises(UserError, match="a.jsonl, line 2: not valid JSON.*data.on_bad=skip"):
        read(path)
    unusable = read(path, on_bad=OnBad.skip).unusable
    assert list(unusable) == [1, 2] and "line 2" in unusable[1] and unusable[2] == "empty text"


def test_a_changed_file_is_read_again(tmp_path):
    path = write_csv(tmp_path / "a.csv", ROWS)
    before = read(path)
    path.write_bytes(path.read_bytes().replace(b"Rain", b"Hail"))
    assert read(path).inputs[0].startswith("Hail") and read(path).fingerprint != before.fingerprint


AG_NEWS = TextLayout(["2", "3"], False, 3)
NAMED = TextLayout(["top", "rest"], True, 3)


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
        (JOINED, TextLayout(["2"], False, 2)),
        (ROWS, None),
    ],
)
def test_prediction_finds_the_text_with_or_without_labels(tmp_path, rows, trained):
    records = unlabelled_texts(write_csv(tmp_path / "new.csv", rows), TextSettings(), trained, ["1", "2"])
    assert [join(record.parts) for record in records] == [text for text, _ in JOINED]


def test_prediction_does_not_drop_a_column_that_training_used(tmp_path):
    path = write_csv(tmp_path / "new.csv", [("id", "title"), (1, "Rain")])
    with pytest.raises(UserError, match=r"data.text.*trained on title \| body"):
        unlabelled_texts(path, TextSettings(), TextLayout(["title", "body"], True, 3), [])


def test_one_text_a_line(tmp_path):
    (tmp_path / "new.txt").write_bytes('\ufefftext\r\n\r\n"a, b\r\n\r\n'.encode())
    records = unlabelled_texts(tmp_path / "new.txt", TextSettings(), None, [])
    assert [(record.input, join(record.parts)) for record in records] == [("1", "text"), ("2", ""), ("3", '"a, b')]


@pytest.mark.parametrize(
    ("name", "content", "trained"),
    [
        ("a.jsonl", '{"title": "a", "notes": "bb"}', TextLayout(["title", "text"], True, 3)),
        ("a.csv", "id,subject,Feedback text\n1,long subject,b\n", TextLayout(["Feedback"], True, 2)),
        ("a.csv", "7,good\n8,bad\n", TextLayout(["1"], False, 2)),
    ],
)
def test_prediction_asks_rather_than_score_another_column(tmp_path, name, content, trained):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match="data.text"):
        unlabelled_texts(tmp_path / name, TextSettings(), trained, ["neg", "pos"])


@pytest.mark.parametrize("index", [True, False])
def test_a_missing_text_keeps_its_row(tmp_path, index):
    pd.DataFrame({"text": ["good", None, "bad"]}).to_csv(tmp_path / "a.csv", index=index)
    records = unlabelled_texts(tmp_path / "a.csv", TextSettings(), None, [])
    assert [record.parts for record in records] == [["good"], [""], ["bad"]]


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


def test_sides_are_known_by_a_word_but_a_class_may_be_called_train(tmp_path):
    for name in ("reviews_train.csv", "reviews_test.csv"):
        write_csv(tmp_path / "split" / name, ROWS)
    assert read(tmp_path / "split").given.tolist() == [0] * 4 + [2] * 4
    for name in ("car", "train"):
        write_csv(tmp_path / "classes" / name / "1.txt", [[name]])
    assert pairs(read(tmp_path / "classes")) == [("car", "car"), ("train", "train")]


def test_the_body_is_the_longest_column_in_any_order(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("a", "b", "label"), ("same long body", "x", 1), ("same long body", "y", 2)])
    assert len(set(read(path, text="a,b").copies)) == len(set(read(path, text="b,a").copies)) == 1
