"""Runs side by side: the table and the page of `compare`, and the table of a sweep."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from .common.console import say, say_table, warn
from .common.errors import require
from .common.runs.csv_out import write_csv
from .common.runs.folder import create_folder, read_json, require_unused, write_text
from .common.tasks.scores import format_interval, format_score, higher_is_better, metric_name

Row = dict[str, Any]  # of a table, by column
FLATTERY = "Choosing among runs by test score flatters the winner. Choose by validation, or evaluate on fresh rows."


def main_score(scores: dict[str, float]) -> tuple[str, float]:
    return next((metric, score) for metric, score in scores.items() if metric != "loss")


def ranked(validations: dict[Any, dict[str, float] | None]) -> dict[Any, Row]:
    """Each job's rank by validation, the best first. Equal scores share a rank, and each metric has its own ranks."""
    scored = {job: main_score(scores) for job, scores in validations.items() if scores}
    rows = {}
    for job, (metric, score) in scored.items():
        rivals = (other for kind, other in scored.values() if kind == metric)
        ahead = sum(higher_is_better(metric, other - score) > 1e-12 * abs(score) for other in rivals)
        rows[job] = {"rank": 1 + ahead, "validation": metric, "score": score}
    order = sorted(rows, key=lambda job: (rows[job]["validation"], rows[job]["rank"]))
    unranked = {job: {"rank": None, "validation": "none", "score": None} for job in validations if job not in rows}
    return {job: rows[job] for job in order} | unranked


def report_sweep(sweep: Path, records: dict[int, Row]) -> None:
    """Print the table of the jobs' records, and save it as sweep.csv. It has no test scores."""
    ranks = ranked({job: records[job].get("scores") for job in sorted(records)})
    header = ["rank", "job", "settings", "validation", "score"]
    cells = {
        job: [
            row["rank"] or "",
            job,
            records[job]["settings"],
            row["validation"] if "scores" in records[job] else "failed",
        ]
        for job, row in ranks.items()
    }
    write_csv(sweep / "sweep.csv", header, ([*cells[job], row["score"]] for job, row in ranks.items()))
    say()
    say_table([header, *([*cells[job], _validation(row)] for job, row in ranks.items())])
    best = [job for job, row in ranks.items() if row["rank"] == 1]
    for job in best:
        is_tied = sum(ranks[each]["validation"] == ranks[job]["validation"] for each in best) > 1
        folder = sweep / records[job]["folder"]
        say(f"{'Tied for best' if is_tied else 'Best'} by validation {ranks[job]['validation']}: {folder}")
    if best:
        say("Choose by this table, and not by the jobs' test scores.")
    elif any("scores" in record for record in records.values()):
        say("No job has validation rows, so none is ranked: choosing by test scores would spoil them.")
    say(f"Table: {sweep / 'sweep.csv'}")


def compare_folders(folders: Sequence[Path], out: Path | None) -> list[Row]:
    """Print the comparison, write it to `out`, and return the rows of comparison.csv."""
    if out:
        require_unused(out)
    ranks = {run: rank for folder in folders for run, rank in _runs_in(folder).items()}
    require(len(ranks) > 1, "compare needs at least two finished runs or evaluations, or a sweep's folder.")
    metrics = {run: read_json(run / "metrics.json") for run in ranks}
    settings = _differences([_settings(run, metrics[run]) for run in ranks])
    rows = [
        {"run": str(run), "recipe": metrics[run]["recipe"], **own, **ranks[run], **_scores(metrics[run]), **verdict}
        for run, own, verdict in zip(ranks, settings, _verdicts(metrics), strict=True)
    ]
    header = list(dict.fromkeys(["run", "recipe", *settings[0], *(name for row in rows for name in row)]))
    shown = [_shown(row, own, metrics[run]) for run, row, own in zip(ranks, rows, settings, strict=True)]
    for lines in shown:
        say(lines["run"])
        say_table([["", name, text.replace("\n", "; ")] for name, text in lines.items() if name != "run" and text])
    say(FLATTERY)

    def write(folder: Path) -> None:
        from .common.runs.report import pages
        from .common.tasks.plots import compared_curves

        write_csv(folder / "comparison.csv", header, ([row.get(name) for name in header] for row in rows))
        histories = {f"run {number}": run / "history.csv" for number, run in enumerate(ranks, 1)}
        curves = compared_curves({name: path for name, path in histories.items() if path.exists()})
        page = pages().get_template("comparison.html").render(runs=shown, curves=curves, flattery=FLATTERY)
        write_text(folder / "report.html", page)

    if out:
        say(f"Report: {create_folder('', out, write) / 'report.html'}")
    return [{name: row.get(name) for name in header} for row in rows]


