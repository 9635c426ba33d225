import pickle
import re
import shlex
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import trainbook
from trainbook.common.paths import ROOT

from ..conftest import require_backend
from ..helpers import column, kill_while_saving, parse_csv, read_csv, read_json, results, write_csv
from .conftest import RECIPE, TINY, load, module


def predicted(cli, run, path, *overrides):
    return column(parse_csv(cli("predict", run, path, *overrides).out), "prediction")


def augmented(data, pair, times):
    rng = np.random.default_rng(0)
    return [
        module("augment_mxnet").augment(pair, rng, data.spec.symmetries, data.config.data.shift) for _ in range(times)
    ]


def test_it_learns_the_sample_and_prints_a_command_that_works(backend, cli, tmp_path):
    out = cli("run", RECIPE, "--out", "r", f"backend={backend}", "device=cpu", "data.size=32", "train.epochs=6").out
    assert read_json(tmp_path / "r/metrics.json")["test"]["r2"] > 0.9 and "is worse than" not in out
    words = shlex.split(out.splitlines()[-1])
    again = column(parse_csv(cli(*words[words.index("predict") :]).out), "prediction")
    np.testing.assert_allclose(again, column(read_csv(tmp_path / "r/predictions.csv"), "prediction")[::25], atol=1e-5)
    assert (tmp_path / "r/report.html").read_text(encoding="utf-8").count("data:image/") == 2 + 2 * 20


def test_the_score_is_numpys_at_any_batch_size_and_on_the_other_backend(backend, cli, train, pairs, rows, tmp_path):
    run = shutil.move(train(pairs, f"backend={backend}"), tmp_path / "moved")
    scored, metrics = read_csv(run / "predictions.csv"), read_json(run / "metrics.json")
    test, truth = column(scored, "input").astype(int) - 1, column(scored, "truth")
    assert list(truth) == [rows[row][2] / rows[row][5] for row in test]
    errors = column(scored, "prediction") - truth
    expected = {
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": np.abs(errors).mean(),
        "r2": 1 - np.mean(errors**2) / truth.var(),
    }
    assert metrics["test"] == pytest.approx(expected, abs=1e-12) and sum(metrics["rows"].values()) == 53
    for size in (1, 4, 10):
        found = predicted(cli, run, pairs, f"backend={backend}", f"train.batch_size={size}")[test]
        np.testing.assert_allclose(found - truth, errors, atol=1e-6)
    other = require_backend("torch" if backend == "mxnet" else "mxnet")
    np.testing.assert_allclose(predicted(cli, run, pairs, f"backend={other}")[test] - truth, errors, atol=1e-5)


def test_the_saved_epoch_has_the_lowest_validation_error(cli, train, pairs):
    run, data = train(pairs, "train.epochs=6", "train.lr=0.1", "model.name=correlation"), load(pairs)
    errors = column(read_csv(run / "history.csv"), "validation_rmse")
    assert read_json(run / "metrics.json")["best_epoch"] == errors.argmin() + 1
    rows = data.split.validation
    assert np.sqrt(np.mean((predicted(cli, run, pairs)[rows] - data.truth[rows]) ** 2)) == pytest.approx(
        errors.min(), abs=1e-5
    )


def test_the_flow_network_is_chosen_from_its_last_quarter(train, pairs, monkeypatch):
    from trainbook.common.tasks.scores import Validation
    from trainbook.common.training.run import Run

    errors = iter([1, 9, 9, 9, 9, 9, 2, 3])
    monkeypatch.setattr(Run, "validate", lambda *_: Validation("rmse", next(errors), 1))
    assert read_json(train(pairs, "train.epochs=8") / "metrics.json")["best_epoch"] == 7


def test_the_backends_take_the_same_steps(mx, train, pairs, monkeypatch):
    """From the same start, so the loss's scale, the rate's schedule and uneven batches must all agree."""
    from trainbook.common.training import mxnet_backend, torch_backend

    start, in_mxnet, in_torch = {}, module("train_mxnet").fit, module("train_torch").fit

    def note_the_start(net, data, run):
        start.update(mxnet_backend.get_weights(net))
        return in_mxnet(net, data, run)

    def take_the_start(model, data, run):
        torch_backend.set_weights(model, start)
        return in_torch(model, data, run)

    monkeypatch.setattr(module("train_mxnet"), "fit", note_the_start)
    monkeypatch.setattr(module("train_torch"), "fit", take_the_start)
    runs = [train(pairs, f"backend={name}", "data.symmetries=hflip", "data.shift=1") for name in ("mxnet", "torch")]
    losses = [column(read_csv(run / "history.csv"), "loss") for run in runs]
    np.testing.assert_allclose(*losses, rtol=2e-3)


