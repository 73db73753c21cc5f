"""Which module-level names a statement changes without binding them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field

from neuron_kit.load.names import DEFINITIONS, scope_statements

MUTATING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop"),
    *("popitem", "register", "remove", "reverse", "seed", "setdefault", "sort", "update"),
}
_MUTATING_PREFIXES = ("set", "add", "register", "update", "load", "enable", "disable", "reset")
#: Called for what they do outside the program.
_OUTPUT_METHODS = {
    *("debug", "info", "warning", "error", "exception", "critical", "log", "print", "show"),
    *("save", "dump", "write", "write_text", "write_bytes", "mkdir", "simulate", "benchmark"),
}
_MUTATING_FUNCTIONS = {"setattr", "delattr", "next"}


def root_name(node: ast.AST) -> str | None:
    """`table` in `table[0].rows` and in `table.get(0).rows`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run with a statement: not the bodies of the functions that it defines."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            pending += node.decorator_list
        elif not isinstance(node, ast.Lambda | ast.Name | ast.Constant):
            pending += ast.iter_child_nodes(node)


@dataclass
class _Summary:
    """What calling a function or class changes."""

    names: set[str] = field(default_factory=set)
    arguments: bool = False


class Effects:
    def __init__(self, definitions: Mapping[str, ast.stmt], imported: Set[str]) -> None:
        self._definitions = definitions
        self._imported = imported
        self._summaries: dict[str, _Summary] = {}

    def changed_by(self, node: ast.AST) -> set[str]:
        return self._changes(evaluated(node), at_top=True)

    def changed_by_calling(self, name: str) -> set[str]:
        return self._summary(name).names

    def _changes(self, nodes: Iterator[ast.AST], at_top: bool) -> set[str]:
        changed: set[str | None] = set()
        for node in nodes:
            if isinstance(node, ast.Attribute | ast.Subscript):
                if not isinstance(node.ctx, ast.Load):
                    changed.add(root_name(node))
            elif isinstance(node, ast.Call):
                changed |= self._call(node.func, [*node.args, *(k.value for k in node.keywords)])
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                method = getattr(node.value.func, "attr", "")
                # Inside a function, guessing wrong would run a whole `main()`.
                likely = at_top or method.startswith(_MUTATING_PREFIXES)
                if likely and method not in _OUTPUT_METHODS:
                    changed.add(self._receiver(node.value.func))
            elif isinstance(node, DEFINITIONS):
                for decorator in node.decorator_list:
                    changed |= self._call(decorator, [])
                    changed.add(self._receiver(getattr(decorator, "func", decorator)))
        return {name for name in changed if name}

    def _receiver(self, callee: ast.expr) -> str | None:
        """A method whose result is dropped is there to change its object, if that is ours."""
        name = root_name(callee) if isinstance(callee, ast.Attribute) else None
        is_function = isinstance(self._definitions.get(name or ""), ast.FunctionDef)
        return None if is_function or name in self._imported else name

    def _call(self, callee: ast.expr, arguments: list[ast.expr]) -> set[str | None]:
        name = root_name(callee)
        summary = self._summary(name or "")
        changed: set[str | None] = {*summary.names}
        if isinstance(callee, ast.Attribute) and callee.attr in MUTATING_METHODS:
            # `np.add(a, b)` and `os.remove(path)` are a module's functions, not methods.
            of_module = isinstance(callee.value, ast.Name) and name in self._imported
            if not of_module or callee.attr not in ("add", "remove", "sort"):
                changed.add(name)
        if summary.arguments:
            changed.update(root_name(a) for a in arguments if not isinstance(a, ast.Call))
        elif name in _MUTATING_FUNCTIONS and arguments:
            changed.add(root_name(arguments[0]))
        return changed

    def _summary(self, name: str) -> _Summary:
        if name in self._summaries:
            return self._summaries[name]
        summary = self._summaries[name] = _Summary()
        definition = self._definitions.get(name)
        if definition is None:
            return summary
        members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
        for function in scope_statements(members):
            if not isinstance(function, ast.FunctionDef):
                continue
            # Inner functions count, since a decorator does its work in one.
            nodes = [node for statement in function.body for node in ast.walk(statement)]
            declared = {n for node in nodes if isinstance(node, ast.Global) for n in node.names}
            stored = {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
            parameters = {n.arg for n in ast.walk(function.args) if isinstance(n, ast.arg)}
            changed = self._changes(iter(nodes), at_top=False)
            # `np.random.seed(0)` in `main()` does not make `main()` part of every use of `np`.
            summary.names |= changed - stored - parameters - self._imported
            summary.names |= declared & (stored | changed)
            summary.arguments |= function is definition and bool(changed & parameters)
            if "cls" in changed:
                summary.names.add(name)
        return summary
