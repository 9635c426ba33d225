from importlib import import_module

import numpy as np
import pytest

from ..helpers import column, exported, parse_csv
from .conftest import RECIPE, homes


@pytest.mark.parametrize(
    "settings",
    [
        ["model.degree=3"],
        ["model.intercept=false"],
        ["data.features=town"],
        ["model.log=area,y", "model.products=area:age,town:area", "data.weights=w"],
    ],
)
def test_onnx_and_its_description_give_what_predict_does(settings, cli, train, save):
    table = homes().assign(age=lambda frame: frame.age + 1_700_000_000)  # float32 would lose these
    if "data.weights=w" in settings:
        table["w"] = np.arange(1, 61)
    run = train(table, *settings)
    answer, described = exported(cli, run)
    table.loc[:2, "area"], table.loc[2:4, "age"], table.loc[1, "town"] = np.nan, np.nan, "Bath"
    predicted = column(parse_csv(cli("predict", run, save(table, "new.csv")).out), "prediction")

    levels = described["levels"]["town"]
    rows = table.assign(town=[levels.index(town) if town in levels else -1 for town in table.town])
    np.testing.assert_allclose(answer(rows[described["columns"]]), predicted, rtol=0, atol=1e-6)
    assert np.isnan(answer(rows[:3].assign(town=[-2, 3, np.nan])[described["columns"]])).all()
    if described["logged"]:
        assert np.isnan(answer(rows[:2].assign(area=[0, -5])[described["columns"]])).all()


def test_a_graph_that_differs_from_predict_is_not_written(cli, train, tmp_path, monkeypatch):
    equation = import_module(f"trainbook.recipes.{RECIPE}.export").Equation
    monkeypatch.setattr(equation, "forward", lambda self, rows, right=equation.forward: right(self, rows).flip(0))
    assert "not written" in cli("export", train(homes()), "--onnx", "m.onnx", status=1).err
    assert not list(tmp_path.glob("*m.onnx*"))


def test_export_overwrites_no_other_kind_of_file(cli, train):
    assert "ends in .onnx" in cli("export", train(homes()), "--onnx", "table.csv", status=2).err
