"""The table of coefficients, the predictions and their intervals, against statsmodels."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.regression.linear_model import OLS

from ..helpers import column, load_data, parse_csv, read_csv, read_json
from .conftest import RECIPE, homes

OPTIONS = ["model.log=y,area", "model.products=area:age,town:age", "data.weights=w", "data.drop=street"]
FORMULA = "np.log(y) ~ np.log(area) * age + town * age"


def streets(rows=90):
    """Generated homes with a weight and a street, whose errors depend on both."""
    rng, frame = np.random.default_rng(1), homes(rows)
    frame["w"], frame["street"] = rng.uniform(0.5, 20, rows).round(2), rng.integers(0, 12, rows)
    return frame.assign(y=(frame.y + 200 + rng.normal(0, 20, 12)[frame.street] + rng.normal(0, 20 / frame.w**0.5)))


def spelled_as_ours(term):
    parts = term.replace("Intercept", "intercept").replace("np.", "").replace("[T.", "=").replace("[", "=")
    return frozenset(parts.replace("]", "").replace("I(", "").replace(" ** 2)", "^2").split(":"))


def assert_same_table(run, fit):
    ours = {frozenset(row.pop("term").split(":")): row for row in read_csv(run / "coefficients.csv")}
    assert list(next(iter(ours.values()))) == ["coefficient", "standard_error", "t", "p", "low", "high"]
    assert len(ours) == len(fit.params)
    found = [list(map(float, ours[spelled_as_ours(term)].values())) for term in fit.params.index]
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("settings", "formula", "errors", "said"),
    [
        ([], "y ~ area + age + town", "HC3", "unequal variance (HC3), with 85 degrees"),
        (["model.errors=ordinary"], "y ~ area + age + town", "nonrobust", "are ordinary, with 85 degrees"),
        (
            ["model.errors=hc3", "model.intercept=false", "model.products=town:area"],
            "y ~ 0 + town + area + town:area + age",
            "HC3",
            "(HC3)",
        ),
        (
            ["model.degree=2", "model.products=area:age", "model.errors=ordinary"],
            "y ~ area * age + I(area ** 2) + I(age ** 2) + town",
            "nonrobust",
            "are ordinary",
        ),
    ],
)
def test_the_table(train, settings, formula, errors, said):
    run = train(streets(), "data.drop=w,street", *settings)
    assert_same_table(run, smf.ols(formula, streets()).fit(cov_type=errors, use_t=True))
    assert said in train.out and said in (run / "report.html").read_text()


def test_weights_logs_and_products(backend, cli, save, train):
    frame = streets()
    run = train(frame, f"backend={backend}", "model.errors=ordinary", *OPTIONS)
    fit = smf.wls(FORMULA, frame, weights=frame.w).fit()
    assert_same_table(run, fit)
    assert "log(y) = " in train.out and "stopped short" not in train.out

    # The scores are of y itself, on rows that the scored fit did not see.
    test = frame.iloc[column(read_csv(run / "predictions.csv"), "input").astype(int) - 1]
    rest = frame.drop(test.index)
    rmse = np.sqrt(np.mean((np.exp(smf.wls(FORMULA, rest, weights=rest.w).fit().predict(test)) - test.y) ** 2))
    metrics = read_json(run / "metrics.json")
    assert [metrics["test"]["rmse"], metrics["baselines"]["classical"]["rmse"]] == pytest.approx([rmse, rmse], rel=1e-9)

    new = frame[:9].assign(area=frame.area * 1.5, w=frame.w / 3)
    predicted = parse_csv(cli("predict", run, save(new, "new.csv"), "interval=0.9").out)
    expected = fit.get_prediction(new, weights=new.w).summary_frame(alpha=0.1)
    for ours, theirs in {"prediction": "mean", "low": "obs_ci_lower", "high": "obs_ci_upper"}.items():
        np.testing.assert_allclose(column(predicted, ours), np.exp(expected[theirs]), rtol=1e-9)
    without_weights = save(new.drop(columns="w"), "new.csv")
    assert list(parse_csv(cli("predict", run, without_weights).out)[0]) == ["input", "prediction"]
    assert "needs: w" in cli("predict", run, without_weights, "interval=0.9", status=2).err


@pytest.mark.parametrize("errors", ["auto", "hc3"])
def test_robust_errors_with_weights_and_groups(train, errors):
    frame = streets().assign(heating=np.resize(["gas", "oil"], 90))
    run = train(frame, "data.weights=w", "data.group=street", "model.products=heating:town", f"model.errors={errors}")
    options = {"cov_type": "HC3"} if errors == "hc3" else {"cov_type": "cluster", "cov_kwds": {"groups": frame.street}}
    assert_same_table(
        run, smf.wls("y ~ area + age + town * heating", frame, weights=frame.w).fit(use_t=True, **options)
    )
    assert ("clustered by street, with 11 degrees" in train.out) == (errors == "auto")


def test_incomplete_rows_are_dropped_as_in_statsmodels(train):
    frame = streets().assign(note=[f"note {row}" if row % 2 else None for row in range(90)])  # not a feature
    frame.loc[:4, "area"], frame.loc[4:7, "town"], frame.loc[8, "w"], frame.loc[9, "w"] = np.nan, None, 0, np.nan
    run = train(frame, "data.incomplete=drop", "data.weights=w", "data.drop=street", "model.errors=ordinary")
    assert_same_table(run, smf.wls("y ~ area + age + town", frame[10:], weights=frame.w[10:]).fit())
    assert [row["reason"] for row in read_csv(run / "skipped.csv")] == 8 * ["incomplete"] + 2 * ["no weight"]


def test_filled_rows_get_hc3_and_leave_the_interval_of_a_complete_row_alone(cli, save, train):
    frame = homes(400)
    frame.loc[:150, "area"], frame.loc[399, "town"] = np.nan, "Wick"  # its only row, for which HC3 would be 0 / 0
    run = train(frame)
    assert "(HC3)" in train.out and "data.incomplete=drop" in train.out
    assert np.isfinite(column(read_csv(run / "coefficients.csv"), "p")).all()
    new = save({"area": [100, None, 100], "age": 40, "town": ["Ely", "Ely", "Bath"]}, "new.csv")
    complete, *others = parse_csv(cli("predict", run, new, "interval=0.95").out)
    assert 35 < float(complete["high"]) - float(complete["low"]) < 75  # the noise alone gives 39, and a filled row 570
    assert [(row["low"], row["high"]) for row in others] == [("", ""), ("", "")]


def test_an_exact_fit_has_no_t_or_p(train):
    table = read_csv(train({"x": range(10), "y": np.arange(10) * 0.7}) / "coefficients.csv")
    assert [(row["standard_error"], row["t"], row["p"]) for row in table] == [("0.0", "", "")] * 2


def test_leverage_and_cooks_distance(save):
    frame = streets()
    data = load_data(RECIPE, save(frame), "data.test_fraction=0", *OPTIONS)
    diagnostics = import_module(f"trainbook.recipes.{RECIPE}.diagnostics")
    terms = data.spec.terms(data.rows.inputs)
    found = diagnostics.Diagnostics(terms, np.log(frame.y.to_numpy()), frame.w.to_numpy(), data.spec.whitening)
    weighted = smf.wls(FORMULA, frame, weights=frame.w)
    expected = OLS(weighted.wendog, weighted.wexog).fit().get_influence()
    np.testing.assert_allclose(found.leverage, expected.hat_matrix_diag, rtol=1e-8)
    np.testing.assert_allclose(found.standardised, expected.resid_studentized_internal, rtol=1e-7)
    np.testing.assert_allclose(found.cooks_distance, expected.cooks_distance[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.log=age", "line 2: 'age' is not positive"),
        ("model.log=town", "numeric features, and not town"),
        ("model.products=area:area", "model.degree"),
        ("model.products=area:y", "not two different features"),
        ("model.products=area*age", "with a colon"),
        ("model.errors=clustered", "needs data.group"),
        ("data.weights=w", "line 3: 'w' is a negative weight"),
        ("data.group=y data.target=y", "name one column"),
        ("data.weights=y", "cannot also be the target"),
        ("data.target=y,w", "predicts one column"),
        ("interval=95", "as in 0.95"),
    ],
)
def test_mistakes_are_named(check, setting, message):
    frame = streets()
    frame.loc[0, "age"], frame.loc[1, "w"] = 0, -1
    assert message in check(frame, *setting.split(), fails=True)


def test_groups_stay_on_one_side_and_are_no_feature(save):
    frame = streets().assign(date=pd.date_range("2020-01-01", periods=90))  # which would otherwise draw the split
    frame.loc[89] = frame.loc[0]
    frame["street"] = frame.street.mask(frame.index >= 85)
    data = load_data(RECIPE, save(frame), "data.group=street")
    train, test, groups = data.split.train, data.split.test, data.split.groups
    assert len(train) + len(test) == 90 and len(test) > 9 and "street" not in data.spec.feature_names
    assert not set(frame.street[train].dropna()) & set(frame.street[test])
    assert groups[89] == groups[0] and len(set(groups)) == 12 + 4
    assert len(set(load_data(RECIPE, save(frame), "data.split=shuffled").split.groups)) == 89

    mine = load_data(RECIPE, save(frame[3:85]), "data.group=street", test=save(frame[:3], "test.csv"))
    assert set(frame.street[3 + mine.split.train]) == set(range(12)) - set(frame.street[:3])


@pytest.mark.parametrize("scale", [1, 1e100])
def test_trees_find_what_a_line_misses(save, scale):
    rng, baseline = np.random.default_rng(0), import_module(f"trainbook.recipes.{RECIPE}.baseline")
    x, kind = (
        rng.uniform(-1, 1, 3000),
        np.where(rng.random(3000) < 0.4, np.arange(3000) % 300, rng.integers(0, 4, 3000)),
    )
    is_hole = rng.random(3000) < 0.1
    y = np.where(is_hole, 1, np.abs(x)) * np.where(kind == 2, -1, 1) + rng.normal(0, 0.05, 3000)
    frame = pd.DataFrame({"x": np.where(is_hole, np.nan, x), "kind": [f"k{each}" for each in kind], "y": y * scale})
    data = load_data(RECIPE, save(frame))
    truth, trees, line = y[data.split.test], baseline.boosted_trees(data), baseline.usual_solver(data)
    assert np.std(trees.predictions / scale - truth) < 0.1 and np.std(line.predictions / scale - truth) > 0.25


def test_trees_take_the_smallest_tables_and_only_so_many_cells(save, monkeypatch):
    baseline = import_module(f"trainbook.recipes.{RECIPE}.baseline")
    tiny = load_data(RECIPE, save({"x": [1, 2, 3], "y": [2, 4, 8]}), "data.split=ordered", "model.log=y")
    assert baseline.boosted_trees(tiny).predictions == pytest.approx([4], rel=1e-3)
    monkeypatch.setattr(baseline, "TREE_CELLS", 60)
    assert baseline.boosted_trees(load_data(RECIPE, save(homes()))).rows == 20
