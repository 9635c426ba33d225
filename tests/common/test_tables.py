import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from trainbook.common.data import files
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.settings import TableSettings
from trainbook.common.data.table.columns import read_columns
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import open_table
from trainbook.common.errors import UserError

CLEAN = "name,size,price\nfir,1200,0.5\noak,,12.25\nelm,3,-7\n"
NUMBERS = [[1200, 0.5], [np.nan, 12.25], [3, -7]]
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'name,size,price\nfir,1200,"0,5"\noak,,"12,25"\nelm,3,-7\n',
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CLEAN.replace("1200", "1\u00a0200"),
    "currency": "name,size,price\nfir,1200,$0.50\noak,,12.25\nelm,3,-$7.00\n",
    "currency behind": "name;size;price\nfir;1200;0,50 €\noak;;12,25 €\nelm;3;-7,00 €\n",
    "percentages": "name,size,price\nfir,1200,50%\noak,,1225%\nelm,3,-700%\n",
    "minus sign": CLEAN.replace("-", "\u2212"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "BOM": "\ufeff" + CLEAN,
    "title": "Trees of the park\n\n" + CLEAN,
    "padded title": "Trees of the park,,\n,,\n" + CLEAN,
    "title with a comma": "Trees, 2024\n" + CLEAN,
    "title with commas over semicolons": "Trees, shrubs, hedges\n" + CLEAN.replace(",", ";"),
    "comments": "# exported today\n# by hand, twice, at least\n" + CLEAN,
    "separator hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "empty rows": "\n" + CLEAN.replace("oak", "\n  \n,,\noak") + ",,\n\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing columns below the header": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "leading column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": "".join('"' + '" , "'.join(line.split(",")) + '" \n' for line in CLEAN.splitlines()),
    "capitals": CLEAN.replace("name,size,price", "NAME,Size,PRICE"),
    "index": ",name,size,price\n0,fir,1200,0.5\n1,oak,,12.25\n2,elm,3,-7\n",
    "index saved twice": ",Unnamed: 0,name,size,price\n0,0,fir,1200,0.5\n1,1,oak,,12.25\n2,2,elm,3,-7\n",
    **{
        f"missing as {mark}": CLEAN.replace(",,", f",{mark},")
        for mark in ["NA", "n/a", "NaN", "null", "?", "-", "***", "#N/A", "#DIV/0!"]
    },
}


