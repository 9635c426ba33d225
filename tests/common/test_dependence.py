"""Intervals and tests on rows in date order, by simulation on generated series."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from trainbook.common.tasks import Classification, Regression
from trainbook.common.tasks.resampling import Blocks, autocorrelation_time, is_beyond_chance, paired_test

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TRIALS = 150


def series(rng, count, rows, correlation):
    """Stationary, with variance 1."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(count, rows + 100)))[:, 100:]


def compare(truth, first, second, blocks):
    task = Regression()
    tallies = [task.tally(truth, each, blocks) for each in (first, second)]
    return paired_test(lambda tally: -task.tallied_scores(tally)["rmse"], *tallies)


@pytest.mark.parametrize("rows", [200, 1000])
def test_intervals_and_tests_hold_on_autocorrelated_errors(rows):
    rng = np.random.default_rng(0)
    true_scores = {"rmse": 1, "mae": np.sqrt(2 / np.pi), "r2": 0.75, "accuracy": 0.8}
    covered, findings = [], []
    for _ in range(TRIALS):
        times = rng.permutation(rows)  # the rows need not be given in their order
        signal, own, other = series(rng, 3, rows, 0.9)[:, times]
        truth = 2 * signal
        blocks = Blocks(np.arange(rows), times, np.column_stack([own, other, truth]) ** 2)
        found = Regression().intervals(truth, truth + own, blocks)
        findings.append(
            [compare(truth, truth + own, truth + other, blocks) != "undecided", is_beyond_chance(own * other, blocks)]
        )
        labels = rng.integers(2, size=rows)
        is_wrong = own > norm.ppf(0.8)
        blocks = Blocks(np.arange(rows), times, is_wrong[:, None])
        found |= Classification(["a", "b"]).intervals(labels, labels ^ is_wrong, blocks)
        covered.append([found[name][0] <= score <= found[name][1] for name, score in true_scores.items()])
    assert np.mean(covered, axis=0).min() >= 0.85
    assert (np.mean(findings, axis=0) <= [0.12, 0.01]).all()


def test_little_power_is_lost_on_independent_rows():
    rng, rows = np.random.default_rng(0), np.arange(200)
    wins = []
    for _ in range(TRIALS):
        truth, own, other = rng.normal(size=(3, len(rows))) * [[2], [1], [1.2]]
        both = Blocks(rows), Blocks(rows, rows, np.column_stack([own, other, truth]) ** 2)
        wins.append([compare(truth, truth + own, truth + other, blocks) == "better" for blocks in both])
    undated, dated = np.mean(wins, axis=0)
    assert dated > undated - 0.05 > 0.5


def test_a_good_model_of_a_short_series_still_beats_chance():
    truth, errors = series(np.random.default_rng(0), 2, 200, 0.9) * [[5], [1]]
    blocks = Blocks(np.arange(200), np.arange(200), np.column_stack([errors, truth]) ** 2)
    assert blocks.count == 8 and "8 runs of about 25" in blocks.describe()
    assert Regression().beats_chance(truth, truth + errors, blocks)


def test_runs_keep_groups_whole_though_some_span_the_period():
    rows = np.arange(1000)
    groups = np.where(rows % 50 == 0, -1, rows // 2)
    blocks = Blocks(groups, rows, series(np.random.default_rng(0), 1, 1000, 0.9).T ** 2)
    assert 8 <= blocks.count < 100
    assert len(set(zip(groups, blocks.of_row, strict=True))) == blocks.groups
    assert (np.diff(blocks.of_row[groups >= 0]) >= 0).all()


@pytest.mark.parametrize("loss", [0.0, 0.1, 1e300, np.inf, np.nan])
@pytest.mark.parametrize("rows", [1, 2, 50])
def test_equal_losses_show_no_dependence(rows, loss):
    blocks = Blocks(np.arange(rows), np.arange(rows), np.full((rows, 2), loss))
    assert (blocks.count, blocks.describe()) == (rows, "")


def test_the_autocorrelation_time_is_the_textbooks():
    (values,) = series(np.random.default_rng(0), 1, 100_000, 0.8)
    assert autocorrelation_time(values - values.mean()) == pytest.approx((1 + 0.8) / (1 - 0.8), rel=0.1)
