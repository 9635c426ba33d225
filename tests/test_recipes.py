"""What every recipe must do. A copy is tested too: tests/RECIPE/cases.py describes its input."""

import shutil
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import trainbook
from trainbook.catalog import recipe_names
from trainbook.common.config.settings import Backend
from trainbook.common.errors import UserError

from .conftest import require_backend
from .helpers import exported, parse_csv, read_csv, read_json, results, stop_after_first_epoch
from .suite.case import CLASSES, ROWS, Case, as_cells, file_columns, save, signal

DAYS = pd.date_range("2024-01-01", periods=ROWS).strftime("%Y-%m-%d")
NEW = range(100, 140)  # the numbers of examples that no run trains on


@pytest.fixture(scope="module", params=recipe_names())
def case(request):
    case = Case(request.param)
    if reason := case.why_not_here():
        pytest.skip(reason)
    return case


@pytest.fixture(scope="module")
def plain(case, tmp_path_factory):
    """The examples as a CSV file, and what is read from it."""
    folder = tmp_path_factory.mktemp(case.name)
    frame = case.examples(folder)
    table = save(frame, folder / "plain.csv")
    return SimpleNamespace(folder=folder, frame=frame, table=table, data=case.load(table))


@pytest.fixture(scope="module")
def model(case, plain):
    return case.train(plain.table, plain.folder / "run")


def numbers_of(data, plain):
    """Which example each row holds, going by the batch that it makes."""

    def batch(inputs, row):
        return np.asarray(plain.data.spec.encode([inputs[row]])).tobytes()

    numbers = {batch(plain.data.rows.inputs, row): row for row in range(ROWS)}
    return np.array([numbers[batch(data.rows.inputs, row)] for row in range(len(data.truth))])


def truth_of(case, data):
    return [data.task.classes[number] for number in data.truth] if case.has_classes else data.truth.tolist()


def require_all_examples(case, data, plain):
    """Every example was read once, with its own label or target, and is used."""
    numbers = numbers_of(data, plain)
    assert sorted(numbers) == list(range(ROWS))
    assert truth_of(case, data) == case.truth(numbers)
    assert not data.split.skipped


def sets_of(data):
    return [rows.tolist() for rows in (data.split.train, data.split.all_validation, data.split.test)]


def answers(case, rows):
    """The numbers in predictions: the probabilities, or the predicted value."""
    return pd.DataFrame(rows)[[f"p_{name}" for name in CLASSES] if case.has_classes else ["prediction"]].astype(float)


# One split.


@pytest.fixture(scope="module")
def shared_table(tmp_path_factory):
    """A table with every recipe's input, and how to load a version of it in each recipe."""
    folder = tmp_path_factory.mktemp("shared")
    cases = [case for case in map(Case, recipe_names()) if not case.why_not_here()]
    if not cases:
        pytest.skip("no recipe can run here")
    inputs = {case: case.inputs(folder).add_prefix(f"{case.name}_") for case in cases}
    frame = pd.concat(inputs.values(), axis=1)
    frame["visit"] = [f"visit {number // 5}" for number in range(ROWS)]
    frame["label"] = [CLASSES[number % 2] for number in range(ROWS)]
    frame["amount"] = [signal(number) for number in range(ROWS)]

    def load(version, *settings):
        table = save(version, folder / "table.csv")
        for case in cases:
            setting = "data.target" if hasattr(case.recipe.config().data, "target") else "data.label"
            target = "data.label=label" if case.has_classes else f"{setting}=amount"
            yield case, case.load(table, f"{case.own.NAMED_BY}={','.join(inputs[case])}", target, *settings)

    return frame, load


@pytest.mark.parametrize("step", [1, -1], ids=["oldest_first", "newest_first"])
def test_a_dated_grouped_table_gives_every_recipe_the_same_sets(shared_table, step):
    frame, load = shared_table
    days = np.arange(ROWS)[::step]
    for case, data in load(frame.assign(date=DAYS)[::step], "data.group=visit"):
        train, validation, test = (sorted(days[rows]) for rows in sets_of(data))
        # The last fifth is tested, and the tenth before it validates. A visit that reaches a later set loses its start.
        assert test == list(range(48, 60)), case.name
        assert validation == (list(range(42, 45)) if case.has_validation else []), case.name
        assert train == list(range(40 if case.has_validation else 45)), case.name


