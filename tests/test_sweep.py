import pytest
import yaml

from trainbook.sweep import _ranked, expand

from .crepe.conftest import TINY, labelled
from .helpers import read_csv, read_json, write_csv


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("seed=range(3)", ["0", "1", "2"]),
        ("train.lr=choice(1e-3,0.5)", ["0.001", "0.5"]),
        ("preset=smoke,paper", ["smoke", "paper"]),
        ("data.label=2024_01,1.10,CO(GT),é", ["2024_01", "1.10", "CO(GT)", "é"]),
        ("data.text='title,body',[a,b],c", ["title,body", "[a,b]", "c"]),
        ("data.label=range(1,3)", ["1", "2"]),
        ("data.text=a b , c", ["a b", "c"]),
        ("data.separator=,", [","]),
    ],
)
def test_hydras_syntax_with_text_as_typed(override, values):
    assert [job[0].partition("=")[2] for job in expand("crepe", [override])] == values


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epochs=1,0", "at least 1"),
        ("seed=range(1000000000)", "1,000 jobs"),
        ("train.lr=interval(0,1)", "list or a range"),
        ("seed=0,,1", "not a value or a sweep"),
        ("sed=0,1", "Did you mean seed?"),
    ],
)
def test_a_wrong_sweep_starts_no_job(cli, tmp_path, override, message):
    assert message in cli("run", "crepe", "-m", override, status=2).err and not list(tmp_path.iterdir())


def test_a_list_without_the_option_names_it(cli):
    assert "add -m" in cli("run", "crepe", "seed=0,1", status=2).err


def test_cfg_prints_the_settings_and_trains_nothing(cli, tmp_path):
    assert yaml.safe_load(cli("run", "crepe", "--cfg", "job", "preset=smoke", "seed=4").out)["train"]["epochs"] == 2
    jobs = yaml.safe_load_all(cli("run", "crepe", "-m", "train.lr=1e-3,3e-3", "seed=0,1", "--cfg", "job").out)
    assert [(job["train"]["lr"], job["seed"]) for job in jobs] == [(1e-3, 0), (1e-3, 1), (3e-3, 0), (3e-3, 1)]
    assert not list(tmp_path.iterdir())


def test_jobs_are_ranked_by_validation_and_one_that_diverges_stops_no_other(cli, tmp_path):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])
    cli("run", "crepe", "--data", table, "-m", *TINY, "train.batch_size=8", "train.lr=1e-9,1e30,0.03", status=1)
    (folder,) = (tmp_path / "runs/crepe").iterdir()
    rows = read_csv(folder / "sweep.csv")
    assert [(row["rank"], row["job"]) for row in rows] == [("1", "2"), ("2", "0"), ("", "1")]
    assert rows[0]["settings"] == "train.lr=0.03" and rows[2]["validation"] == "failed"
    best = max(float(epoch["validation_accuracy"]) for epoch in read_csv(folder / "2/history.csv"))
    assert float(rows[0]["score"]) == best == read_json(folder / "2/metrics.json")["validation"]["accuracy"]


def test_a_lower_error_ranks_higher_and_no_validation_means_no_rank():
    scores = {0: {"loss": 1, "rmse": 5.0}, 1: None, 2: {"loss": 2, "rmse": 3.0}}
    assert [row[:2] for row in _ranked(["a", "b", "c"], scores)] == [[1, 2], [2, 0], ["", 1]]


def test_bad_data_leaves_no_folder(cli, tmp_path):
    (tmp_path / "a.csv").write_text("")
    assert "No job" in cli("run", "linreg", "--data", "a.csv", "--out", "o", "-m", "seed=0", status=2).err
    assert not (tmp_path / "o").exists()
