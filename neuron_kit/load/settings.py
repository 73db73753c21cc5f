"""Top-level statements that set something in another module, which no local name depends on."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from neuron_kit.load.effects import evaluated
from neuron_kit.load.names import DEFINITIONS, dotted_name, import_aliases, is_within
from neuron_kit.load.steps import Step, Steps, is_import

_PROCESS_STATE = ("sys.path", "os.environ")
_PROCESS_CHANGES = ("append", "extend", "insert", "pop", "setdefault", "update")


class Setting(NamedTuple):
    step: Step
    #: The full name of what is assigned to or called: `tiling.TILE`, `tiling.set_tile`.
    target: str
    is_call: bool

    @property
    def is_of_process(self) -> bool:
        """Imports and other modules depend on these without naming them."""
        method = self.target.rpartition(".")[2]
        changes = not self.is_call or method in _PROCESS_CHANGES
        return changes and any(is_within(self.target, state) for state in _PROCESS_STATE)


def find_settings(tree: ast.Module, steps: Steps) -> list[Setting]:
    aliases = import_aliases(tree)
    return [
        Setting(step, target, is_call)
        for step in steps.all
        if not (step.script_only or is_import(step.action) or isinstance(step.action, DEFINITIONS))
        for target, is_call in _targets(step.action, aliases)
    ]


def _targets(statement: ast.stmt, aliases: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        if target := dotted_name(statement.value.func, aliases):
            yield target, True
        return
    for node in evaluated(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            whole: ast.expr = node
            while isinstance(whole, ast.Subscript):
                whole = whole.value
            if target := dotted_name(whole, aliases):
                yield target, False
