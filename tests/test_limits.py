"""docs/limits.md, and what happens when memory or the disk runs out."""

import re
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

from trainbook.common.paths import ROOT

from .crepe.conftest import TINY, labelled
from .helpers import TRAINBOOK, results, stop_after_first_epoch, write_csv, write_jsonl

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
STATED = {
    "common.data.files": {"MAX_LINE": "A line"},
    "common.data.table.tables": {"MAX_COLUMNS": "A table"},
    "common.data.labels": {"MAX_CLASSES": "Classes"},
    "common.data.image.decoding": {"MAX_PIXELS": "An image"},
    "common.data.image.idx": {"MAX_BYTES": "An IDX"},
    "sweep_plan": {"MAX_JOBS": "A sweep"},
    "recipes.crepe.config": {"MAX_LENGTH": "crepe: `text", "MAX_TABLE": "crepe: char"},
    "recipes.linreg.config": {"MAX_DEGREE": "linreg: `"},
    "recipes.linreg.data": {"MAX_TERMS": "linreg: terms", "MAX_CELLS": "linreg: rows"},
    "recipes.image_pair.config": {"MAX_SIDE": "image_pair: the", "MAX_BATCH_PIXELS": "image_pair: batch"},
    "recipes.gluon_module.config": {"MAX_SIDE": "gluon_module: the"},
    "recipes.gluon_module.data": {"MAX_ARRAY_VALUES": "gluon_module: values"},
    "common.data.array.files": {"MAX_VALUES": "astro_npy: values"},
    "common.data.array.bands": {
        "MAX_SIDE": "astro_npy: the",
        "MAX_BANDS": "astro_npy: bands",
        "MAX_BATCH_VALUES": "astro_npy: batch",
    },
}


def limited(kind, amount, *arguments):
    import resource

    def cap():
        resource.setrlimit(getattr(resource, kind), (amount, amount))

    return subprocess.run([*TRAINBOOK, *arguments], preexec_fn=cap, capture_output=True, text=True, timeout=200)


def test_the_page_states_the_limits_that_the_code_has():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    for module, limits in STATED.items():
        for name, row in limits.items():
            stated = re.search(rf"\| {re.escape(row)}[^|]*\| ([\d,]+)", page)[1]
            assert stated == f"{getattr(import_module(f'trainbook.{module}'), name):,}", name


def test_too_many_columns(cli, tmp_path):
    names = [f"x{column}" for column in range(10_001)]
    tables = (
        write_csv(tmp_path / "a.csv", [names, range(10_001)]),
        write_jsonl(tmp_path / "a.jsonl", [dict.fromkeys(names, 1)]),
    )
    for table in tables:
        assert "10,001 columns" in cli("check", "linreg", "--data", table, status=2).err


def test_a_batch_of_large_cubes(cli, tmp_path):
    for name in "ab":
        (tmp_path / "sky" / name).mkdir(parents=True)
        np.save(tmp_path / "sky" / name / "0.npy", np.zeros((64, 20, 20)))
    assert "at most 4." in cli("check", "astro_npy", "--data", "sky", "data.size=1024", status=2).err


@on_linux
def test_running_out_of_memory_is_a_message(backend, tmp_path):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *((text * 1200, label) for text, label in labelled())])
    settings = [*TINY, f"backend={backend}", "train.batch_size=150", "model.filters=8192", "--out", tmp_path / "run"]
    done = limited("RLIMIT_DATA", 4 * 10**9, "run", "crepe", "--data", table, *settings)
    assert done.returncode == 1 and done.stderr.startswith("error: Out of memory") and done.stderr.count("\n") == 1


@on_linux
def test_a_failed_write_loses_no_earlier_checkpoint(cli, tmp_path, monkeypatch):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])
    command = ["run", "crepe", "--data", table, *TINY]
    cli(*command, "--out", "whole")

    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*command, "--out", "full", status=130)
    checkpoint = tmp_path / "full/checkpoint.safetensors"
    before = checkpoint.read_bytes()
    done = limited("RLIMIT_FSIZE", len(before) // 2, "resume", checkpoint.parent)  # the write fails half-way
    assert done.returncode == 2 and f"error: {checkpoint}" in done.stderr and "To continue" in done.stderr
    assert checkpoint.read_bytes() == before and not list(checkpoint.parent.glob(".*.partial"))
    cli("resume", "full")
    assert results(tmp_path / "full") == results(tmp_path / "whole")
