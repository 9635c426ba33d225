"""Formats that state their own columns, and the headers and paths that text files hide."""

import json

import numpy as np
import pandas as pd
import pytest

from trainbook.common.data.array.stack_labels import array_table
from trainbook.common.data.array.stacks import Stack, load_small
from trainbook.common.data.settings import FeatureSettings, PairSettings, TableSettings
from trainbook.common.data.table.roles import assign_roles
from trainbook.common.data.table.tables import is_table, open_table, tables_in
from trainbook.common.errors import UserError
from trainbook.frames import cached_file

from .test_cells import TREES, classes_of, json_lines
from .test_tables import assert_is_clean, cells, opened, read_numbers


@pytest.fixture
def pa():
    return pytest.importorskip("pyarrow")


@pytest.fixture
def fits():
    return pytest.importorskip("astropy.io.fits")


@pytest.fixture(params=["frame", "parquet", "feather"])
def table_of(request, tmp_path):
    def table(frame, known=(), **settings):
        path = tmp_path / f"t.{request.param}"
        if request.param == "frame":
            path = cached_file(frame)
        else:
            pytest.importorskip("pyarrow")
            getattr(frame, f"to_{request.param}")(path)
        assert is_table(path)
        return open_table(path, TableSettings(**settings), known)

    return table


def test_values_keep_their_meaning(table_of):
    frame = pd.DataFrame(
        {
            "text": ["a\rb", None, 'text,"'],
            "id": pd.array([2**62 + 1, None, 3], "Int64"),
            "small": np.array([0.1, np.nan, 2.5], "f4"),
            "dose": pd.Categorical([10, None, 20]),
            "day": pd.to_datetime(["2024-02-01", None, "2024-02-03"]),
            "ok": pd.array([True, None, False], "boolean"),
        }
    )
    table = table_of(frame)
    assert table.names == list(frame) and table.categorical == {"dose"}
    assert cells(table) == [
        ["a\rb", str(2**62 + 1), "0.1", "10", "2024-02-01", "True"],
        [""] * 6,
        ['text,"', "3", "2.5", "20", "2024-02-03", "False"],
    ]


def test_stored_numbers_are_exact_beside_decimal_commas(table_of):
    values = np.random.default_rng(0).normal(size=5000) * 1e-7
    values[0] = 1.234
    table = table_of(pd.DataFrame({"x": values, "typed": "1,5"}))
    for settings in (TableSettings(), TableSettings(decimal="comma")):
        np.testing.assert_array_equal(read_numbers(table, [0, 1], settings).T, [values, [1.5] * 5000])


def test_lists_and_objects_read_as_in_json(table_of, tmp_path):
    records = [
        {"mail": None, "tags": [], "notes": [{"label": 2}]},
        {"mail": {"text": "hi", "to": {"team": 7}}, "tags": ["a", "é"], "notes": []},
    ]
    table = table_of(pd.DataFrame(records), ["notes.0.label"])
    expected = json_lines(tmp_path, records, ["notes.0.label"])
    assert (table.names, cells(table)) == (expected.names, cells(expected))
    assert [row[table.find("notes.0.label")] for row in cells(table)] == ["2", ""]


@pytest.mark.parametrize(
    ("index", "column"),
    [
        (pd.RangeIndex(5, 2505, name="id"), ("id", "2504")),
        (pd.Index([f"n{n}" for n in range(2500)], name="id"), ("id", "n2499")),
        (pd.date_range(end="2020-01-01", periods=2500), ("index", "2020-01-01")),
        (pd.Index(np.arange(2500) ** 2), ("x", "1")),
    ],
)
def test_an_index_with_a_name_or_dates_is_a_column(table_of, index, column):
    table = table_of(pd.DataFrame({"x": 1}, index))
    assert (table.names[0], cells(table)[-1][0]) == column and table.names[-1] == "x"


def test_a_frame_without_rows(table_of):
    with pytest.raises(UserError, match="no rows"):
        table_of(TREES[:0])


def test_the_types_that_polars_writes(pa, tmp_path):
    words = pa.array(["b", None], pa.string_view())
    kinds = pa.DictionaryArray.from_arrays(pa.array([0, None], pa.uint32()), pa.array(["a"], pa.string_view()))
    data = pa.table({"text": words, "kind": kinds, "tags": pa.array([["x"], None], pa.large_list(pa.string_view()))})
    with pa.ipc.new_file(tmp_path / "t.arrow", data.schema) as writer:
        writer.write(data)
    assert cells(open_table(tmp_path / "t.arrow", TableSettings())) == [["b", "a", '["x"]'], ["", "", ""]]


