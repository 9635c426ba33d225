"""Marks of a missing value among categories, and categories that the source declares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import trainbook

from ..helpers import load_data
from .conftest import RECIPE, coefficients, homes


def survey(marks):
    frame = homes(90)
    frame.loc[:19, "town"] = np.resize(marks, 20)
    return frame


def test_marks_are_dropped_as_in_statsmodels(save, train):
    path = save(survey(["NA", "None", "#NA", "N/A", "null"]))
    run = train(path, "data.incomplete=drop")
    expected = smf.ols("y ~ area + age + town", pd.read_csv(path)).fit().params
    assert sorted(coefficients(run).values()) == pytest.approx(sorted(expected))
    assert "Taken as missing in town: #NA, NA, None" in train.out and "data.literal=town" in train.out


def test_a_model_of_a_file_takes_the_gaps_of_pandas_alike(save, train):
    path = save(survey(["NA", "None"]))
    run = train(path)
    assert "town=(missing)" in coefficients(run)
    expected = smf.ols("y ~ area + age + town", pd.read_csv(path).fillna("gap")).fit().fittedvalues
    for source in (path, pd.read_csv(path)):
        np.testing.assert_allclose(trainbook.load(run).predict(source).prediction, expected, rtol=1e-9)


def test_literal_marks_are_levels(save, train):
    frame = survey(["NA", "None"])
    run = train(frame, "data.literal=town", "data.incomplete=drop")
    expected = smf.ols("y ~ area + age + town", frame).fit().fittedvalues
    np.testing.assert_allclose(trainbook.load(run).predict(save(frame)).prediction, expected, rtol=1e-9)


def test_a_declared_category_of_numbers_is_a_category(tmp_path):
    pytest.importorskip("pyarrow")
    frame = homes().assign(grade=pd.Categorical(np.resize(["1", "2", "3"], 60)))
    frame.to_parquet(tmp_path / "homes.parquet")
    assert load_data(RECIPE, tmp_path / "homes.parquet").rows.store.roles.categorical == ["town", "grade"]
    assert load_data(RECIPE, tmp_path / "homes.parquet", "data.numeric=grade").rows.store.roles.categorical == ["town"]
