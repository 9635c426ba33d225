import numpy as np
import pytest

import trainbook

from ..helpers import read_json, write_csv
from .conftest import labelled


@pytest.mark.parametrize("ngram_share", [0, 0.99])
def test_the_frozen_epoch_predicts_a_number_by_its_head_and_by_its_ngrams(train, tmp_path, ngram_share):
    prices = {"fruit": 1000, "tool": 1900, "pet": 2500}
    rows = [(text, prices[label]) for text, label in labelled(400, lengths=(2,))]
    table = write_csv(tmp_path / "a.csv", [("text", "price"), *rows])
    run = train(table, "data.target=price", "train.epochs=1", f"model.ngram_share={ngram_share}")
    assert read_json(run / "metrics.json")["test"]["r2"] > (0.9 if ngram_share else 0.3)


def test_a_text_may_have_several_labels_or_none(train, tmp_path):
    tags = {"fruit": "alive;food", "tool": "", "pet": "alive"}
    rows = [(text, tags[label]) for text, label in labelled(300, lengths=(3,))]
    run = train(write_csv(tmp_path / "a.csv", [("text", "tags"), *rows]), "data.multilabel=tags")
    found = trainbook.load(run).predict(["ba de fi mango", "ba de fi drill", "ba de fi puppy"])
    assert list(found["prediction"].fillna("")) == list(tags.values())
    np.testing.assert_array_less(found["p_food"][1:], 0.3)
