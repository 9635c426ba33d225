"""Which columns are used, what is missing, and prediction by name."""

import json
import shlex
import shutil
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from trainbook.common.runs.folder import RunFolder

from ..conftest import require_backend
from ..helpers import column, parse_csv, read_csv, read_json
from .conftest import RECIPE, coefficients, homes

DAYS = pd.Series(pd.date_range("2024-01-28", periods=6).repeat(10))  # often enough each to pass for a category


@pytest.fixture
def train(train):
    """Without the baselines, which these tests do not read."""

    def call(data, *overrides):
        run = train(data, "baseline.classical=false", *overrides)
        call.out = train.out
        return run

    return call


def test_an_unclear_target_prints_a_command_that_works(check, cli):
    error = check(homes().rename(columns={"y": "price (£)"}), fails=True)
    assert "numeric columns: area, age, price (£)." in error
    words = shlex.split(error.splitlines()[-1])
    assert "target = price (£)" in cli(*words[words.index("check") :]).out


@pytest.mark.parametrize(
    ("names", "options", "target"),
    [(["Target", "a", "b"], {}, "Target"), (["a", "b", "c"], {"header": False}, "column 3"), (["a", "b"], {}, "b")],
)
def test_the_target_by_rule(check, names, options, target):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, len(names))), columns=names)
    assert f"target = {target}." in check(frame, **options)


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        ({"label": 1}, [], "cannot tell which column"),
        ({}, ["data.target=town"], "must hold numbers"),
        ({"y": 5}, [], "fewer than two different values"),
        ({}, ["data.features=area,y"], "is the target"),
        ({}, ["data.drop=aera"], "Did you mean area?"),
        ({}, ["data.drop=area,age,town"], "no feature is left"),
        ({"day": DAYS}, ["data.features=area,day"], "day (dates or times)"),
        ({}, ["data.missing=aeg:99"], "data.missing names aeg"),
        ({}, ["data.validation_fraction=0.1"], "no validation split"),
    ],
)
def test_refusals(check, change, overrides, message):
    assert message in check(homes().assign(**change), *overrides, fails=True)


def test_the_limit_on_terms(check):
    frame = homes(2100).assign(code=range(2100))
    assert "limits are 2,000 terms" in check(frame, "data.categorical=code", fails=True)


def test_columns_that_are_left_out_change_nothing(train):
    frame = homes()
    extra = {"PassengerId": range(60), "Serial No.": range(60), "year": 2024, "note": [f"n{i // 4}" for i in range(60)]}
    extra |= {"share": [0.3, 0.1 + 0.2] * 30, "weight": [f"{i // 6} kg" for i in range(60)]}
    run = train(frame.assign(day=DAYS, nothing=None, **extra))
    assert "use them: weight" in train.out
    for reason in ("an identifier: PassengerId, Serial No.", "constant: year", "a value: note", "times: day"):
        assert reason in train.out
    assert coefficients(run) == coefficients(train(frame))


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %B %d, %Y", "%Y%m%d"]
    + ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %I:%M %p", "%Y-%m", "%b-%y", "%d:%M", "%d.%M.%S"],
)
def test_dates_in_any_spelling_are_left_out(check, spelling):
    assert "as dates or times: when." in check(homes().assign(when=DAYS.dt.strftime(spelling)))


def test_identifiers_go_by_name_and_never_by_value(check):
    kept = ["day", "citric acid", "UV index", "NO", "humid", "no of rooms"]
    frame = homes().assign(
        **{name: range(60) for name in [*kept, "user_id", "ID", "index"]}, month=["May", "June"] * 30
    )
    out = check(frame, index=True)
    assert f"features: area, age, {', '.join(kept)}." in out and "identifier: user_id, ID, index." in out
    assert "month (2 values)" in out
    assert "features: ID." in check(frame, "data.features=id")


def test_declared_categories_and_their_spellings(train):
    frame = homes().assign(floor=[1, 2, 3] * 20)
    expected = coefficients(train(frame, "data.categorical=floor"))
    assert {"floor=2", "floor=3"} <= set(expected)
    frame = frame.astype({"floor": str})
    frame.loc[:3, "town"], frame.loc[0, "floor"] = frame.town[:4].str.upper(), "1.0"
    frame.loc[9, "town"] += "."
    assert coefficients(train(frame, "data.categorical=floor")) == expected
    assert "YORK" in train.out and "town=YORK" in coefficients(train(frame, "data.exact_categories=true"))


