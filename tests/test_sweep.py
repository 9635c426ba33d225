from functools import reduce

import pytest
import yaml
from filelock import FileLock

from trainbook.common.training.run import Epoch
from trainbook.comparing import ranked

from .crepe.conftest import TINY, labelled
from .helpers import read_csv, read_json, results, stop_after_first_epoch, write_csv

QUICK = [*TINY, "backend=torch", "train.batch_size=8"]


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("seed=range(3)", [0, 1, 2]),
        ("train.lr=choice(1e-3,0.5)", [0.001, 0.5]),
        ("data.label=2024_01,1.10,CO(GT),é", ["2024_01", "1.10", "CO(GT)", "é"]),
        ("data.label=???,a${b,it's,null,'null'", ["???", "a${b", "it's", None, "null"]),
        ("data.label=${oc.select:absent,x},${seed}", ["x", "0"]),
        ("data.text='title,body',[a,b],c", ["title,body", "[a,b]", "c"]),
        ("data.label=range(1,3)", ["1", "2"]),
        ("data.text=a b , c", ["a b", "c"]),
        ("data.separator=,", [","]),
    ],
)
def test_hydras_syntax_with_text_as_typed(cli, override, values):
    jobs = yaml.safe_load_all(cli("run", "crepe", "-m", override, "--cfg", "job").out)
    assert [reduce(dict.get, override.partition("=")[0].split("."), job) for job in jobs] == values


def test_presets_sweep(cli):
    jobs = yaml.safe_load_all(cli("run", "crepe", "-m", "preset=smoke,paper,null", "--cfg", "job").out)
    found = [(job["train"]["epochs"], job["model"]["filters"], job["model"]["name"]) for job in jobs]
    assert found == [(2, 64, "compact"), (10, 256, "paper"), (10, 256, "compact")]  # as on the sample


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epochs=1,0", "at least 1"),
        ("seed=range(1000000000)", "1,000 jobs"),
        ("train.lr=interval(0,1)", "list or a range"),
        ("seed=0,,1", "seed=0,,1"),
        ("preset=smoke,papr", "Did you mean paper?"),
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


def test_jobs_are_ranked_by_validation_and_one_that_diverges_spoils_no_other(cli, tmp_path, table, backend):
    command = ["run", "crepe", "--data", table, *QUICK, f"backend={backend}"]
    cli(*command, "--out", "alone", "train.lr=0.03")
    cli(*command, "-m", "train.lr=1e-9,1e30,0.03", status=1)
    (folder,) = (tmp_path / "runs/crepe").iterdir()
    rows = read_csv(folder / "sweep.csv")
    assert [(row["rank"], row["job"]) for row in rows] == [("1", "2"), ("2", "0"), ("", "1")]
    assert rows[0]["settings"] == "train.lr=0.03" and rows[2]["validation"] == "failed"
    best = max(float(epoch["validation_accuracy"]) for epoch in read_csv(folder / "2/history.csv"))
    assert float(rows[0]["score"]) == best == read_json(folder / "2/metrics.json")["validation"]["accuracy"]
    assert (folder / "2/model.safetensors").read_bytes() == (tmp_path / "alone/model.safetensors").read_bytes()


def test_a_lower_error_ranks_higher_and_no_validation_means_no_rank():
    scores = {0: {"loss": 1, "rmse": 5.0}, 1: None, 2: {"loss": 2, "rmse": 3.0}}
    assert [(job, row["rank"]) for job, row in ranked(scores).items()] == [(2, 1), (0, 2), (1, None)]


def test_equal_scores_share_a_rank_whatever_their_losses():
    scores = {job: {"loss": 1 / (job + 1), "accuracy": score} for job, score in enumerate([0.5, 0.3, 0.1 + 0.2, 0.2])}
    assert [row["rank"] for row in ranked(scores).values()] == [1, 2, 2, 4]


def test_bad_data_leaves_no_folder(cli, tmp_path):
    (tmp_path / "a.csv").write_text("")
    assert "No job" in cli("run", "crepe", "--data", "a.csv", "--out", "o", "-m", "seed=0", status=2).err
    assert not (tmp_path / "o").exists()


def test_a_sweep_in_a_file_with_odd_names(cli, tmp_path):
    write_csv(tmp_path / "a.csv", [("text", "1.10", "???"), *((text, label, label) for text, label in labelled())])
    hydra = {"mode": "MULTIRUN", "sweep": {"dir": "a${b"}, "sweeper": {"params": {"data.label": "1.10,absent,???"}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"hydra": hydra}))
    cli("run", "crepe", "--data", "a.csv", "-cp", ".", *QUICK, "data.text=text", status=1)
    rows = read_csv(tmp_path / "a${b/sweep.csv")
    assert [row["rank"] for row in rows] == ["1", "1", ""]  # the two columns hold the same labels
    assert [row["settings"].strip("'") for row in rows] == [f"data.label={name}" for name in ("1.10", "???", "absent")]
    left = sorted(path.name for path in (tmp_path / "a${b").iterdir())
    assert left == [".jobs", "0", "2", "multirun.yaml", "sweep.csv"]  # the records stay, so that job 1 can be retried


