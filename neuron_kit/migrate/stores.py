"""DMA can no longer read PSUM, so a tile there is copied to SBUF on its way out."""

from __future__ import annotations

import libcst as cst

from neuron_kit.migrate import syntax
from neuron_kit.migrate.syntax import NISA, NL, Names

_SOURCES = {NL + "store": "value", NISA + "dma_copy": "src"}


class Stores(cst.CSTTransformer):
    def __init__(self, names: Names, function: cst.FunctionDef) -> None:
        self._names = names
        self._definitions = syntax.definitions(function)

    def _in_psum(self, value: cst.BaseExpression) -> bool:
        made = self._definitions.get(syntax.root(value), [value])
        return all(
            self._names.memory(each) == "psum" or self._names.of(each) == NL + "matmul"
            for each in made
        )

    def leave_Call(self, _: cst.Call, call: cst.Call) -> cst.BaseExpression:
        parameter = _SOURCES.get(self._names.of(call))
        source = syntax.argument(call, parameter, 1) if parameter else None
        if not source or not self._in_psum(source):
            return call
        copy = cst.Call(syntax.expression(self._names.spell(NL + "copy")), [cst.Arg(source)])
        return cst.ensure_type(call.deep_replace(source, copy), cst.Call)
