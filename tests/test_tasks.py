"""Every task of every recipe beyond its usual one, which test_recipes.py covers; and the rules that all tasks share."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import trainbook
from trainbook.catalog import find_recipe, recipe_names
from trainbook.common.config.settings import Backend
from trainbook.common.data.label_lists import read_label_lists
from trainbook.common.data.labels import Labels
from trainbook.common.data.settings import TASK_SETTINGS, Task
from trainbook.common.errors import UserError
from trainbook.common.tasks import Classification, MultiLabel
from trainbook.common.tasks.resampling import Blocks

from .helpers import exported, load_data, read_json, results, stop_after_first_epoch, write_csv
from .suite.case import CLASSES, ROWS, Case, save, signal

NEW = range(100, 140)
LABELS = ["high", "rare", "third"]
OTHER_TASKS = [(name, task) for name in recipe_names() for task in find_recipe(name).other_tasks]


def truth(task, number):
    if task == Task.multilabel:
        return ";".join(np.compress([number % 2, number % 10 == 1, number % 3 == 0], LABELS))
    return CLASSES[number % 2] if task == Task.classification else signal(number)


def indicators(cells):
    return [[label in cell.split(";") for label in LABELS] for cell in cells]


def read_scored(folder):
    return pd.read_csv(folder / "predictions.csv", keep_default_na=False)


def scikit_learns(task, scored):
    """The scores of a predictions.csv."""
    true, predicted = scored["truth"], scored["prediction"]
    if task == Task.regression:
        return {"mae": metrics.mean_absolute_error(true, predicted), "r2": metrics.r2_score(true, predicted)}
    if task == Task.classification:
        area = metrics.roc_auc_score(true == "high", scored["p_high"])
        return {"accuracy": metrics.accuracy_score(true, predicted), "roc_auc": area}
    return {
        f"{average}_f1": metrics.f1_score(indicators(true), indicators(predicted), average=average)
        for average in ("micro", "macro")
    }


def numbers(task, rows):
    return pd.DataFrame(rows).filter(regex="^prediction$" if task == Task.regression else "^p_").astype(float)


class Trained:
    def __init__(self, name, task, folder):
        self.case = Case(name)
        if reason := self.case.why_not_here():
            pytest.skip(reason)
        self.task = task
        self.folder = folder
        self.setting = f"data.{TASK_SETTINGS[task]}=answer"
        self.table = self.write("table.csv", range(ROWS))
        self.model = self.case.train(self.table, folder / "run", self.setting, "baseline.classical=true")

    def write(self, name, rows):
        frame = self.case.inputs(self.folder, rows).assign(answer=[truth(self.task, number) for number in rows])
        return save(frame, self.folder / name)


@pytest.fixture(scope="module", params=OTHER_TASKS, ids="-".join)
def run(request, tmp_path_factory):
    return Trained(*request.param, tmp_path_factory.mktemp("task"))


def test_the_scores_are_scikit_learns_and_the_saved_model_gives_the_scored_answers(run):
    scored = read_scored(run.model.folder)
    found = run.model.metrics
    assert scored["truth"].tolist() == [truth(run.task, row - 1) for row in scored["input"]]
    for name, expected in scikit_learns(run.task, scored).items():
        assert found["test"][name] == pytest.approx(expected, abs=1e-4)
        assert found["intervals"][name][0] <= found["test"][name] <= found["intervals"][name][1]
        assert np.isfinite([found["baselines"][key][name] for key in ("classical", "trivial")]).all()
    if not run.case.recipe.refit:
        again = pd.DataFrame(trainbook.load(run.model.folder).predict(run.table)).iloc[scored["input"] - 1]
        np.testing.assert_allclose(numbers(run.task, again), numbers(run.task, scored), atol=1e-5)
        assert run.task == Task.regression or again["prediction"].tolist() == scored["prediction"].tolist()


def test_evaluate_finds_the_task_and_its_column(run, cli, tmp_path):
    table = run.write("new.csv", NEW)
    cli("evaluate", run.model.folder, table, "--out", "scored")
    scored = read_scored(tmp_path / "scored")
    found = read_json(tmp_path / "scored/metrics.json")["test"]
    assert scored["truth"].tolist() == [truth(run.task, number) for number in NEW]
    for name, expected in scikit_learns(run.task, scored).items():
        assert found[name] == pytest.approx(expected, abs=1e-4)
    usual = f"data.{TASK_SETTINGS[run.case.recipe.task]}"
    assert usual in cli("evaluate", run.model.folder, table, f"{usual}=answer", status=2).err


def test_an_mxnet_twin_refuses_the_task(run, tmp_path):
    if Backend.mxnet not in run.case.recipe.backends:
        pytest.skip("the recipe has no twin")
    with pytest.raises(UserError, match="use backend=torch"):
        run.case.train(run.table, tmp_path / "run", run.setting, "backend=mxnet")


@pytest.mark.templates
def test_it_resumes_exactly_and_takes_folds_and_init(run, cli, tmp_path, monkeypatch):
    command = ["run", run.case.name, *run.case.settings, run.setting]
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*command, "--data", run.table, "--out", "run", status=130)
    cli("resume", "run")
    assert results(tmp_path / "run") == results(run.model.folder)

    cli(*command, "--data", run.table, "--out", "folds", "data.folds=2")
    found = read_json(tmp_path / "folds/metrics.json")
    assert found["fold_summary"]["mean"].keys() == found["test"].keys() and None not in found["folds"][0].values()
    if run.case.recipe.standardise_target:
        more = run.write("more.csv", range(100, 160))
        assert "Starting from" in cli(*command, "--data", more, "--out", "more", "--init", run.model.folder).out


@pytest.mark.templates
def test_the_exported_graph_gives_what_predict_does(run, cli):
    pytest.importorskip("onnxruntime")
    answer, described = exported(cli, run.model.folder)
    trained = run.model._trained
    inputs = [run.case.load(run.table, run.setting).rows.inputs[row] for row in range(8)]
    own_graph = run.case.recipe.backends[Backend.torch]().onnx
    batch = own_graph(trained.network, trained.spec, inputs)[1] if own_graph else trained.spec.encode(inputs)
    predicted = pd.DataFrame(run.model.predict(run.table))[:8]
    np.testing.assert_allclose(answer(batch).reshape(8, -1), numbers(run.task, predicted), atol=1e-4)
    if run.task == Task.multilabel:
        assert (answer(batch) >= described["thresholds"]).tolist() == indicators(predicted["prediction"])


# Choosing the task.


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("crepe", ["data.label=a", "data.multilabel=b"], "Set only one"),
        ("image_pair", ["data.multilabel=a"], r"predicts numbers \(data.target\) or classes \(data.label\)"),
        ("astro_npy", ["data.multilabel=a", "train.balance=true"], "one class for each row"),
    ],
)
def test_settings_that_contradict_each_other_or_the_recipe_are_refused(tmp_path, recipe, settings, message):
    with pytest.raises(UserError, match=message):
        load_data(recipe, tmp_path, *settings)


def stack(folder, rows, repeated=()):
    """Cutouts of noise, with these rows of a catalogue beside them. The `repeated` ones equal the first."""
    cutouts = np.random.default_rng(0).normal(size=(len(rows) - 1, 8, 8)).astype(np.float32)
    cutouts[list(repeated)] = cutouts[0]
    np.save(folder / "sky.npy", cutouts)
    write_csv(folder / "sky.csv", rows)
    return folder / "sky.npy"


def load(source, *settings):
    return load_data("astro_npy", source, "data.rotate=false", *settings)


@pytest.mark.parametrize(
    ("cells", "setting"),
    [(1000 * np.arange(200, 900, 23).repeat(2), "data.target=y"), (["a;b", "b", "a", "b;a"] * 9, "data.multilabel")],
)
def test_classes_that_look_like_another_task_name_its_setting(tmp_path, cells, setting):
    source = stack(tmp_path, [["y"], *([cell] for cell in cells)])
    with pytest.raises(UserError, match=setting):
        load(source, "data.label=y")
    assert len(load(source, "data.label=y", "data.exact_labels=true").task.classes) == len(set(cells))


def test_a_target_of_few_whole_values_points_to_classes(tmp_path, capsys):
    load(stack(tmp_path, [["y"], *([row % 2] for row in range(20))]), "data.target=y")
    assert "use data.label instead" in capsys.readouterr().out


# Several labels.


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a;b", "b", ""], [["a", "b"], ["b"], []]),
        (["b, a", "A", "a", "NaN"], [["a", "b"], ["a"], ["a"], []]),
        (["a|b", "b,a", "a;"], [["a", "b"], ["a", "b"], ["a"]]),
        ([json.dumps(["é", "a,b"]), "['é']", "[]", "[é, c]"], [["a,b", "é"], ["é"], [], ["c", "é"]]),
        (["10,2", "[2 7]", "[7]", "2.0", "2"], [["2", "10"], ["2", "7"], ["7"], ["2"], ["2"]]),
        (["Home, Garden;Toys", "Home, Garden"], [["Home, Garden", "Toys"], ["Home, Garden"]]),
    ],
)
def test_each_way_to_write_a_list_is_read(cells, expected):
    names, found = read_label_lists(Labels.of(cells))
    assert [np.compress(row, names).tolist() for row in found] == expected


def test_columns_of_0_and_1_are_labels_and_any_other_cell_is_named(tmp_path):
    has = np.random.default_rng(0).random((30, 2)) < 0.4
    rows = [["a", "b", "c"], *([int(first), bool(second), 0] for first, second in has)]
    assert load(stack(tmp_path, rows), "data.multilabel=a,b").truth.tolist() == has.tolist()
    rows[3][0] = -1
    rows[5][0] = ""
    with pytest.raises(UserError, match=r"(?s)line 4: a is '-1'.*line 6"):
        load(stack(tmp_path, rows), "data.multilabel=a,b")
    assert sorted(load(tmp_path / "sky.npy", "data.multilabel=a,b", "data.on_bad=skip").split.skipped) == [2, 4]


def test_lists_of_0_and_1_are_not_taken_for_two_labels(tmp_path):
    with pytest.raises(UserError, match="by name"):
        load(stack(tmp_path, [["y"], *[["[0, 1, 1]"], ["[0, 0, 0]"]] * 9]), "data.multilabel=y")


def test_a_rare_label_reaches_every_set_and_a_repeat_is_dropped_only_if_all_its_labels_agree(tmp_path):
    cells = ["rare;a", "rare;b", "a;rare", *["rare;a;b"] * 6, *["a", "b", "a;b", ""] * 30]
    source = stack(tmp_path, [["id", "y"], *([f"s{row}", cell] for row, cell in enumerate(cells))], repeated=[1, 2])
    for seed in range(3):
        data = load(source, "data.multilabel=y", f"seed={seed}")
        assert list(data.split.skipped) == [2]
        for rows in (data.split.train, data.split.all_validation, data.split.test):
            assert data.truth[rows].any(axis=0).all() and not data.truth[rows].any(axis=1).all()


def test_thresholds_come_near_the_best_that_new_rows_allow():
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(22000, 4)) + [0, -2, -4, -5]
    has = logits + rng.logistic(size=logits.shape) > 0
    task = MultiLabel(list("abcd"), [])
    curves = (metrics.precision_recall_curve(has[2000:, label], logits[2000:, label]) for label in range(4))
    best = np.mean([(2 * precision * recall / (precision + recall + 1e-9)).max() for precision, recall, _ in curves])
    tuned, plain = (
        metrics.f1_score(has[2000:], each.predictions(logits[2000:]), average="macro")
        for each in (task.calibrated(logits[:2000], has[:2000]), task)
    )
    assert plain + 0.05 < best - 0.02 < tuned


def test_the_intervals_of_f1_and_of_the_area_hold_the_true_scores():
    rng = np.random.default_rng(0)
    labels = MultiLabel(list("abc"), [])
    classes = Classification(list("ab"))

    def drawn(rows):
        logits = 2 * rng.normal(size=(rows, 3)) + [-3, -1, 0]
        has = logits + rng.logistic(size=logits.shape) > 0
        return has, logits > 0, has[:, 0].astype(int), logits[:, :1] * [0, 1]

    has, predicted, label, outputs = drawn(100_000)
    true = labels.scores(has, predicted) | {"roc_auc": metrics.roc_auc_score(label, outputs[:, 1])}
    blocks = Blocks(np.arange(200))
    held = []
    for has, predicted, label, outputs in map(drawn, [200] * 300):
        found = classes.metrics(label, label, blocks, outputs) | labels.metrics(has, predicted, blocks)
        intervals = {name: found[name].interval(blocks) for name in true}
        held.append([intervals[name][0] <= score <= intervals[name][1] for name, score in true.items()])
    assert (np.mean(held, axis=0) > 0.92).all() and (np.mean(held, axis=0) < 1).all()


def test_the_area_counts_ties_as_half_and_needs_two_classes():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=200)
    outputs = (rng.normal(size=(200, 2)) + label[:, None] * [0, 1]).round()
    expected = metrics.roc_auc_score(label, outputs[:, 1] - outputs[:, 0])
    assert Classification(list("ab")).scores(label, label, outputs)["roc_auc"] == pytest.approx(expected)
    assert Classification(list("ab")).scores(0 * label, label, outputs)["roc_auc"] is None
    assert "roc_auc" not in Classification(list("abc")).scores(label, label, outputs)