@pytest.mark.parametrize(("name", "typo"), [("area", "12O.5"), ("age", "4 2"), ("y", "1.2.3"), ("flag", "l")])
def test_a_typo_is_an_error_with_its_line(check, train, name, typo):
    frame = homes(1500).assign(flag=[0, 1] * 750).astype(str)
    frame.loc[1400, name] = typo
    assert f"line 1402: {typo!r} in {name!r} is not a number" in check(frame, fails=True)
    run = train(frame, "data.on_bad=skip")
    assert [row["input"] for row in read_csv(run / "skipped.csv")] == ["1401"]
    assert coefficients(run) == pytest.approx(coefficients(train(frame.drop(1400))))


def test_a_value_with_one_row_is_pointed_out(check):
    assert "typos: 'Yrok'." in check(homes().assign(town=[*homes().town[1:], "Yrok"]))


def test_missing_values_are_counted(train):
    frame = homes()
    frame.loc[:2, "y"], frame.loc[10:13, "area"], frame.loc[20:25, "town"] = np.nan, np.nan, None
    run = train(frame, "data.split=ordered")
    assert "3 skipped: no target" in train.out and "filled in: area (4)" in train.out
    assert read_json(run / "metrics.json")["rows"] == {"train": 46, "validation": 0, "test": 11, "skipped": 3}
    assert list(coefficients(run))[3:] == ["town=Hull", "town=York", "town=(missing)"]  # each against Ely


def test_a_sentinel_stops_the_run_until_it_is_declared_or_kept(check, cli, save, train):
    frame = homes().assign(y=lambda _: np.random.default_rng(5).normal(10, 3, 60))  # nothing predicts it
    marked, blank = frame.copy(), frame.copy()
    marked.loc[::5, ["area", "y"]], blank.loc[::5, ["area", "y"]] = -999, np.nan
    assert "set data.missing=-999. If it is real, set data.missing=keep" in check(marked, fails=True)
    assert "data.missing=y:-999,-999" in check(marked, "data.missing=y:-999", fails=True)
    assert read_json(train(marked, "data.missing=keep") / "metrics.json")["test"]["r2"] > 0.9

    run = train(marked, "data.missing=-999")
    assert read_json(run / "metrics.json")["test"]["r2"] < 0.2
    assert coefficients(run) == coefficients(train(blank))
    assert cli("predict", run, save(marked)).out == cli("predict", run, save(blank)).out


def test_predict_goes_by_name_on_either_backend(backend, cli, save, train, tmp_path):
    frame = homes()
    run = shutil.move(train(frame, "backend=torch"), tmp_path / "moved")
    known = coefficients(run)
    towns = frame.town.map({"Ely": 0, "Hull": known["town=Hull"], "York": known["town=York"]})
    expected = known["intercept"] + known["area"] * frame.area + known["age"] * frame.age + towns
    shuffled = frame[["town", "age", "area"]].rename(columns=str.upper).assign(other="x")
    for size in (1, 7):
        out = cli(
            "predict", run, save(shuffled, sep=";", decimal=","), f"backend={backend}", f"train.batch_size={size}"
        )
        np.testing.assert_allclose(column(parse_csv(out.out), "prediction"), expected, rtol=1e-12)

    assert (
        "lacks columns that the model needs: age" in cli("predict", run, save(frame.drop(columns="age")), status=2).err
    )
    assert "which column is which" in cli("predict", run, save(frame.iloc[:, :3], header=False), status=2).err

    odd = pd.DataFrame({"area": [100, "1OO", 1e5], "age": 10, "town": ["Leeds", "Ely", "Ely"]})
    assert "line 3" in cli("predict", run, save(odd), status=2).err
    out = cli("predict", run, save(odd), "data.on_bad=skip")
    unseen, blank, _ = (row["prediction"] for row in parse_csv(out.out))
    assert float(unseen) == pytest.approx(known["intercept"] + 100 * known["area"] + 10 * known["age"] + towns.mean())
    assert blank == "" and "'Leeds'" in out.err and "far outside the training range" in out.err