def test_the_correlation_twins_are_one_network(mx, cli, train, pairs):
    run = train(pairs, "model.name=correlation", "backend=mxnet", "baseline.classical=false")
    np.testing.assert_allclose(
        *(predicted(cli, run, pairs, f"backend={name}") for name in ("mxnet", "torch")), atol=1e-5
    )


@pytest.mark.parametrize("size", ["256", "[1,8]", "33x9"])
def test_any_size_even_one_pair_at_a_time(backend, train, rows, tmp_path, size):
    few = write_csv(tmp_path / "set/few.csv", rows[:10])
    run = train(few, f"backend={backend}", f"data.size={size}", "train.batch_size=1", "train.epochs=1")
    assert np.isfinite(column(read_csv(run / "predictions.csv"), "prediction")).sum() == 2


def test_killed_while_saving_it_resumes_to_the_same_weights(backend, cli, train, rows, tmp_path, monkeypatch):
    pairs = write_csv(tmp_path / "elsewhere.csv", rows)
    settings = [f"backend={backend}", "train.epochs=4", "data.symmetries=hflip,rot180", "data.root=set"]
    unbroken = train(pairs, *settings)
    kill_while_saving("checkpoint.safetensors", 3, "run", RECIPE, "--data", pairs, "--out", "killed", *TINY, *settings)
    monkeypatch.chdir(tmp_path / "killed")
    image = tmp_path / "set" / rows[0][0]
    original = image.read_bytes()
    Image.open(image).rotate(180).save(image)
    assert "data has changed" in cli("resume", ".", status=2).err
    image.write_bytes(original)
    assert "after epoch 2" in cli("resume", ".", "train.workers=2").out
    assert results(tmp_path / "killed") == results(unbroken)


def test_other_forms_of_the_list_give_the_same_data(pairs, rows, tmp_path):
    expected = load(pairs)
    ratios = [[a, b, top / bottom] for a, b, top, _, _, bottom in rows]
    forms = [
        (ratios, []),
        ([["Zoom pairs"], [], ["before", "after", "zoom"], *ratios], []),
        (
            [
                ["n", "Y", "a", "b"],
                *([n, y, a.replace("/", "\\"), tmp_path / "set" / b] for n, (a, b, y) in enumerate(ratios)),
            ],
            [],
        ),
        ([["b", "a", "r"], *([b, a, y] for a, b, y in ratios)], ["data.images=a,b"]),
        ([list("abcdef"), *rows], ["data.target=c", "data.divisor=f"]),
    ]
    for form, overrides in forms:
        data = load(write_csv(tmp_path / "set/form.csv", form, delimiter=";"), *overrides)
        np.testing.assert_array_equal(
            data.rows.store.arrays.pixels[data.rows.store.items],
            expected.rows.store.arrays.pixels[expected.rows.store.items],
        )
        assert list(data.truth) == list(expected.truth) and list(data.split.test) == list(expected.split.test)


def test_an_unclear_target_is_asked_for(cli, rows, tmp_path):
    path = write_csv(tmp_path / "set/named.csv", [["a", "b", "angle", "object"], *(row[:4] for row in rows)])
    assert "numeric columns: angle, object" in cli("check", RECIPE, "--data", path, status=2).err
    assert "target = angle" in cli("check", RECIPE, "--data", path, "data.group=object").out
    seven = write_csv(tmp_path / "set/seven.csv", [[*row, row[3]] for row in rows])
    assert "cannot tell which column" in cli("check", RECIPE, "--data", seven, status=2).err
    assert "target = column 3 / column 6" in cli("check", RECIPE, "--data", seven, "data.group=7").out


def test_predict_keeps_the_order_of_the_two_images(cli, train, rows, tmp_path):
    run = train(write_csv(tmp_path / "set/t.csv", [["old", "new", "y"], *(row[:3] for row in rows)]))
    lists = {
        "bare": [row[:2] for row in rows[:3]],
        "other names": [["a", "b"], *(row[:2] for row in rows[:3])],
        "by name": [["NEW", "Old"], *(row[1::-1] for row in rows[:3])],
        "swapped": [row[1::-1] for row in rows[:3]],
    }
    bare, *same, swapped = (
        list(predicted(cli, run, write_csv(tmp_path / "set/p.csv", each))) for each in lists.values()
    )
    assert same == [bare, bare] and len(bare) == 3 and swapped != bare
    half = write_csv(tmp_path / "set/p.csv", [["new", "newer"], rows[0][:2], rows[1][:2]])
    assert "no column 'old'" in cli("predict", run, half, status=2).err


