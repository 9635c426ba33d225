"""trainbook.train, load and predict."""

import csv
import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import trainbook

from ..helpers import load_data, read_csv
from .conftest import RECIPE, coefficients, homes


@pytest.fixture
def model(tmp_path):
    frame = homes()[["town", "y", "age", "area"]].assign(id=range(60))
    trainbook.train(RECIPE, frame, "backend=torch", "device=cpu", out=tmp_path / "run")
    return trainbook.load(tmp_path / "run")


def test_every_form_of_input_gives_least_squares(model, save):
    frame = homes()
    x = np.column_stack([np.ones(60), frame.area, frame.age, frame.town == "Hull", frame.town == "York"])
    expected = x @ np.linalg.lstsq(x, frame.y, None)[0]
    in_order = frame[["town", "age", "area"]]
    series = [row for _, row in frame.iterrows()]
    for source in (frame, save(frame), frame.to_dict("records"), in_order.to_numpy(), in_order.values.tolist(), series):
        np.testing.assert_allclose(model.predict(source).prediction, expected, rtol=1e-9)
    assert model.predict(frame[7:8]).prediction.to_dict() == pytest.approx({7: expected[7]})


def test_missing_values_from_python_are_as_in_a_file(model):
    blank = model.predict(pd.DataFrame({"town": ["Ely"], "age": [3], "area": [np.nan]})).prediction[0]
    rows = [["Ely", 3, None], ("Ely", 3.0, np.nan), {"town": "Ely", "age": 3}, ["Ely", "3", pd.NA]]
    assert list(model.predict(rows).prediction) == pytest.approx([blank] * 4)


def test_bad_rows_are_named_and_doubts_are_warnings(model):
    for rows, message in [
        ([["Ely", 3]], "in order: town, age, area"),
        (["Ely", 3, 80], "Row 1 has 1 value"),
        ([{"town": "Ely", "age": 3}], "needs: area"),
        ([["Ely", 3, 80], [3, "Ely", 80]], "line 2: 'Ely' in 'age' is not a number"),
        ([], "nothing to predict"),
    ]:
        with pytest.raises(trainbook.UserError, match=message):
            model.predict(rows)
    with pytest.warns(UserWarning, match="never occurred in training"):
        model.predict([["Bath", 3, 80]])


def test_batches_and_their_data_can_go_to_a_spawned_worker(save):
    whitening = import_module(f"trainbook.recipes.{RECIPE}.whitening")
    data = pickle.loads(pickle.dumps(load_data(RECIPE, save(homes()))))  # noqa: S301 (its own bytes)
    batches = pickle.loads(pickle.dumps(whitening.WhitenedBatches(data)))  # noqa: S301
    x, _, _ = batches[next(iter(batches.sampler))]
    np.testing.assert_allclose(x.T @ x / 48, np.eye(4), atol=1e-12)


def test_an_empty_row_is_left_blank(model):
    frame = pd.DataFrame({"id": [1, 2, 3], "town": ["Ely", None, "NA"], "age": [3, None, None], "area": np.nan})
    assert list(model.predict(frame).prediction.isna()) == [False, True, True]


def test_a_frame_and_its_file_give_the_same_run(save, tmp_path):
    frame = homes().assign(
        day=pd.date_range("2020-01-01", periods=60)[np.random.default_rng(0).permutation(60)],
        garden=[True, False, False] * 20,
        zip=[2134, 60614, None, 94110] * 15,
        note=[f"line\r{row}" for row in range(60)],
    )
    frame.loc[3:9, "town"] = None
    frame.loc[8:11, "area"] = np.nan
    for name, source in (("frame", frame), ("file", save(frame, quoting=csv.QUOTE_NONNUMERIC))):
        trainbook.train(RECIPE, source, "device=cpu", out=tmp_path / name)
    for name in ("coefficients.csv", "predictions.csv"):
        assert read_csv(tmp_path / "frame" / name) == read_csv(tmp_path / "file" / name)


def test_a_column_of_the_category_type_is_a_category(tmp_path):
    frame = homes()
    doses = frame.town.map({"Ely": 10, "Hull": 30, "York": 20}).astype("category")
    trainbook.train(RECIPE, frame.assign(town=doses), "device=cpu", out=tmp_path / "run")
    assert list(coefficients(tmp_path / "run"))[3:] == ["town=20", "town=30"]
