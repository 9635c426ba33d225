"""Follows docs/your-own-recipe.md: each command, and each edit in the file that the text last named."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from trainbook.common.paths import ROOT

from .helpers import column, copy_of_the_project, make_in, read_csv, read_json

pytestmark = pytest.mark.templates
STEP = re.compile(r"`((?:recipes|conf)/\w+/\w+\.(?:py|yaml))`|```(\w+)\n(.*?)```", re.DOTALL)


def follow(project, first_heading, next_heading):
    """Returns the files that were edited."""
    guide = (ROOT / "docs/your-own-recipe.md").read_text(encoding="utf-8")
    edited = set()
    for named, kind, block in STEP.findall(guide[guide.index(first_heading) : guide.index(next_heading)]):
        lines = block.splitlines(keepends=True)
        if named:
            file = project / named
        elif kind == "sh":
            for line in lines:
                make_in(project, *shlex.split(line)[1:])
        else:
            if kind == "diff":
                old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
                assert file.read_text().count(old) == 1, old
                block = file.read_text().replace(old, new)
            file.write_text(block)
            edited.add(file)
    return edited


def test_a_copy_of_crepe_becomes_a_gru_that_predicts_a_number(tmp_path):
    project = copy_of_the_project(tmp_path / "project")
    edited = follow(project, "## 1.", "## 6.")
    assert len(edited) == 3 and {file.parent for file in edited} == {project / "recipes/stars"}

    run = project / "runs/gru"
    assert b"gru.weight_hh_l0" in (run / "model.safetensors").read_bytes()
    assert read_json(run / "metrics.json")["test"]["r2"] > 0.7
    assert "rmse" in (run / "report.html").read_text(encoding="utf-8").lower()
    books = (project / "sample/generated_reviews/reviews_Books_5.json").read_text().splitlines()
    reviews = [json.loads(line) for line in books]
    predicted = column(read_csv(project / "stars.csv"), "prediction")
    assert np.abs(predicted - column(reviews, "overall")).mean() < 0.6  # always saying 3 stars gives 1.2

    # The graph, fed as its description says, gives the same answers at other batch sizes and with more padding.
    about, session = read_json(project / "stars.onnx.json"), onnxruntime.InferenceSession(project / "stars.onnx")
    texts = [" | ".join(review[name] for name in about["columns"]).lower()[::-1] for review in reviews]
    for size, padding in ((1, 0), (1, 500), (7, 0), (40, 3)):
        codes = np.full((size, max(map(len, texts[:size])) + padding), about["padding"])
        for row, text in zip(codes, texts, strict=False):
            row[: len(text)] = [about["codes"].get(character, about["unknown"]) for character in text]
        np.testing.assert_allclose(session.run(None, {"codes": codes})[0], predicted[:size], atol=1e-3)

    follow(project, "## 6.", "## Another kind of input")
    assert read_json(project / "runs/plain/metrics.json")["test"]["r2"] > 0.7

    # The shared suite follows the copy's new task.
    suite = [sys.executable, "-m", "pytest", "-q", "tests/test_recipes.py", "-k", "stars and not exported"]
    done = subprocess.run([*suite, f"--basetemp={tmp_path / 'temp'}"], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_copy_of_astro_npy_reads_archives_and_learns_a_preprocessing(tmp_path):
    project, rng = copy_of_the_project(tmp_path / "project"), np.random.default_rng(0)
    squared_radii = ((np.indices((24, 24)) - 12) ** 2).sum(0)
    for index in range(60):
        name, width = [("extended", 5), ("point", 1.5)][index % 2]
        flux = 20 * np.exp(-squared_radii / (2 * width**2)) + rng.normal(size=(24, 24))
        (project / "sky" / name).mkdir(parents=True, exist_ok=True)
        np.savez(project / "sky" / name / f"{index}.npz", mask=np.zeros((24, 24)), flux=flux)

    follow(project, "## Another kind of input", "## A second input")
    for name in ("sky.csv", "centred.csv"):
        rows = read_csv(project / name)
        assert len(rows) == 60 and np.mean([row["input"].startswith(row["prediction"]) for row in rows]) > 0.9
    assert read_json(project / "runs/centred/model.json")["mean"] > 0


def test_a_copy_of_image_finetune_also_reads_two_columns(tmp_path):
    pytest.importorskip("timm")
    project, rng = copy_of_the_project(tmp_path / "project"), np.random.default_rng(0)
    rooms, ages = rng.integers(1, 9, 150), rng.integers(0, 90, 150)
    prices = 100 + 30 * rooms - ages
    for row in range(100):  # some homes share a photograph, and none says anything of the price
        Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(project / f"{row}.png")
    lines = [f"{row % 100}.png,{rooms[row]},{ages[row]},{prices[row]}\n" for row in range(150)]
    (project / "homes.csv").write_text("photo,rooms,age,price\n" + "".join(lines))

    follow(project, "## A second input", "## A project of its own")
    assert read_json(project / "runs/homes/metrics.json")["test"]["r2"] > 0.8
    predicted = column(read_csv(project / "prices.csv"), "prediction")
    item = (str(project / "7.png"), int(rooms[7]), int(ages[7]))
    code = f"from predict import predict; print(predict([{item}])[0]['prediction'])"
    answer = subprocess.check_output([sys.executable, "-c", code], cwd=project / "homes_model", text=True)
    assert float(answer) == pytest.approx(predicted[7], rel=1e-4)
