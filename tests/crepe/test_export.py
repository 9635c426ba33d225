import unicodedata

import numpy as np
import pytest

from ..helpers import chances, exported, parse_csv, write_csv
from .conftest import TINY_NGRAMS, TINY_PAPER, labelled


@pytest.mark.parametrize(("backend", "network"), [("mxnet", TINY_NGRAMS), ("torch", TINY_PAPER)], indirect=["backend"])
def test_onnx_and_its_description_give_what_predict_does(backend, network, mixed, cli, train, table, tmp_path):
    run = train(table, f"backend={backend}", base=network)
    answer, described = exported(cli, run)
    texts = [*(text for text, _ in labelled(9)), " A  MANGO \u2603 e\u0301", "drill " * 300]
    predicted = parse_csv(cli("predict", run, write_csv(tmp_path / "new.csv", [["text"], *zip(texts)])).out)

    rows = np.full((len(texts), min(described["length"], 2000)), described["padding"])
    for row, text in zip(rows, texts, strict=True):
        kept = unicodedata.normalize("NFC", " ".join(text.split()).lower())[: described["length"]]
        row[: len(kept)] = [described["codes"].get(character, described["unknown"]) for character in reversed(kept)]
    assert [f"p_{name}" for name in described["classes"]] == list(predicted[0])[2:]
    np.testing.assert_allclose(answer(rows), chances(predicted), atol=1e-5)
    np.testing.assert_allclose(answer(rows[:1, : len(texts[0])]), chances(predicted)[:1], atol=1e-5)