def test_a_model_from_a_headerless_file_predicts_by_position(cli, save, train):
    frame = homes()[["y", "area", "age"]]
    run = train(save(frame, header=False), "data.target=1")
    whole, without_target = (cli("predict", run, save(part, header=False)).out for part in (frame, frame.iloc[:, 1:]))
    assert whole == without_target and np.corrcoef(column(parse_csv(whole), "prediction"), frame.y)[0, 1] > 0.95
    assert "which column is which" in cli("predict", run, save(frame.iloc[:, 1:]), status=2).err


def test_one_column_of_decimal_commas_is_not_taken_for_two(cli, save, train, tmp_path):
    run = train(save({"x": [0.5, 1.5, 2.5], "y": [1, 3, 5]}, header=False, sep=";", decimal=","))
    (tmp_path / "new.csv").write_text("1,5\n2,25\n")
    assert "data.separator" in cli("predict", run, "new.csv", status=2).err
    out = cli("predict", run, "new.csv", "data.separator=semicolon").out
    assert column(parse_csv(out), "prediction") == pytest.approx([3, 4.5])


def test_after_decimal_commas_a_point_is_in_doubt(cli, train, tmp_path):
    (tmp_path / "old.tsv").write_text("x\ty\n1.200\t2.400\n2,5\t5\n900\t1.800\n")
    (tmp_path / "new.tsv").write_text("x\tnote\n1.500\ta\n")
    run = train(tmp_path / "old.tsv")
    assert "data.decimal=comma" in cli("predict", run, "new.tsv", status=2).err
    out = cli("predict", run, "new.tsv", "data.decimal=comma").out
    assert column(parse_csv(out), "prediction") == pytest.approx([3000])


def test_one_column_does_not_stand_for_two(cli, save, train):
    frame = homes().rename(columns={"area": "d", "age": "D"})
    assert "needs: d." in cli("predict", train(frame), save(frame.drop(columns="d")), status=2).err


def test_the_suggested_command_reads_the_file_as_training_did(cli, save, train):
    train(save(homes().rename(columns={"age": "âge"}), encoding="cp1252"), "data.encoding=cp1252")
    words = shlex.split(train.out.splitlines()[-1])
    assert len(parse_csv(cli(*words[words.index("predict") :]).out)) == 60


def test_an_edited_recipe_is_refused(cli, train, monkeypatch):
    run, design = (
        train(homes(), f"backend={require_backend('torch')}"),
        import_module(f"trainbook.recipes.{RECIPE}.design"),
    )
    monkeypatch.setattr(design.Design, "first_terms", lambda self: [(n.median, n.scale) for n in self.numbers])
    assert "no longer gives the answer" in cli("predict", run, "table.csv", status=2).err


def test_names_stay_text(train):
    run = train(homes().rename(columns={"area": "=1+1", "age": "<script>$\\x$"}))
    assert list(coefficients(run))[1] == "'=1+1"
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("data:image/svg") == 4


@pytest.mark.parametrize("name", ["zip", "Postal Code", "region", "where"])
def test_codes_are_categories(train, name):
    frame = homes()
    coded = frame.assign(town=frame.town.map({"Ely": "02134", "Hull": "60614", "York": "94110"}))
    coded = coded.rename(columns={"town": name})
    assert list(coefficients(train(coded)).values()) == pytest.approx(list(coefficients(train(frame)).values()))
    assert name in coefficients(train(coded, f"data.numeric={name}"))


def test_counts_named_after_codes_are_numbers(check):
    frame = homes().assign(**{"lines of code": range(60), "staff per store": [1, 2, 3] * 20})
    assert "features: area, age, lines of code, staff per store." in check(frame)


@pytest.mark.parametrize("answers", [["1", "2", "4", "1,4", "2,4", "1,2"], ["3", "1, 3, 5"], ["1", "2", "2;1"]])
def test_lists_of_options_are_categories(check, answers):
    frame = homes().assign(ticked=np.resize(answers, 60))
    assert f"ticked ({len(answers)} values)" in check(frame)
    assert "look like lists" in check(frame, "data.target=ticked", fails=True)