def test_a_folder_saved_by_datasets(pa, tmp_path):
    label = {"_type": "ClassLabel", "names": ["neg", "pos"]}
    features = {"label": label, "tags": {"_type": "Sequence", "feature": label}, "n": {"_type": "Value"}}
    data = pa.table({"label": [1, 0, -1], "tags": [[0, 1], [], None], "n": [1, 0, 1]})
    data = data.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    folder = tmp_path / "saved"
    folder.mkdir()
    shard = folder / "data-00000-of-00001.arrow"
    with pa.ipc.new_stream(shard, data.schema) as writer:
        writer.write(data)
    pytest.importorskip("pyarrow.parquet").write_table(data, tmp_path / "t.parquet")
    for name in ("state.json", "dataset_info.json", "cache-1f.arrow", "README.md"):
        (folder / name).write_text("{}")
    assert tables_in(folder) == [shard]
    for file in (shard, tmp_path / "t.parquet"):
        table = open_table(file, TableSettings())
        assert cells(table) == [["pos", '["neg", "pos"]', "1"], ["neg", "[]", "0"], ["", "", "1"]]
        assert table.categorical == {"label"}
        file.write_bytes(file.read_bytes()[:-60])
        with pytest.raises(UserError, match="cut short or damaged"):
            cells(open_table(file, TableSettings()))


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("t.ecsv", "ascii.ecsv"),
        ("t.vot", "votable"),
        ("t.tbl", "ascii.ipac"),
        ("t.txt", "ascii"),
        ("t.dat", "ascii.commented_header"),
        ("t.fits", "fits"),
    ],
)
def test_what_astropy_writes(fits, tmp_path, name, writer):
    from astropy.table import Table

    size = np.ma.masked_array([1200, 0, 3], [False, True, False])
    Table({"name": list(TREES.name), "size": size, "price": list(TREES.price)}).write(tmp_path / name, format=writer)
    assert is_table(tmp_path / name)
    assert_is_clean(open_table(tmp_path / name, TableSettings()))


def test_a_sextractor_catalogue(fits, tmp_path):
    head = "#   1 NUMBER  Running number\n#   2 FLUX_APER  Flux [count]\n#   4 MAG  Magnitude [mag]\n"
    table = opened(tmp_path, head + "   1  2.5  3.5  20.25\n   2  4.5  5.5  21.5\n", "t.cat")
    assert table.names == ["NUMBER", "FLUX_APER", "FLUX_APER_1", "MAG"]
    assert cells(table)[1] == ["2", "4.5", "5.5", "21.5"]


def test_words_between_spaces_need_a_known_name(tmp_path):
    assert cells(opened(tmp_path, 'name label\na star\nb "red giant"\n', known=["label"]))[1] == ["b", "red giant"]
    assert opened(tmp_path, "# name label\na star\nb star\n", known=["label"]).names == ["name", "label"]
    assert cells(opened(tmp_path, "full name\nAda King\n", known=["name", "full name"])) == [["Ada King"]]


def test_several_fits_tables(fits, tmp_path):
    def unit(name, *columns):
        return fits.BinTableHDU.from_columns([fits.Column(each, "J", array=[1]) for each in columns], name=name)

    path = tmp_path / "t.fits"
    fits.HDUList([fits.PrimaryHDU(), unit("HEAD", "card"), unit("STARS", "a", "b")]).writeto(path)
    assert open_table(path, TableSettings()).names == ["a", "b"]
    with fits.open(path, mode="append") as units:
        units.append(unit("DUST", "c", "d"))
    with pytest.raises(UserError, match="data.sheet.*1 HEAD, 2 STARS, 3 DUST"):
        open_table(path, TableSettings())
    with_hdu = TableSettings()
    with_hdu.hdu = "3"
    for settings in (TableSettings(sheet="dust"), TableSettings(sheet="3"), with_hdu):
        assert open_table(path, settings).names == ["c", "d"]
    fits.append(path, np.zeros((2, 2)))
    assert not is_table(path)


@pytest.mark.parametrize("null", ["-99", "*", ""])
def test_nulls_in_an_ascii_fits_table(fits, tmp_path, null):
    columns = [fits.Column("n", "I4", array=[0, 7777]), fits.Column("z", "F8.3", array=[0, 7777])]
    unit = fits.TableHDU.from_columns(columns)
    unit.writeto(tmp_path / "t.fits")
    with fits.open(tmp_path / "t.fits", mode="update") as units:
        units[1].header.update(TNULL1=null, TNULL2=null)
    content = (tmp_path / "t.fits").read_bytes().replace(b"77777777.000", f"{null:>4}{null:<8}".encode())
    assert cells(opened(tmp_path, content, "t.fits")) == [["0", "0.0"], ["", ""]]


