"""The command line, described once. cli.py makes its parser from this, and scripts/make.py its variables and help.

make.py reads this file before anything is installed, so it imports only the standard library.
"""

from pathlib import Path
from typing import NamedTuple

# A standalone project has this file beside this one. It names the commands whose code the project did not take.
ABSENT_COMMANDS_FILE = "absent_commands.txt"
_absent = Path(__file__).with_name(ABSENT_COMMANDS_FILE)
ABSENT_COMMANDS = _absent.read_text(encoding="utf-8").split() if _absent.exists() else []


class Argument(NamedTuple):
    name: str  # of the parameter in commands.py
    flag: str  # empty for a positional argument
    variable: str  # make's name for it; empty if make passes it in ARGS
    value: str  # what stands for it in the help; empty for a switch
    help: str
    is_required: bool = False
    is_path: bool = False
    choices: tuple[str, ...] = ()
    repeats: bool = False  # the parameter is then a list


class Command(NamedTuple):
    summary: str
    arguments: list[Argument]
    setting: str = ""  # an example, if it takes settings


def path(name: str, flag: str, variable: str, value: str, help: str, is_required: bool = False) -> Argument:
    return Argument(name, flag, variable, value, help, is_required, is_path=True)


BACKENDS = ("mxnet", "torch")
RECIPE = Argument("recipe", "", "RECIPE", "RECIPE", "`list` names them")
RUN = path("folder", "", "RUN", "RUN", "a run's folder")
DATA = [
    path("data", "--data", "DATA", "PATH", "your files, or a public set's name; default: the recipe's sample"),
    path("test_data", "--test-data", "TEST", "PATH", "default: a part of the data"),
]
CONFIG_FILES = [
    path("config_path", "-cp --config-path", "", "DIR", "the folder of the file that --config-name names"),
    Argument("config_name", "-cn --config-name", "", "NAME", "a YAML file of settings; a run's `config` repeats it"),
    path("config_dir", "-cd --config-dir", "", "DIR", "one more folder of presets and experiments"),
]

COMMANDS = {
    "run": Command(
        "train a recipe",
        [
            RECIPE,
            *DATA,
            path("out", "--out", "OUT", "DIR", "default: runs/RECIPE/TIME"),
            path("init", "--init", "INIT", "RUN", "start from this finished run's weights"),
            *CONFIG_FILES,
            Argument("multirun", "-m --multirun", "", "", "sweep over settings, as in seed=0,1"),
            Argument("cfg", "--cfg", "", "job", "print the settings, and do not train", choices=("job",)),
        ],
        "train.epochs=3",
    ),
    "check": Command("read and split the data, without training", [RECIPE, *DATA, *CONFIG_FILES], "data.label=stars"),
    "predict": Command(
        "predict with a finished run",
        [
            RUN,
            path("source", "", "DATA", "INPUT", "the rows to predict"),
            path("out", "--out", "OUT", "FILE.csv", "default: standard output"),
            Argument("keep", "--keep", "KEEP", "COLUMNS", "your columns to copy into the output, as in id,date"),
        ],
        "backend=torch",
    ),
    "evaluate": Command(
        "score a finished run on labelled data",
        [
            RUN,
            path("source", "", "DATA", "DATA", "labelled rows, in a form that training takes"),
            path("out", "--out", "OUT", "DIR", "a new or empty folder; default: runs/RECIPE/TIME_evaluation"),
        ],
        "data.label=stars",
    ),
    "compare": Command(
        "set runs side by side, and test which is better",
        [
            Argument("folders", "", "RUNS", "RUN", "runs, evaluations or a sweep", is_path=True, repeats=True),
            path("out", "--out", "OUT", "DIR", "a new or empty folder, for comparison.csv and report.html"),
        ],
    ),
    "resume": Command("continue an interrupted run", [RUN], "train.workers=2"),
    "export": Command(
        "write a finished run as a folder that predicts without PyTorch, or as one ONNX file",
        [
            RUN,
            path("out", "--out", "OUT", "DIR", "a new or empty folder, for predict.py and all that it needs"),
            path("onnx", "--onnx", "ONNX", "FILE.onnx", "one graph, for a program that prepares the input itself"),
            Argument("int8", "--int8", "INT8", "", "quantise the folder's model, if that is quicker and little worse"),
            path("data", "--data", "DATA", "PATH", "the rows on which to judge --int8; default: the run's examples"),
        ],
    ),
    "convert": Command(
        "turn a trained MXNet model into PyTorch and ONNX",
        [
            path("symbol", "", "SYMBOL", "SYMBOL.json", "the network, from save_checkpoint or Gluon's net.export"),
            path("params", "", "PARAMS", "PARAMS", "its weights"),
            path("out", "--out", "OUT", "DIR", "a new or empty folder", is_required=True),
            Argument("inputs", "--input", "INPUT", "NAME:SHAPE", "for ONNX, as in data:1x3x112x112", repeats=True),
            Argument("end_at", "--end-at", "END_AT", "NODE", "end the model at this node", repeats=True),
        ],
    ),
    "new": Command(
        "copy a recipe under a new name",
        [
            Argument("name", "", "NAME", "NAME", "a Python identifier"),
            Argument("original", "--from", "FROM", "RECIPE", "the recipe to copy", is_required=True),
            Argument("backend", "--backend", "BACKEND", "mxnet|torch", "default: torch, if offered", choices=BACKENDS),
            path("standalone", "--standalone", "STANDALONE", "DIR", "write a project of its own"),
        ],
    ),
    "smoke": Command(
        "train, save, reload and predict briefly with every recipe and backend",
        [
            Argument("device", "--device", "DEVICE", "cpu|cuda", "default: cpu", choices=("cpu", "cuda")),
            Argument("recipe", "--recipe", "RECIPE", "RECIPE", "only this one"),
            Argument("backend", "--backend", "BACKEND", "mxnet|torch", "only this one", choices=BACKENDS),
            path("junit", "--junit", "JUNIT", "FILE.xml", "default: runs/smoke.xml"),
        ],
    ),
    "sample": Command(
        "write a recipe's sample, and print the path for --data",
        [RECIPE, path("folder", "", "OUT", "DIR", "a new or empty folder")],
    ),
    "list": Command("name the recipes", []),
}
COMMANDS = {name: command for name, command in COMMANDS.items() if name not in ABSENT_COMMANDS}
