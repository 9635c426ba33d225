"""An exported folder, run where nothing but its requirements can be imported."""

import json
import subprocess
import sys
import tarfile
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement

import trainbook
from trainbook.catalog import recipe_names
from trainbook.common.errors import Failed, UserError

from .conftest import require_backend
from .suite.case import Case, save

QUICK = "linreg"  # tracing any other network takes several seconds
NEW = range(100, 120)
SCRIPT = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
sys.path += sys.argv[1:]
from predict import predict
items, settings = json.load(sys.stdin)
assert predict([]) == []
answers = list(ThreadPoolExecutor(4).map(lambda _: predict(items, **settings), range(4)))
assert all(answer == answers[0] for answer in answers)
print(json.dumps(answers[0], allow_nan=False))
"""


def only_requirements(folder, packages):
    """Link the installed packages that requirements.txt names, and their dependencies, into a folder of their own."""
    packages.mkdir(exist_ok=True)
    waiting = [line for line in (folder / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    names = set()
    while waiting:
        wanted = Requirement(waiting.pop())
        if wanted.name not in names and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            names.add(wanted.name)
            found = distribution(wanted.name)
            waiting += found.requires or []
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(found.locate_file(top))
    assert not names & {"torch", "transformers", "timm", "scikit-learn", "hydra-core", "trainbook"}
    return packages


def predicted_by(folder, items, **settings):
    packages = only_requirements(folder, folder.with_name("packages"))
    command = [sys.executable, "-I", "-S", "-c", SCRIPT, folder, packages]
    done = subprocess.run(command, input=json.dumps([items, settings], default=str), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pd.DataFrame(json.loads(done.stdout))


def require_same(found, expected):
    def plain(frame):
        return frame.astype(object).where(frame.notna(), np.nan).infer_objects()

    pd.testing.assert_frame_equal(plain(found), plain(expected), check_dtype=False, atol=1e-4, rtol=0)


def trained(name, folder, *settings, **columns):
    """A model, and some new items for it."""
    require_backend("torch")
    case = Case(name)
    if reason := case.why_not_here():
        pytest.skip(reason)
    frame = case.inputs(folder).assign(**columns) if columns else case.examples(folder)
    model = case.train(save(frame, folder / "rows.csv"), folder / "run", *settings)
    new = case.inputs(folder, NEW)
    if name == "linreg":
        return model, new.to_dict("records")
    return model, [list(map(str, row)) if len(row) > 1 else str(row[0]) for row in new.to_numpy()]


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return trained(QUICK, tmp_path_factory.mktemp("quick"))


def test_a_tables_folder_fills_gaps_and_gives_intervals_and_blanks(quick, cli, tmp_path):
    model, items = quick
    first = next(iter(items[0]))
    items = [*items, items[0] | {first: None}, dict.fromkeys(items[0])]
    cli("export", model.folder, "--out", "shipped")
    found = predicted_by(tmp_path / "shipped", items, interval=0.9)
    require_same(found, model.predict(items, "interval=0.9"))
    assert found["prediction"].isna().tolist() == [False] * (len(items) - 1) + [True]
    assert "already holds something" in cli("export", model.folder, "--out", "shipped", status=2).err


@pytest.mark.templates
@pytest.mark.parametrize("name", [name for name in recipe_names() if name != QUICK])
def test_the_folder_gives_what_predict_does_and_holds_no_row(name, tmp_path):
    model, items = trained(name, tmp_path)
    model.export(tmp_path / "shipped")
    contents = b"".join(path.read_bytes() for path in (tmp_path / "shipped").rglob("*") if path.is_file())
    assert str(tmp_path / "run").encode() not in contents
    assert not any(cell.encode() in contents for cell in pd.read_csv(tmp_path / "rows.csv").iloc[:, 0])
    require_same(predicted_by(tmp_path / "shipped", items), model.predict(items))


@pytest.mark.templates
def test_int8_counts_the_changed_predictions_and_refuses_too_many(cli, tmp_path, monkeypatch):
    model, items = trained("text_finetune", tmp_path, "data.target=size", size=np.arange(60) / 7)
    rows = tmp_path / "new.txt"
    rows.write_text("\n".join(items))
    limits = import_module("trainbook.common.runs.export_int8")
    monkeypatch.setattr(limits, "LEAST_GAIN", 0)  # the network is too small to gain
    monkeypatch.setattr(limits, "NUMBER_MOVED", 0)
    command = ["export", model.folder, "--out", "shipped", "--int8", "--data", rows]
    assert "changed 20 of 20" in cli(*command, status=2).err and not (tmp_path / "shipped").exists()

    monkeypatch.setattr(limits, "NUMBER_MOVED", 0.1)
    said = cli(*command).out
    assert "changed 0 of 20" in said and "other rows in its batch" in said
    gaps = abs(predicted_by(tmp_path / "shipped", items)["prediction"] - model.predict(items)["prediction"])
    assert 0 < gaps.max() < 0.1 * np.std(np.arange(60) / 7)


@pytest.mark.templates
def test_several_labels_are_exported(tmp_path):
    model, items = trained("crepe", tmp_path, "data.multilabel=tags", tags=["a;b", "b", "a", "c"] * 15)
    model.export(tmp_path / "shipped")
    require_same(predicted_by(tmp_path / "shipped", items), model.predict(items))


@pytest.mark.templates
@pytest.mark.parametrize(("archive", "name"), [("format_1", "image_pair"), ("format_3", "image_pair_arrays")])
def test_an_earlier_flow_and_pairs_of_arrays_are_exported(archive, name, tmp_path):
    require_backend("torch")
    with tarfile.open(Path(__file__).parent / f"released/{archive}.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    data = tmp_path / name / "data"
    paths = sorted(str(path) for path in data.rglob("*") if path.suffix in (".npy", ".fits", ".png"))
    items = list(zip(paths[:4], paths[4:8], strict=True))
    model = trainbook.load(tmp_path / name / "finished", "backend=torch")
    model.export(tmp_path / "shipped")
    require_same(predicted_by(tmp_path / "shipped", items), model.predict(items))


def test_a_folder_that_differs_from_predict_is_not_written(quick, tmp_path, monkeypatch):
    model, _ = quick
    kind = type(model._trained.spec)
    # The other process runs the files, and so lacks this change.
    stream = kind.stream
    monkeypatch.setattr(kind, "stream", lambda *arguments: reversed(list(stream(*arguments))))
    with pytest.raises(Failed, match="does not give the `prediction`"):
        model.export(tmp_path / "shipped")
    assert not list(tmp_path.iterdir())


def test_a_file_that_needs_a_framework_is_named():
    from trainbook.common.runs.export_code import Code

    with pytest.raises(UserError, match=r"torch_backend\.py imports torch"):
        Code({"trainbook.common.training.torch_backend"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a folder"),
        (["--onnx", "m.onnx", "--int8"], "is for a folder"),
        (["--out", "shipped", "--data", "rows.csv"], "Add --int8"),
        (["--out", "shipped", "--int8", "--data", "rows.csv"], "rows.csv does not exist"),
        (["--out", "shipped", "--int8"], "no quicker"),
    ],
)
def test_refusals_write_nothing(quick, cli, arguments, message):
    assert message in cli("export", quick[0].folder, *arguments, status=2).err
    assert not list(Path().iterdir())


def test_predict_imports_neither_the_compiler_nor_what_only_training_needs(quick):
    model, _ = quick
    command = [sys.executable, "-X", "importtime", "-m", "trainbook", "predict", model.folder]
    done = subprocess.run([*command, model.folder.with_name("rows.csv")], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {"torch._dynamo", "pandas", "sklearn", "matplotlib"}
