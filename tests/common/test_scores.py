"""Scores, intervals, verdicts, calibration and occlusion, on generated predictions."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from trainbook.common.data.spec import Spec
from trainbook.common.runs.coverage import cover
from trainbook.common.tasks import Classification, Regression
from trainbook.common.tasks.baselines import Baseline
from trainbook.common.tasks.comparison import Comparison
from trainbook.common.tasks.occlusion import image_marks, text_marks
from trainbook.common.tasks.probabilities import calibration_bins, fit_temperature, precision_recall
from trainbook.common.tasks.verdict import judge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def classifier(count):
    return Classification([f"c{label}" for label in range(count)])


def compared(task, truth, model, groups=None, **baselines):
    return Comparison(task, truth, model, baselines, np.arange(len(truth)) if groups is None else groups)


def intervals(task, truth, predictions, groups=None):
    return compared(task, truth, Baseline("network", 0, predictions), groups).intervals


def verdict(task, truth, predictions, groups=None, trivial=0, **others):
    others["trivial"] = np.full(len(truth), trivial)
    baselines = {key: Baseline(key, 0, each) for key, each in others.items()}
    return judge(compared(task, truth, Baseline("network", 0, predictions), groups, **baselines))


def ranking(name, margins):
    return Baseline(name, 0, (margins > 0).astype(int), margins[:, None] * [0, 1])


def test_scores_are_scikit_learns(rng):
    truth, predictions = rng.choice([0, 1, 2, 5], 80), rng.choice([0, 1, 3, 5], 80)
    assert classifier(7).scores(truth, predictions) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predictions),
            "macro_f1": metrics.f1_score(truth, predictions, average="macro"),
        }
    )
    truth, predictions = rng.normal(size=(2, 80))
    assert Regression().scores(truth, predictions) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(truth, predictions),
            "mae": metrics.mean_absolute_error(truth, predictions),
            "r2": metrics.r2_score(truth, predictions),
        }
    )


def test_several_targets_are_scored_each_alone_and_together_in_units_of_their_spread(rng):
    task = Regression(["a", "b"], [0.0, 0.0], [1.0, 100.0])
    truth, predictions = rng.normal(size=(2, 80, 2)) * [1, 100]
    scores = task.scores(truth, predictions)
    assert scores["nrmse"] == pytest.approx(metrics.mean_squared_error(truth / [1, 100], predictions / [1, 100]) ** 0.5)
    assert [scores["r2:a"], scores["r2:b"]] == pytest.approx(
        metrics.r2_score(truth, predictions, multioutput="raw_values")
    )
    assert (
        intervals(task, truth, predictions)["mae:b"] == intervals(Regression(), truth[:, 1], predictions[:, 1])["mae"]
    )
    assert task.scores(truth[:0], predictions[:0]) == dict.fromkeys(scores)


def test_the_precision_recall_curve_is_scikit_learns(rng):
    positive = rng.random(200) < 0.2
    scores = (positive + rng.normal(size=200)).round(1)  # with ties
    curve, (precision, recall, _) = precision_recall(positive, scores), metrics.precision_recall_curve(positive, scores)
    assert curve["average_precision"] == pytest.approx(metrics.average_precision_score(positive, scores))
    assert set(curve["points"][1:]) <= set(zip(recall, precision, strict=True))
    assert {point[0] for point in curve["points"]} == set(recall)


@pytest.mark.parametrize(("right", "rows"), [(30, 30), (0, 30), (2, 3), (170, 200)])
def test_accuracy_on_independent_rows_has_the_exact_binomial_interval(right, rows):
    found = intervals(classifier(2), np.ones(rows, int), (np.arange(rows) < right).astype(int))["accuracy"]
    assert found == pytest.approx(tuple(binomtest(right, rows).proportion_ci()))


def generated_classes(rng, groups, size, shares, skill):
    """In each group, a prediction is the truth with a probability drawn from a beta distribution, or else a guess."""
    group = np.repeat(np.arange(groups), size)
    truth, guesses = rng.choice(len(shares), (2, len(group)), p=shares)
    return truth, np.where(rng.random(len(group)) < rng.beta(*skill, groups)[group], truth, guesses), group


def generated_numbers(rng, groups, size):
    group = np.repeat(np.arange(groups), size)
    signal = 2 * rng.normal(size=len(group))
    return signal + rng.normal(size=groups)[group] + 0.5 * rng.normal(size=len(group)), signal, group


@pytest.mark.parametrize(
    ("task", "generate", "groups", "options"),
    [
        (classifier(2), generated_classes, 30, (1, [0.5, 0.5], (9, 1))),
        (classifier(2), generated_classes, 200, (1, [0.96, 0.04], (6, 4))),
        (classifier(4), generated_classes, 1200, (1, [0.25] * 4, (8, 2))),
        (classifier(200), generated_classes, 1000, (1, [0.005] * 200, (7, 3))),
        (classifier(2), generated_classes, 8, (30, [0.5, 0.5], (0.8, 0.2))),
        (Regression(), generated_numbers, 8, (1,)),
        (Regression(), generated_numbers, 800, (1,)),
        (Regression(), generated_numbers, 10, (20,)),
    ],
)
def test_intervals_cover_the_true_score_and_are_not_far_too_wide(rng, task, generate, groups, options):
    true = task.scores(*generate(rng, 300_000 // options[0], *options)[:2])
    true.pop("roc_auc", None)  # these are predictions without outputs
    samples = [generate(rng, groups, *options) for _ in range(200)]
    found = [intervals(task, *sample) for sample in samples]
    for name, score in true.items():
        low, high = np.array([each[name] for each in found]).T
        assert np.mean((low <= score) & (score <= high)) >= 0.91, name
        if groups >= 200:
            spread = np.std([task.scores(*sample[:2])[name] for sample in samples])
            assert np.median(high - low) < 1.75 * 2 * 1.96 * spread, name  # macro F1 allows for its bias too


def test_copies_of_rows_add_no_certainty_however_their_groups_are_numbered(rng):
    truth, predictions, groups = generated_numbers(rng, 700, 1)
    repeated = intervals(Regression(), truth.repeat(5), predictions.repeat(5), rng.permutation(groups).repeat(5))
    for name, interval in intervals(Regression(), truth, predictions).items():
        assert repeated[name] == pytest.approx(interval)
    labels = np.arange(500) % 2
    assert intervals(classifier(2), labels, labels, np.arange(500) // 100)["accuracy"][0] < 0.5
    assert intervals(classifier(2), labels, labels, np.zeros(500))["accuracy"] == (0, 1)


def test_regression_intervals_at_the_edges():
    truth, predictions = np.array([1.0, 2, 4, 3, 7]), np.array([1.1, 2, 3, 3.5, 6])
    assert intervals(Regression(), truth[:1], predictions[:1]) == {"rmse": None, "mae": None, "r2": None}
    equal = intervals(Regression(), np.ones(5), np.full(5, 3.0))
    assert equal["r2"] is None and equal["rmse"][0] < 2 < equal["rmse"][1]
    plain = intervals(Regression(), truth, predictions)
    for unit in (1e-200, 1e200):
        scaled = intervals(Regression(), truth * unit, predictions * unit)
        assert np.array(scaled["rmse"]) / unit == pytest.approx(plain["rmse"])
        assert scaled["r2"] == pytest.approx(plain["r2"])


@pytest.mark.parametrize(("groups", "size"), [(3, 1), (12, 1), (150, 1), (12, 20)])
def test_noise_is_not_better(rng, groups, size):
    group, outcomes = np.repeat(np.arange(groups), size), []
    for _ in range(40):
        for shares in ([0.5, 0.5], [0.5, 0.2, 0.1, 0.1, 0.1]):  # among these, guesses beat a constant by macro F1
            truth, guesses = rng.choice(len(shares), (2, groups), p=shares)[:, group]
            outcomes.append(verdict(classifier(len(shares)), truth, guesses, group).outcome)
        truth, guesses = rng.normal(size=(2, groups))[:, group]  # the guesses are nearer than the training mean is
        outcomes.append(verdict(Regression(), truth, 0.1 * guesses, group, trivial=3.0).outcome)
    assert "better" not in outcomes


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (7, 0), (30, 20), (40, 18), (18, 40), (0, 0)])
def test_the_verdict_is_mcnemars_exact_test(wins, losses):
    truth, rows = np.arange(400) % 2, np.arange(400)
    both_wrong = rows >= 340  # which widens each one's own interval, and must not blur the comparison
    own, other = truth ^ ((rows < losses) | both_wrong), truth ^ ((rows >= 100) & (rows < 100 + wins) | both_wrong)
    is_clear = wins + losses and binomtest(wins, wins + losses).pvalue < 0.05
    expected = "undecided" if not is_clear else "better" if wins > losses else "worse"
    assert verdict(classifier(2), truth, own, classical=other)[:2] == (expected, "accuracy")


def test_a_perfect_fit_on_few_rows_is_undecided_and_not_called_useless():
    truth = np.arange(4.0)
    found = verdict(Regression(), truth, truth)
    assert found.outcome == "undecided" and "the verdict's test needs more than" in found.text


def test_wins_within_two_groups_decide_nothing():
    truth = np.arange(400) % 2
    other = truth ^ (np.arange(400) < 40)
    assert verdict(classifier(2), truth, truth, classical=other).outcome == "better"
    assert verdict(classifier(2), truth, truth, np.arange(400) // 20, classical=other).outcome == "undecided"


def test_uneven_classes_go_by_macro_f1_and_a_missed_class_is_named():
    truth = np.repeat([0, 1, 2], [400, 60, 20])
    own, other = np.where(truth == 2, 0, truth), np.where(np.arange(480) < 30, 1, truth)
    assert np.mean(own == truth) > np.mean(other == truth)
    assert verdict(classifier(3), truth, own, classical=other)[:2] == ("worse", "macro_f1")
    assert classifier(3).notices(truth, own)[0].endswith(": c2 (0 of 20).")
    assert classifier(3).notices(truth, other) == []


def test_with_one_rare_class_of_two_the_better_probabilities_win(rng):
    signal, noise = rng.normal(size=(2, 3000))
    truth = (1.5 * signal - 4 + rng.logistic(size=3000) > 0).astype(int)
    exact = ranking("exact", 1.5 * signal - 4)
    bold = ranking("bold", signal + noise - 2)  # it names the rare class more often
    trivial = ranking("trivial", np.zeros(3000))
    found = compared(classifier(2), truth, exact, classical=bold, trivial=trivial)
    assert found.scores["macro_f1"] < found.baseline_scores["classical"]["macro_f1"]
    assert judge(found)[:2] == ("better", "roc_auc")
    assert judge(compared(classifier(2), truth, bold, classical=exact, trivial=trivial)).outcome == "worse"
    timid = [ranking("timid", each - 99) for each in (signal, noise)]  # neither ever names it
    assert compared(classifier(2), truth, timid[0], other=timid[1]).outcome("other") == "better"
    assert compared(classifier(2), truth, exact, other=exact).outcome("other") == "equal"


@pytest.mark.parametrize("rare", [2, 10, 30])
def test_equally_good_rankings_are_seldom_told_apart_and_noise_never_wins(rng, rare):
    truth = (np.arange(100) < rare).astype(int)
    trivial = ranking("trivial", np.zeros(100))
    outcomes = []
    for first, second, noise in rng.normal(size=(120, 3, 100)):
        pair = compared(classifier(2), truth, ranking("a", truth + first), other=ranking("b", truth + second))
        outcomes.append(pair.outcome("other"))
        assert not compared(classifier(2), truth, ranking("noise", noise), trivial=trivial).beats_chance()
    assert np.isin(outcomes, ["better", "worse"]).mean() <= 0.09


def test_a_ranking_that_beats_the_constant_is_not_called_no_better():
    truth = (np.arange(300) < 8).astype(int)
    margins = np.append(np.linspace(0.65, 0.9, 8), np.linspace(0, 1, 292)) - 9  # it never names the rare class
    found = compared(classifier(2), truth, ranking("network", margins), trivial=ranking("trivial", np.zeros(300)))
    assert found.outcome("trivial") == "better" and "ahead of the trivial baseline" in judge(found).text


def test_huge_numbers_neither_lose_their_score_nor_pass_for_a_lead():
    assert Regression().scores(np.array([1e200]), np.array([3e200]))["rmse"] == pytest.approx(2e200)
    truth = np.arange(30.0)
    with np.errstate(all="ignore"):
        assert "no better than the trivial" in verdict(Regression(), truth, truth + 1e200).text


def test_answering_every_row_has_the_interval_of_all_the_rows(rng):
    rows = np.arange(600)
    truth = rows % 3
    outputs = 9.0 * np.eye(3)[(truth + (rng.random(600) < 0.2)) % 3]
    streaky = {"classical": Baseline("other", 0, (truth + rows // 60 % 2) % 3)}
    found = Comparison(classifier(3), truth, Baseline("network", 0, outputs.argmax(1), outputs), streaky, rows, rows)
    assert cover(found, "row", np.empty(0), None, None).table[0]["interval"] == found.intervals["accuracy"]


def test_a_line_equals_least_squares_and_loses_to_trees(rng):
    x = rng.normal(size=200)
    truth = 3 * x + x**2
    assert verdict(Regression(), truth, 3 * x + 1).outcome == "better"
    equal = verdict(Regression(), truth, 3 * x + 1, squares=3 * x + 1 + 1e-12)
    assert equal[:3] == ("undecided", "rmse", "By RMSE, the network equals squares, and beats trivial.")
    beaten = verdict(Regression(), truth, 3 * x + 1, squares=3 * x + 1, trees=truth + 0.1)
    assert beaten.outcome == "worse" and "is worse than trees, equals squares" in beaten.text


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_calibration_finds_the_temperature_and_keeps_the_predictions(rng, temperature):
    task = Classification(["a", "b", "c"], [0.7, 0.2, 0.1])
    true_logits = 2 * rng.normal(size=(8000, 3))
    truth = (true_logits + rng.gumbel(size=(8000, 3))).argmax(axis=1)
    logits = true_logits * temperature - task.logit_offsets
    calibrated = task.calibrated(logits, truth)
    probabilities = calibrated.decode(logits)
    np.testing.assert_allclose(probabilities, softmax(true_logits, axis=1), atol=0.02)
    assert (probabilities.argmax(axis=1) == task.predictions(logits)).all()
    confidence, right = np.array(calibration_bins(probabilities.max(axis=1), task.predictions(logits) == truth)).T
    np.testing.assert_allclose(confidence, right, atol=0.05)


@pytest.mark.parametrize("rows", [1, 10, 100])
def test_rows_without_a_mistake_do_not_make_it_certain(rows):
    logits = np.tile(np.log([0.7, 0.3]), (rows, 1))
    confidence = softmax(logits[0] / fit_temperature(logits, np.zeros(rows, int)))[0]
    assert 0.7 < confidence < (rows + 2) / (rows + 2.5) * 0.995


@pytest.mark.parametrize(
    ("text", "cause", "marked"),
    [
        ("the card was late again", "late", "late "),
        ("今天的比赛很精彩我们赢了", "赛", "赛"),
        ("ab " * 150 + "X", "X", "ab ab X"),
    ],
)
def test_occlusion_marks_the_characters_that_count(text, cause, marked):
    marks = text_marks(text, 600, lambda texts: np.array([float(cause in each) for each in texts]))
    assert "".join(piece for piece, _ in marks) == text and len(marks) <= 48
    assert [piece for piece, effect in marks if effect] == [marked]


@pytest.mark.parametrize("words", [10_000, 100_000])
def test_occlusion_reads_fewer_copies_of_a_very_long_text(words):
    read = []
    text_marks("word " * words, 600, lambda texts: read.extend(texts) or np.ones(len(texts)))
    assert sum(map(len, read)) <= 300_000


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16])
def test_occlusion_marks_the_pixels_that_count_where_the_pictures_show_them(dtype):
    class UpsideDown(Spec):
        def pictures(self, value):
            return [value[:3, ::-1].astype(np.uint8), value[3:].astype(np.uint8)]

    image = np.full((6, 24, 36), 10, dtype)
    image[:, 1, 8] = image[:, 20, 30] = 200
    marks = image_marks(image, UpsideDown(), lambda images: np.array([float(each[0, 1, 8]) for each in images]))
    assert [np.argwhere(each).tolist() for each in marks] == [[[5, 1]], [[0, 1]]]


def test_a_class_is_found_by_another_spelling_unless_two_classes_share_it():
    task = Classification(["5", "ham", "spam", "SPAM"])
    assert task.numbers_of(["5.0", "Ham", "SPAM", "Spam", "eggs"]) == [0, 1, 3, -1, -1]
    assert task.numbers_of(["ham", "Ham"], exact=True) == [1, -1]
