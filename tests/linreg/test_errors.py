"""The default standard errors under autocorrelation and unequal variance, by simulation on generated rows."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from ..helpers import column, load_data, parse_csv, read_csv
from .conftest import RECIPE

uncertainty = import_module(f"trainbook.recipes.{RECIPE}.uncertainty")
whitening = import_module(f"trainbook.recipes.{RECIPE}.whitening")
ROWS = 1000
TIMES = np.arange(ROWS)


def series(rng, count, rows=ROWS, correlation=0.9):
    """Stationary, with variance 1."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(count, rows + 100)))[:, 100:]


def slope(x, y, groups=None):
    terms, ones = x[:, None].astype(float), np.ones(len(y))
    found = uncertainty.Uncertainty.of_least_squares(
        uncertainty.Diagnostics(terms, y, ones, whitening.Whitening(terms, ones, True)),
        dependence=uncertainty.Dependence(
            kind=uncertainty.Errors.hc3 if groups is None else uncertainty.Errors.clustered,
            clusters=np.arange(len(y)) if groups is None else groups,
            order=np.arange(len(y)),
        ),
        is_filled=np.zeros(len(y), bool),
    )
    row = uncertainty.Coefficient("x", np.polyfit(terms[:, 0], y, 1)[0])
    return row.with_error(found.standard_errors(np.eye(2))[1], found)


def rare_group(rng, correlation):
    is_rare = rng.random(ROWS) < 0.08
    return is_rare, series(rng, 1, correlation=correlation)[0] * np.where(is_rare, 5, 1)


def panel(rng):
    """Twenty members on fifty dates. Each has a series of its own, and all share the shocks of a date."""
    x, y = ((series(rng, 20, 50) + rng.normal(size=50)).T.ravel() for _ in range(2))
    return x, y, TIMES % 20


@pytest.mark.parametrize(
    ("draw", "most"),
    [
        pytest.param(lambda rng: series(rng, 2), 0.12, id="unrelated series"),
        pytest.param(lambda rng: (TIMES, series(rng, 1)[0]), 0.12, id="a trend"),
        pytest.param(lambda rng: (abs(TIMES - 500) < 25, series(rng, 1)[0]), 0.12, id="a short event"),
        pytest.param(lambda rng: rare_group(rng, 0), 0.08, id="a rare group"),
        pytest.param(lambda rng: rare_group(rng, 0.9), 0.12, id="a rare group in a series"),
        pytest.param(panel, 0.12, id="a panel"),
    ],
)
def test_false_findings_are_few(draw, most):
    rng = np.random.default_rng(0)
    assert np.mean([slope(*draw(rng)).p < 0.05 for _ in range(250)]) <= most


def test_little_power_is_lost_on_independent_rows():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        x, noise = rng.normal(size=(2, 200))
        y = 0.2 * x + noise
        found.append([slope(x, y).p < 0.05, sm.OLS(y, sm.add_constant(x)).fit().pvalues[1] < 0.05])
    ours, ordinary = np.mean(found, axis=0)
    assert ours > ordinary - 0.05 > 0.6


def test_smooth_residuals_give_finite_errors():
    assert 0 < slope(TIMES, (TIMES - 400.0) ** 2).standard_error < np.inf


def dated_series():
    x, y = series(np.random.default_rng(0), 2)
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=ROWS).date, "x": x, "y": y})


@pytest.mark.parametrize("way", ["shuffled", "no test rows", "a test set", "no dates", "latest first"])
def test_a_series_is_recognised_however_it_is_split(save, way):
    frame = dated_series()
    given = {"no dates": frame.drop(columns="date"), "latest first": frame[::-1]}.get(way, frame)
    settings = {"shuffled": ["data.split=shuffled"], "no test rows": ["data.test_fraction=0"]}
    settings["no dates"] = ["data.split=ordered"]
    test = save(frame[:20].assign(x=0.5), "test.csv") if way == "a test set" else None
    data = load_data(RECIPE, save(given), *settings.get(way, []), test=test)
    assert data.spec.uncertainty.lags and data.spec.uncertainty.freedom <= 40


def test_a_run_on_a_series_has_the_true_errors_and_sensible_intervals(cli, save, train):
    frame = dated_series()
    run = train(frame)
    assert "allow for autocorrelation in the order of date, with" in train.out
    inverse = np.linalg.pinv(sm.add_constant(frame.x))
    expected = np.sqrt((inverse @ toeplitz(0.9**TIMES) @ inverse.T).diagonal())
    np.testing.assert_allclose(column(read_csv(run / "coefficients.csv"), "standard_error"), expected, rtol=0.3)
    (row,) = parse_csv(cli("predict", run, save({"x": [0.1]}, "new.csv"), "interval=0.95").out)
    assert float(row["high"]) - float(row["low"]) == pytest.approx(2 * 1.96 * frame.y.std(), rel=0.05)


@pytest.mark.parametrize(("errors", "kind"), [("ordinary", "nonrobust"), ("hc3", "HC3")])
def test_a_chosen_kind_ignores_the_dates(train, errors, kind):
    frame = dated_series()
    table = read_csv(train(frame, f"model.errors={errors}") / "coefficients.csv")
    expected = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(cov_type=kind).bse
    np.testing.assert_allclose(column(table, "standard_error"), expected, rtol=1e-9)
