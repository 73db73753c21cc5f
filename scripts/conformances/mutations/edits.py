"""Edits that make a correct kernel invalid, and the lines where each may rightly be reported.

They are chosen from the kernel's text alone, so the checker has no say in what it is tested on.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

COMPUTE = {"activation", "nc_matmul", "tensor_copy", "tensor_reduce", "tensor_scalar"}
COMPUTE |= {"tensor_tensor", "nc_transpose", "reciprocal", "memset"}
READS = {"src", "data", "data1", "data2", "stationary", "moving", "operand0", "operand1", "bias"}


@dataclass(frozen=True)
class Edit:
    kind: str
    node: ast.expr
    replacement: str
    right_lines: frozenset[int]

    def apply(self, text: str) -> str:
        """Every other line keeps its number."""
        node, lines = self.node, text.encode().split(b"\n")
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        new = "(" + self.replacement + "\n" * (last - first) + ")"
        head, tail = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = [head + new.encode() + tail]
        return b"\n".join(lines).decode()


@dataclass(frozen=True)
class _Use:
    """A variable, or a subscript of it, passed by keyword to an instruction."""

    call: ast.Call
    instruction: str
    role: str
    operand: ast.expr
    name: str


def edits_of(kernel: ast.FunctionDef) -> Iterator[Edit]:
    statements = list(_unconditional(kernel.body))
    uses = [use for statement in statements for use in _uses(statement)]
    for use in uses:
        yield from _past_the_end(use)
    names = [node for node in ast.walk(kernel) if isinstance(node, ast.Name)]
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="ndarray")) as call):
                mentions = [node for node in names if node.id == name]
                if sum(isinstance(node.ctx, ast.Store) for node in mentions) == 1:
                    own = [use for use in uses if use.name == name]
                    yield from _wrong_allocations(call, own)
                    yield from _dropped_copies(kernel, name, call, own)


def _unconditional(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """An edit in a branch that the inputs do not take would break nothing."""
    for statement in body:
        if isinstance(statement, ast.For | ast.With):
            yield from _unconditional(statement.body)
        else:
            yield statement


def _uses(statement: ast.stmt) -> Iterator[_Use]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("nisa"), instruction)) as call):
            for keyword in call.keywords:
                match keyword.value:
                    case ast.Name(name) | ast.Subscript(ast.Name(name)):
                        yield _Use(call, instruction, keyword.arg or "", keyword.value, name)


def _lines(*nodes: ast.expr | ast.stmt) -> frozenset[int]:
    return frozenset(
        line for node in nodes for line in range(node.lineno, (node.end_lineno or 0) + 1)
    )


def _past_the_end(use: _Use) -> Iterator[Edit]:
    """The slice keeps its length, and ends one element too late."""
    if not isinstance(use.operand, ast.Subscript):
        return
    index = use.operand.slice
    for axis, part in enumerate(index.elts if isinstance(index, ast.Tuple) else [index]):
        match part:
            case ast.Constant(value) if not isinstance(value, int):
                return
            case ast.Slice(ast.expr() as start, ast.expr() as stop, None):
                size = f"({ast.unparse(stop)}) - ({ast.unparse(start)})"
            case ast.Call(ast.Attribute(attr="ds"), [_, length]):
                size = ast.unparse(length)
            case _:
                continue
        end = f"{use.name}.shape[{axis}] + 1"
        moved = f"slice({end} - ({size}), {end})"
        yield Edit("slice past the end", part, moved, _lines(use.call))


def _wrong_allocations(allocation: ast.Call, uses: list[_Use]) -> Iterator[Edit]:
    options = {keyword.arg: keyword.value for keyword in allocation.keywords}
    matmuls = [use for use in uses if use.instruction == "nc_matmul"]
    choices = [
        ("buffer", "nl.psum", [use for use in uses if use.instruction == "dma_copy"]),
        ("buffer", "nl.private_hbm", [use for use in uses if use.instruction in COMPUTE]),
        ("buffer", "nl.sbuf", [use for use in matmuls if use.role == "dst"]),
        ("dtype", "nl.int16", matmuls),
        ("dtype", "nl.float16", [use for use in uses if _must_be_float32(use)]),
    ]
    for option, value, refusing in choices:
        if option in options and refusing:
            lines = _lines(allocation, *(use.call for use in refusing))
            yield Edit(f"wrong {option}", options[option], value, lines)


def _must_be_float32(use: _Use) -> bool:
    return (use.instruction, use.role) in {("tensor_scalar", "operand0"), ("nc_matmul", "dst")}


def _dropped_copies(
    kernel: ast.FunctionDef, name: str, allocation: ast.Call, uses: list[_Use]
) -> Iterator[Edit]:
    """Only where the copy is all that gives the tensor its contents."""
    readers = [use.call for use in uses if use.role in READS]
    writers = [use for use in uses if use.role not in READS and use.call not in readers]
    if [(use.instruction, use.role) for use in writers] != [("dma_copy", "dst")]:
        return
    returns = [node for node in ast.walk(kernel) if isinstance(node, ast.Return)]
    returned = sum(_mentions(node, name) for node in returns)
    if _mentions(kernel, name) != 1 + len(uses) + returned:
        return
    if returned:
        yield Edit("dropped store", writers[0].call, "None", _lines(allocation, *returns))
    elif readers:
        yield Edit("dropped load", writers[0].call, "None", _lines(allocation, *readers))


def _mentions(tree: ast.AST, name: str) -> int:
    """Asking for a tensor's shape or dtype does not count."""
    owners = [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype")
    ]
    named = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name)
    return sum(node not in owners for node in named)