def test_nulls_in_a_binary_fits_table_are_found_before_scaling(fits, tmp_path):
    columns = [fits.Column(name, "I", array=[-99, 4, -198], null=-99) for name in ("plain", "scaled", "unsigned")]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "t.fits")
    with fits.open(tmp_path / "t.fits", mode="update") as units:
        units[1].header.update(TSCAL2=0.5, TZERO3=32768)
    table = open_table(tmp_path / "t.fits", TableSettings())
    assert cells(table) == [["", "", ""], ["4", "2.0", "32772"], ["-198", "-99.0", "32570"]]


@pytest.mark.parametrize("delimiter", " ,\t")
@pytest.mark.parametrize("header", ["g r z", "Second run\nColours of the stars\ng r z", "g r z\nmag mag none\n----"])
def test_a_header_in_a_comment(tmp_path, header, delimiter):
    values = np.random.default_rng(0).normal(size=(20, 3))
    for written in (header, header.replace("g r z", delimiter.join("grz"))):
        np.savetxt(tmp_path / "t.txt", values, header=written, delimiter=delimiter)
        for settings in (TableSettings(), TableSettings(title_rows=header.split("\n").index("g r z"))):
            table = open_table(tmp_path / "t.txt", settings, ["z"])
            assert table.names == ["g", "r", "z"]
            np.testing.assert_array_equal(np.array(cells(table), float), values)


def test_a_hash_may_begin_a_name_or_a_text(tmp_path):
    assert opened(tmp_path, "#,x,y\n1,2,3\n2,4,5\n").names == ["#", "x", "y"]
    assert opened(tmp_path, "# of rooms,y\n1,2\n2,4\n", known=["# of rooms"]).names == ["# of rooms", "y"]
    assert len(cells(opened(tmp_path, "#win today,1\nlost,0\nwon,1\n"))) == 3
    assert len(cells(opened(tmp_path, "#tag,n\n#win,1\nlost,0\nwon,1\n"))) == 3
    assert opened(tmp_path, "# from Ada\na,b\nc,d\ne,f\n", header=True).names == ["a", "b"]
    assert cells(opened(tmp_path, "text,n\n#win,1\nlost,0\n"))[0] == ["#win", "1"]


def test_the_images_unit_does_not_choose_a_table_of_one_column(tmp_path, fits):
    x, y = (fits.Column(name, "D", array=[1.0, 2.0]) for name in "xy")
    units = [fits.PrimaryHDU(), fits.BinTableHDU.from_columns([x]), fits.BinTableHDU.from_columns([x, y])]
    fits.HDUList(units).writeto(tmp_path / "t.fits")
    assert open_table(tmp_path / "t.fits", PairSettings(hdu="1")).names == ["x", "y"]


def test_months_that_are_declared_as_categories_stay_features(table_of):
    table = table_of(pd.DataFrame({"date": pd.Categorical(["202401", "202402", "202403"] * 10), "y": range(30)}))
    assert assign_roles(table, ["y"], FeatureSettings(), None).categorical == ["date"]


def test_labels_inside_annotations(tmp_path):
    records = [{"notes": [{"user": n, "result": [{"choices": ["ab"[n % 2]]}]}]} for n in range(3)]
    with pytest.raises(UserError, match=r"labels are objects.*\.0\.user, \.0\.result\.0\.choices\.0"):
        classes_of([row[0] for row in cells(json_lines(tmp_path, records))])
    table = json_lines(tmp_path, records, ["notes.0.result.0.choices.0"])
    assert [row[table.find("notes.0.result.0.choices.0")] for row in cells(table)] == ["a", "b", "a"]


def test_a_stacks_labels_as_matlab_saves_them(tmp_path):
    path = tmp_path / "s.npz"
    np.savez(path, images=np.zeros((300, 4, 4)), labels=np.arange(300)[None])
    arrays = {name: load_small(path, name) for name in Stack(path).columns()}
    assert cells(array_table(path, arrays)) == [[str(n)] for n in range(300)]
    np.savez(path, images=np.zeros((24, 24, 40)), labels=np.arange(40))
    with pytest.raises(UserError, match="40 labels.*first axis.*has 24"):
        Stack(path)