def test_all_errors_are_reported_together_or_skipped(cli, train, rows, tmp_path):
    (tmp_path / "set" / rows[1][0]).unlink()
    (tmp_path / "set" / rows[4][1]).write_bytes(b"GIF")
    rows[6][5], rows[8][2], rows[9][2], rows[11][0], rows[12][2], rows[12][1] = 0, "1O", "", "", "x", "gone.png"
    path = write_csv(tmp_path / "set/bad.csv", [*rows, ["short"]])
    error = cli("run", RECIPE, "--data", path, *TINY, status=2).err
    assert re.findall(r"line (\d+)", error) == ["2", "5", "7", "9", "12", "13", "13", "54"]
    assert all(cause in error for cause in ("1a.png does not exist", "4b.png is damaged", "is 0", "data.root"))
    assert not (tmp_path / "runs").exists()

    run = train(path, "data.on_bad=skip")
    assert [row["input"] for row in read_csv(run / "skipped.csv")] == ["2", "5", "7", "9", "10", "12", "13", "54"]
    assert re.findall(r"line (\d+)", cli("predict", run, path, status=2).err) == ["2", "5", "12", "13", "54"]
    skipping = parse_csv(cli("predict", run, path, "data.on_bad=skip", "train.batch_size=2").out)
    assert [row["input"] for row in skipping if not row["prediction"]] == ["2", "5", "12", "13", "54"]
    for row in read_csv(run / "predictions.csv"):
        assert float(skipping[int(row["input"]) - 1]["prediction"]) == pytest.approx(float(row["prediction"]), abs=1e-5)


def test_a_copy_under_another_name_is_the_same_image(rows, tmp_path):
    for row in rows[1:40:2]:
        Image.open(tmp_path / "set" / rows[row[3] - 1][0]).save(tmp_path / "set" / row[1], "BMP")
    split = load(write_csv(tmp_path / "set/all.csv", rows)).split
    assert all((row in split.train) == (row - 1 in split.train) for row in range(1, 40, 2))
    test, fit = (write_csv(tmp_path / f"set/{name}.csv", rows[start::2]) for name, start in (("te", 1), ("tr", 0)))
    assert sorted(load(fit, test=test).split.skipped) == list(range(20))


