"""What the rules for torch.cuda share: edits that reach into f-strings, and facts about a file."""

import ast
import re
from functools import lru_cache

from migrate._analyses.devices import KIT_DEVICE
from migrate._analyses.syntax import last_name, root, string
from migrate._cell import Cell, Edit
from migrate._program import Program

AUTOCASTS = ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
_CARD_NAME = re.compile(r"(\w+_)?(rank|gpu|gpu_id)")


def locate(node: ast.AST, cell: Cell) -> tuple[int, int] | None:
    """A node's span. Inside an f-string it is found by its text, if that leaves no doubt."""
    start, end = cell.span(node)
    if (fstring := cell.enclosing_fstring.get(node)) is None:
        return start, end
    text = ast.unparse(node)
    twins = [n for n in ast.walk(fstring) if type(n) is type(node) and ast.unparse(n) == text]
    found = list(re.finditer(rf"(?<![\w.]){re.escape(text)}", cell.source[start:end]))
    if len(found) != len(twins):
        return None
    first, last = found[twins.index(node)].span()
    return start + first, start + last


def rewrite(node: ast.AST, cell: Cell, text: str, message: str) -> list[Edit]:
    """The edit that replaces a node; none if a comment would be lost or the quotes would clash."""
    span = locate(node, cell)
    if span is None or "#" in cell.source[span[0] : span[1]]:
        return []
    if node in cell.enclosing_fstring:
        around = cell.text(node)
        text = text.replace('"', "'") if '"' in around else text
        if "'" in text and "'" in around:
            return []
    return [Edit(cell, span[0], message, span[1], text)]


def is_rewritten(node: ast.AST, cell: Cell) -> bool:
    """`Cell.is_edited`, also for a node inside an f-string."""
    if cell.is_edited(node):
        return True
    if node not in cell.enclosing_fstring or not (span := locate(node, cell)):
        return False
    return any(edit.start < span[1] <= edit.end for edit in cell.edits)


def with_fstring_parts(node: ast.AST) -> list[ast.AST]:
    """The node, and for an f-string all nodes inside it, on which the engine calls no rule."""
    return list(ast.walk(node)) if isinstance(node, ast.JoinedStr) else [node]


def torch_name(node: ast.AST, program: Program) -> str | None:
    """The name under which torch is imported above this node.

    If there is none, the bridge-import rule will add `import torch`. That rule does not run under
    --portable, so the answer there is None.
    """
    base = root(node.func if isinstance(node, ast.Call) else node)
    if isinstance(base, ast.Name) and program.resolve(base) == "torch":
        return base.id
    for statement, cell in program.find(ast.Import):
        if program.order[statement] < program.order[node] and cell.parents[statement] is cell.tree:
            for alias in statement.names:
                if alias.name == "torch":
                    return alias.asname or "torch"
    return None if program.options.portable else "torch"


def new_device(program: Program) -> str:
    """The device, as an argument of `.to()` and the like."""
    return KIT_DEVICE if program.options.portable else '"hpu"'


def is_integer(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def is_card_number(node: ast.AST) -> bool:
    return is_integer(node) or bool(_CARD_NAME.fullmatch(last_name(node)))


def lists_hpu(node: ast.AST | None) -> bool:
    """Whether this is a collection of devices that has Gaudi among them."""
    return isinstance(node, (ast.List, ast.Tuple, ast.Set)) and any(
        string(part) == "hpu" for part in ast.walk(node)
    )


@lru_cache(maxsize=1)
def may_use_data_parallel(program: Program) -> bool:
    """Whether the file may test for CUDA to learn if a model is wrapped in DataParallel."""
    names = {node.attr for node, _ in program.find(ast.Attribute)}
    names |= {name.rpartition(".")[2] for name in program.imports}
    unwraps = "module" in names and "DistributedDataParallel" not in names
    return unwraps or not names.isdisjoint({"DataParallel", "DataListLoader"})


def is_seeded_anyway(call: ast.AST | None, program: Program) -> bool:
    """Whether the file gives the same seed to a call that also seeds Gaudi."""
    return isinstance(call, ast.Call) and _seed_of(call) in _seeds_for_all_devices(program)


@lru_cache(maxsize=1)
def _seeds_for_all_devices(program: Program) -> set[str]:
    return {
        _seed_of(call)
        for call, _ in program.find(ast.Call)
        if last_name(call.func) == "seed_everything"
        or program.resolve(call.func) in ("torch.manual_seed", "torch.random.manual_seed")
    }


def _seed_of(call: ast.Call) -> str:
    return ",".join(map(ast.unparse, [*call.args, *(given.value for given in call.keywords)]))
