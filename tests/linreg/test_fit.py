"""The loop against independent answers: exact rational least squares, scikit-learn and the textbook formulas."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from trainbook.common.paths import ROOT

from ..helpers import column, kill_while_saving, parse_csv, read_csv, read_json, results
from .conftest import RECIPE, coefficients, homes


def exact_least_squares(rows, y):
    """The normal equations in fractions, where nothing is rounded."""
    x = np.array([[Fraction(value) for value in row] for row in rows])
    system = np.column_stack([x.T @ x, x.T @ np.array([Fraction(value) for value in y])])
    for pivot in range(len(system)):
        system[pivot] /= system[pivot, pivot]
        for other in set(range(len(system))) - {pivot}:
            system[other] -= system[other, pivot] * system[pivot]
    return system[:, -1].astype(float)


def test_the_sample(backend, cli, tmp_path):
    out = cli("run", RECIPE, "--out", "r", f"backend={backend}", "device=cpu").out
    assert coefficients(tmp_path / "r") == pytest.approx({"intercept": 0, "column 1": 4}, abs=1e-12)
    assert [row["input"] for row in read_csv(tmp_path / "r/predictions.csv")] == ["9", "10"]
    assert "column 2 = 0 + 4 * column 1" in out and "refitted on all 10 rows" in out
    assert column(parse_csv(cli("predict", "r", "r/examples.csv").out), "prediction") == pytest.approx(range(0, 40, 4))


def test_the_score_is_held_out_and_the_model_is_the_refit(backend, train):
    frame = homes()
    run = train(frame, f"backend={backend}", "model.errors=ordinary")
    predictions, metrics = read_csv(run / "predictions.csv"), read_json(run / "metrics.json")
    test = column(predictions, "input").astype(int) - 1
    fit = frame.index.difference(test)
    x = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=", drop_first=True, dtype=float)

    expected = LinearRegression().fit(x.loc[fit], frame.y[fit]).predict(x.loc[test])
    np.testing.assert_allclose(column(predictions, "prediction"), expected, rtol=1e-10)
    scorers = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
    assert metrics["test"] == pytest.approx({name: score(frame.y[test], expected) for name, score in scorers.items()})
    assert metrics["baselines"]["classical"]["rmse"] == pytest.approx(metrics["test"]["rmse"], rel=1e-10)
    assert metrics["baselines"]["trivial"]["mae"] == pytest.approx((frame.y[test] - frame.y[fit].mean()).abs().mean())
    assert metrics["rows"] == {"train": 48, "validation": 0, "test": 12, "skipped": 0}
    assert list(test) != list(range(48, 60))

    design = np.column_stack([np.ones(60), x])
    best, (squares,), *_ = np.linalg.lstsq(design, frame.y, rcond=None)
    table = read_csv(run / "coefficients.csv")
    assert [row["term"] for row in table] == ["intercept", *x.columns]
    np.testing.assert_allclose(column(table, "coefficient"), best, rtol=1e-9)
    variances = squares / (60 - 5) * np.linalg.inv(design.T @ design).diagonal()
    np.testing.assert_allclose(column(table, "standard_error"), np.sqrt(variances), rtol=1e-9)


@pytest.mark.parametrize(
    ("offset", "spread", "y_scale", "degree", "intercept"),
    [
        (0, 1e-12, 1e12, 1, True),
        (0, 1e100, 1e-170, 1, True),
        (0, 1, 1e170, 2, True),
        (1.7e9, 3600, 1, 3, True),
        (1990, 30, 1e6, 6, True),
        (-9, 6, 1, 10, True),
        (50, 10, 1, 3, False),
    ],
)
def test_any_scale_and_degree(backend, train, offset, spread, y_scale, degree, intercept):
    u = np.random.default_rng(1).uniform(size=40)
    x, y = offset + spread * u, y_scale * (np.sin(5 * u) + np.random.default_rng(2).normal(2, 0.1, 40))
    run = train({"x": x, "y": y}, f"backend={backend}", f"model.degree={degree}", f"model.intercept={intercept}")
    powers = [[Fraction(value) ** power for power in range(not intercept, degree + 1)] for value in x]
    np.testing.assert_allclose(list(coefficients(run).values()), exact_least_squares(powers, y), rtol=1e-8)
    metrics = read_json(run / "metrics.json")
    np.testing.assert_allclose(metrics["test"]["rmse"], metrics["baselines"]["classical"]["rmse"], rtol=1e-8)


def test_without_an_intercept_a_category_keeps_every_level_and_a_constant_stays(train):
    frame = homes()
    assert list(coefficients(train(frame, "model.intercept=false")))[2:] == ["town=Ely", "town=Hull", "town=York"]
    own_constant = coefficients(train(frame.assign(one=1), "model.intercept=false", "data.drop=town"))
    assert own_constant["one"] == pytest.approx(coefficients(train(frame, "data.drop=town"))["intercept"])


def test_collinear_columns(train):
    frame = homes()
    run = train(frame.assign(feet=frame.area * 10.764, both=frame.area + frame.age))
    assert "left at 0: feet, both" in train.out
    assert coefficients(run) == pytest.approx(coefficients(train(frame)) | {"feet": 0, "both": 0})
    assert [row["standard_error"] for row in read_csv(run / "coefficients.csv") if row["term"] == "feet"] == [""]


def test_more_columns_than_rows(backend, cli, train, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 21)), columns=[*(f"x{i}" for i in range(20)), "y"])
    run = train(frame, f"backend={backend}")
    assert "more terms (21) than rows (8)" in train.out
    assert np.isfinite(column(read_csv(run / "predictions.csv"), "prediction")).all()
    np.testing.assert_allclose(
        column(parse_csv(cli("predict", run, "table.csv").out), "prediction"), frame.y, atol=1e-9
    )


def test_minibatches_come_close_and_say_how_close(backend, train):
    frame = homes()
    frame.loc[0, "town"] = "Wick"  # one row with all the leverage, on which an ordinary rate overshoots
    exact = read_csv(train(frame) / "coefficients.csv")
    run = train(frame, f"backend={backend}", "train.batch_size=8")
    gaps = column(read_csv(run / "coefficients.csv"), "coefficient") - column(exact, "coefficient")
    assert np.abs(gaps / column(exact, "standard_error")).max() < 0.1
    assert "stopped short of least squares" in train.out


def test_a_wrong_rate_is_never_silent(backend, cli, save, train):
    train(homes(), f"backend={backend}", "train.lr=0.1")
    assert "stopped short" in train.out and "equals closed-form" not in train.out
    assert "diverged" in cli("run", RECIPE, "--data", save(homes()), f"backend={backend}", "train.lr=3", status=1).err


def test_a_test_set_of_the_users_is_never_fitted(save, train):
    frame = homes()
    test = save(frame[40:].iloc[:, ::-1], "test.csv", sep=";", decimal=",")
    run = train(frame[:40], "--test-data", test)
    assert coefficients(run) == pytest.approx(coefficients(train(frame[:40])))
    predictions = read_csv(run / "predictions.csv")
    assert list(column(predictions, "truth")) == list(frame.y[40:]) and predictions[0]["input"] == "1"


@pytest.mark.parametrize("rows", [2, 3])
def test_the_smallest_tables(train, rows):
    run = train({"x": range(rows), "y": np.arange(rows) * 2 + 1})
    assert coefficients(run) == pytest.approx({"intercept": 1, "x": 2})
    assert read_json(run / "metrics.json")["test"]["r2"] is None


def test_killed_in_either_fit_it_resumes_to_the_same_model(backend, cli, save, train, tmp_path):
    path, settings = save(homes()), [f"backend={backend}", "device=cpu", "train.batch_size=16", "train.epochs=5"]
    kill_while_saving("checkpoint.safetensors", 3, "run", RECIPE, "--data", path, "--out", "killed", *settings)
    kill_while_saving("refit.checkpoint.safetensors", 3, "resume", "killed", "train.workers=2")
    original = path.read_bytes()
    path.write_bytes(original.replace(b"Hull", b"York", 1))
    assert "data has changed" in cli("resume", "killed", status=2).err
    path.write_bytes(original)
    assert "refit epoch 2/5" not in cli("resume", "killed").out
    assert results(tmp_path / "killed") == results(train(path, *settings))
    assert not list((tmp_path / "killed").glob("*checkpoint*"))


def test_minimal(mx, save):
    frame = homes(250).drop(columns="town") * [1e6, 1e-3, 1]
    script = [sys.executable, "-I", ROOT / "recipes" / RECIPE / "minimal.py", save(frame, header=False)]
    intercept, slopes, _ = subprocess.run(script, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = exact_least_squares(np.column_stack([np.ones(200), frame.iloc[:200, :2]]), frame.y[:200])
    np.testing.assert_allclose(np.array([*intercept.split()[1:], *slopes.split()[1:]], float), expected, rtol=1e-8)