@pytest.mark.parametrize("values", [[1, 1.5, 2, 2.5, 4.5, 5], [1.2, 1.3, 1.7, 2], [1, 1.2, 2, 2.2]])
def test_short_decimal_commas_are_no_lists(check, values):
    cells = [f"{value:g}".replace(".", ",") for value in values]
    assert "features: age, grade." in check(
        homes().round().drop(columns="area").assign(grade=np.resize(cells, 60)), float_format="%d"
    )


@pytest.mark.parametrize(
    "disguise",
    [
        lambda y: y * 0.3 + 7,
        lambda y: (y / 100).round(),
        lambda y: np.log(y + 100).round(2),
        lambda y: (1 / (y + 100)).mask(y.index % 3 == 0),
        lambda y: pd.qcut(y, 3, labels=["low", "mid", "high"]),
    ],
)
def test_a_disguised_target_is_named(check, disguise):
    assert "\nother may be the target in disguise" in check(homes().assign(other=lambda frame: disguise(frame.y)))


def test_a_small_part_of_the_target_is_found_in_a_wide_table(check):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 80))).add_prefix("x")
    frame["y"] = frame.x0 + frame.x1 + 0.1 * frame.x2 + 0.1 * frame.x3
    assert "x0, x1, x2, x3 add up to the target" in check(frame)


def test_parts_of_the_target_are_named_and_honest_features_are_not(check, train):
    frame = homes().assign(rest=lambda frame: frame.y - frame.age)
    run = train(frame)
    assert "age, rest add up to the target" in train.out
    assert "age, rest add up to the target" in (run / "report.html").read_text(encoding="utf-8")
    assert "area, rate give the target as a product" in check(homes().assign(rate=lambda frame: frame.y / frame.area))
    assert "data.drop" not in check(homes())


@pytest.mark.parametrize("header", ["g r z", "Second run\nColours of the stars in one field\ng r z"])
def test_a_header_in_a_comment(train, tmp_path, header):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    np.savetxt(tmp_path / "stars.txt", np.column_stack([rows, rows @ [2, -3] + 1]), header=header)
    assert coefficients(train(tmp_path / "stars.txt", "data.target=z")) == pytest.approx(
        {"intercept": 1, "g": 2, "r": -3}
    )


def test_a_catalogue_of_source_extractor(train, tmp_path):
    pytest.importorskip("astropy")
    header = "#   1 MAG_AUTO    Kron magnitude  [mag]\n#   2 FLUX_RADIUS Half-light radius [pixel]\n"
    (tmp_path / "sources.cat").write_text(header + "".join(f"  {row}  {30 - row / 2}\n" for row in range(12, 24)))
    found = coefficients(train(tmp_path / "sources.cat", "data.target=FLUX_RADIUS"))
    assert found == pytest.approx({"intercept": 30, "MAG_AUTO": -0.5})


@pytest.mark.parametrize("header", [True, False])
def test_a_model_of_format_2_keeps_its_columns_and_takes_na_for_a_value(cli, save, train, header):
    frame = homes()[["town", "y", "area"]].replace("Hull", "NA")
    run = train(save(frame, header=header), "data.target=2", "data.literal=1", f"data.header={header}")
    saved = read_json(run / "model.json")
    town, y, area = frame.columns if header else ("column 1", "column 2", "column 3")
    layout = {"target": y, "headerless": [] if header else [town, y, area], "features": [town, area]}
    del saved["columns"], saved["categories"][0]["literal"]
    (run / "model.json").write_text(json.dumps(saved | {"layout": layout | {"separator": ",", "decimal": "."}}))
    (run / "run.json").write_text(json.dumps(read_json(run / "run.json") | {"format": 2}))
    RunFolder(run).record_checksums("model.json")
    x = pd.get_dummies(frame.drop(columns="y"), dtype=float).to_numpy()
    out = cli("predict", run, save(frame.drop(columns="y"), header=header)).out
    np.testing.assert_allclose(column(parse_csv(out), "prediction"), x @ np.linalg.lstsq(x, frame.y, None)[0])
