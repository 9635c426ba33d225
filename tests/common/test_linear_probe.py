import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from trainbook.common.tasks import Classification, MultiLabel, Regression
from trainbook.common.training.linear_probe import fit_linear_probe


def probe(task, features, truth, held_out=1000):
    trained = len(truth) - held_out
    return fit_linear_probe(task, features[:trained], truth[:trained], features[trained:], truth[trained:])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("held_out", [0, 1000])
def test_it_recovers_the_true_probabilities_from_features_in_any_units(classes, held_out):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(6000, 4))
    logits = causes @ rng.normal(size=(4, classes)) + np.arange(classes)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    features = np.column_stack([causes * [1, 2, 5, 10] + 50, np.ones(6000)])
    weight, bias = probe(Classification(list("abc"[:classes])), features, labels, held_out)
    assert np.abs(softmax(features @ weight.T + bias, axis=1) - softmax(logits, axis=1)).mean() < 0.02


def test_class_weights_make_the_classes_equally_likely():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(3000, 2)), (rng.random(3000) < 0.1).astype(int)
    for shares, expected in ((None, 0.1), ([0.9, 0.1], 0.5)):
        weight, bias = probe(Classification(["a", "b"], shares), features, labels)
        assert softmax(features @ weight.T + bias, axis=1)[:, 1].mean() == pytest.approx(expected, abs=0.04)


def test_a_class_without_training_rows_keeps_its_place_and_is_not_predicted():
    labels = np.tile([0, 2], 20)
    features = np.eye(3)[labels]
    weight, bias = probe(Classification(list("abc")), features, labels, 10)
    assert (features @ weight.T + bias).argmax(axis=1).tolist() == labels.tolist()


def test_a_regression_head_gives_standardised_targets():
    features = np.random.default_rng(0).normal(size=(2000, 3))
    truth = features @ [30, -40, 0] + 1000
    task = Regression("price", 1000, 50)
    weight, bias = probe(task, features, truth)
    np.testing.assert_allclose(task.decode(features @ weight.T + bias), truth, atol=0.1)


def test_several_labels_get_a_logistic_regression_each():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 4)) * [1, 2, 5, 10]
    truth = features @ rng.normal(size=(4, 3)) / 8 + [0, -2, -3] + rng.logistic(size=(3000, 3)) > 0
    weight, bias = probe(MultiLabel(list("abc"), []), features, truth, held_out=0)
    expected = [LogisticRegression().fit(features, each).predict_proba(features)[:, 1] for each in truth.T]
    np.testing.assert_allclose(expit(features @ weight.T + bias).T, expected, atol=0.01)


def test_several_targets_get_a_row_each():
    features = np.random.default_rng(0).normal(size=(2000, 3))
    truth = features[:, :2] * [30, -1] + [1000, 5]
    task = Regression(["price", "age"], [1000, 5], [30, 1])
    weight, bias = probe(task, features, truth)
    np.testing.assert_allclose(task.decode(features @ weight.T + bias), truth, atol=0.1)