def _runs_in(folder: Path) -> dict[Path, Row]:
    """The run or evaluation; or a sweep's finished jobs, ranked. Other runs' validation rows need not be alike."""
    if not (folder / "sweep.csv").is_file():
        require(folder.exists(), f"{folder} does not exist.")
        is_finished = all((folder / name).is_file() for name in ("metrics.json", "predictions.csv"))
        require(is_finished, f"{folder} is not a finished run, an evaluation or a sweep.")
        return {folder: ranked({folder: read_json(folder / "metrics.json").get("validation")})[folder] | {"rank": None}}
    started = {path.parent for path in folder.rglob("run.json")}
    validations = {}
    for job in sorted(started, key=lambda job: (len(job.name), job)):
        if started.isdisjoint(job.parents):  # an unfinished job holds a copy of the run that --init named
            if (job / "metrics.json").exists():
                validations[job] = read_json(job / "metrics.json")["validation"]
            else:
                warn(f"{job} is not finished, and is left out.")
    return ranked(validations)


def _settings(folder: Path, metrics: Row) -> Row:
    """By their dotted names. An evaluation has its own data, and the settings of its run if that is still there."""
    run = Path(metrics.get("run", folder))
    source = metrics if "run" in metrics else read_json(folder / "run.json")
    config = yaml.safe_load((run / "config.yaml").read_bytes()) if (run / "config.yaml").exists() else {}
    return {name: source.get(name) for name in ("data", "test_data", "init")} | dict(_flattened(config))


def _flattened(group: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in group.items():
        yield from _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _differences(settings: list[Row]) -> list[Row]:
    """Those settings that differ among the runs that have them."""
    names = dict.fromkeys(name for each in settings for name in each)
    differing = [name for name in names if len({repr(each[name]) for each in settings if name in each}) > 1]
    return [{name: each.get(name) for name in differing} for each in settings]


def _scores(metrics: Row) -> Row:
    """The time, the test scores with the ends of their intervals, and the same for the new rows."""
    new = metrics.get("test_new", {"rows": 0})
    row = {"train_seconds": metrics.get("train_seconds"), "test_rows": metrics["rows"]["test"], "new_rows": new["rows"]}
    for prefix, scores, key in (("", metrics["test"], "intervals"), ("new_", new, "intervals_new")):
        for metric in metrics["test"]:
            low, high = metrics.get(key, {}).get(metric) or (None, None)
            row |= {prefix + metric: scores.get(metric), f"{prefix}{metric}_low": low, f"{prefix}{metric}_high": high}
    return row


def _verdicts(metrics: dict[Path, Row]) -> Iterator[Row]:
    """Each run is judged against the first that was tested on the same data."""
    from .common.runs.pairing import pair, read_scored_rows

    references: dict[Path, Any] = {}
    for run, own in metrics.items():
        names = list(own["test"])
        rows = read_scored_rows(run, names)
        if rows is None:
            yield {"note": f"Not paired: a run of format {own['format']} cannot tell which of its rows are new."}
            continue
        alike = (each for each in references if names[0] in metrics[each]["test"])
        verdict = next(filter(None, (pair(rows, references[each], names, str(each)) for each in alike)), None)
        if not verdict:
            refusal = "Not paired with those before it, which were tested on other rows or against other true values."
            verdict = {"note": refusal if references else ""}
            references[run] = rows
        yield verdict


def _shown(row: Row, settings: Row, metrics: Row) -> dict[str, str]:
    """A run as the terminal and the page show it."""
    rank = f", rank {row['rank']}" if row["rank"] else ""
    lines = {
        "run": f"{row['run']} ({row['recipe']})",
        "settings": " ".join(f"{name}={value}" for name, value in settings.items() if value is not None),
        "training": f"{row['train_seconds']:,.1f} s" if row["train_seconds"] else "",
        "validation": f"{metric_name(row['validation'])} {_validation(row)}{rank}" if _validation(row) else "",
    }
    for kind, prefix in (("test", ""), ("new", "new_")):
        scores = [f"{row[f'{kind}_rows']:,}"]
        for metric in (each for each in metrics["test"] if row[prefix + each] is not None):
            ends = row[f"{prefix}{metric}_low"], row[f"{prefix}{metric}_high"]
            interval = None if None in ends else ends
            score = f"{metric_name(metric)} {format_score(metric, row[prefix + metric], interval)}"
            scores.append(f"{score} ({format_interval(metric, interval)})" if interval else score)
        lines[f"{kind} rows"] = "\n".join(scores) if kind == "test" or row["new_rows"] < row["test_rows"] else ""
    return lines | {"paired test": row["note"]}


def _validation(row: Row) -> str:
    return "" if row["score"] is None else format_score(row["validation"], row["score"])
