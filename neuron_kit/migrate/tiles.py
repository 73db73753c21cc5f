"""Operators and methods that only Beta 1's tiles had become `nki.language` calls."""

from __future__ import annotations

import libcst as cst

from neuron_kit.migrate import syntax
from neuron_kit.migrate.syntax import NISA, NL, Names, argument, code, expression
from neuron_kit.nki.operators import OPERATORS

_ARITHMETIC = {"Add": "add", "Subtract": "subtract", "Multiply": "multiply", "Divide": "divide"}
_MAKERS = {*OPERATORS, "load", "load_transpose2d", "matmul", "transpose", "broadcast_to", "where"}
_MAKERS |= {"sum", "max", "min", "mean", "softmax", "ndarray", "zeros", "ones", "full"}
_OPERATOR_NAMES = {"max": "maximum", "min": "minimum", "sum": "add", "prod": "multiply"}


class Tiles(cst.CSTTransformer):
    def __init__(self, names: Names, function: cst.FunctionDef) -> None:
        self._names = names
        self._definitions = syntax.definitions(function)
        self._tiles: set[str] = set()
        for name, values in self._definitions.items():
            if self._is_tile(values[0]):
                self._tiles.add(name)
                if not all(map(self._is_tile, values)):
                    self._tiles.remove(name)

    def _is_tile(self, node: cst.BaseExpression) -> bool:
        if isinstance(node, cst.BinaryOperation):
            return self._is_tile(node.left) or self._is_tile(node.right)
        if isinstance(node, cst.Subscript):
            return self._is_tile(node.value)
        if not isinstance(node, cst.Call):
            return isinstance(node, cst.Name) and node.value in self._tiles
        if isinstance(node.func, cst.Attribute) and self._is_tile(node.func.value):
            return node.func.attr.value in ("reshape", "broadcast_to", "ap")
        name = self._names.of(node)
        if name.startswith(NISA):
            return not name.startswith(NISA + "get_")
        return name.startswith(NL) and name.removeprefix(NL) in _MAKERS

    def _apply(self, name: str, *operands: cst.BaseExpression) -> cst.BaseExpression:
        if name == "divide":
            # No engine divides. The reciprocal is float32, so that it adds no visible rounding.
            dividend, divisor = operands
            if self._is_tile(divisor):
                spell = self._names.spell
                inverse = (
                    f"{spell(NL + 'reciprocal')}({code(divisor)}, dtype={spell(NL + 'float32')})"
                )
                return self._apply("multiply", dividend, expression(inverse))
            return self._apply("multiply", dividend, expression(f"1 / {syntax.operand(divisor)}"))
        function = expression(self._names.spell(NL + name))
        return cst.Call(function, [cst.Arg(each) for each in operands])

    def leave_BinaryOperation(
        self, _: cst.CSTNode, node: cst.BinaryOperation
    ) -> cst.BaseExpression:
        name = _ARITHMETIC.get(type(node.operator).__name__)
        return self._apply(name, node.left, node.right) if name and self._is_tile(node) else node

    def leave_AugAssign(self, _: cst.AugAssign, node: cst.AugAssign) -> cst.BaseSmallStatement:
        name = _ARITHMETIC.get(type(node.operator).__name__.removesuffix("Assign"))
        matmul = self._names.of(node.value) == NISA + "nc_matmul"
        if not name or not self._is_tile(node.target) or (matmul and self._in_psum(node.target)):
            return node
        target = node.target
        if isinstance(target, cst.Name):
            target = cst.ensure_type(expression(f"{target.value}[...]"), cst.Subscript)
        return cst.Assign([cst.AssignTarget(target)], self._apply(name, node.target, node.value))

    def _in_psum(self, target: cst.BaseExpression) -> bool:
        values = self._definitions.get(syntax.root(target), [])
        return {self._names.memory(value) for value in values} == {"psum"}

    def leave_Assign(self, _: cst.Assign, node: cst.Assign) -> cst.BaseSmallStatement:
        """A `loop_reduce` that sums into zeros is a running sum."""
        target, call = node.targets[0].target, node.value
        if not isinstance(call, cst.Call) or self._names.of(call) != NL + "loop_reduce":
            return node
        data, op = argument(call, "x", 0), argument(call, "op", 1)
        made = [self._names.of(value) for value in self._definitions.get(syntax.root(target), [])]
        sums = op and self._names.of(op) in ("numpy.add", NL + "add") and not argument(call, "mask")
        if data and sums and made == [NL + "zeros"] and isinstance(target, cst.Subscript):
            return node.with_changes(value=self._apply("add", target, data))
        return node

    def leave_Call(self, _: cst.Call, node: cst.Call) -> cst.BaseExpression:
        method = node.func
        plain = [each.value for each in node.args if not each.keyword and not each.star]
        if self._names.of(node) == NL + "divide" and len(plain) == len(node.args) == 2:
            return self._apply("divide", *plain)
        if isinstance(method, cst.Attribute) and self._is_tile(method.value):
            if method.attr.value != "broadcast_to":
                return node
            function = expression(self._names.spell(NL + "broadcast_to"))
            return node.with_changes(func=function, args=[cst.Arg(method.value), *node.args])
        if not self._names.of(node).startswith(NISA):
            return node
        return node.with_changes(args=[self._operator(each) for each in node.args])

    def _operator(self, given: cst.Arg) -> cst.Arg:
        """`np.add` and `nl.max`, as an instruction's operator, are `nl.add` and `nl.maximum`."""
        module, _, old = self._names.of(given.value).rpartition(".")
        new = _OPERATOR_NAMES.get(old, old)
        if isinstance(given.value, cst.Call) or module not in ("numpy", "nki.language"):
            return given
        if new not in OPERATORS or code(given.value) == self._names.spell(NL + new):
            return given
        return given.with_changes(value=expression(self._names.spell(NL + new)))
