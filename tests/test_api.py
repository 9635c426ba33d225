"""The Python interface, tried on crepe. Each recipe's own tests try its kinds of input."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import trainbook
from trainbook.common.paths import ROOT

from .crepe.conftest import TINY, labelled
from .helpers import chances, parse_csv, read_json, results, stop_after_first_epoch

SETTINGS = [*TINY, "backend=torch", "train.epochs=6", "train.lr=0.02"]
SPELLINGS = {"fruit": "007", "tool": "=1+1", "pet": "NA"}


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame([(text, SPELLINGS[label]) for text, label in labelled()], columns=["text", "label"])


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    return trainbook.train("crepe", frame, *SETTINGS, out=tmp_path_factory.mktemp("api") / "run")


def test_the_readmes_lines(frame, tmp_path):
    frame.to_csv(tmp_path / "tickets.csv", index=False)
    (tmp_path / "data").mkdir()
    for name in ("common.py", "recipes.py", "data/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('this is the user\\'s own')")
    lines = re.search(r"```python\n(import trainbook\n.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    done = subprocess.run([sys.executable, "-c", lines], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "p_=1+1" in done.stdout, done.stderr


def test_messages_show_no_temporary_folder(cli, frame, model, tmp_path, capfd):
    assert "\na.csv (" in cli("check", "linreg").out
    trainbook.train("crepe", frame, *SETTINGS, "train.epochs=1", out=tmp_path / "run")
    printed = capfd.readouterr().out
    assert re.search(r"(?m)^DataFrame\.rows", printed) and not re.search(r"\SDataFrame\.rows", printed)
    assert f"trainbook.load({str(tmp_path / 'run')!r}).predict(" in printed
    for method in (model.predict, model.evaluate):
        with pytest.raises(trainbook.UserError, match=r"^DataFrame\.rows"):
            method(frame, "data.text=absent")


def test_importing_loads_no_framework():
    heavy = "import sys, trainbook; print({'numpy', 'pandas', 'torch', 'mxnet', 'hydra'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", heavy], capture_output=True, text=True).stdout == "set()\n"


def test_a_frame_trains_as_its_file_does_in_the_same_process(model, frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    again = trainbook.train("crepe", tmp_path / "a.csv", *SETTINGS, out=tmp_path / "run")
    assert results(again.folder) == results(model.folder)
    assert again.metrics == read_json(tmp_path / "run/metrics.json") and again.metrics["test"]["accuracy"] > 0.9


def test_every_form_of_input_gives_what_the_command_does(cli, model, frame, tmp_path, capfd):
    frame.to_csv(tmp_path / "new.csv", index=False)
    expected, loaded = chances(parse_csv(cli("predict", model.folder, "new.csv").out)), trainbook.load(model.folder)
    for source in (frame, frame.text, list(frame.text), frame.text.to_numpy(), "new.csv", tmp_path / "new.csv"):
        found = loaded.predict(source)
        np.testing.assert_allclose(found[["p_007", "p_=1+1", "p_NA"]], expected, atol=1e-6)
        assert (found.prediction == frame.label).mean() > 0.9
    assert capfd.readouterr() == ("", "")


def test_rows_keep_their_index_even_if_they_are_empty(model):
    new = pd.DataFrame({"text": ["a mango", None, "text", "a drill"]}, index=[9, 4, 4, 1])
    for source in (new, new.text):
        found = model.predict(source)
        assert list(found.index) == [9, 4, 4, 1] and list(found.prediction.isna()) == [False, True, False, False]


def test_a_doubt_is_a_warning(model):
    with pytest.warns(UserWarning, match="Do not trust 1"):
        model.predict(["совсем другой язык"])


@pytest.mark.parametrize(
    ("source", "message"),
    [("my card is late", "put it in a list"), ([], "nothing to predict"), ([3.5], "Item 1"), (7, "not a int")],
)
def test_wrong_input_is_a_user_error(model, source, message):
    with pytest.raises(trainbook.UserError, match=message):
        model.predict(source)


def test_what_makes_the_command_exit_with_2_raises(tmp_path):
    for call in (
        lambda: trainbook.train("crepe", tmp_path / "absent.csv"),
        lambda: trainbook.train("crape"),
        lambda: trainbook.train("crepe", None, "train.epoch=1"),
        lambda: trainbook.load(tmp_path),
    ):
        with pytest.raises(trainbook.UserError):
            call()


def test_a_run_on_a_frame_resumes(cli, model, frame, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after_first_epoch(patch)
        trainbook.train("crepe", frame, *SETTINGS, out="stopped")
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(model.folder)


def test_in_a_notebook_a_model_shows_its_scores_and_progress_is_a_bar(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("trainbook.common.progress.SECONDS_TO_BAR", 0)
    model = trainbook.train("crepe", frame, *SETTINGS, out=tmp_path / "<b>")
    page, score = model._repr_html_(), f"{model.metrics['test']['accuracy']:.4g}"
    assert score in page and score in repr(model) and "the commonest class" in page and "<b>" not in page
    assert "0%|" in capsys.readouterr().out


def test_a_run_begun_on_a_frames_csv_file_resumes(cli, model, frame, tmp_path, monkeypatch):
    """Version 0.2.0 kept a DataFrame so, with these settings."""
    frame.to_csv(tmp_path / "DataFrame.csv")
    written = [
        "data.separator=comma",
        "data.header=true",
        "data.title_rows=0",
        "data.quotes=true",
        "data.decimal=point",
    ]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after_first_epoch(patch)
        trainbook.train("crepe", tmp_path / "DataFrame.csv", *SETTINGS, *written, out="stopped")
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(model.folder)


def test_a_carriage_return_is_part_of_its_text(model, frame):
    texts = frame.text.str.replace(" ", "\r", n=1)
    found = model.predict(texts.to_frame())
    np.testing.assert_allclose(found["p_NA"], model.predict(list(texts))["p_NA"], atol=1e-6)


def test_a_regression_predicts_nothing_for_an_empty_row(tmp_path):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 100))
    model = trainbook.train("linreg", pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + noise / 100}), out=tmp_path / "r")
    found = model.predict(pd.DataFrame({"x": [None, 1], "z": [None, 1]}, index=[5, 5]))
    np.testing.assert_allclose(found.prediction, [np.nan, 3], atol=0.02)
