"""The gaps that a generated port's source still marks, found without running it."""

from __future__ import annotations

import ast
from pathlib import Path

CANNOT_LOAD = "the port cannot load until the gaps above are closed"
#: The detail of a proof that failed for that reason.
GAPS_OPEN = "its gaps are open"


def open_gaps(modeling: Path) -> list[str]:
    """A line for each entry of `GAPS` and each call of `gap()`."""
    try:
        tree = ast.parse(modeling.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return []  # Running it reports that, with its place.
    # A function of the user's own may have the same name.
    marked = any(
        isinstance(node, ast.FunctionDef) and node.name == "gap" and "GAP:" in ast.unparse(node)
        for node in tree.body
    )
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name("GAPS")], ast.List(entries)):
                found += [(entry.lineno, _entry(entry)) for entry in entries]
            case ast.Call(ast.Name("gap"), [ast.Constant(str(what))]) if marked:
                found.append((node.lineno, f"work out {what}"))
    return [f"{modeling.name}:{line}: {text}" for line, text in sorted(found)]


def _entry(node: ast.expr) -> str:
    match node:
        case ast.Tuple([ast.Constant(str(trait)), ast.Constant(str(why)), _]):
            return f"{trait}: {why}"
    return ast.unparse(node)
