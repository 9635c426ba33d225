import random

import numpy as np

import trainbook

from ..helpers import chances, read_csv, read_json, write_csv
from .conftest import TINY_NGRAMS, labelled, load, module

PRICES = {"fruit": 1000, "tool": 1900, "pet": 2500}
UNTRAINED = ["train.epochs=1", "train.lr=1e-9"]


def test_the_ngrams_predict_a_number_in_its_own_units(train, tmp_path):
    rows = [(text, PRICES[label]) for text, label in labelled(300)]
    run = train(write_csv(tmp_path / "a.csv", [("text", "price"), *rows]), "data.target=price", *UNTRAINED)
    assert read_json(run / "metrics.json")["test"]["r2"] > 0.8
    found = trainbook.load(run).predict(["abc mango def ghi", "abc puppy def ghi"])["prediction"]
    np.testing.assert_allclose(found, [1000, 2500], rtol=0.2)


def test_thresholds_are_chosen_before_the_ngrams_learn_the_validation_rows(train, tmp_path):
    # No text tells its labels, so F1 is best if nearly all rows get them. Learnt rows would ask for a higher threshold.
    rng = random.Random(0)
    rows = [(text, ";".join(label for label in "ab" if rng.random() < 0.3)) for text, _ in labelled(800)]
    path = write_csv(tmp_path / "a.csv", [("text", "tags"), *rows])
    run = train(path, "data.multilabel=tags", "data.validation_fraction=0.3", *UNTRAINED)
    scored = read_csv(run / "predictions.csv")
    assert np.mean([row["prediction"] == "a;b" for row in scored]) > 0.8
    np.testing.assert_allclose(chances(scored).mean(axis=0), 0.3, atol=0.07)


def test_a_baseline_that_starts_before_the_ngrams_gets_the_rows_that_they_will_learn(table):
    baseline = module("__init__").pipeline().baseline
    data = load(table, *TINY_NGRAMS)
    assert baseline(data).rows == len(data.split.train) + len(data.split.validation) > len(data.split.train)
    assert baseline(load(table, "model.ngrams=0")).rows == len(data.split.train)