def test_a_random_draw_is_the_same_in_every_recipe_that_has_the_same_task(shared_table):
    frame, load = shared_table
    tested = {case: data.split.test.tolist() for case, data in load(frame)}
    assert all(len(rows) == ROWS // 5 and rows[0] < ROWS // 2 for rows in tested.values())
    for first, second in combinations(tested, 2):
        if first.has_classes == second.has_classes:
            assert tested[first] == tested[second], (first.name, second.name)


def test_a_group_stays_in_one_set(case, plain):
    patients = np.arange(ROWS) // 2 % 15
    table = save(plain.frame.assign(patient=[f"P{each}" for each in patients]), plain.folder / "grouped.csv")
    data = case.load(table, "data.group=patient")
    assert not data.split.skipped and len(data.split.test) == ROWS // 5
    assert sum(len(set(patients[rows])) for rows in sets_of(data)) == 15


def test_near_copies_stay_in_one_set_and_cost_no_row(case, plain):
    frame = pd.concat([plain.frame, case.examples(plain.folder, range(20), nudge=1)])
    data = case.load(save(frame, plain.folder / "copies.csv"))
    assert not data.split.skipped and len(data.split.test)
    assert sum(len({row % ROWS for row in rows}) for rows in sets_of(data)) == ROWS


def test_a_test_set_of_the_users_is_taken_whole(case, plain):
    training = save(plain.frame[15:], plain.folder / "first.csv")
    data = case.load(training, test=save(plain.frame[:15], plain.folder / "second.csv"))
    require_all_examples(case, data, plain)
    assert numbers_of(data, plain)[data.split.test].tolist() == list(range(15))


def test_a_folder_of_sets_is_taken_as_it_is(case, plain, tmp_path):
    frame = case.examples(tmp_path)
    start = 20 if case.has_validation else 12
    given = {"train": range(start, ROWS), "validation": range(12, start), "test": range(12)}
    for name, numbers in given.items():
        if numbers:
            save(frame.iloc[numbers], tmp_path / f"{name}.csv")
    data = case.load(tmp_path)
    require_all_examples(case, data, plain)
    assert [numbers_of(data, plain)[rows].tolist() for rows in sets_of(data)] == list(map(list, given.values()))


def test_a_test_file_without_labels_is_left_for_predict(case, plain, model, tmp_path, capsys):
    save(case.examples(tmp_path), tmp_path / "train.csv")
    unlabelled = save(case.inputs(tmp_path, NEW[:7]), tmp_path / "test.csv")
    data = case.load(tmp_path)
    assert "left for predict" in capsys.readouterr().out
    require_all_examples(case, data, plain)
    assert len(data.split.test) == ROWS // 5
    assert np.isfinite(answers(case, model.predict(unlabelled))).all(axis=1).tolist() == [True] * 7


# Each kind of source.


def test_a_csv_file_is_read(case, plain):
    require_all_examples(case, plain.data, plain)
    assert plain.data.split.counts() == {
        "train": 42 if case.has_validation else 48,
        "validation": 6 if case.has_validation else 0,
        "test": 12,
        "skipped": 0,
    }


@pytest.mark.parametrize(("suffix", "library"), [(".jsonl", "json"), (".parquet", "pyarrow"), (".fits", "astropy")])
def test_another_format_gives_the_same_rows_and_sets(case, plain, suffix, library):
    pytest.importorskip(library)
    data = case.load(save(plain.frame, plain.table.with_name(f"other{suffix}")))
    require_all_examples(case, data, plain)
    assert sets_of(data) == sets_of(plain.data)


def test_a_dataframe_gives_the_model_that_its_file_does(case, plain, model, tmp_path, monkeypatch):
    monkeypatch.chdir(plain.folder)
    frame = as_cells(plain.frame, plain.folder)
    assert results(case.train(frame, tmp_path / "run").folder) == results(model.folder)
    np.testing.assert_array_equal(answers(case, model.predict(frame)), answers(case, model.predict(plain.table)))


def test_class_folders_are_read(case, plain, tmp_path):
    if not case.has_classes or plain.frame.shape[1] > 2:
        pytest.skip("class folders hold one input and a class")
    for number, (cell, label) in enumerate(plain.frame.itertuples(index=False)):
        (tmp_path / label).mkdir(exist_ok=True)
        if isinstance(cell, str):
            (tmp_path / label / f"{number}.txt").write_text(cell)
        else:
            shutil.copy(cell, tmp_path / label)
    require_all_examples(case, case.load(tmp_path), plain)


def test_files_are_found_by_ids_without_folders_or_extensions(case, plain):
    ids = {name: [path.stem for path in plain.frame[name]] for name in file_columns(plain.frame)}
    if not ids:
        pytest.skip("the input is not in files")
    require_all_examples(case, case.load(save(plain.frame.assign(**ids), plain.folder / "ids.csv")), plain)


def test_columns_of_0_and_1_are_classes(case, plain):
    if not case.has_classes:
        pytest.skip("the recipe predicts a number")
    frame = pd.get_dummies(plain.frame, columns=["label"], prefix="", prefix_sep="", dtype=int)
    require_all_examples(case, case.load(save(frame, plain.folder / "one_hot.csv")), plain)


# Bad rows.


def test_bad_rows_are_all_named_or_else_skipped(case, tmp_path):
    frame = case.examples(tmp_path)
    table = save(frame, tmp_path / "table.csv")
    lines = table.read_text().splitlines()
    lines[41] += ",one,cell,too,many"
    table.write_text("\n".join(lines))
    bad = [40]
    for name in file_columns(frame)[-1:]:
        frame[name][7].unlink()
        frame[name][22].write_bytes(frame[name][22].read_bytes()[:150])
        bad = [7, 22, 40]

    with pytest.raises(UserError, match="data.on_bad=skip") as stopped:
        case.train(table, tmp_path / "run")
    assert all(f"line {row + 2}" in str(stopped.value) for row in bad)
    assert not (tmp_path / "run").exists()

    data = case.load(table, "data.on_bad=skip")
    assert sorted(data.split.skipped) == bad
    assert sorted(sum(sets_of(data), bad)) == list(range(ROWS))
    assert [truth_of(case, data)[row] for row in data.split.used] == case.truth(data.split.used)


def test_predict_stops_at_a_bad_row_or_leaves_it_blank(case, plain, model, cli):
    lines = plain.table.read_text().splitlines()
    lines[3] += ",one,cell,too,many"
    table = plain.folder / "ragged.csv"
    table.write_text("\n".join(lines))
    assert "line 4" in cli("predict", model.folder, table, status=2).err
    rows = parse_csv(cli("predict", model.folder, table, "data.on_bad=skip").out)
    assert rows.pop(2)["prediction"] == ""
    np.testing.assert_allclose(answers(case, rows), answers(case, model.predict(plain.table)).drop(2), atol=1e-5)


# A finished run.


def test_the_score_is_that_of_the_predictions_for_the_test_rows(case, plain, model):
    scored = pd.read_csv(model.folder / "predictions.csv")
    assert scored["input"].tolist() == (plain.data.split.test + 1).tolist()
    assert scored["truth"].tolist() == case.truth(plain.data.split.test)
    require_score(case, model.metrics["test"], scored["prediction"], scored["truth"])
    if not case.recipe.refit:  # a refit has learnt the test rows since
        again = answers(case, model.predict(plain.table)).iloc[plain.data.split.test]
        np.testing.assert_allclose(again, answers(case, scored), atol=1e-5)


def require_score(case, scores, predictions, truth):
    if case.has_classes:
        assert scores["accuracy"] == pytest.approx(np.mean(np.array(predictions) == np.array(truth)))
    else:
        assert scores["mae"] == pytest.approx(np.abs(np.subtract(predictions, truth)).mean(), abs=1e-5)


def test_a_prediction_depends_on_its_own_row_alone(case, plain, model):
    expected = answers(case, model.predict(plain.table))
    assert expected.iloc[:, 0].nunique() > ROWS / 2
    backwards = save(plain.frame.drop(columns=case.target)[::-1], plain.folder / "backwards.csv")
    found = trainbook.load(model.folder, "train.batch_size=7").predict(backwards)
    np.testing.assert_allclose(answers(case, found)[::-1], expected, atol=1e-5)

    items = [row[0] if len(row) == 1 else row for row in plain.frame.drop(columns=case.target).to_numpy().tolist()]
    np.testing.assert_allclose(answers(case, model.predict(items[:3])), expected[:3], atol=1e-5)


def test_keep_carries_columns_into_the_predictions_as_they_are_spelled(case, plain, model, cli):
    codes = [f"{number:04}" for number in range(ROWS)]
    table = save(plain.frame.assign(code=codes), plain.folder / "coded.csv")
    rows = parse_csv(cli("predict", model.folder, table, "--keep", "code").out)
    assert [row["code"] for row in rows] == codes
    np.testing.assert_allclose(answers(case, rows), answers(case, model.predict(plain.table)), atol=1e-5)
    assert "absent" in cli("predict", model.folder, table, "--keep", "absent", status=2).err


def test_a_resumed_run_equals_an_unbroken_one(case, plain, model, cli, tmp_path, monkeypatch):
    table = save(case.examples(tmp_path), tmp_path / "plain.csv")
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", case.name, "--data", table, "--out", "run", *case.settings, status=130)
    assert not (tmp_path / "run/metrics.json").exists()

    original = table.read_text()
    table.write_text("\n".join(original.splitlines()[:-1]))
    assert "changed" in cli("resume", "run", status=2).err
    table.write_text(original)
    cli("resume", "run")
    assert results(tmp_path / "run") == results(model.folder)


def test_evaluate_scores_what_predict_gives(case, plain, model, cli, tmp_path):
    table = save(case.examples(plain.folder, NEW), plain.folder / "new.csv")
    cli("evaluate", model.folder, table, "--out", "scored")
    metrics = read_json(tmp_path / "scored/metrics.json")
    predicted = model.predict(table)
    require_score(case, metrics["test"], predicted["prediction"], case.truth(NEW))
    scored = read_csv(tmp_path / "scored/predictions.csv")
    np.testing.assert_allclose(answers(case, scored), answers(case, predicted), atol=1e-5)
    assert metrics["trained_on"] == 0 and metrics["rows"]["test"] == len(NEW)


def test_evaluate_calls_no_copy_or_near_copy_of_a_learnt_row_new(case, plain, model, cli, tmp_path):
    learnt = plain.data.split.train
    parts = [
        case.examples(plain.folder, learnt[:5]),
        case.examples(plain.folder, learnt[5:15], nudge=1),
        case.examples(plain.folder, NEW),
    ]
    cli("evaluate", model.folder, save(pd.concat(parts), plain.folder / "mixed.csv"), "--out", "scored")
    metrics = read_json(tmp_path / "scored/metrics.json")
    scored = pd.read_csv(tmp_path / "scored/predictions.csv")
    assert scored["new"].tolist() == [False] * 15 + [True] * len(NEW)
    assert metrics["test_new"]["rows"] == len(NEW)
    require_score(case, metrics["test_new"], scored["prediction"][15:], case.truth(NEW))


def test_the_exported_graph_gives_what_predict_does(case, plain, model, cli):
    pytest.importorskip("onnxruntime")
    if Backend.torch not in case.recipe.predicts_with:
        pytest.skip("export needs a network in PyTorch")
    require_backend("torch")
    answer, described = exported(cli, model.folder)
    trained = model._trained
    inputs = [plain.data.rows.inputs[row] for row in range(ROWS)]
    in_torch = case.recipe.backends.get(Backend.torch)
    own_graph = in_torch and in_torch().onnx
    batch = own_graph(trained.network, trained.spec, inputs)[1] if own_graph else trained.spec.encode(inputs)
    names = [f"p_{name}" for name in described["classes"]] if case.has_classes else "prediction"
    np.testing.assert_allclose(answer(batch), model.predict(plain.table)[names], atol=1e-4)
