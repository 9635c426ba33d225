"""trainbook.train, load and predict."""

import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import trainbook

from ..helpers import load_data
from .conftest import RECIPE, homes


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
