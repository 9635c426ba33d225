from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from trainbook.common.training.ngram_svm import NgramSvm


def encode(texts):
    width = max(map(len, texts))
    return np.array([[*text, *[0] * (width - len(text))] for text in texts])


@pytest.mark.parametrize("class_weights", [[1, 1, 1, 1], [0.5, 1, 3, 1]])
def test_the_plain_fit_is_scikit_learns_svm_on_tfidf(class_weights):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)  # the fourth class has no rows
    texts = [[*rng.integers(1, 60, rng.integers(1, 12)), 60 + label + rng.integers(2)] for label in truth]
    data = SimpleNamespace(
        rows=SimpleNamespace(store=SimpleNamespace(inputs=texts, lengths=np.array([len(text) for text in texts]))),
        spec=SimpleNamespace(encode=encode),
        task=SimpleNamespace(outputs=4),
        config=SimpleNamespace(seed=0),
        truth=truth,
    )
    weights = np.array(class_weights, float)
    svm = NgramSvm(data, lambda batch: [batch], class_weights=weights)
    scores = svm.scores(svm.fit(np.arange(200)), np.arange(200, 300))

    present = np.array([np.isin(np.arange(1, 64), text) for text in texts], float)
    features = TfidfTransformer().fit(present[:200]).transform(present)
    expected = LinearSVC().fit(features[:200], truth[:200], weights[truth[:200]]).decision_function(features[200:])
    np.testing.assert_allclose(scores[:, :3], expected, atol=0.03)
    assert (scores[:, 3] < -1).all()
