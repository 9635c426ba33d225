import numpy as np
import pytest
from sklearn.metrics import r2_score

import trainbook

from ..helpers import column, exported, parse_csv, read_csv, read_json, shown, write_csv
from .conftest import load


@pytest.fixture
def table(rows, tmp_path):
    """Each image's brightness, in very different units. The last row lacks one."""
    named = [[first, second, one / 1000, 1000 * other] for first, second, one, _, _, other in rows]
    named[-1][2] = ""
    return write_csv(tmp_path / "set/two.csv", [["a", "b", "small", "large"], *named])


def both(rows, kind):
    return np.column_stack([column(rows, f"{kind}:{name}") for name in ("large", "small")])


def test_each_is_learnt_scored_and_predicted_in_its_own_units(backend, cli, train, table, rows):
    run = train(table, "data.target=large,small", f"backend={backend}", "model.width=16", "train.epochs=12")
    scored, metrics = read_csv(run / "predictions.csv"), read_json(run / "metrics.json")
    test, truth, found = column(scored, "input").astype(int) - 1, both(scored, "truth"), both(scored, "prediction")
    assert truth.tolist() == [[1000 * rows[row][5], rows[row][2] / 1000] for row in test]
    r2 = r2_score(truth, found, multioutput="raw_values")
    assert [metrics["test"][name] for name in ("r2:large", "r2:small")] == pytest.approx(r2) and r2.min() > 0.5
    data = load(table, "data.target=large,small")
    errors = (found - truth) / data.truth[data.split.train].std(axis=0)
    assert metrics["test"]["nrmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert all(low < metrics["test"][name] < high for name, (low, high) in metrics["intervals"].items())
    assert metrics["rows"]["skipped"] == 1 and metrics["baselines"]["classical"]["r2:small"] > 0.5
    np.testing.assert_allclose(both(parse_csv(cli("predict", run, table).out), "prediction")[test], found, rtol=1e-5)
    report = (run / "report.html").read_text(encoding="utf-8")
    assert "<h3>small</h3>" in report and ", ".join(rows[test[0]][:2]) in report
    for name in ("large", "small"):
        line = report.partition(f"<td>{name}</td>")[2].partition("</tr>")[0]
        assert all(shown(metrics, f"r2:{name}", of) in line for of in (None, metrics["baselines"]["classical"]))

    lines = [line.split(",") for line in table.read_text().splitlines()]
    again = trainbook.load(run).evaluate(
        write_csv(table.with_name("test.csv"), [lines[0], *(lines[1 + r] for r in test)])
    )
    assert again["test"] == pytest.approx(metrics["test"], rel=1e-3) and again["trained_on"] == 0


def test_onnx_has_a_column_for_each(cli, train, table):
    run = train(table, "data.target=large,small", "baseline.classical=false")
    answer, described = exported(cli, run)
    assert described["target"] == ["large", "small"] and described["output"]["shape"] == ["batch", 2]
    expected = both(parse_csv(cli("predict", run, table).out), "prediction")
    np.testing.assert_allclose(answer(load(table, "data.target=small").rows.inputs.pixels), expected, rtol=1e-5)