def test_groups_stay_on_one_side_and_scaling_comes_from_training(rows, tmp_path):
    named = [["a", "b", "y", "who"], *([*row[:3], ("p" if row[3] % 2 else "P") + str(row[3] // 5)] for row in rows)]
    data = load(write_csv(tmp_path / "set/g.csv", named), "data.group=who")
    assert not set(data.split.train // 5) & {*(data.split.test // 5), *(data.split.validation // 5)}
    pixels = data.rows.store.arrays.pixels[data.rows.store.items[data.split.train]] / 255
    assert (data.spec.pixel_mean, data.spec.pixel_std) == pytest.approx((pixels.mean(), pixels.std()))
    assert data.task.target_mean == pytest.approx(data.truth[data.split.train].mean())


def test_one_reference_in_every_pair(cli, rows, tmp_path):
    path = write_csv(tmp_path / "set/star.csv", [[rows[0][0], *row[1:]] for row in rows])
    error = cli("check", RECIPE, "--data", path, status=2).err
    assert all(word in error for word in ("data.group", "--test-data", "data.reference", rows[0][0]))
    assert list(load(path, f"data.reference={rows[0][0]}").split.counts().values()) == [37, 5, 11, 0]


@pytest.mark.parametrize(
    ("names", "views"),
    [("", 1), ("hflip", 2), ("hflip,vflip", 4), ("rot90", 4), ("rot90,hflip,swap", 16), ("rot180", 2)],
)
def test_only_declared_symmetries_are_used_and_on_both_images_alike(pairs, names, views):
    data = load(pairs, "data.size=8", "data.shift=0", *([f"data.symmetries={names}"] if names else []))
    image = np.arange(3 * 8 * 8).reshape(3, 8, 8)
    changed = augmented(data, np.concatenate([image, image + 1000]), 300)
    assert len({pair.tobytes() for pair in changed}) == views
    assert all(np.array_equal(pair[:3] % 1000, pair[3:] % 1000) for pair in changed)
    assert any(np.array_equal(pair, np.concatenate([image, image + 1000])) for pair in changed)
    averaged = data.spec.views(np.concatenate([image, image + 1000]))
    assert sorted(pair.tobytes() for pair in averaged) == sorted({pair.tobytes() for pair in changed})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.size=big"], "as in 64 or 48x80"),
        (["data.size=5000"], "from 8 to 1,024"),
        (["data.size=1024", "train.batch_size=64"], "at most 32"),
        (["data.symmetries=hflop"], "Did you mean hflip?"),
        (["data.symmetries=rot90", "data.size=8x16"], "square"),
        (["data.root=nowhere"], "not a folder"),
        (["data.images=1"], "the 2 columns of image paths"),
        (["data.target=5"], "nothing to learn"),
    ],
)
def test_refusals(cli, pairs, overrides, message):
    assert message in cli("check", RECIPE, "--data", pairs, *overrides, status=2).err


def test_edited_decoding_is_refused(cli, train, pairs, monkeypatch):
    run = train(pairs, "train.epochs=5")
    decode = imagecodecs.png_decode
    monkeypatch.setattr(imagecodecs, "png_decode", lambda data: decode(data)[:, :, ::-1])
    assert "no longer gives the answer" in cli("predict", run, pairs, status=2).err


def test_minimal(mx, pairs):
    script = [sys.executable, "-I", ROOT / "recipes" / RECIPE / "minimal.py", pairs, "60"]
    out = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert float(re.fullmatch(r"test R2 (\S+) on 11 pairs\n", out)[1]) > 0.5


def test_a_prediction_is_the_same_for_each_declared_symmetry(backend, cli, train, rows, pairs):
    run = train(pairs, f"backend={backend}", "data.symmetries=swap")
    swapped = write_csv(pairs.with_name("swapped.csv"), [[second, first, *rest] for first, second, *rest in rows])
    straight, crossed = (column(parse_csv(cli("predict", run, path).out), "prediction") for path in (pairs, swapped))
    assert np.ptp(straight) > 1e-3
    np.testing.assert_allclose(straight, crossed, atol=1e-6)


def test_a_shift_moves_both_images_alike(pairs):
    image = np.arange(3 * 16 * 16).reshape(3, 16, 16)
    moved = augmented(load(pairs, "data.size=16"), np.concatenate([image, image]), 400)
    assert len({pair.tobytes() for pair in moved}) == 25 and all(np.array_equal(pair[:3], pair[3:]) for pair in moved)


def test_python_takes_frames_paths_and_arrays(backend, rows, pairs, tmp_path, monkeypatch):
    import pandas as pd

    monkeypatch.chdir(pairs.parent)
    frame = pd.DataFrame([row[:3] for row in rows], columns=["old", "new", "y"])
    trainbook.train(RECIPE, frame, *TINY, f"backend={backend}", out=tmp_path / "run")
    model, scored = trainbook.load(tmp_path / "run"), read_csv(tmp_path / "run/predictions.csv")
    paths = [rows[int(row["input"]) - 1][:2] for row in scored]
    arrays = np.array([[Image.open(path) for path in pair] for pair in paths])
    mixed = [(Image.open(first), np.array(Image.open(second)).transpose(2, 0, 1) / 255) for first, second in paths]
    for source in (paths, arrays, mixed, pd.DataFrame(paths, columns=["old", "new"])[["new", "old"]]):
        np.testing.assert_allclose(model.predict(source).prediction, column(scored, "prediction"), rtol=1e-5)
    for source, message in ((paths[0], "Item 1 must be a pair"), ([(paths[0][0], "no.png")], "no.png does not exist")):
        with pytest.raises(trainbook.UserError, match=message):
            model.predict(source)
    skipping = model.predict([("no.png", "no.png"), paths[0]], "data.on_bad=skip")
    assert skipping.prediction.isna().tolist() == [True, False]


def test_a_worker_gets_the_data_without_its_pixels(pairs):
    data = load(pairs, "data.size=64")
    first, sent = data.rows.inputs[0], pickle.dumps(data)
    assert len(sent) < data.rows.store.arrays.pixels.nbytes / 20
    assert np.array_equal(pickle.loads(sent).rows.inputs[0], first)  # noqa: S301 (made just above)


def test_a_test_list_is_divided_as_the_training_list_is(cli, rows, tmp_path):
    fit = write_csv(tmp_path / "set/fit.csv", [list("abcdef"), *rows[:40]])
    test = write_csv(tmp_path / "set/test.csv", [list("fedcba"), *(row[::-1] for row in rows[40:])])
    data = load(fit, "data.target=3,4", "data.divisor=6", test=test)
    assert data.truth.tolist() == [[row[2] / row[5], row[3] / row[5]] for row in rows]
    assert data.task.target == ["c / f", "d / f"]
    six = write_csv(fit, rows[:40])
    three = write_csv(test, [row[:3] for row in rows[40:]])
    assert "divisor, column 6" in cli("check", RECIPE, "--data", six, "--test-data", three, status=2).err
