"""Logistic regression, against statsmodels' Logit, MNLogit and GLM."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.signal import lfilter

import trainbook
from trainbook.common.errors import UserError

from ..conftest import require_backend
from ..helpers import parse_csv, read_json
from .conftest import RECIPE, homes
from .test_statistics import spelled_as_ours

ONE_FIT = ["data.label=y", "data.test_fraction=0"]
COLUMNS = ["coefficient", "standard_error", "z", "p", "low", "high"]


@pytest.fixture(autouse=True)
def in_torch():
    require_backend("torch")


def sales(rows=300, classes=2):
    """Generated homes, with a class from 0 that depends on their features."""
    rng = np.random.default_rng(2)
    frame = homes(rows)
    logit = (frame.area - 115) / 40 - (frame.age - 40) / 50 + (frame.town == "York")
    logits = np.column_stack([0 * logit, logit, (frame.age - 40) / 30])[:, :classes]
    return frame.assign(y=(logits + rng.gumbel(size=logits.shape)).argmax(axis=1))


def table_of(run):
    table = pd.read_csv(run / "coefficients.csv")
    return table.set_index([table.label, table.term.map(lambda term: frozenset(term.split(":")))])


def assert_same_odds(run, fit):
    """Each term that statsmodels has, for each class. It returns the rows that statsmodels has not."""
    table = table_of(run)
    params = pd.DataFrame(fit.params)
    keys = [(label, spelled_as_ours(term)) for label in range(1, 1 + params.shape[1]) for term in params.index]
    values = [np.ravel(np.transpose(each)) for each in (fit.params, fit.bse, fit.tvalues, fit.pvalues)]
    expected = np.column_stack([*values, np.reshape(np.array(fit.conf_int()), (-1, 2))])
    np.testing.assert_allclose(table.loc[keys, COLUMNS], expected, rtol=1e-6)
    ratios = table.loc[keys, ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]]
    np.testing.assert_allclose(ratios, np.exp(expected[:, [0, 4, 5]]), rtol=1e-6)
    return table.drop(keys)


@pytest.mark.parametrize(("classes", "model"), [(2, smf.logit), (3, smf.mnlogit)])
def test_the_odds_and_probabilities_are_those_of_statsmodels(cli, save, train, classes, model):
    frame = sales(classes=classes)
    frame = pd.concat([frame, frame[:40]])  # a repeated row is evidence too
    run = train(frame.assign(months=12 * frame.age), "data.label=y", "model.products=area:age")
    fit = model("y ~ area * age + town", frame).fit(disp=0)
    collinear = assert_same_odds(run, fit)
    assert set(collinear.term) == {"months"} and not collinear.coefficient.any()
    assert "separation" not in train.out and "stopped short" not in train.out

    new = save(frame.assign(months=12 * frame.age)[:20], "new.csv")
    found = pd.DataFrame(parse_csv(cli("predict", run, new).out)).filter(like="p_").astype(float)
    np.testing.assert_allclose(
        found.iloc[:, 1:], pd.DataFrame(fit.predict(frame[:20])).iloc[:, 1 - classes :], atol=1e-6
    )
    metrics = read_json(run / "metrics.json")
    assert metrics["baselines"]["classical"]["accuracy"] == metrics["test"]["accuracy"]
    assert metrics["baselines"]["trees"]["accuracy"] > metrics["baselines"]["trivial"]["accuracy"]
    assert "interval is for numbers" in cli("predict", run, new, "interval=0.95", status=2).err


def test_errors_clustered_by_group(train):
    frame = sales(classes=3).assign(street=np.arange(300) // 6)
    model = smf.mnlogit("y ~ area + age + town", frame)
    fit = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": frame.street})
    table = table_of(train(frame, *ONE_FIT, "data.group=street"))
    expected = fit.bse.loc[["Intercept", "area", "age", "town[T.Hull]", "town[T.York]"]].T.to_numpy().ravel()
    np.testing.assert_allclose(table.standard_error, expected, rtol=1e-6)
    assert "clustered by street, with 49 degrees" in train.out


def test_robust_errors_without_an_intercept(train):
    run = train(sales(), *ONE_FIT, "model.errors=hc3", "model.intercept=false")
    assert assert_same_odds(run, smf.logit("y ~ 0 + town + area + age", sales()).fit(disp=0, cov_type="HC0")).empty


def test_weights_and_a_test_table_without_them(save, train):
    frame = sales().assign(w=np.arange(300) % 5 + 1)
    words = frame.assign(y=frame.y.map({0: "no", 1: "yes"}))
    test = save(words[250:].drop(columns="w"), "test.csv")
    run = train(words[:250], "data.label=y", "data.weights=w", "model.errors=ordinary", "--test-data", test)
    fit = smf.glm("y ~ area + age + town", frame[:250], family=sm.families.Binomial(), freq_weights=frame.w[:250])
    fit = fit.fit(tol=1e-12)
    order = ["Intercept", "area", "age", "town[T.Hull]", "town[T.York]"]
    np.testing.assert_allclose(table_of(run)[COLUMNS[:2]].T, [fit.params[order], fit.bse[order]], rtol=1e-6)
    assert read_json(run / "metrics.json")["rows"]["test"] == 50


def test_the_errors_of_a_series_allow_for_its_order(train):
    rng = np.random.default_rng(0)
    x, noise = lfilter([1], [1, -0.95], rng.normal(size=(2, 3000)))
    frame = pd.DataFrame({"x": x, "y": (noise > 0).astype(int)})
    found = table_of(train(frame, *ONE_FIT, "data.split=ordered")).standard_error
    model = smf.logit("y ~ x", frame)
    np.testing.assert_allclose(found, model.fit(disp=0, cov_type="HAC", cov_kwds={"maxlags": 100}).bse, rtol=0.35)
    assert (found.to_numpy() > 3 * model.fit(disp=0).bse).all()


def test_perfect_separation_is_named_and_gives_no_odds(train):
    frame = sales()
    run = train(frame.assign(y=frame.area > 2 * frame.age + 30), *ONE_FIT)
    assert "Perfect separation" in train.out and "Perfect separation" in (run / "report.html").read_text()
    assert table_of(run)[[*COLUMNS, "odds_ratio"]].isna().all(axis=None)


def test_a_class_that_is_apart_costs_only_its_own_odds(train):
    frame = sales()
    frame.loc[frame.area > 180, "y"] = 2
    separated = assert_same_odds(
        train(frame, *ONE_FIT), smf.logit("y ~ area + age + town", frame[frame.y < 2]).fit(disp=0)
    )
    assert set(separated.label) == {2} and separated[COLUMNS].isna().all(axis=None)
    assert "Perfect separation: the features tell every training row of 2 from" in train.out


@pytest.mark.parametrize("rows", [1, 30])
def test_quasi_complete_separation_costs_only_its_own_term(train, rows):
    frame = sales()
    frame.loc[: rows - 1, ["town", "y"]] = "Wells", 1
    run = train(frame, *ONE_FIT)
    separated = assert_same_odds(run, smf.logit("y ~ area + age + town", frame[rows:]).fit(disp=0))
    assert separated.term.tolist() == ["town=Wells"] and separated[COLUMNS].isna().all(axis=None)
    assert "Quasi-complete separation, so these have no estimate and are left blank: town=Wells." in train.out


def test_a_steep_fit_whose_classes_overlap_is_not_called_separated(train):
    frame = pd.DataFrame({"x": np.arange(200.0), "y": np.arange(200) >= 100}).astype({"y": int})
    frame.loc[[99, 100], "y"] = 1, 0
    assert assert_same_odds(train(frame, *ONE_FIT), smf.logit("y ~ x", frame).fit(disp=0)).empty
    assert "separation" not in train.out


def test_a_loop_that_is_cut_short_says_so(train):
    train(sales(), *ONE_FIT, "train.epochs=2")
    assert "stopped short of the maximum likelihood" in train.out


def test_a_target_of_0_and_1_is_pointed_here(check):
    assert "set data.label=y in place of data.target" in check(sales(), "data.target=y")
    assert "data.label=" not in check(sales(classes=3), "data.target=y") + check(sales(), "data.label=y")


def test_a_feature_that_gives_the_class_away_is_named(check):
    frame = sales().assign(state=lambda own: own.y.map({0: "open", 1: "closed"}))
    assert "state may be the target in disguise" in check(frame, "data.label=y")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("backend=mxnet", "learns only numbers"),
        ("train.balance=true", "distort the fitted odds"),
        ("train.batch_size=32", "all rows at once"),
        ("model.log=y", "and not y"),
    ],
)
def test_what_a_logistic_fit_refuses(tmp_path, setting, said):
    with pytest.raises(UserError, match=said):
        trainbook.train(RECIPE, sales(), "data.label=y", setting, out=tmp_path / "run")


def test_rows_that_only_share_their_few_features_are_new(cli, save, train, tmp_path):
    frame = sales(400)
    run = train(frame[:300], *ONE_FIT, "data.features=town", "baseline.classical=false")
    cli("evaluate", run, save(frame[280:], "later.csv"), "--out", "scored")
    metrics = read_json(tmp_path / "scored/metrics.json")
    assert metrics["trained_on"] == 20 and metrics["test_new"]["rows"] >= 95
