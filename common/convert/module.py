"""An MXNet model as a torch module, by running the text that model.py would hold."""

import hashlib
import linecache
import sys
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from .source import Program, write_program
from .translate import translate


def load_module(symbol: Path, params: Path, end_at: Collection[str] = ()) -> nn.Module:
    return build_module(write_program(translate(symbol, params, end_at=end_at)))


def build_module(program: Program) -> nn.Module:
    """With its weights, in eval mode."""
    with torch.random.fork_rng(devices=[]):  # the layers' first weights must not move the caller's random numbers
        module = model_class(program)()
    module.load_state_dict({name: torch.tensor(array) for name, array in program.weights.items()})
    return module.eval()


def model_class(program: Program) -> type[nn.Module]:
    """The text is ours. Of the user's file it holds only numbers, and names that were made into identifiers."""
    name = f"converted_{hashlib.sha256(program.source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        namespace = ModuleType(name)
        file = namespace.__file__ = f"{name}.py"
        linecache.cache[file] = (len(program.source), None, program.source.splitlines(True), file)  # for tracebacks
        exec(compile(program.source, file, "exec"), vars(namespace))
        sys.modules[name] = namespace
    return sys.modules[name].Model
