"""Stopping early, starting from an earlier run, class weights and trackers."""

import re
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file

import trainbook
from trainbook.catalog import find_recipe
from trainbook.common import progress
from trainbook.common.tasks.scores import Validation
from trainbook.common.training import run as run_module
from trainbook.common.training.run import Run

from .astro_npy import conftest as astro
from .crepe.conftest import TINY, WORDS, labelled
from .gluon_module import conftest as gluon
from .gluon_module.conftest import folders  # noqa: F401 (a fixture)
from .helpers import column, read_csv, read_json, results, stop_after_first_epoch, write_csv
from .image_pair import conftest as pair
from .image_pair.conftest import pairs, rows  # noqa: F401 (fixtures)

STILL = ["train.lr=1e-12", "train.epochs=1", "baseline.classical=false", "device=cpu"]  # the weights stay as they start


@pytest.fixture
def crepe(tmp_path):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])
    return ["run", "crepe", "--data", table, *TINY, "backend=torch"]


def test_patience_counts_across_a_resume(cli, crepe, tmp_path, monkeypatch):
    scores = iter([0.5, 0.4, 0.6, 0.6, 0.1, 0.9])
    monkeypatch.setattr(Run, "validate", lambda run, model: Validation("accuracy", next(scores), 1.0))
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*crepe, "--out", "run", "train.epochs=9", "train.patience=2", status=130)
        for _ in range(4):
            cli("resume", "run", status=130)
    assert "2 epochs without" in cli("resume", "run").out
    assert len(read_csv(tmp_path / "run/history.csv")) == 5
    assert read_json(tmp_path / "run/metrics.json")["best_epoch"] == 3


@pytest.fixture
def rates(monkeypatch):
    """The schedule's value at each step, on a clock by which a batch takes a second."""
    clock, found = SimpleNamespace(now=0.0), []

    def slowly(batches, *_):
        for batch in batches:
            clock.now += 1
            found.append(clock.schedule(0))
            yield batch

    def schedule(run, steps, original=Run.warm_up_and_decay):
        clock.schedule = original(run, steps)
        return clock.schedule

    monkeypatch.setattr(run_module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(run_module, "with_progress", slowly)
    monkeypatch.setattr(Run, "warm_up_and_decay", schedule)
    return found


def test_the_schedule_fits_the_time_across_a_resume(cli, crepe, backend, rates, tmp_path, monkeypatch):
    command = [*crepe, f"backend={backend}", "train.batch_size=5", "train.epochs=50", "train.max_minutes=0.5"]
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*command, "--out", "run", status=130)
    cli("resume", "run")
    assert column(read_csv(tmp_path / "run/history.csv"), "seconds").tolist() == [21, 9]
    np.testing.assert_allclose(rates[3:], np.linspace(1, 0, 28)[:-1])


def test_a_long_run_says_early_how_long_it_will_take(cli, crepe, rates):
    printed = cli(*crepe, "train.batch_size=5", "train.epochs=3", "baseline.classical=false").out  # 21 s an epoch
    assert re.findall(r"about (\d+) s left", printed) == ["57", "42", "21"]
    assert printed.index("At this pace") < printed.index("epoch 1/3")


def test_a_log_shows_the_time_left_of_a_slow_stage(monkeypatch, capsys):
    seconds = iter(range(0, 1000, 2))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    assert list(progress.with_progress(range(63), 63, "Reading")) == list(range(63))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["Reading  step 3 of 63, about 2 min left", "Reading  step 19 of 63, about 88 s left"]


def test_a_module_stops_within_its_first_epoch(mx, cli, folders, rates):  # noqa: F811
    cli("run", "gluon_module", "--data", folders, *gluon.TINY, "train.batch_size=4", "train.max_minutes=0.1")
    assert len(rates) == 6


