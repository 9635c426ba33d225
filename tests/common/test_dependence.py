"""Intervals and tests on rows in date order, by simulation on generated series."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from trainbook.common.tasks import Classification, Regression
from trainbook.common.tasks.baselines import Baseline
from trainbook.common.tasks.comparison import Comparison
from trainbook.common.tasks.resampling import Blocks, autocorrelation_time
from trainbook.common.tasks.verdict import judge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TRIALS = 150


def series(rng, count, rows, correlation):
    """Stationary, with variance 1."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(count, rows + 100)))[:, 100:]


def compare(task, truth, own, other, times):
    baselines = {"classical": Baseline("other", 0, other), "trivial": Baseline("constant", 0, np.zeros_like(truth))}
    return Comparison(task, truth, Baseline("model", 0, own), baselines, groups=np.arange(len(truth)), times=times)


def is_decided(comparison):
    return judge(comparison).outcome != "undecided"


def trial(rng, rows, correlation, is_dated=True):
    """For two equal models: whether each interval holds the true score, and whether each verdict tells them apart."""
    times = rng.permutation(rows)  # the rows need not be given in their order
    signal, own, other = series(rng, 3, rows, correlation)[:, times]
    times = times if is_dated else None
    truth = 3 * signal
    numbers = compare(Regression(), truth, truth + own, truth + other, times)
    labels = rng.integers(2, size=rows)
    wrong = norm.ppf(0.8)
    classes = compare(Classification(["a", "b"]), labels, labels ^ (own > wrong), labels ^ (other > wrong), times)
    found = numbers.intervals | classes.intervals
    true_scores = {"rmse": 1, "mae": np.sqrt(2 / np.pi), "r2": 8 / 9, "accuracy": 0.8}
    covered = [found[name][0] <= score <= found[name][1] for name, score in true_scores.items()]
    return covered, [is_decided(numbers), is_decided(classes)]


@pytest.mark.parametrize("rows", [200, 1000])
def test_intervals_and_verdicts_hold_on_autocorrelated_errors(rows):
    rng = np.random.default_rng(0)
    covered, findings = zip(*(trial(rng, rows, 0.9) for _ in range(TRIALS)), strict=True)
    assert np.mean(covered, axis=0).min() >= 0.85
    assert np.mean(findings, axis=0).max() <= 0.12


def test_a_series_of_noise_does_not_beat_chance():
    rng = np.random.default_rng(0)
    findings = []
    for _ in range(TRIALS):
        truth, noise = series(rng, 2, 1000, 0.9)
        found = compare(Regression(), truth, 0.1 * noise, np.zeros(1000), np.arange(1000))
        findings.append(found.beats_chance())
    assert np.mean(findings) <= 0.01


def unequal_trial(rng, rows):
    truth, own, other = rng.normal(size=(3, rows))
    spread = np.exp(0.7 * truth)
    return is_decided(compare(Regression(), 9 * truth, 9 * truth + spread * own, 9 * truth + spread * other, None))


def test_verdicts_hold_under_unequal_variance():
    rng = np.random.default_rng(0)
    assert np.mean([unequal_trial(rng, 1000) for _ in range(TRIALS)]) <= 0.08


def power_trial(rng, rows, ratio):
    """Whether the better of two models wins on independent rows, without dates and with them."""
    truth, own, other = rng.normal(size=(3, rows)) * [[3], [1], [ratio]]
    both = (compare(Regression(), truth, truth + own, truth + other, times) for times in (None, np.arange(rows)))
    return [judge(each).outcome == "better" for each in both]


def test_little_power_is_lost_on_independent_rows():
    rng = np.random.default_rng(0)
    undated, dated = np.mean([power_trial(rng, 200, 1.2) for _ in range(TRIALS)], axis=0)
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
