"""`neuronxcc.nki` becomes `nki`, for the modules that the current package has."""

from __future__ import annotations

import libcst as cst

from neuron_kit.migrate import syntax
from neuron_kit.migrate.syntax import Lines, Names, code, current, expression

_MODULES = ("nki", "nki.language", "nki.isa", "nki.typing")


def _moves(dotted: str) -> bool:
    return syntax.is_legacy(dotted) and current(dotted) in _MODULES


class Imports(cst.CSTTransformer):
    def __init__(self, names: Names, module: cst.Module) -> None:
        self._names = names
        self._uses = syntax.names_in(module)
        self._missing = dict(names.missing)

    def visit_Import(self, node: cst.Import) -> bool:
        return False

    def visit_ImportFrom(self, node: cst.ImportFrom) -> bool:
        return False

    def leave_Attribute(self, _: cst.Attribute, node: cst.Attribute) -> cst.BaseExpression:
        moved = any(local == dotted and _moves(dotted) for local, dotted in self._names.imports)
        return cst.Name("nki") if moved and code(node) == "neuronxcc.nki" else node

    def leave_Import(self, _: cst.Import, node: cst.Import) -> cst.BaseSmallStatement:
        aliases = []
        for alias in node.names:
            if _moves(alias.evaluated_name):
                name = current(alias.evaluated_name)
                asname = None if alias.evaluated_alias == name else alias.asname
                alias = alias.with_changes(name=expression(name), asname=asname)
            aliases.append(alias)
        return node.with_changes(names=aliases)

    def leave_ImportFrom(
        self, _: cst.ImportFrom, node: cst.ImportFrom
    ) -> cst.BaseSmallStatement | cst.RemovalSentinel:
        module = code(node.module) if node.module and not node.relative else ""
        if isinstance(node.names, cst.ImportStar):
            return node
        if module == "neuronxcc" and [each.evaluated_name for each in node.names] == ["nki"]:
            return cst.Import([node.names[0].with_changes(comma=cst.MaybeSentinel.DEFAULT)])
        if not _moves(module):
            return node
        kept = [e for e in node.names if e.evaluated_name != "par_dim" or self._uses["par_dim"] > 1]
        if not kept:
            return cst.RemoveFromParent()
        kept[-1] = kept[-1].with_changes(comma=node.names[-1].comma)
        return node.with_changes(module=expression(current(module)), names=kept)

    def leave_Module(self, _: cst.Module, module: cst.Module) -> cst.Module:
        return cst.ensure_type(module.visit(_Additions(self._missing)), cst.Module)


class _Additions(cst.CSTTransformer):
    """New imports follow the first of NKI's, under whatever condition guards that."""

    def __init__(self, missing: dict[str, str]) -> None:
        self._lines = [f"import {module} as {alias}" for alias, module in missing.items()]

    def on_visit(self, node: cst.CSTNode) -> bool:
        return bool(self._lines) and not isinstance(node, cst.FunctionDef)

    def leave_SimpleStatementLine(self, _: cst.CSTNode, line: cst.SimpleStatementLine) -> Lines:
        imports = isinstance(line.body[0], cst.Import | cst.ImportFrom)
        if not self._lines or not imports or "nki" not in syntax.names_in(line):
            return line
        added, self._lines = self._lines, []
        return cst.FlattenSentinel([line, *map(cst.parse_statement, added)])