def test_known_classes_keep_their_weights_by_name(cli, crepe, backend, tmp_path, monkeypatch):
    cli(*crepe, "--out", "first")
    words = {"car": ["zebra"], "Tool": WORDS["tool"], "fruit": WORDS["fruit"]}
    table = write_csv(tmp_path / "b.csv", [("body", "label"), *labelled(90, words)])
    command = ["run", "crepe", "--data", table, "--init", "first", *STILL, f"backend={backend}"]
    printed = cli(*command, "--out", "whole").out
    assert "New classes: car. No longer predicted: pet." in printed and "cannot tell" not in printed
    then, now = (read_json(tmp_path / name / "model.json") for name in ("first", "whole"))
    assert now["characters"] == then["characters"] and now["columns"]["inputs"] == ["body"]
    assert (then["classes"], now["classes"]) == (["fruit", "pet", "tool"], ["Tool", "car", "fruit"])
    old, new = (load_file(tmp_path / name / "model.safetensors") for name in ("first", "whole"))
    np.testing.assert_allclose(new["conv.weight"], old["conv.weight"], atol=1e-7)
    np.testing.assert_allclose(new["out.weight"][[0, 2]], old["out.weight"][[2, 0]], atol=1e-7)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "validate", interrupt)
        cli(*command, "--out", "stopped", status=130)
    shutil.rmtree(tmp_path / "first")
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(tmp_path / "whole")


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_grown_file_is_scored_on_its_new_rows_alone(cli, tmp_path):
    rng = np.random.default_rng(0)
    texts = [("".join(rng.choice(list("abcdefgh "), 30)), rng.choice(["yes", "no"])) for _ in range(300)]
    for name, some in {"old": texts[:200], "grown": texts, "new": texts[200:]}.items():
        write_csv(tmp_path / f"{name}.csv", [("text", "label"), *some])
    cli("run", "crepe", "--data", "old.csv", "--out", "first", *TINY)
    assert (
        "trained on instead"
        in cli("run", "crepe", "--data", "grown.csv", "--out", "second", "--init", "first", *STILL).out
    )
    first, second = (load_file(tmp_path / name / "split.safetensors") for name in ("first", "second"))
    assert len(second["test"]) and not set(second["test"]) & {*first["train"], *first["validation"]}
    assert len(second["validation"]) and not set(second["validation"]) & set(first["train"])

    cli("run", "crepe", "--data", "new.csv", "--out", "third", "--init", "first", *STILL)
    with pytest.warns(UserWarning, match="was trained on"):
        assert trainbook.load("third").evaluate("old.csv")["trained_on"] == len(first["train"])


def test_what_init_refuses(cli, crepe, tmp_path):
    cli(*crepe, "--out", "first")
    greek = write_csv(
        tmp_path / "b.csv", [("text", "label"), *labelled(60, {"a": ["πρστ"], "b": ["χψωφ"]}, "αβγδεζηθ")]
    )
    later = write_csv(tmp_path / "c.csv", [("text", "label"), *labelled(60, filler="klmnop")])
    for more, message in [
        (["model.filters=1024"], "model.filters=32"),
        (["preset=paper"], "contradicts"),
        (["--test-data", tmp_path / "a.csv", "--data", later], "learnt from"),
        (["data.folds=3"], "learnt from"),
        (["--data", greek], "alphabet lacks"),
    ]:
        assert message in cli(*crepe, "--init", "first", *more, status=2).err
    assert "a run of crepe" in cli("run", "astro_npy", "--init", "first", status=2).err
    assert not (tmp_path / "runs").exists()
    assert "cannot tell" not in cli(*crepe[:4], *STILL, "--init", "first", "-m", "seed=1,2", "--out", "sweep").out
    assert read_json(tmp_path / "sweep/1/model.json")["filters"] == 32


def test_a_regression_goes_on_in_its_units(rows, pairs, tmp_path):  # noqa: F811
    first = trainbook.train("image_pair", pairs, *pair.TINY, *STILL[2:], "backend=torch", out=tmp_path / "first")
    some = write_csv(pairs.with_name("some.csv"), rows[:35])
    second = trainbook.train("image_pair", some, *STILL, "backend=torch", init=first.folder, out=tmp_path / "second")
    then, now = (read_json(model.folder / "model.json") for model in (first, second))
    assert then == now
    large = write_csv(pairs.with_name("large.csv"), [[*row[:2], int(row[2]) * 1000, *row[3:]] for row in rows])
    third = trainbook.train("image_pair", large, *STILL, "backend=torch", init=first.folder, out=tmp_path / "third")
    assert 500 < third.predict(large).prediction.mean() < 2000


def test_new_cutouts_take_the_earlier_size(cli, tmp_path):
    for name, side in (("first", 12), ("second", 16)):
        for index in range(24):
            astro.save(tmp_path / name / "ab"[index % 2] / f"{index}.npy", astro.source(1 + index % 2, index, side))
    cli("run", "astro_npy", "--data", "first", "--out", "a", *astro.TINY, "data.rotate=false")
    cli("run", "astro_npy", "--data", "second", "--out", "b", "--init", "a", *STILL)
    assert read_json(tmp_path / "b/model.json")["reading"] == read_json(tmp_path / "a/model.json")["reading"]


