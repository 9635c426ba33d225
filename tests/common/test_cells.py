"""What other programs write reads back the same, or is refused for its true cause."""

import csv
import io
import json
import pickle
import random
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from trainbook.common.data.labels import NO_LABEL, Labels
from trainbook.common.data.settings import TableSettings
from trainbook.common.data.table.numbers import is_missing
from trainbook.common.data.table.tables import open_table
from trainbook.common.errors import UserError

from .test_tables import assert_is_clean, cells, opened

PIECES = ["a", "bc", " ", "  ", ",", ";", "|", "\t", '"', '" ,', "'", "\n", "\\", "#", "7", "é", "字", "NA", "sep=;"]
TREES = pd.DataFrame({"name": ["fir", "oak", "elm"], "size": [1200, np.nan, 3], "price": [0.5, 12.25, -7]})


def random_rows(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(PIECES, k=rng.randrange(7)))

    return [[text(), f"class {rng.randrange(3)}", text()] for _ in range(rng.randrange(1, 9))]


def stripped(rows):
    return [[cell.strip() for cell in row] for row in rows]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_the_csv_module_writes_is_read_back(tmp_path, separator, quoting):
    for seed in range(150):
        rows, file = random_rows(seed), io.StringIO()
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["text", "label", "note"], *rows])
        assert cells(opened(tmp_path, file.getvalue(), known=["text", "label"])) == stripped(rows), seed


PANDAS_WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "array.json": lambda frame, path: frame.to_json(path, orient="records", force_ascii=False),
    "indented.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "wrapped.json": lambda frame, path: frame.to_json(path, orient="table", index=False),
    "indexed.xlsx": lambda frame, path: frame.to_excel(path),
    "stata.dta": lambda frame, path: frame.to_stata(path, version=118, write_index=False),
}


@pytest.mark.parametrize("name", PANDAS_WRITERS)
def test_what_pandas_writes_is_read_back(tmp_path, name):
    for seed in range(15):
        rows = random_rows(seed)
        numbers = np.random.default_rng(seed).normal(0, 100, len(rows)).round(4)
        frame = pd.DataFrame(rows, columns=["text", "label", "note"]).assign(x=numbers)
        PANDAS_WRITERS[name](frame, tmp_path / name)
        table = open_table(tmp_path / name, TableSettings(), ["text", "label"])
        assert table.names == list(frame)
        assert [row[:3] for row in cells(table)] == stripped(rows), seed
        assert [float(row[3]) for row in cells(table)] == numbers.tolist()


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_other_json_from_pandas_is_refused_by_cause(tmp_path, orient):
    for indent in (0, 2):
        with pytest.raises(UserError, match="orient='records'"):
            opened(tmp_path, TREES.to_json(orient=orient, indent=indent), "t.json")


