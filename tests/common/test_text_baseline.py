import random
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from trainbook.common.config.settings import Settings
from trainbook.common.data.spec import Spec
from trainbook.common.tasks import Classification, Regression, text_baseline

CLASSES, NUMBERS = Classification(["a", "b", "c"]), Regression("y")


def baseline(texts, truth, task, trained_on):
    rows = np.arange(len(texts))
    split = SimpleNamespace(train=rows[:trained_on], test=rows[trained_on:])
    inputs = SimpleNamespace(inputs=texts, store=SimpleNamespace(lengths=np.array([len(text) for text in texts])))
    data = SimpleNamespace(rows=inputs, truth=np.array(truth), split=split, task=task, config=Settings(), spec=Spec())
    return text_baseline.tfidf_baseline(data)


@pytest.mark.parametrize(("task", "model"), [(CLASSES, LinearSVC(C=0.5)), (NUMBERS, Ridge())])
def test_it_is_the_plain_model_of_words_and_characters(task, model, monkeypatch):
    monkeypatch.setattr(text_baseline, "CHARACTERS_AT_ONCE", 3000)
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdeé中,", k=rng.randint(1, 8))) for _ in range(80)]
    texts = [" ".join(rng.choices(words, k=8)) for _ in range(200)]
    truth = [rng.randrange(3) for _ in texts]  # noise, so that only the same model gives the same answers
    features = make_union(
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 5), analyzer="char_wb", min_df=2),
    )
    expected = make_pipeline(features, model).fit(texts[:120], truth[:120]).predict(texts[120:])
    assert np.mean(np.abs(baseline(texts, truth, task, 120).predictions - expected) < 0.02) > 0.97


def test_too_much_text_means_fewer_texts_that_are_whole_and_of_every_class(monkeypatch):
    monkeypatch.setattr(text_baseline, "MOST_BYTES", 20_000)
    truth = [2, *[0, 1] * 50]
    found = baseline(["filler " * 140 + ["north", "south", "west"][label] for label in truth], truth, CLASSES, 81)
    assert 21 <= found.rows <= 22 and found.predictions.tolist() == truth[81:]


def test_texts_without_words():
    assert baseline(["+", "-", "?"] * 5, [0, 1, 2] * 5, CLASSES, 12).predictions.tolist() == [0, 1, 2]
