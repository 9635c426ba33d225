import pytest

from trainbook.common.tasks import plots


def score_axis(monkeypatch, metric, scores):
    monkeypatch.setattr(plots, "figure_address", lambda figure: figure)
    history = [{"epoch": epoch, "loss": 2.0, f"validation_{metric}": score} for epoch, score in enumerate(scores, 1)]
    return plots.learning_curves(history, 1).axes[1].get_ylim()


@pytest.mark.parametrize("metric", ["accuracy", "mean_recall"])
@pytest.mark.parametrize("scores", [[1.0], [0.0, 0.0], [0.0, 0.6, 1.0]])
def test_the_axis_of_a_share_stays_between_0_and_1(monkeypatch, metric, scores):
    low, high = score_axis(monkeypatch, metric, scores)
    assert 0 <= low <= min(scores) and max(scores) <= high <= 1 and low < high


def test_the_axis_of_an_error_is_not_limited(monkeypatch):
    assert score_axis(monkeypatch, "rmse", [7.0, 0.5])[1] > 7
