from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from trainbook.common.tasks import Classification, MultiLabel, Regression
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


def fitter(task, truth, are_new=True, **options):
    data = SimpleNamespace(
        rows=SimpleNamespace(store=SimpleNamespace(inputs=TEXTS, lengths=np.array([len(text) for text in TEXTS]))),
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
