"""The split's seed, the user's groups, ordered splits and cross-validation."""

from datetime import date, timedelta

import numpy as np
import pytest

from trainbook.common.data.folds import draw_folds
from trainbook.common.training.run import Epoch

from .crepe.conftest import TINY, labelled
from .helpers import load_data, read_csv, read_json, results, write_csv
from .linreg.conftest import homes

ROWS = labelled()
DAYS = [str(date(2024, 1, 1) + timedelta(day)) for day in range(len(ROWS))]
CUSTOMERS = [f"c{row // 5}" for row in range(len(ROWS))]


def table(folder, rows=ROWS, name="a.csv", **columns):
    lines = [(*row, *cells) for row, *cells in zip(rows, *columns.values(), strict=True)]
    return write_csv(folder / name, [("text", "label", *columns), *lines])


def sets_of(split):
    return [split.train.tolist(), split.validation.tolist(), split.test.tolist()]


def folds_of(data):
    return draw_folds(data.split, data.truth, data.rows.given, data.config.data.folds, validation_fraction=0.1, seed=0)


@pytest.mark.parametrize("recipe", ["crepe", "linreg"])
def test_split_seed_holds_the_split_while_the_seed_varies(tmp_path, recipe):
    path = table(tmp_path)
    if recipe == "linreg":
        homes().to_csv(path, index=False)
    first, held, other = (
        sets_of(load_data(recipe, path, *each).split) for each in ([], ["seed=1", "data.split_seed=0"], ["seed=1"])
    )
    assert first == held != other


def test_groups_stay_in_one_set_and_in_one_fold_and_are_not_text(tmp_path):
    rows = [("thanks a lot", "pet") if row % 5 == 0 else each for row, each in enumerate(ROWS)]  # this links nobody
    data = load_data("crepe", table(tmp_path, rows, subject=CUSTOMERS), "data.group=subject", "data.folds=3")
    assert data.spec.columns.inputs == ["text"] and len(data.split.test) >= 20
    for split in [data.split, *folds_of(data)]:
        customers = [{CUSTOMERS[row] for row in side} for side in sets_of(split)]
        assert all(customers) and sum(map(len, customers)) == len(set.union(*customers)) == 30


def test_a_group_in_the_users_test_set_leaves_training(tmp_path):
    path = table(tmp_path, ROWS[:122], who=CUSTOMERS[:122])
    test = table(tmp_path, ROWS[122:], "b.csv", who=CUSTOMERS[122:])
    data = load_data("crepe", path, "data.group=who", "data.folds=4", test=test)
    assert sorted(data.split.skipped) == [120, 121]
    assert sorted(row for fold in folds_of(data) for row in fold.test) == list(range(120))
    assert max(row for fold in folds_of(data) for side in sets_of(fold) for row in side) == 119


def test_folds_balance_the_classes(tmp_path):
    for fold in folds_of(data := load_data("crepe", table(tmp_path), "data.folds=5")):
        assert np.bincount(data.truth[fold.test]).tolist() == [10, 10, 10]


@pytest.mark.parametrize("step", [1, -1])
def test_a_dated_table_is_tested_on_its_latest_rows(tmp_path, capfd, step):
    days = np.array(DAYS[::step])
    data = load_data("crepe", table(tmp_path, date=days), "data.folds=4")
    assert sorted(days[data.split.test]) == DAYS[120:] and "date order, by date" in capfd.readouterr().out
    for split in [data.split, *folds_of(data)]:
        train, validation, test = (sorted(days[side]) for side in sets_of(split))
        assert train[-1] < validation[0] and validation[-1] < test[0]
    plain, shuffled = table(tmp_path, name="b.csv"), load_data("crepe", tmp_path / "a.csv", "data.split=shuffled")
    assert sets_of(shuffled.split) == sets_of(load_data("crepe", plain).split)
    assert load_data("crepe", plain, "data.split=ordered").split.test.tolist() == list(range(120, 150))


def test_a_file_sorted_by_class_is_tested_on_the_latest_of_each(tmp_path, cli):
    path = table(tmp_path, sorted(ROWS, key=lambda row: row[1]), date=DAYS)
    split = load_data("crepe", path).split
    assert split.test.tolist() == [row for row in range(150) if row % 50 >= 40] and "each class" in split.notes[0]
    refused = cli("check", "crepe", "--data", path, "data.split=ordered", "data.test_fraction=0.4", status=2)
    assert "sorted by class" in refused.err


def test_groups_that_span_the_dates_are_drawn_at_random(tmp_path):
    split = load_data("crepe", table(tmp_path, date=DAYS, who=np.arange(150) % 25), "data.group=who").split
    assert (
        not split.skipped
        and not set(split.train % 25) & set(split.test % 25)
        and "dates are not used" in split.notes[0]
    )


def test_each_fold_scores_as_least_squares_on_its_own_rows(tmp_path, cli):
    frame = homes()[["area", "age", "y"]].assign(date=DAYS[:60])
    frame.to_csv(tmp_path / "a.csv", index=False)
    cli("run", "linreg", "--data", "a.csv", "data.folds=3", "data.features=area,age", "--out", "run")
    x, y = np.column_stack([np.ones(60), frame.area, frame.age]), frame.y.to_numpy()
    for start, scores in zip((15, 30, 45), read_json(tmp_path / "run/metrics.json")["folds"], strict=True):
        errors = (x @ np.linalg.lstsq(x[:start], y[:start], rcond=None)[0] - y)[start : start + 15]
        assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_folds_resume_and_leave_the_saved_model_as_it_was(tmp_path, cli, monkeypatch):
    command = ["run", "crepe", "--data", table(tmp_path), *TINY, "backend=torch"]
    cli(*command, "--out", "plain")
    cli(*command, "--out", "whole", "data.folds=2")

    def stop_in_second_fold(epoch, *arguments, finish=Epoch.finish, **options):
        finish(epoch, *arguments, **options)
        if epoch.run.stage == "fold2":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Epoch, "finish", stop_in_second_fold)
        cli(*command, "--out", "stopped", "data.folds=2", status=130)
    printed = cli("resume", "stopped").out
    assert "fold1 epoch" not in printed and "fold2 epoch 1" not in printed and "fold2 epoch 2" in printed
    whole, stopped = (read_json(tmp_path / name / "metrics.json")["folds"] for name in ("whole", "stopped"))
    assert whole == stopped and len(stopped) == 2
    assert read_csv(tmp_path / "whole/fold_predictions.csv") == read_csv(tmp_path / "stopped/fold_predictions.csv")
    assert results(tmp_path / "plain") == results(tmp_path / "whole") == results(tmp_path / "stopped")
    assert "too many" in cli(*command, "data.folds=200", status=2).err and not (tmp_path / "runs").exists()
