import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import trainbook
from trainbook.common.runs.details import worst_rows
from trainbook.common.runs.pairing import pair, read_scored_rows
from trainbook.common.tasks.scores import format_interval, format_score

from .helpers import make_in, read_csv

pytestmark = pytest.mark.filterwarnings("ignore::trainbook.common.console.Doubt")


def generated(rows, seed):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"a": a, "b": b, "y": a + 2 * b + noise / 2})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`weak` lacks a feature, and has the test rows in another order. `other` has other rows with the same numbers."""
    folder = tmp_path_factory.mktemp("compared")
    test = generated(60, 1)
    cases = {"full": (test, []), "weak": (test[::-1], ["data.features=a"]), "other": (generated(60, 2), [])}
    for name, (rows, settings) in cases.items():
        settings = [*settings, "data.target=y", "baseline.classical=false"]
        trainbook.train("linreg", generated(80, 0), *settings, test_data=rows, out=folder / name, quiet=True)
    return folder


def test_runs_are_paired_by_their_rows_and_not_by_the_numbers_of_those(runs, cli):
    said = cli("compare", runs / "full", runs / "weak", runs / "other", "--out", "o").out
    full, weak, other = read_csv(Path("o/comparison.csv"))
    assert (weak["against"], weak["shared_rows"], weak["verdict"]) == (str(runs / "full"), "60", "worse")
    assert float(weak["difference"]) == pytest.approx(float(weak["rmse"]) - float(full["rmse"]))
    assert float(full["rmse_low"]) < float(full["rmse"]) < float(full["rmse_high"])
    assert not other["verdict"] and "Not paired" in other["note"]
    assert weak["data.features"] == "a" and "seed" not in weak
    page = Path("o/report.html").read_text(encoding="utf-8")
    assert all("flatters" in text and "is worse than" in text for text in (said, page)) and "<img" in page
    assert "already holds" in cli("compare", runs / "full", runs / "weak", "--out", "o", status=2).err


def test_python_compares_a_model_with_an_evaluation(runs, tmp_path):
    trainbook.load(runs / "full").evaluate(generated(60, 1)[:40], out=tmp_path / "scored")
    table = trainbook.compare(trainbook.load(runs / "weak"), tmp_path / "scored")
    assert (table["shared_new_rows"][1], table["verdict"][1]) == (40, "better")


def test_a_sweeps_folder_and_make(runs, tmp_path):
    (sweep := tmp_path / "my sweep").mkdir()
    (sweep / "sweep.csv").touch()
    for job, name in enumerate(["weak", "full", "other"]):
        shutil.copytree(runs / name, sweep / str(job))
    (sweep / "2/metrics.json").unlink()
    said = make_in(Path(__file__).parents[1], "compare", f"RUNS='{sweep}' {runs / 'other'}")
    assert all(words in said for words in ("2 is not finished", f"it beats {sweep / '0'}", "Not paired"))


def test_quiet_prints_nothing_and_warns_that_the_trees_win(tmp_path, capfd):
    rows = generated(400, 0).eval("y = a + abs(b)")
    with pytest.warns(UserWarning, match="worse than boosted trees.*HistGradientBoostingRegressor"):
        trainbook.train("linreg", rows, "data.target=y", out=tmp_path / "run", quiet=True)
    assert capfd.readouterr() == ("", "")


def test_the_worst_mistakes_are_not_near_copies_of_one():
    doubts = np.array([3, 5, 4, 1, 0.3])
    copies = np.array([[0], [0], [0], [1], [2]])
    assert worst_rows(doubts, doubts >= 1, copies).tolist() == [1, 3]


def test_what_is_no_run_is_refused(runs, cli):
    assert "at least two" in cli("compare", runs / "full", runs / "full", status=2).err
    assert "not a finished run" in cli("compare", runs / "full", runs, status=2).err


def test_formats_1_and_2_are_listed_and_never_paired(tmp_path):
    for name in ("format_1", "format_2"):
        with tarfile.open(Path(__file__).parent / f"released/{name}.tar.xz") as packed:
            packed.extractall(tmp_path / name, filter="data")
    folders = sorted(tmp_path.glob("*/*/finished"))
    table = trainbook.compare(*folders, out=tmp_path / "o")
    assert len(table) == len(folders) == 12 and not table["new_rows"].any() and "verdict" not in table
    assert table["note"].str.contains("cannot tell").all() and (table["accuracy"].notna() ^ table["rmse"].notna()).all()


def judged(folder, truth, first, second, metric="accuracy", **columns):
    tables = []
    for predictions in (first, second):
        plain = {"row_id": range(len(truth)), "group": range(len(truth)), "time_order": "", "new": "true"}
        table = pd.DataFrame({"truth": truth, "prediction": predictions, **plain, **columns})
        table.to_csv(folder / "predictions.csv", index=False)
        tables.append(read_scored_rows(folder, [metric]))
    assert pair(tables[0], tables[1].assign(truth="else"), [metric], "other") is None
    return pair(*tables, [metric], "other")


@pytest.mark.parametrize(("wins", "losses"), [(12, 2), (9, 5), (1, 11), (0, 0)])
def test_on_independent_rows_the_verdict_is_mcnemars(tmp_path, wins, losses):
    truth = np.arange(100) % 2
    first = truth ^ (np.arange(100) >= 100 - losses)
    second = truth ^ (np.arange(100) < wins)
    is_clear = wins + losses and binomtest(wins, wins + losses).pvalue < 0.05
    found = judged(tmp_path, truth, first, second)
    assert found["verdict"] == (("better" if wins > losses else "worse") if is_clear else "undecided")
    assert found["difference"] == pytest.approx((wins - losses) / 100)


@pytest.mark.parametrize(
    "columns",
    [{"group": np.arange(100) // 10}, {"time_order": range(100)}, {"new": ["false"] * 20 + ["true"] * 80}],
)
def test_wins_on_related_rows_or_on_learnt_ones_decide_nothing(tmp_path, columns):
    truth = np.arange(100) % 2
    second = truth ^ (np.arange(100) < 20)
    assert judged(tmp_path, truth, truth, second)["verdict"] == "better"
    assert judged(tmp_path, truth, truth, second, **columns)["verdict"] == "undecided"


def test_several_targets_count_alike_whatever_their_units(tmp_path):
    truth = np.random.default_rng(0).normal(size=(50, 2)) * [1, 1000]
    tables = []
    for errors in ([0.1, 200], [0.9, 100]):
        table = pd.DataFrame(
            np.hstack([truth, truth + errors]), columns=["truth:a", "truth:b", "prediction:a", "prediction:b"]
        )
        table.assign(row_id=range(50), group=range(50), time_order="", new="true").to_csv(tmp_path / "predictions.csv")
        tables.append(read_scored_rows(tmp_path, ["nrmse"]))
    found = pair(*tables, ["nrmse"], "other")
    assert (found["verdict"], found["verdict_by"]) == ("better", "nrmse")


def test_two_uneven_classes_are_paired_by_their_probabilities(tmp_path):
    truth = np.arange(400) % 10 == 0
    tables = []
    metrics = ["accuracy", "roc_auc"]
    for skill in (3, 1):
        chances = 1 / (1 + np.exp(9 - skill * truth - np.random.default_rng(skill).normal(size=400)))
        table = pd.DataFrame(
            {"truth": np.where(truth, "'-a", "b"), "prediction": "b", "p_b": 1 - chances, "p_-a": chances}
        )
        table.assign(row_id=range(400), group=range(400), time_order="", new="true").to_csv(
            tmp_path / "predictions.csv"
        )
        tables.append(read_scored_rows(tmp_path, metrics))
    found = pair(*tables, metrics, "other")
    first, second = (roc_auc_score(truth, each["p_-a"].astype(float)) for each in tables)
    assert (found["verdict"], found["verdict_by"]) == ("better", "roc_auc")
    assert found["difference"] == pytest.approx(first - second)


def test_a_run_without_test_rows_is_listed(runs, tmp_path):
    model = trainbook.train("linreg", generated(30, 0), "data.test_fraction=0", out=tmp_path / "run", quiet=True)
    assert trainbook.compare(runs / "full", model)["test_rows"].tolist() == [60, 0]


def test_several_labels_are_paired_label_by_label(tmp_path):
    truth = ["a;b", "b", ""] * 20
    found = judged(tmp_path, truth, truth, ["b", "b", ""] * 20, "micro_f1")
    assert (found["verdict"], found["verdict_by"], found["difference"]) == ("better", "macro_f1", 0.5)


@pytest.mark.parametrize(
    ("metric", "score", "interval", "shown"),
    [
        ("rmse", 133_512.3, (121_377.0, 146_861.0), "134,000 in 121,000 to 147,000"),
        ("accuracy", 0.96254, (0.92271, 0.98521), "0.963 in 0.923 to 0.985"),
        ("accuracy", 0.66667, (0.2993, 0.9251), "0.67 in 0.30 to 0.93"),
        ("r2", 0.999123, (0.99901, 0.99922), "0.99912 in 0.99901 to 0.99922"),
        ("mae", 0.00123456, None, "0.00123 in undefined"),
        ("rmse", 0.0, (0.0, 0.0), "0 in 0 to 0"),
    ],
)
def test_a_score_has_the_digits_that_its_interval_supports(metric, score, interval, shown):
    assert f"{format_score(metric, score, interval)} in {format_interval(metric, interval)}" == shown
