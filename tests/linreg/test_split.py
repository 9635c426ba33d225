"""Which rows are tested: copies stay together, and a table in date order is tested on its latest rows."""

import numpy as np
import pandas as pd
import pytest

from ..helpers import load_data, read_csv, read_json
from .conftest import RECIPE, homes


@pytest.fixture
def train(train):
    """Without the baselines, which these tests do not read."""

    def call(data, *overrides):
        run = train(data, "baseline.classical=false", *overrides)
        call.out = train.out
        return run

    return call


@pytest.fixture
def split(save):
    def call(frame, seed=0, **data):
        overrides = [f"data.{name}={value}" for name, value in data.items()]
        return load_data(RECIPE, save(frame), f"seed={seed}", *overrides).split

    return call


def noise(rows, columns, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, columns)).round(3)
    return pd.DataFrame(values, columns=[*(f"x{place}" for place in range(columns - 1)), "y"])


@pytest.mark.parametrize("order", ["auto", "ordered"])
@pytest.mark.parametrize(("columns", "edited"), [(3, False), (8, True), (40, True)])
@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_together_or_are_not_new(split, seed, columns, edited, order):
    rng = np.random.default_rng(seed)
    origin = rng.permutation(np.repeat(range(100), rng.integers(1, 4, 100)))
    frame = noise(100, columns, seed).iloc[origin].assign(id=range(len(origin)))
    if edited:
        frame["x1"] = rng.normal(size=len(origin))
    found = split(frame, seed, split=order)
    is_copied = np.isin(origin[found.test], origin[found.train])
    assert is_copied.any() == (order == "ordered")
    assert list(found.is_new(found.test, found.train)) == list(~is_copied)
    assert len(found.test) == pytest.approx(len(origin) / 5, abs=3) and not found.skipped


def test_equal_rows_of_a_few_discrete_columns_are_ordinary(split):
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(400, 3)), columns=["a", "b", "y"])
    found = split(frame, 3)
    assert list(found.test) == list(split(noise(400, 3), 3).test) and len(found.train) == 320
    assert found.is_new(found.test, found.train).all()


def test_the_choice_of_features_does_not_redraw_the_split(split):
    frame = homes().iloc[[*range(60), *range(20)]].astype(str)
    frame.iloc[30, 1] = "1O"
    choices = [{}, {"features": "town"}, {"drop": "age"}, {"categorical": "age"}]
    assert len({frozenset(split(frame, on_bad="skip", **choice).test) - {30} for choice in choices}) == 1


def test_copies_of_the_users_test_rows_are_trained_on_and_scored_apart(save, train):
    frame = noise(60, 6)
    run = train(frame[:45], "--test-data", save(frame[40:].iloc[:, ::-1], "test.csv", sep=";", decimal=","))
    metrics = read_json(run / "metrics.json")
    assert metrics["rows"] == {"train": 45, "validation": 0, "test": 20, "skipped": 0}
    assert metrics["test_new"]["rows"] == 15


@pytest.mark.parametrize("form", ["by name", "another name for the target", "no header"])
def test_evaluate_knows_rows_that_differ_by_a_cell(cli, save, train, tmp_path, form):
    frame = noise(130, 8)
    header = form != "no header"
    run = train(save(frame[:100], header=header))
    later = frame[50:].assign(x2=frame.x2 + 0.001)
    later = later.iloc[:, ::-1].rename(columns=str.upper) if header else later
    settings = ["data.target=truth"] if "target" in form else []
    later = later.rename(columns={"Y": "truth"}) if settings else later
    cli("evaluate", run, save(later, "later.csv", header=header), "--out", "scored", *settings)
    assert read_json(tmp_path / "scored/metrics.json")["test_new"]["rows"] == 30


def test_evaluate_says_when_it_lacks_columns_to_know_near_copies_by(cli, save, train):
    frame = noise(100, 8)
    run = train(frame, "data.drop=x0,x1")
    for dropped in ([], ["x0", "x1"]):
        said = cli("evaluate", run, save(frame.drop(columns=dropped), "later.csv"), "--out", f"scored{len(dropped)}")
        assert ("lacks 2 columns of the training table" in said.out + said.err) == bool(dropped)


