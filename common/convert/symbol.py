"""Reads a symbol's JSON, in any of its three dialects, as a list of nodes in the order that they run."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UserError, require
from .params import HOW_TO_EXPORT, is_params_file


class Edge(NamedTuple):
    node: int
    output: int


@dataclass
class Node:
    name: str
    operator: str
    attributes: dict[str, str]
    inputs: list[Edge]

    @property
    def is_variable(self) -> bool:
        """An input of the network, or a weight."""
        return self.operator == "null"

    @property
    def is_frozen(self) -> bool:
        """Whether MXNet would leave this weight unchanged: a Gluon Constant, or a learning rate of zero."""
        is_constant = self.attributes.get("__init__", "").lower().startswith('["constant_')
        rate = self.attributes.get("lr_mult") or self.attributes.get("__lr_mult__", "1")
        return is_constant or bool(re.fullmatch(r"[0.]+(e.*)?", rate))


@dataclass
class Symbol:
    nodes: list[Node]
    outputs: list[Edge]


def read_symbol(path: Path) -> Symbol:
    content = path.read_bytes()
    require(not is_params_file(content), f"{path} holds weights, and the symbol's JSON comes first. {HOW_TO_EXPORT}")
    try:
        graph = json.loads(content)
        _expect(isinstance(graph, dict) and isinstance(graph.get("nodes"), list), "it has no list of nodes")
        nodes = [_node(saved, index) for index, saved in enumerate(graph["nodes"])]
        outputs = _edges(graph.get("heads"), len(nodes), "the list of outputs")
        _expect(outputs, "it has no outputs")
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is cut short, damaged, or not an MXNet symbol: {error}.") from None
    for node in nodes:  # an old file may give a weight's rate on its layer, as weight_lr_mult
        for roles, edge in zip([("weight", "gamma", "parameters"), ("bias", "beta")], node.inputs[1:], strict=False):
            for role in roles:
                if rate := node.attributes.get(f"{role}_lr_mult"):
                    nodes[edge.node].attributes["lr_mult"] = rate
    return Symbol(nodes, outputs)


def _node(saved: Any, index: int) -> Node:
    _expect(
        isinstance(saved, dict) and isinstance(saved.get("op"), str) and isinstance(saved.get("name"), str),
        f"node {index} has no name or no operator",
    )
    attributes: Any = next((saved[key] for key in ("attrs", "param", "attr") if key in saved), {})
    _expect(
        isinstance(attributes, dict) and all(isinstance(value, str) for value in attributes.values()),
        f"the attributes of node {index} are not text",
    )
    if isinstance(notes := saved.get("attr"), dict):  # beside `param`, it holds only notes for training
        attributes |= {name: str(value) for name, value in notes.items() if "lr_mult" in name}
    return Node(saved["name"], saved["op"], attributes, _edges(saved.get("inputs"), index, f"node {index}"))


def _edges(saved: Any, earlier_nodes: int, owner: str) -> list[Edge]:
    _expect(isinstance(saved, list), f"{owner} is incomplete")
    for edge in saved:
        is_numbers = isinstance(edge, list) and len(edge) in (2, 3) and all(type(each) is int for each in edge)
        _expect(is_numbers and 0 <= edge[0] < earlier_nodes and edge[1] >= 0, f"{owner} refers to no earlier node")
    return [Edge(*edge[:2]) for edge in saved]


def _expect(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)
