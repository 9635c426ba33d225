"""The story: load, split, fit, baseline, score, report. And prediction, from the run folder alone."""

import random
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np

from common.backends.choose import backend_module
from common.console import say, say_predicted
from common.data.texts import unlabelled_texts
from common.errors import require
from common.run.baselines import tfidf_svm
from common.run.checkpoint import Arrays
from common.run.classifier import prediction_cells, prediction_header, score_classifier
from common.run.csv_out import write_csv
from common.run.folder import RunFolder, write_text
from common.run.probe import replay_probe, save_probe
from common.run.results import finish
from common.run.training import Run

from . import dataset
from .alphabet import UNKNOWN, Alphabet, Preparer
from .config import Config
from .spec import Spec


def check(config: Config, data: Path, test_data: Path | None) -> None:
    dataset.load(config, dataset.read_corpus(config, data, test_data))


def train(run: Run) -> None:
    config = run.config
    corpus = dataset.read_corpus(config, run.data, run.test_data)
    run.require_same_data(corpus.fingerprint)
    data = dataset.load(config, corpus)
    split, name_of, text_of = data.split, corpus.inputs.text, corpus.texts.text
    run.begin(corpus.fingerprint, asdict(data.spec))

    backend_module(__package__, config).fit(run, data)
    if not run.team.leads:
        return

    classical = tfidf_svm(split, text_of, config)
    model = Model(data.spec, run.checkpoint.best, config)
    logits = data.logits(model.forward, split.test, config.train.batch_size)
    results = score_classifier(run, split, logits, classical, name_of, text_of)
    save_probe(run.folder, probe_records(data.spec), model.logits)
    conflicts = ((name_of(row), corpus.spellings[corpus.spelled[row]], text_of(row)) for row in split.conflicts)
    write_csv(run.folder / "conflicts.csv", ["input", "label", "text"], conflicts)
    examples = run.folder / "examples.txt"
    rows = split.test if len(split.test) else split.train
    write_text(examples, "".join(f"{text_of(row)}\n" for row in rows[:: len(rows) // 5 + 1]))
    finish(run, split, name_of, results, run.checkpoint.best, examples)


def predict(saved: RunFolder, source: Path, config: Config) -> Iterator[list[str]]:
    """The rows of the output, header first."""
    spec = Spec.from_json(saved.read("model.json"))
    records = unlabelled_texts(source, config.data, spec.columns, spec.classes)
    model = Model(spec, saved.weights(), config)
    replay_probe(saved, model.logits)

    header = prediction_header(spec.classes)
    yield ["input", *header]
    total = empty = foreign = 0
    while chunk := list(islice(records, 4096)):
        texts = [model.encode(record.parts) for record in chunk]
        usable = [codes for codes in texts if len(codes)]
        cells = prediction_cells(dataset.logits_of(model.forward, usable, spec, model.batch_size), spec.classes)
        for record, codes in zip(chunk, texts, strict=True):
            yield [record.input, *(next(cells) if len(codes) else [""] * len(header))]
        total, empty = total + len(chunk), empty + len(chunk) - len(usable)
        foreign += sum(np.mean(codes == UNKNOWN) > 0.5 for codes in usable)
    require(total, f"{source} holds no texts.")
    say_predicted(total, empty, "text")
    if foreign:
        say(f"Do not trust {foreign:,} of them: most of their characters are not in the model's alphabet.")


class Model:
    """A trained network with its preprocessing."""

    def __init__(self, spec: Spec, weights: Arrays, config: Config) -> None:
        self.spec, self.batch_size = spec, config.train.batch_size
        self.prepare = Preparer(spec.length, spec.lowercase)
        self.alphabet = Alphabet(spec.characters, spec.reverse)
        self.forward = backend_module(__package__, config).load(spec, weights, config.device)

    def encode(self, parts: list[str]) -> np.ndarray:
        return self.alphabet.encode(self.prepare(parts))

    def logits(self, records: list[list[str]]) -> np.ndarray:
        return dataset.logits_of(self.forward, [self.encode(parts) for parts in records], self.spec, self.batch_size)


def probe_records(spec: Spec) -> list[list[str]]:
    """Generated titles and bodies that meet each step: case, spacing, an unknown character, the join and the cut."""
    rng = random.Random(0)

    def noise(length: int) -> str:
        return "".join(rng.choices(spec.characters[:200], k=length))

    return [
        [noise(3), noise(3)],
        [noise(12).upper(), f"{noise(20)} \t \u2603{noise(20)}"],
        ["", noise(2 * spec.length)],
    ]