def test_a_test_table_needs_only_the_features_that_are_used(cli, save, train):
    frame = homes().assign(note=[f"n{row}" for row in range(60)], one=1, w=np.arange(1, 61))
    test = frame[40:].drop(columns=["note", "one", "w"])
    runs = [train(frame[:40], "--test-data", save(each, "test.csv"), "data.weights=w") for each in (test, frame[40:])]
    fewer, whole = ([row | {"row_id": ""} for row in read_csv(run / "predictions.csv")] for run in runs)
    assert fewer == whole  # but for the IDs, which cover every cell
    for needed in ("age", "town"):
        lacking = save(test.drop(columns=needed), "test.csv")
        error = cli("check", RECIPE, "--data", save(frame[:40]), "--test-data", lacking, "data.weights=w", status=2).err
        assert f"needs: {needed}." in error


def test_a_validation_set_is_refused(cli, save, tmp_path):
    save(homes()[:40], "train.csv")
    save(homes()[40:], "valid.csv")
    assert "no validation split" in cli("check", RECIPE, "--data", tmp_path, status=2).err


def test_attributes_of_stores_make_no_copies(split):
    rng = np.random.default_rng(0)
    frame = noise(40, 15).drop(columns="y").iloc[rng.integers(0, 40, 2000)].assign(promo=rng.integers(0, 2, 2000))
    frame["y"] = (3 * frame.x0 + 2 * frame.promo + rng.normal(size=2000)).round(2)
    found = split(frame.assign(date=pd.date_range("2020-01-01", periods=500).repeat(4)))
    assert list(found.test) == list(range(1600, 2000)) and len(found.train) == 1600
    assert not len(found.copied_rows())


def test_a_date_of_birth_is_no_order_in_time(split):
    born = pd.date_range("1950-01-01", periods=60, freq="YS")
    assert list(split(homes().assign(date_of_birth=born)).test) == list(split(homes()).test)


@pytest.mark.parametrize(
    ("step", "spelling"),
    [("D", form) for form in ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%A, %B %d, %Y", "%Y%m%d"]]
    + [("MS", form) for form in ["%d/%m/%Y", "%Y-%m", "%m/%Y", "%b-%y", "%B %Y", "%Y年%m月", "%Y%m", "%YM%m"]]
    + [("7h", form) for form in ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %I:%M %p", "%d-%b-%y", "%Y-%m-%d %H:%M:%S+01:00"]]
    + [("min", "%H:%M"), ("min", "%H.%M.%S")],
)
def test_the_latest_rows_are_tested(split, step, spelling):
    frame = homes().assign(date=pd.date_range("2011-12-01", periods=60, freq=step).strftime(spelling))
    assert list(split(frame, drop="date").test) == list(range(48, 60))
    assert list(split(frame[::-1]).test) == list(split(frame[::-1], split="ordered").test) == list(range(12))
    assert list(split(frame.sample(frac=1, random_state=0)).test) == list(split(homes()).test)
    assert list(split(frame, split="shuffled").test) == list(split(homes()).test)


@pytest.mark.parametrize(
    "columns",
    [
        {"Year": range(1960, 2020)},
        {"year": np.repeat([2020, 2021], 30), "month": np.tile(np.repeat(range(1, 11), 3), 2)},
        {"timestamp": range(1_600_000_000, 1_600_003_600, 60)},
        {"quarter": pd.period_range("2001", periods=60, freq="Q").astype(str)},
        {
            "time": [f"{hour}:00" for hour in range(10, 20)] * 6,
            "day": np.repeat([f"{d}/3/2020" for d in range(9, 15)], 10),
        },
    ],
)
def test_other_forms_of_date(split, columns):
    assert list(split(homes().assign(**columns)).test) == list(range(48, 60))


def test_a_panel_is_tested_on_its_latest_year(check, split):
    frame = homes().assign(firm=np.repeat(range(12), 5), year=np.tile(range(2015, 2020), 12))
    assert list(split(frame).test) == list(range(4, 60, 5))
    assert "in date order, by year" in check(frame)
    assert "date order" not in check(frame.rename(columns={"year": "cost per year"}))


def test_groups_are_tested_on_the_latest_rows_unless_they_span_the_period(split):
    dated = homes().assign(date=pd.date_range("2020-01-01", periods=60).strftime("%Y-%m-%d"))
    in_turn = split(dated.assign(street=np.arange(60) // 5), group="street")
    assert list(in_turn.test) == list(range(48, 60)) and list(in_turn.train) == list(range(45))
    assert list(split(dated, group="date").test) == list(range(48, 60))

    panel = dated.assign(street=np.arange(60) % 10)
    spanning = split(panel, group="street")
    assert list(spanning.test) == list(split(panel, group="street", split="shuffled").test)
    assert len(spanning.train) == 48 and "by date, but groups span the period" in spanning.notes[0]
    assert spanning.times is None and split(panel, group="street", test_fraction=0, folds=3).times is None