def test_a_module_goes_on_with_another_class(mx, cli, folders, tmp_path):  # noqa: F811
    cli("run", "gluon_module", "--data", folders, "--out", "a", *gluon.TINY, "data.size=8", "train.epochs=1")
    (folders / "across").rename(folders / "rows")
    cli("run", "gluon_module", "--data", folders, "--out", "b", "--init", "a", *STILL)
    assert "size: '8'" in cli("run", "gluon_module", "--init", "a", "data.size=8", "--cfg", "job").out  # it is 8x8
    old, new = (load_file(tmp_path / name / "model.safetensors") for name in "ab")
    (head,) = (name for name in old if old[name].ndim == 2)
    np.testing.assert_allclose(new[head][:2], old[head][1:], atol=1e-7)


def test_a_modules_class_weights_are_in_its_gradient_and_its_logged_loss(mx):
    weights, labels = np.array([0.5, 2, 4], np.float32), np.array([0, 2, 2, 1])
    criterion, metric = gluon.module("train_mxnet").weighted(weights)
    net = mx.gluon.nn.Dense(3, in_units=2)
    net.initialize(mx.init.Zero())
    module = gluon.module("bridge").block_to_module(net, [("data", (4, 2))], [("softmax_label", (4,))], criterion)
    batches = mx.io.NDArrayIter(np.ones((4, 2)), labels, 4)
    module.fit(batches, eval_metric=metric, num_epoch=1, optimizer_params={"learning_rate": 1})
    step = weights[labels] @ (np.eye(3)[labels] - 1 / 3) / 4
    np.testing.assert_allclose(module.get_params()[0][net.bias.name].asnumpy(), step, rtol=1e-4)
    assert metric.get()[1] == pytest.approx(np.log(3) * weights[labels].mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["image_pair", "train.balance=true"], "needs a classifier"),
        (["linreg", "train.patience=2"], "no validation rows"),
        (["linreg", "tracker=tensorboard"], "comes with the extra tensorboard. Run: "),
        (["linreg", "tracker=mlflow"], "comes with the extra mlflow. Run: "),
    ],
)
def test_early_refusals(cli, tmp_path, monkeypatch, arguments, message):
    for library in ("tensorboardX", "mlflow"):
        monkeypatch.setitem(sys.modules, library, None)
    assert message in cli("run", *arguments, status=2).err and not (tmp_path / "runs").exists()


def test_tensorboard_gets_the_settings_epochs_and_scores(cli, crepe, tmp_path):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    cli(*crepe, "--out", "run", "tracker=tensorboard")
    content, logged = next((tmp_path / "run/tensorboard").iterdir()).read_bytes(), {}
    while content:  # a record is a length, its checksum, an event and its checksum
        end = 12 + int.from_bytes(content[:8], "little")
        for value in events.Event.FromString(content[12:end]).summary.value:
            logged.setdefault(value.tag, []).append(value.simple_value)
        content = content[end + 4 :]
    np.testing.assert_allclose(logged["loss"], column(read_csv(tmp_path / "run/history.csv"), "loss"), rtol=1e-5)
    assert logged["test_accuracy"] == [pytest.approx(read_json(tmp_path / "run/metrics.json")["test"]["accuracy"])]
    assert "settings/text_summary" in logged


@pytest.fixture
def mlflow_client(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID", raising=False)
    return pytest.importorskip("mlflow").MlflowClient()


def test_mlflow_takes_any_metric_name_and_an_experiments_id(cli, mlflow_client, tmp_path, monkeypatch):
    from trainbook.common.runs.trackers import MLflow

    experiment = mlflow_client.create_experiment("stars")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    tracker = MLflow("linreg")
    tracker.start(tmp_path, find_recipe("linreg").config())
    names = ["rmse:[Fe/H]", "rmse:log(M)", "rmse:log[M]", "rmse:km/s", "rmse:a/../b/", "rmse:" + "x" * 300]
    tracker.log({name: number for number, name in enumerate(names)}, 1)
    (run,) = mlflow_client.search_runs([experiment])
    assert sorted(run.data.metrics.values()) == [0, 1, 2, 3, 4, 5]

    mlflow_client.delete_experiment(experiment)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "stars")
    assert "stars has been deleted" in cli("run", "linreg", "tracker=mlflow", status=2).err
    assert not (tmp_path / "runs").exists()


def test_mlflow_keeps_one_record_across_a_resume(cli, crepe, mlflow_client, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*crepe, "--out", "run", "tracker=mlflow", status=130)
    cli("resume", "run")
    client = mlflow_client
    (run,) = client.search_runs([client.get_experiment_by_name("crepe").experiment_id])
    assert run.info.status == "FINISHED" and run.data.params["model.filters"] == "32"
    assert [each.step for each in client.get_metric_history(run.info.run_id, "loss")] == [1, 2]
    assert run.data.metrics["test_accuracy"] == read_json(tmp_path / "run/metrics.json")["test"]["accuracy"]
