"""Which definitions some modules reach through their imports, and each module's source with only those left in.

The unit is a top-level statement: a function, a class, a constant or one imported name. An import inside a function
counts only if that function is reached, so a table's recipe does not take the image decoders with it.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy

Import = ast.Import | ast.ImportFrom
EVERYTHING = "*"


class Reach:
    """`sources` is keyed by module name, with `.__init__` after a package's. `is_left_out` takes a module's name."""

    def __init__(self, sources: dict[str, str], is_left_out: Callable[[str], bool]) -> None:
        self.sources, self.is_left_out = sources, is_left_out
        self.trees: dict[str, ast.Module] = {}  # of the modules reached
        self.names: dict[str, set[str]] = defaultdict(set)  # that are used, in each of those
        self.libraries: set[str] = set()  # the top-level names of all other imports

    def add(self, module: str, name: str = EVERYTHING) -> None:
        """Keep this name of this module, and all that it uses."""
        if self.is_left_out(module):
            return
        if f"{module}.{name}" in self.sources or f"{module}.{name}.__init__" in self.sources:
            self.add(f"{module}.{name}")
        key = module if module in self.sources else f"{module}.__init__"
        if key not in self.sources:
            self.libraries.add(module.partition(".")[0])
            return
        if name in self.names[key]:
            return
        self.names[key].add(name)
        if key not in self.trees:
            self.trees[key] = ast.parse(self.sources[key], key)
            if parent := key.removesuffix(".__init__").rpartition(".")[0]:
                self.add(parent, "__doc__")
            for node in _statements(self.trees[key]):
                if not _defined(node):  # it runs for its effect
                    self._follow(key, node)
        for node in _statements(self.trees[key]):
            if isinstance(node, Import):
                for alias in node.names:
                    if name in (EVERYTHING, _bound(alias)):
                        self._follow_import(key, node, alias)
            elif name == EVERYTHING or name in _defined(node):
                self._follow(key, node)

    def source(self, key: str) -> str:
        """The module, less what was not reached."""
        used, lines = self.names[key] | {"annotations"}, self.sources[key].splitlines(keepends=True)
        if EVERYTHING in used:
            return self.sources[key]
        for node in _statements(self.trees[key]):
            if isinstance(node, Import):
                kept = [alias for alias in node.names if _bound(alias) in used]
                if not kept:
                    erase(lines, node)
                elif kept != node.names:
                    erase(lines, node)
                    shorter = copy(node)
                    shorter.names = kept
                    lines[node.lineno - 1] = f"{' ' * node.col_offset}{ast.unparse(shorter)}\n"
            elif _defined(node) and not _defined(node) & used:
                erase(lines, node)
        return tidy(re.sub(r"(?m)^if TYPE_CHECKING:.*\n(?!\n* )", "", "".join(lines)))

    def _follow(self, key: str, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, Import):
                for alias in node.names:
                    self._follow_import(key, node, alias)
            for name in _mentioned(node):
                self.add(key, name)

    def _follow_import(self, key: str, node: Import, alias: ast.alias) -> None:
        if node not in self.trees[key].body and node in _statements(self.trees[key]):
            self.add(key, "TYPE_CHECKING")
        if isinstance(node, ast.Import):
            self.add(alias.name)
        else:
            package = key.split(".")[: -node.level] if node.level else []
            self.add(".".join(filter(None, [*package, node.module])), alias.name)


def without_unused_imports(source: str) -> str:
    reach = Reach({"<source>": source}, lambda module: module != "<source>")
    for node in ast.parse(source).body:
        for name in () if isinstance(node, Import) else _defined(node):
            reach.add("<source>", name)
    return reach.source("<source>")


def erase(lines: list[str], node: ast.stmt | ast.expr, last: ast.expr | None = None) -> None:
    """Empty the node's lines, with its decorators and the comment above it. The other lines keep their numbers."""
    start = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]) - 1
    while start and lines[start - 1].lstrip().startswith("#"):
        start -= 1
    for index in range(start, (last or node).end_lineno or 0):
        lines[index] = ""


def tidy(source: str) -> str:
    """Close the gaps that `erase` left, as a formatter would."""
    source = re.sub(r"\n{4,}", "\n\n\n", source)
    source = re.sub(r"(?m)^((?:from|import) .*|.*\"\"\")\n\n\n(?!def |class |@|#)", r"\1\n\n", source)
    return re.sub(r"\n\n+(?= )", "\n\n", source).replace("TYPE_CHECKING:\n\n", "TYPE_CHECKING:\n").rstrip() + "\n"


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            yield from node.body
        else:
            yield node


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, Import):
        return set(map(_bound, node.names))
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        return {each.id for each in names}
    return set()


def _mentioned(node: ast.AST) -> list[str]:
    """The name that a node is, or those in its annotation, which may be quoted."""
    if isinstance(node, ast.Name):
        return [node.id]
    annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
    return re.findall(r"\w+", ast.unparse(annotation)) if annotation else []
