"""Each test makes a mistake from the README's table, shows its symptom, and gives the recipe the same input."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from ..helpers import chances, parse_csv, read_csv, read_json, write_csv, write_jsonl
from .conftest import RECIPE, WORDS, labelled, load, module


def write_reviews(folder, extra=()):
    for category in WORDS:
        reviews = [{"reviewText": text, "summary": "Head"} for text, label in labelled() if label == category]
        write_jsonl(folder / f"reviews_{category}_5.json", [*(extra if category == "fruit" else ()), *reviews])
    return folder


def test_a_string_reaches_the_batch(mx, train, table):
    texts, names = map(np.array, zip(*labelled(), strict=True))
    dataset = mx.gluon.data.ArrayDataset(np.zeros((len(texts), 4), np.float32), list(names))
    with pytest.raises((KeyError, TypeError, ValueError), match="numpy.str_|<U"):
        next(iter(mx.gluon.data.DataLoader(dataset, batch_size=4, num_workers=2)))

    run = train(table, "backend=mxnet", "train.workers=2")
    assert all(row["truth"] == names[int(row["input"]) - 1] for row in read_csv(run / "predictions.csv"))


def test_the_lower_cased_reversed_text_is_not_used(tmp_path):
    characters, text = module("alphabet").PAPER_CHARACTERS, "GREAT Book"
    intended = text.lower()[::-1]
    assert "".join(letter for letter in text if letter in characters) == "ook"

    data = load(write_csv(tmp_path / "a.csv", [(text, "pet"), *labelled()]), "text.alphabet=paper")
    assert (
        "".join(("? " + characters)[code] for code in data.spec.encode([data.rows.inputs[0]])[0, : len(text)])
        == intended
    )


def test_rollover_on_the_test_loader(mx, train, table):
    run = train(table, "backend=mxnet", "train.batch_size=8")
    test_rows = read_json(run / "metrics.json")["rows"]["test"]
    loader = mx.gluon.data.DataLoader(np.arange(test_rows), batch_size=8, last_batch="rollover")
    assert sum(len(batch) for batch in loader) == 24 < test_rows

    assert len({row["input"] for row in read_csv(run / "predictions.csv")}) == test_rows == 30


def test_a_review_lacks_a_field(tmp_path):
    reviews = [{"summary": "only head"}, {"reviewText": "only body"}, {"summary": None, "overall": 5}]
    frame = pd.DataFrame(reviews)
    assert (frame.summary + " | " + frame.reviewText).isna().all()

    data = load(write_reviews(tmp_path, reviews))
    assert [data.rows.inputs[row] for row in (0, 1)] == ["only head", "only body"]
    assert data.split.skipped == {2: "empty text"}


def test_eval_on_each_line(cli, tmp_path):
    marker = tmp_path / "ran"
    line = f"{{'summary': open({str(marker)!r}, 'w').close()}}"
    eval(line)  # noqa: S307 (the mistake)
    assert marker.exists()
    marker.unlink()

    with (write_reviews(tmp_path / "d") / "reviews_pet_5.json").open("a") as file:
        file.write(line)
    assert "reviews_pet_5.json, line 51: not valid JSON" in cli("check", RECIPE, "--data", "d", status=2).err
    assert not marker.exists()


def test_prediction_joins_in_the_other_order(cli, train, tmp_path):
    run, body = train(write_reviews(tmp_path / "d")), "my apple"
    (tmp_path / "joined.txt").write_text(f"Head | {body}\n{body} | Head\n")
    as_trained, swapped = chances(parse_csv(cli("predict", run, "joined.txt").out))
    assert np.abs(np.log(as_trained / swapped)).max() > 0.01

    (tmp_path / "new.json").write_text(json.dumps({"reviewText": body, "summary": "Head"}))
    np.testing.assert_allclose(chances(parse_csv(cli("predict", run, "new.json").out))[0], as_trained, atol=2e-6)


def test_duplicates_on_both_sides(tmp_path):
    # The labels are random, so any score above chance is memory.
    labels = np.random.default_rng(0).choice(["a", "b"], 150).tolist()
    rows = [(text, label) for (text, _), label in zip(labelled(), labels, strict=True)] * 5
    identity = np.arange(len(rows))[:, None] % 150

    def memory_score(train_rows, test_rows):
        truth = np.array(labels * 5)
        model = KNeighborsClassifier(1).fit(identity[train_rows], truth[train_rows])
        return model.score(identity[test_rows], truth[test_rows])

    assert memory_score(*train_test_split(np.arange(len(rows)), random_state=0)) > 0.95

    split = load(write_csv(tmp_path / "a.csv", rows)).split
    assert not {rows[row][0] for row in split.train} & {rows[row][0] for row in split.test}
    assert memory_score(split.train, split.test) < 0.75