def opened(tmp_path, content, name="table.csv", known=(), **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_table(tmp_path / name, TableSettings(**options), known)


def read_numbers(table, columns, settings):
    found = read_columns(table, columns, [], settings, Sentinels())
    stop_or_skip(found.errors, settings)
    return found.numbers


def cells(table):
    return [row.error or row.cells for row in table.rows()]


def assert_is_clean(table):
    assert [name.lower() for name in table.names] == ["name", "size", "price"]
    assert [row[table.find("name")] for row in cells(table)] == ["fir", "oak", "elm"]
    np.testing.assert_array_equal(
        read_numbers(table, [table.find("size"), table.find("price")], TableSettings()), NUMBERS
    )


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


TREES = [["Trees"], [], ["name", "size", "price"], ["fir", 1200, 0.5], ["oak", None, 12.25], ["elm", 3, -7]]


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_gives_the_clean_table(tmp_path, form):
    assert_is_clean(opened(tmp_path, SAVED_AS[form]))


def test_gzip(tmp_path):
    assert_is_clean(opened(tmp_path, gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ"))
    with pytest.raises(UserError, match="not a whole gzip file"):
        opened(tmp_path, gzip.compress(CLEAN.encode())[:-12], "cut.csv.gz")


@pytest.mark.parametrize("name", ["table.xlsx", "workbook named.csv"])
def test_workbook(tmp_path, name):
    assert_is_clean(opened(tmp_path, workbook(notes=[["Read me"]], trees=TREES), name))


def test_two_sheets_with_tables_need_the_setting(tmp_path):
    content = workbook(other=[["a", "b"], [1, 2]], trees=TREES)
    with pytest.raises(UserError, match="data.sheet.*other, trees"):
        opened(tmp_path, content, "t.xlsx")
    assert_is_clean(opened(tmp_path, content, "t.xlsx", sheet="Trees"))


def test_workbook_texts_stay_texts(tmp_path):
    rows = [["text", "label"], ["NA", "a"], ["null", "b"], [12345, "a"], ["007", "b"]]
    table = opened(tmp_path, workbook(s=rows), "t.xlsx", known=["text"])
    assert [row[0] for row in cells(table)] == ["NA", "null", "12345", "007"]


@pytest.mark.parametrize(
    "content", ["0,0.5\n1,4\n2,8\n", "0;0,5\n1;4\n2;8\n", "Readings\n0,0.5\n1,4\n2,8\n", "0,0.5,\n1,4,\n2,8,\n"]
)
def test_no_header_loses_no_row(tmp_path, content):
    table = opened(tmp_path, content)
    assert table.names == ["1", "2"]
    assert read_numbers(table, [0, 1], TableSettings()).tolist() == [[0, 0.5], [1, 4], [2, 8]]


def test_a_first_row_with_a_missing_cell_is_no_title(tmp_path):
    assert cells(opened(tmp_path, "7,\n1,4\n2,8\n")) == [["7", ""], ["1", "4"], ["2", "8"]]


def test_a_class_called_like_a_column_is_no_header(tmp_path):
    content = "comment,so true\nquestion,why\ncomment,agreed\nquestion,how\n"
    assert len(cells(opened(tmp_path, content, known=["comment", "question"]))) == 4


@pytest.mark.parametrize(
    "content", ["fir,tall\noak,wide\nelm,old\n", "1,2x\n3,4\n5,6\n", "land,2019,2020\na,1,2\nb,3,4\n"]
)
def test_a_doubtful_first_row_names_the_setting(tmp_path, content):
    with pytest.raises(UserError, match="data.header=true or data.header=false"):
        opened(tmp_path, content)
    assert [len(cells(opened(tmp_path, content, header=header))) for header in (True, False)] == [2, 3]


@pytest.mark.parametrize(
    ("content", "point", "comma"), [('x,y\n1,"1,234"\n2,5\n', 1234, 1.234), ("x;y\n1;1.234\n2;5\n", 1.234, 1234)]
)
def test_a_thousand_or_not(tmp_path, content, point, comma):
    table = opened(tmp_path, content)
    with pytest.raises(UserError, match="line 2.*data.decimal=point"):
        read_numbers(table, [1], TableSettings())
    assert read_numbers(table, [1], TableSettings(decimal="point"))[0, 0] == point
    assert read_numbers(table, [1], TableSettings(decimal="comma"))[0, 0] == comma


@pytest.mark.parametrize("typo", ["1.2.3", "12x", "1e999", "inf", "1_000", '"1,5"'])
def test_a_typo_in_a_number_names_its_line(tmp_path, typo):
    with pytest.raises(UserError, match="line 4.* in 'y'"):
        read_numbers(opened(tmp_path, f"x,y\n1,2.5\n\n2,{typo}\n"), [0, 1], TableSettings())


@pytest.mark.parametrize("cells", [["$1", "$2", "€3"], ["1%", "2%", "3"], ["1", "2", "3%"]])
def test_units_do_not_mix(tmp_path, cells):
    with pytest.raises(UserError, match="line 4.*another unit"):
        read_numbers(opened(tmp_path, "\n".join(["y", *cells])), [0], TableSettings())


def test_a_typo_in_the_first_row_does_not_set_the_decimal_mark(tmp_path):
    with pytest.raises(UserError, match="1 row cannot(.|\n)*line 2"):
        read_numbers(opened(tmp_path, 'x,y\n1,"1,5"\n2,2.5\n3,3.5\n'), [0, 1], TableSettings())


def test_the_accounting_format(tmp_path):
    table = opened(tmp_path, 'cost\n" $1,200.50 "\n" $-   "\n" $3.00 "\n')
    assert read_numbers(table, [0], TableSettings()).tolist() == [[1200.5], [0], [3]]


@pytest.mark.parametrize("content", ["Exported by,Ops,\n" + CLEAN, CLEAN.replace("elm", "name,size,price\nelm")])
def test_known_names_find_a_header_under_anything_and_its_repeats(tmp_path, content):
    assert_is_clean(opened(tmp_path, content, known=["name", "size"]))


def test_numbers_keep_every_digit(tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 3)) * [1e-9, 1, 1e12]
    table = opened(tmp_path, pd.DataFrame(values, columns=list("abc")).to_csv(sep=";", decimal=","))
    np.testing.assert_array_equal(read_numbers(table, [0, 1, 2], TableSettings()), values)


@pytest.mark.parametrize("rest", ["c,3\n", 'c,3\n"d",4\n'])
def test_an_unclosed_quote_names_the_line_where_it_opens(tmp_path, rest):
    with pytest.raises(UserError, match="line 4: a quote opens"):
        opened(tmp_path, 'text,n\n"two\nlines",1\n"b,2\n' + rest)


def test_stray_quotes_cannot_merge_tab_separated_rows(tmp_path):
    content = 'text\tn\n"so good\t1\nfine\t2\nhe said no"\t3\n'
    with pytest.raises(UserError, match="line 2.*data.quotes=false"):
        opened(tmp_path, content, "t.tsv")
    assert [row[0] for row in cells(opened(tmp_path, content, quotes=False))] == ['"so good', "fine", 'he said no"']


@pytest.mark.parametrize("content", ['a,pos\n"open,pos\nb,neg\nof 27",neg\n', 'pos,a\npos,"open\npos,b\nneg,of 27"\n'])
def test_a_later_quote_cannot_hide_an_unclosed_one(tmp_path, content):
    with pytest.raises(UserError, match="line 2: a quote opens here and seems to swallow the rows down to line 4"):
        opened(tmp_path, content, header=False)


def test_padding_cannot_hide_an_unclosed_quote(tmp_path):
    with pytest.raises(UserError, match="line 2: a quote opens here"):
        opened(tmp_path, 'pos ,a\npos ,"open\npos ,b\nneg ,of 27"\n', header=False)


def test_prose_of_several_lines_is_one_cell(tmp_path):
    content = 'dogs,a,dogs\ncats,"I have cats, dogs\ndogs, I said",dogs\n'
    assert len(cells(opened(tmp_path, content, header=False))) == 2


def test_rows_of_the_wrong_width_are_errors(tmp_path):
    rows = cells(opened(tmp_path, "text,n\na,1\nb, c,2\nd\ne,3\nf,4\n", known=["text"]))
    assert rows[1].startswith("3 cells where the table has 2") and rows[2].startswith("1 cell where")


def test_another_encoding_names_the_setting(tmp_path):
    content = "name,n\ncafé,1\n".encode("cp1252")
    with pytest.raises(UserError, match="data.encoding"):
        opened(tmp_path, content)
    assert cells(opened(tmp_path, content, encoding="cp1252")) == [["café", "1"]]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE", 100)
    with pytest.raises(UserError, match="line 2: longer than the limit"):
        opened(tmp_path, "a,b\n" + "x" * 200 + ",1\n")


@pytest.mark.parametrize("content", ["", "\n,,\n", "text,label\n"])
def test_no_rows(tmp_path, content):
    with pytest.raises(UserError, match="no rows"):
        opened(tmp_path, content, known=["text"])


def test_two_columns_of_one_name_are_not_guessed_between(tmp_path):
    with pytest.raises(UserError, match="2 columns named"):
        opened(tmp_path, "Size,SIZE\n1,2\n").find("size")


def test_json_values_keep_their_spelling(tmp_path):
    content = '{"a": 1.10, "b": null}\n\n{"A": "NA", "b": NaN}\n{"a": true\n[1]\n'
    rows = list(opened(tmp_path, content, "t.jsonl").rows())
    assert [row.cells for row in rows[:2]] == [["1.10", ""], ["NA", ""]]
    assert [(row.line, row.error[:10]) for row in rows[2:]] == [(4, "not valid "), (5, "not a JSON")]


def test_a_json_array(tmp_path):
    assert cells(opened(tmp_path, '[\n {"a": 1},\n {"a": 2}\n]', "t.json")) == [["1"], ["2"]]
