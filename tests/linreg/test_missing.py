"""Missing numbers, against the fit to the complete rows and the textbook conditional mean."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from ..helpers import column, parse_csv, read_csv, read_json
from .conftest import RECIPE, coefficients


def correlated(rows, columns=2, seed=0):
    """Generated features that rise together, and whose coefficients are 4, -2, 4, -2 and so on."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 1)) + 0.4 * rng.normal(size=(rows, columns))
    frame = pd.DataFrame(x, columns=[f"x{place}" for place in range(columns)])
    return frame.assign(y=x @ np.resize([4, -2], columns) + rng.normal(0, 0.5, rows)), rng


@pytest.mark.parametrize("holes", ["a third", "nine tenths", "where the other is high"])
def test_coefficients_agree_with_the_complete_rows(train, holes):
    frame, rng = correlated(1500)
    chance = {"a third": 0.33, "nine tenths": 0.9, "where the other is high": 0.7 * (frame.x1 > 0)}[holes]
    frame["x0"] = frame.x0.mask(rng.random(1500) < chance)
    run, complete = train(frame), frame.dropna()
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(complete)), complete.x0, complete.x1]), complete.y, None)[0]
    assert list(coefficients(run).values()) == pytest.approx(expected, abs=0.2)
    assert read_json(run / "metrics.json")["rows"] == {"train": 1200, "validation": 0, "test": 300, "skipped": 0}


def test_holes_in_every_column(train):
    frame, rng = correlated(2000, 30)
    frame.iloc[:, :30] = frame.iloc[:, :30].mask(rng.random((2000, 30)) < 0.08)
    table = read_csv(train(frame) / "coefficients.csv")[1:]
    errors = column(table, "coefficient") - np.resize([4, -2], 30)
    assert np.abs(errors).max() < 0.5
    assert 0.5 < np.std(errors / column(table, "standard_error")) < 1.4


def test_a_missing_number_is_predicted_as_its_regression_on_the_rest(cli, save, train):
    frame, _ = correlated(1000, 4)
    run, known = train(frame), np.column_stack([np.ones(1000), frame.x1, frame.x3])
    expected = known @ np.linalg.lstsq(known, frame.y, None)[0]
    out = cli("predict", run, save(frame.assign(x0=np.nan, x2=np.nan))).out
    np.testing.assert_allclose(column(parse_csv(out), "prediction"), expected, atol=0.15)


def test_test_rows_have_no_part_in_the_filling(save, train):
    frame, rng = correlated(100)
    frame["x0"] = frame.x0.mask(rng.random(100) < 0.3)
    changed = frame.copy()
    changed.loc[80:, "y"], changed.loc[90:, "x0"] = 0, 3
    one, other = (read_csv(train(each, "data.split=ordered") / "predictions.csv")[:10] for each in (frame, changed))
    assert list(column(one, "prediction")) == list(column(other, "prediction"))


@pytest.mark.parametrize("tolerance", [0, 1e-14])
def test_the_solver_gives_the_conditional_mean(tolerance):
    frame, rng = correlated(50, 8)
    covariance, holes = frame.cov().to_numpy(), rng.random((50, 8)) < 0.4
    centred = frame.to_numpy().copy()
    centred[:, :8][holes] = 0
    filling = import_module(f"trainbook.recipes.{RECIPE}.filling")
    solved = filling.expected_values(centred, holes, np.linalg.inv(covariance)[:, :8], tolerance)
    for row, hole, found in zip(centred, holes, solved, strict=True):
        known = np.append(~hole, True)
        expected = covariance[~known][:, known] @ np.linalg.solve(covariance[known][:, known], row[known])
        np.testing.assert_allclose(found[hole], expected, atol=1e-7)
