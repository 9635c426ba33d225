from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from trainbook.common.tasks import Classification, MultiLabel, Regression, linear_fit
from trainbook.common.training.ngram_svm import COSTS, NgramSvm

TRAIN, VALIDATION = np.arange(200), np.arange(200, 300)
RNG = np.random.default_rng(0)
KINDS = RNG.integers(3, size=300)
TEXTS = [[*RNG.integers(1, 60, RNG.integers(1, 12)), 60 + kind + RNG.integers(2)] for kind in KINDS]
PRESENT = np.array([np.isin(np.arange(1, 64), text) for text in TEXTS])
FEATURES = TfidfTransformer().fit(PRESENT[TRAIN]).transform(PRESENT)


def encode(texts):
    width = max(map(len, texts))
    return np.array([[*text, *[0] * (width - len(text))] for text in texts])


def fitter(task, truth, are_new=True, texts=TEXTS, **options):
    data = SimpleNamespace(
        rows=SimpleNamespace(store=SimpleNamespace(inputs=texts, lengths=np.array([len(text) for text in texts]))),
        split=SimpleNamespace(train=TRAIN, validation=VALIDATION, is_new=lambda *_: np.array([are_new])),
        spec=SimpleNamespace(encode=encode),
        task=task,
        config=SimpleNamespace(seed=0),
        truth=truth,
    )
    return NgramSvm(data, lambda batch: [batch], **options)


@pytest.mark.parametrize("class_weights", [[1, 1, 1, 1], [0.5, 1, 3, 1]])
def test_the_plain_fit_is_scikit_learns_svm_on_tfidf(class_weights):
    weights = np.array(class_weights, float)
    svm = fitter(Classification([*"abcd"]), KINDS, class_weights=weights)  # the fourth class has no rows
    scores = svm.scores(svm.tune(), VALIDATION) / 4
    expected = LinearSVC().fit(FEATURES[TRAIN], KINDS[TRAIN], weights[KINDS[TRAIN]])
    np.testing.assert_allclose(scores[:, :3], expected.decision_function(FEATURES[VALIDATION]), atol=0.03)
    assert (scores[:, 3] < -1).all()


def test_each_label_gets_an_svm_unless_no_row_or_every_row_has_it():
    truth = np.column_stack([PRESENT[:, 59:61], KINDS < 0, KINDS >= 0])
    svm = fitter(MultiLabel([*"abcd"], truth.mean(0).tolist()), truth)
    scores = svm.scores(svm.tune(), VALIDATION) / 4
    expected = OneVsRestClassifier(LinearSVC(C=svm.cost)).fit(FEATURES[TRAIN], truth[TRAIN, :2])
    np.testing.assert_allclose(scores[:, :2], expected.decision_function(FEATURES[VALIDATION]), atol=0.05)
    assert (scores[:, 2] < -1).all() and (scores[:, 3] > 1).all()


@pytest.mark.parametrize(
    ("signal", "are_new", "cost"), [(20, True, max(COSTS)), (0, True, min(COSTS)), (0, False, 1)], ids=str
)
def test_numbers_get_a_ridge_regression_whose_cost_suits_the_noise_and_keeps_recurring_texts(signal, are_new, cost):
    truth = signal * PRESENT[:, 59:61] + np.random.default_rng(1).normal(size=(300, 2))
    task = Regression(["a", "b"], truth.mean(0).tolist(), truth.std(0).tolist())
    svm = fitter(task, truth, are_new)
    found = task.decode(svm.scores(svm.tune(), VALIDATION))
    assert svm.cost == cost
    expected = Ridge(0.5 / cost).fit(FEATURES[TRAIN], truth[TRAIN]).predict(FEATURES[VALIDATION])
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_fit_to_the_rows_near_each_margin_is_the_svm_of_all_rows(monkeypatch):
    classes = np.arange(300) % 30
    texts = [[*text, 70 + kind] for text, kind in zip(TEXTS, classes, strict=True)]
    sizes, fit = [], LinearSVC.fit
    features = np.hstack([PRESENT, np.eye(30)[classes]])
    features = TfidfTransformer().fit(features[TRAIN]).transform(features)
    expected = LinearSVC().fit(features[TRAIN], classes[TRAIN]).decision_function(features[VALIDATION])
    monkeypatch.setattr(linear_fit, "SAMPLED_ROWS", 30 * 45)
    monkeypatch.setattr(LinearSVC, "fit", lambda svm, *data: sizes.append(len(data[1])) or fit(svm, *data))
    svm = fitter(Classification([*map(str, range(30))]), classes, texts=texts, class_weights=np.ones(30))
    scores = svm.scores(svm.tune(), VALIDATION) / 4
    assert max(sizes) < 130 and np.abs(scores - expected).mean() < 0.05
    assert np.mean(scores.argmax(1) == expected.argmax(1)) > 0.97


def test_each_kind_of_ngram_has_its_share_of_a_small_vocabulary():
    svm = fitter(Classification([*"abc"]), KINDS, most_ngrams=8)
    svm.find_ngrams = lambda batch: [np.tile(np.arange(100, 120), (len(batch), 1)), batch * (batch >= 60)]
    assert np.isin([61, 62], svm.tune().buckets).all()


@pytest.mark.parametrize(("unique", "is_kept"), [(1, True), (20, False)])
def test_small_classes_learn_from_a_word_seen_once_unless_most_words_are(unique, is_kept):
    texts = [[*text, *range(100 + 20 * row, 100 + 20 * row + unique)] for row, text in enumerate(TEXTS)]
    svm = fitter(Classification([*"abc"]), KINDS, texts=texts, least_texts=2, small_classes=True)
    assert (100 in svm.tune().buckets) == is_kept


def test_a_rare_label_keeps_the_whole_of_its_naive_bayes_ratios():
    labels = np.column_stack([np.arange(300) % 25 == 0, KINDS == 0])
    svm = fitter(MultiLabel([*"ab"], [0.04, 0.3]), labels, naive_bayes=True, small_classes=True)
    inside, outside = (PRESENT[TRAIN][labels[TRAIN, 0] == side].sum(0) + 1 for side in (True, False))
    is_seen = PRESENT[TRAIN].any(0)
    ratios = np.log(inside / inside[is_seen].sum() / (outside / outside[is_seen].sum()))
    scaled = FEATURES.toarray() * np.sqrt(np.abs(ratios))
    scaled /= np.sqrt(np.square(scaled[TRAIN]).sum(1).mean())
    expected = LinearSVC().fit(scaled[TRAIN], labels[TRAIN, 0]).decision_function(scaled[VALIDATION])
    assert np.abs(svm.scores(svm.fit(TRAIN), VALIDATION)[:, 0] / 4 - expected).mean() < 0.02
