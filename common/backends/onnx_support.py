"""A torch network as one ONNX file, checked with ONNX Runtime before it is written, and a description of its use."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from ..console import say
from ..errors import Failed
from ..run.folder import as_json
from ..run.outputs import replacing_own

TOLERANCE = 1e-4  # of the largest output


@dataclass
class Export:
    """What a recipe's export.py gives."""

    net: nn.Module  # from the input to what `predict` prints
    input_name: str
    output_name: str
    example: np.ndarray  # a batch of at least three inputs
    expected: np.ndarray  # what prediction's own code makes of them
    steps: list[str]  # from the user's data to the input, and the meaning of the output
    values: dict[str, Any]  # those that the steps name


def write_onnx(export: Export, recipe: str, path: Path) -> None:
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            export.net.eval(),
            (torch.as_tensor(export.example),),
            input_names=[export.input_name],
            output_names=[export.output_name],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces hold paths from the user's disk
    model = program.model_proto.SerializeToString()  # with the weights inside

    # Tracing can freeze a batch size or a branch of an edited network, and raise nothing.
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for size in (1, 2, len(export.example)):
        (found,) = session.run(None, {export.input_name: export.example[-size:]})
        expected = export.expected[-size:]
        if (
            found.shape != expected.shape
            or not np.abs(found - expected).max() <= TOLERANCE * np.abs(export.expected).max()
        ):
            raise Failed(
                f"On a batch of {size}, the ONNX graph does not give what predict does, so it was not written."
            )

    def described(name: str, array: np.ndarray) -> dict[str, Any]:
        return {"name": name, "type": str(array.dtype), "shape": ["batch", *array.shape[1:]]}

    ends = {"input": described(export.input_name, export.example), "output": described(export.output_name, found)}
    beside = path.with_name(f"{path.name}.json")
    with replacing_own(path, "wb") as file, replacing_own(beside) as description:
        file.write(model)
        description.write(as_json({"recipe": recipe, **ends, "steps": export.steps, **export.values}))
    say(f"Wrote {path}. {beside} says how to prepare its input.")