def workbook(tmp_path, rows, merges=(), replace=None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for merge in merges:
        book.active.merge_cells(merge)
    book.save(file)
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            new.writestr(name, xml.replace(*replace) if replace else xml)
    return open_table(tmp_path / "t.xlsx", TableSettings(), ["text", "label"])


def test_what_openpyxl_writes_is_read_back(tmp_path):
    for seed in range(15):
        rows = random_rows(seed)
        assert cells(workbook(tmp_path, [["text", "label", "note"], *rows])) == stripped(rows), seed


def test_a_space_after_a_quote_leaves_the_other_cells_alone(tmp_path):
    content = 'text,label\n"say ""no"" , twice" ,a\n"two"" ,\nlines" ,"b" \n'
    assert cells(opened(tmp_path, content, known=["text"])) == [['say "no" , twice', "a"], ['two" ,\nlines', "b"]]


@pytest.mark.parametrize("row", ['"a" b,1', '"a" "b",1', '"a" ,"b'])
def test_other_flaws_in_quotes_are_still_errors(tmp_path, row):
    with pytest.raises(UserError, match="line 3: a quote opens"):
        opened(tmp_path, f'text,n\n"fine" ,1\n{row}\nc,2\n')


@pytest.mark.parametrize("text", ["to buy:\n\tnails\n\tglue", "Name:\tAda\nThanks", "a\tb\nc\td\ne"])
def test_a_tab_separated_cell_may_hold_tabs_and_lines(tmp_path, text):
    rows, file = [["short", "x"], [text, "y"]], io.StringIO()
    csv.writer(file, delimiter="\t").writerows([["text", "label"], *rows])
    assert cells(opened(tmp_path, file.getvalue(), "t.tsv", known=["text"])) == rows


@pytest.mark.parametrize(
    "content",
    [
        "name|size|price\nfir|1200|0.5\noak||12.25\nelm|3|-7\n",
        "name | size | price\nfir | 1200 | 0.5\noak | | 12.25\nelm | 3 | -7\n",
        "name  size  price  \n fir  1200    0.5  \n oak    NA  12.25\n elm     3     -7 \n",
        '"name" "size" "price"\n"1" "fir" 1200 0.5\n"2" "oak" NA 12.25\n"3" "elm" 3 -7\n',
        '"name","size","price"\n"1","fir",1200,0.5\n"2","oak",NA,12.25\n"3","elm",3,-7\n',
        '"","name","size","price"\n"1","fir",1200,0.5\n"2","oak",NA,12.25\n"3","elm",3,-7\n',
        "name\tsize\tprice\nt1\tfir\t1200\t0.5\nt2\toak\t\\N\t12.25\nt3\telm\t3\t-7\n",
        '"name" "size" "price" \n"1" "fir" 1200 0.5 \n"2" "oak" NA 12.25 \n"3" "elm" 3 -7 \n',
        "Trees\nname|size|price\nfir|1200|0.5\noak||12.25\nelm|3|-7\n",
        TREES.to_string(),
    ],
)
def test_bars_spaces_and_row_names(tmp_path, content):
    assert_is_clean(opened(tmp_path, content, "t.txt"))


@pytest.mark.parametrize("header", ["", "made by a script"])
def test_what_numpy_saves(tmp_path, header):
    values = np.random.default_rng(0).normal(size=(5, 3))
    np.savetxt(tmp_path / "t.txt", values, header=header)
    np.testing.assert_array_equal(np.array(cells(open_table(tmp_path / "t.txt", TableSettings())), float), values)


@pytest.mark.parametrize(
    "column",
    [["size", "1 200", "3 400"], ["size", "12 kg", "7 kg"], ["Up | Post", "Down | Mail"], ["at", "1/2/20 10:00"]],
)
def test_one_column_is_not_split(tmp_path, column):
    assert cells(opened(tmp_path, "\n".join(column), header=False)) == [[cell] for cell in column]


def test_an_unquoted_comma_in_every_row_is_no_row_name(tmp_path):
    assert cells(opened(tmp_path, "id,price\n1,2,5\n2,3,5\n"))[0].startswith("3 cells where the table has 2")


def test_backslashes_before_quotes_are_named(tmp_path):
    with pytest.raises(UserError, match="line 2: a quote is escaped with a backslash"):
        opened(tmp_path, '"text","n"\n"say \\"no\\" twice",1\n')


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("t.sav", b"$FL2@(#)", "SPSS"),
        ("t.dat", b"\x89HDF\r\n", "HDF5"),
        ("t.sas7bdat", bytes(40), "SAS"),
        ("t.csv", b"PAR1\x15\x04", "Parquet"),
        ("t.feather", b"ARROW1\0\0", "Feather"),
        ("t.ods", b"PK\5\6" + bytes(18), "OpenDocument"),
        ("t.xlsx", b"\xd0\xcf\x11\xe0", "password-protected"),
        ("t.data", pickle.dumps([1]), "pickle"),
        ("t.dta", b"no such thing", "not a readable Stata file"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, kind):
    with pytest.raises(UserError, match=kind):
        opened(tmp_path, content, name)


def test_stata_labels_and_missing_values(tmp_path):
    TREES.astype({"name": "category", "price": "float32"}).to_stata(tmp_path / "t.dta", write_index=False)
    assert_is_clean(open_table(tmp_path / "t.dta", TableSettings()))


def test_merged_cells_hold_for_each_row_and_column(tmp_path):
    rows = [["Plots"], ["site", "a", "b"], ["north", 1, 2], [None, 3, None], ["south", 4, None]]
    table = workbook(tmp_path, rows, ["A1:C1", "A3:A4", "B4:C4"])
    assert table.names == ["site", "a", "b"]
    assert cells(table) == [["north", "1", "2"], ["north", "3", "3"], ["south", "4", ""]]


def test_a_header_of_two_merged_rows(tmp_path):
    rows = [["name", "size"], [None, "width", "height"], ["fir", 1, 2], ["oak", 3, 4]]
    table = workbook(tmp_path, rows, ["A1:A2", "B1:C1"])
    assert table.names == ["name", "size width", "size height"]
    assert cells(table) == [["fir", "1", "2"], ["oak", "3", "4"]]


def test_a_name_merged_above_data_takes_no_row_of_it(tmp_path):
    rows = [["name", None, "label"], ["Ada", "King", "a"], ["Alan", "Turing", "b"]]
    assert cells(workbook(tmp_path, rows, ["A1:B1"])) == rows[1:]


def test_a_header_of_merged_names_alone_takes_no_row_of_data(tmp_path):
    rows = [["size", None, "price", None], [1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]
    assert cells(workbook(tmp_path, rows, ["A1:B1", "C1:D1"])) == [list(map(str, row)) for row in rows[1:]]


def test_a_second_row_of_words_above_numbers_joins_a_merged_header(tmp_path):
    rows = [["tree", "size"], ["name", "width", "height"], ["fir", 1, 2], ["oak", 3, 4]]
    table = workbook(tmp_path, rows, ["B1:C1"])
    assert table.names == ["tree name", "size width", "size height"]
    assert cells(table) == [["fir", "1", "2"], ["oak", "3", "4"]]


def test_empty_cells_below_a_lone_column_are_no_rows(tmp_path):
    assert cells(workbook(tmp_path, [["text"], ["fir"], ["oak"], [""], [""]])) == [["fir"], ["oak"]]


def test_a_text_that_begins_like_an_old_workbook_is_read(tmp_path):
    table = opened(tmp_path, "РП,n\nа,1\nб,2\n".encode("cp1251"), encoding="cp1251")
    assert table.names == ["РП", "n"]


def test_row_names_beside_a_last_column_that_is_mostly_empty(tmp_path):
    table = opened(tmp_path, '"x","y"\n"1",5,\n"2",6,\n"3",7,9\n')
    assert cells(table) == [["5", ""], ["6", ""], ["7", "9"]]


def test_rows_that_are_merged_to_look_taller_are_not_doubled(tmp_path):
    table = workbook(tmp_path, [["x", "y"], [1, 2], [], [3, 4]], ["A2:A3", "B2:B3"])
    assert cells(table) == [["1", "2"], ["3", "4"]]


def test_a_workbooks_escapes(tmp_path):
    texts = {"a_x000D_\nb_x000D_": "a\nb", "a_x0009_b": "a\tb", "_xD83D__xDE00_": "\U0001f600", "max_x_1": "max_x_1"}
    assert cells(workbook(tmp_path, [["text"], *zip(texts)])) == [[text] for text in texts.values()]


def test_a_formula_needs_its_saved_result(tmp_path):
    rows = [["x", "y"], [1, 2], [3, "=A3*2"]]
    for replace in (None, (b"<v />", b"<v>0</v>")):
        assert cells(workbook(tmp_path, rows, replace=replace))[1].startswith("the formula in B3 has no saved result")
    assert cells(workbook(tmp_path, rows, replace=(b"<v />", b"<v>6</v>")))[1] == ["3", "6"]


def json_lines(tmp_path, records, known=()):
    return opened(tmp_path, "\n".join(map(json.dumps, records)), "t.jsonl", known)


def test_a_late_json_field_is_a_column(tmp_path):
    table = json_lines(tmp_path, [{"a": 1}] * 2500 + [{"b": 2, "a": 3}])
    assert table.names == ["a", "b"]
    assert cells(table)[-2:] == [["1", ""], ["3", "2"]]


def test_nested_fields_have_dotted_names_unless_asked_for_whole(tmp_path):
    records = [{"n": 1, "mail": None}, {"n": 2, "mail": {"text": "hi", "to": {"team": "x"}}}]
    table = json_lines(tmp_path, records)
    assert table.names == ["n", "mail.text", "mail.to.team"]
    assert cells(table) == [["1", "", ""], ["2", "hi", "x"]]
    assert cells(json_lines(tmp_path, records, ["mail.to"]))[1] == ["2", "hi", '{"team": "x"}']


def test_an_object_with_endless_keys_is_one_column(tmp_path):
    table = json_lines(tmp_path, [{"text": "a", "counts": {f"word{n}": True}} for n in range(1200)])
    assert table.names == ["text", "counts"]
    assert cells(table)[0] == ["a", '{"word0": true}']


def test_fields_that_differ_in_case_within_a_record_stay_apart(tmp_path):
    assert cells(json_lines(tmp_path, [{"d": 1, "D": 2}, {"D": 4, "d": 3}])) == [["1", "2"], ["3", "4"]]


@pytest.mark.parametrize("indent", [None, 1])
def test_rows_inside_a_field(tmp_path, indent):
    def table(document):
        return opened(tmp_path, json.dumps(document, indent=indent), "t.json", ["text"])

    rows = [{"text": "a"}, {"text": "b"}]
    assert cells(table({"count": 2, "items": rows})) == cells(table({"reply": {"items": rows}})) == [["a"], ["b"]]
    assert cells(table({"text": "one row", "spans": [{"at": 1}]}))[0][0] == "one row"
    with pytest.raises(UserError, match=r"inside several fields \(train, test\)"):
        table({"train": rows, "test": rows})


@pytest.mark.parametrize(
    "content",
    ['{"data": [\n{"a": 1},\n{"a": 2}]}', '{"data": [{"a": 1},\n{"a": 2}\n]}', '[{"a": 1},\n{"a": 2}\n]'],
)
def test_a_document_may_break_its_lines_anywhere(tmp_path, content):
    assert cells(opened(tmp_path, content, "t.json")) == [["1"], ["2"]]


@pytest.mark.parametrize("broken", ['{"a": 1,', '{"a": [', "{"])
def test_a_broken_first_line_is_one_bad_row(tmp_path, broken):
    first, second = cells(opened(tmp_path, broken + '\n{"a": 2}\n', "t.jsonl"))
    assert first.startswith("not valid JSON") and second == ["2"]


def classes_of(labels, exact=False):
    classes, numbers = Labels(labels, np.arange(len(labels)), exact).numbered()
    return [None if number == NO_LABEL else classes[number] for number in numbers]


@pytest.mark.parametrize(
    "labels",
    [
        ["x", "y", "x;y"],
        ["x|y", "x|z", "y|z"],
        ["Red, Blue", "blue, red"],
        ["1", "2", "3", "1,2", "2,3"],
        ['["x"]', '["x", "y"]'],
        ["['x', 'y']", "['z']"],
        ["[1 2]", "[3]"],
    ],
)
def test_several_labels_in_a_cell_are_refused(labels):
    with pytest.raises(UserError, match="several labels.*data.multilabel"):
        classes_of(labels)
    assert classes_of(labels, exact=True) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["Home, Garden", "Home", "Toys, Games", "Sci/Tech", "Sci", "Tech"],
        ["Men|Shoes", "Women|Shoes", "Men|Hats", "Women|Hats", "Men"],
        ["Sport|Other", "Sport|Golf", "Sport|Judo", "Other"],
        ["Paris, Texas", "Paris, France", "Austin, Texas"],
        ["1", "1,5", "2", "2,5", "5"],
        ["(0, 10]", "(10, 20]", "[deleted]"],
    ],
)
def test_ordinary_labels_may_hold_marks(labels):
    assert classes_of(labels) == labels


def test_a_list_of_one_label_and_missing_labels():
    assert classes_of(['["x"]', "x", "['y']", "[]", r"\N", "N"]) == ["x", "x", "y", None, None, "N"]
    assert is_missing(r"\N") and not is_missing(r"\n")


def test_fasttext(tmp_path):
    table = opened(
        tmp_path, '__label__up "so good, really\n\n__label__a __label__b both\nlast __label__down\n', "t.txt"
    )
    assert table.names == ["label", "text"]
    assert cells(table) == [["up", '"so good, really'], ['["a", "b"]', "both"], ["down", "last"]]