def test_a_sweep_is_refused_under_torchrun(cli, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0", "TORCHELASTIC_RUN_ID": "1"}.items():
        monkeypatch.setenv(name, value)
    for how in ("-m", "hydra.mode=MULTIRUN"):
        assert "torchrun is for a single run" in cli("run", "crepe", how, "seed=0,1", status=2).err


@pytest.mark.parametrize(
    ("plugin", "launcher"),
    [("joblib", ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]), ("submitit", ["hydra/launcher=submitit_local"])],
)
def test_launchers(cli, tmp_path, table, plugin, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher")
    sweep = ["-m", "data.label=CO(GT),label", *launcher]
    error = cli("run", "crepe", "--data", "a.csv", "--out", "o", *QUICK, *sweep, status=1).err
    assert "Job 0 failed" in error and "CO(GT)" in error
    best, failed = read_csv(tmp_path / "o/sweep.csv")
    assert (best["job"], best["settings"], failed["validation"]) == ("1", "data.label=label", "failed")
    assert float(best["score"]) == read_json(tmp_path / "o/1/metrics.json")["validation"]["accuracy"]


@pytest.mark.parametrize(("direction", "sign"), [([], -1), (["hydra.sweeper.direction=maximize"], 1)])
def test_optuna_finds_the_best_job_in_either_direction(cli, tmp_path, table, direction, sign):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    optuna = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", *direction]
    cli("run", "crepe", "--data", table, "--out", "o", *QUICK, "-m", "train.lr=1e-9,1e30,0.03", *optuna, status=1)
    found = yaml.safe_load((tmp_path / "o/optimization_results.yaml").read_text())
    rows = read_csv(tmp_path / "o/sweep.csv")
    assert found["best_params"] == {"train.lr": 0.03} and rows[0]["settings"] == "train.lr=0.03" and len(rows) == 3
    assert found["best_value"] == sign * float(rows[0]["score"])


@pytest.mark.parametrize(
    ("override", "message"), [("hydra.sweeper.n_trials=1001", "1,000 jobs"), ("train.epochs=1,0", "at least 1")]
)
def test_a_wrong_search_starts_no_job(cli, tmp_path, override, message):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["-m", "hydra/sweeper=optuna", "train.lr=interval(0,1)", override]
    assert message in cli("run", "crepe", *search, status=2).err and not list(tmp_path.iterdir())


def test_a_launcher_that_is_not_installed_says_where_others_come_from(cli):
    assert "hydra-joblib-launcher" in cli("run", "linreg", "-m", "seed=0,1", "hydra/launcher=absent", status=2).err


def stop_in_second_job(monkeypatch):
    def finish_and_stop(*arguments, finish=Epoch.finish, **options):
        finish(*arguments, **options)
        epochs.append(None)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    epochs = []
    monkeypatch.setattr(Epoch, "finish", finish_and_stop)


def test_a_resumed_sweep_equals_an_unbroken_one(cli, tmp_path, table, monkeypatch):
    for name in ("mine", "other"):
        (tmp_path / name).mkdir()
    (settings := tmp_path / "mine/quick.yaml").write_text("train: {lr: 0.03}")
    files = ["-cp", "other", "-cd", "mine", "-cn", "quick"]
    command = ["run", "crepe", "--data", "a.csv", *files, *QUICK, "-m", "seed=0,1,2"]
    cli(*command, "--out", "whole")
    with monkeypatch.context() as patch:
        stop_in_second_job(patch)
        assert "whole sweep" in cli(*command, "--out", "stopped", status=130).err
    monkeypatch.chdir(tmp_path / "other")
    with FileLock(tmp_path / "stopped/.jobs/lock"):
        assert "another process" in cli("resume", "../stopped", status=2).err
    settings.write_text("train: {lr: 0.01}")
    assert "have changed" in cli("resume", "../stopped", status=2).err
    settings.write_text("train: {lr: 0.03}")

    said = cli("resume", "../stopped", "device=cpu").out
    assert said.count("is finished") == said.count("after epoch 1") == said.count("Training into") == 1
    assert read_csv(tmp_path / "stopped/sweep.csv") == read_csv(tmp_path / "whole/sweep.csv")
    assert all(results(tmp_path / "stopped" / job) == results(tmp_path / "whole" / job) for job in "012")
    assert "nothing to resume" in cli("resume", "../stopped").out


def test_a_resumed_search_finishes_the_jobs_that_it_began(cli, tmp_path, table, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["-m", "train.lr=interval(0.01,0.1)", "hydra/sweeper=optuna", "hydra.sweeper.n_jobs=1"]
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", "crepe", "--data", table, "--out", "o", *QUICK, *search, status=130)
    assert "only the jobs that it began" in cli("resume", "o").out
    (row,) = read_csv(tmp_path / "o/sweep.csv")
    rate = yaml.safe_load((tmp_path / "o/0/config.yaml").read_text())["train"]["lr"]
    assert (row["rank"], row["settings"]) == ("1", f"train.lr={rate}")
