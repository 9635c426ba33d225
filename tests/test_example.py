"""Follows docs/example.md, and checks what it says of each step. It downloads the default text encoder."""

import re
import shlex
import subprocess
import sys

import pytest

from trainbook.common.paths import ROOT

from .helpers import copy_of_the_project, make_in, read_csv, read_json

pytestmark = pytest.mark.templates
MADE_WRONG = {"22", "41", "92", "192", "195", "236", "278", "291", "310", "333"}  # the rows of docs/tickets.csv


def test_tickets_go_from_a_file_to_an_exported_folder(tmp_path):
    transformers = pytest.importorskip("transformers")
    try:
        transformers.AutoConfig.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except OSError:
        pytest.skip("the encoder cannot be downloaded")
    project = copy_of_the_project(tmp_path / "project")
    page = (ROOT / "docs/example.md").read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    printed = "".join(make_in(project, *shlex.split(command)[1:]) for command in commands)
    runs = project / "runs"

    assert "text = message; label = team; not used: id, channel" in printed
    first, second = (read_json(runs / name / "metrics.json") for name in ("first", "second"))
    stated = [int(percent) / 100 for percent in re.findall(r"gets about (\d+)%", page)]
    assert [first["test"]["accuracy"], second["test"]["accuracy"]] == pytest.approx(stated, abs=0.06)
    assert first["verdict"] == "undecided" and "it beats runs/first" in printed
    assert len(MADE_WRONG & {row["input"] for row in read_csv(runs / "labels/suspect_labels.csv")}) > 5
    routed = read_csv(runs / "routed.csv")
    assert routed and all(bool(row["prediction"]) == (float(row["confidence"]) >= 0.9) for row in routed)

    program = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    answers = subprocess.check_output([sys.executable, "-c", program], cwd=runs / "shipped", text=True)
    assert answers.splitlines() == ["billing", "ask a person"]
