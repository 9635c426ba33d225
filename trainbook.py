"""Training recipes that people copy because they are right."""

import argparse
import sys
from pathlib import Path


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trainbook", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str, settings: str = "") -> argparse.ArgumentParser:
        epilog = settings and f"Settings follow as name=value, such as {settings}."
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)

    run = add("run", "train a recipe", "train.epochs=3")
    check = add("check", "read and split the data, without training", "data.label=stars")
    for command in (run, check):
        command.add_argument("name", metavar="RECIPE")
        command.add_argument("--data", type=path, metavar="PATH", help="or a public set's name; default: a sample")
        command.add_argument("--test-data", type=path, metavar="PATH", help="default: a part of the data")
    run.add_argument("--out", type=path, metavar="DIR", help="default: runs/RECIPE/TIME")
    run.add_argument("-m", "--multirun", action="store_true", help="sweep over settings, as in seed=0,1")
    run.add_argument("--cfg", choices=["job"], help="print the settings, and do not train")

    predict = add("predict", "predict with a finished run", "backend=torch")
    predict.add_argument("folder", type=path, metavar="DIR")
    predict.add_argument("source", type=path, metavar="INPUT")
    predict.add_argument("--out", type=path, metavar="FILE.csv", help="default: standard output")

    add("resume", "continue an interrupted run", "train.workers=2").add_argument("folder", type=path, metavar="DIR")

    sample = add("sample", "write a recipe's sample, and print the path for --data")
    sample.add_argument("name", metavar="RECIPE")
    sample.add_argument("folder", type=path, metavar="DIR")

    export = add("export", "write a finished run's network as ONNX")
    export.add_argument("folder", type=path, metavar="DIR")
    export.add_argument("--onnx", type=path, metavar="FILE.onnx", required=True)

    new = add("new", "copy a recipe under a new name")
    new.add_argument("name", metavar="NAME")
    new.add_argument("--from", dest="original", metavar="RECIPE", required=True)
    new.add_argument("--standalone", type=path, metavar="DIR", help="write a project of its own")

    smoke = add("smoke", "train, save, reload and predict with every recipe and backend")
    smoke.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    smoke.add_argument("--recipe", metavar="RECIPE")
    smoke.add_argument("--backend", choices=["mxnet", "torch"])
    smoke.add_argument("--junit", type=path, metavar="FILE", default="runs/smoke.xml", help="default: %(default)s")

    add("list", "name the recipes")
    return parser


def main() -> int:
    # First on the path, so that a `data/` or `common.py` where the user stands cannot shadow ours.
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    from common import commands
    from common.console import complain
    from common.errors import Failed, UserError, is_out_of_memory
    from common.run.team import Team

    parser = build_parser()
    namespace, overrides = parser.parse_known_args()
    arguments = vars(namespace)
    name = arguments.pop("command")
    if name in ("run", "check", "predict", "resume"):
        arguments["overrides"] = overrides
        overrides = [word for word in overrides if word.startswith("-")]
    if overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    try:
        team = Team.from_environment()
        if team.size > 1 and (name not in ("run", "resume") or arguments.get("multirun")):
            raise UserError("torchrun is for a single run or resume. Start this without it.")
        with team.one_voice():
            getattr(commands, "list_recipes" if name == "list" else name)(**arguments)
    except BrokenPipeError:  # as in `trainbook predict ... | head`
        sys.stdout = sys.stderr
        return 141
    except (UserError, OSError) as error:
        complain(error)
        return 2
    except Failed as error:
        complain(error)
        return 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        complain(Failed("Out of memory. Lower train.batch_size, or data.size or text.length, or use fewer rows."))
        return 1
    except ModuleNotFoundError as error:
        complain(UserError(f"{error}, in {sys.executable}. pyproject.toml lists what trainbook needs there."))
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
