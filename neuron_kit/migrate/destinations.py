"""`y = nisa.f(x)` becomes a tile for `y`, and `nisa.f(dst=y, ...)`."""

from __future__ import annotations

import libcst as cst

from neuron_kit.migrate import syntax
from neuron_kit.migrate.syntax import NISA, NL, Lines, Names, argument, code, expression, operand

#: Beta 1's positional parameters. Instructions whose meaning changed are left out.
PARAMETERS = {
    "activation": "op data",
    "activation_reduce": "op data",
    "dropout": "data prob",
    "memset": "shape value dtype",
    "nc_matmul": "stationary moving",
    "nc_transpose": "data",
    "reciprocal": "data",
    "tensor_copy": "src",
    "tensor_reduce": "op data axis",
    "tensor_scalar": "data op0 operand0 reverse0 op1 operand1 reverse1",
    "tensor_scalar_reduce": "",
    "scalar_tensor_tensor": "",
    "tensor_tensor": "data1 data2 op",
    "tensor_tensor_scan": "data0 data1 initial op0 op1 reverse0 reverse1",
}
_DATA = ("data", "src", "data0", "data1")


class Destinations(cst.CSTTransformer):
    def __init__(self, names: Names, function: cst.FunctionDef) -> None:
        self._names = names
        self._function = function
        self._made = syntax.definitions(function)
        for node in syntax.walk(function):
            if isinstance(node, cst.Call) and code(node.func).endswith(".append") and node.args:
                owner = syntax.root(cst.ensure_type(node.func, cst.Attribute).value)
                self._made.setdefault(owner, []).append(node.args[0].value)
        self._before: list[str] = []
        self._outermost: cst.CSTNode | None = None
        self._can_hoist = False

    def _creation(self, view: cst.BaseExpression) -> cst.Call | None:
        made = [e for e in self._made.get(syntax.root(view), []) if not isinstance(e, cst.List)]
        same = made and all(each.deep_equals(made[0]) for each in made)
        return made[0] if same and isinstance(made[0], cst.Call) else None

    def _memory(self, view: cst.BaseExpression) -> str:
        return self._names.memory(made) if (made := self._creation(view)) else ""

    def _named(self, call: cst.BaseExpression) -> tuple[str, cst.Call] | None:
        """The instruction, and the call with every argument named, if it can be rewritten."""
        name = self._names.of(call).removeprefix(NISA)
        if not isinstance(call, cst.Call) or name not in PARAMETERS:
            return None
        parameters, named = PARAMETERS[name].split(), []
        for position, each in enumerate(call.args):
            if each.star or (not each.keyword and position >= len(parameters)):
                return None
            label = syntax.keyword(parameters[position], "0") if not each.keyword else each
            named.append(each.with_changes(keyword=label.keyword, equal=label.equal))
        call = call.with_changes(args=named)
        mask = argument(call, "mask")
        if argument(call, "dst") or (mask and code(mask) != "None"):
            return None
        return name, syntax.without(call, "mask")

    def _issue(self, call: cst.Call, target: str, accumulate: str = "") -> str:
        call = syntax.without(call, "dtype", "shape")
        first = syntax.keyword("dst", target)
        if isinstance(call.whitespace_before_args, cst.ParenthesizedWhitespace):
            first = first.with_changes(
                comma=cst.Comma(whitespace_after=call.whitespace_before_args)
            )
        last = [syntax.keyword("accumulate", accumulate)] if accumulate else []
        return code(syntax.with_arguments(call, [first, *call.args, *last]))

    def _allocation(self, name: str, call: cst.Call) -> str | None:
        """The tile that Beta 1 made for the result, if its shape follows from the call."""
        given = {code(each.keyword): each.value for each in call.args if each.keyword}
        inputs = [given[key] for key in (*_DATA, "stationary", "moving") if key in given]
        # An operand's text is repeated, so it must emit no instruction.
        if any(self._emits(node) for each in inputs for node in syntax.walk(each)):
            return None
        data = operand(inputs[0]) if inputs else ""
        shape, dtype, memory = f"{data}.shape", f"{data}.dtype", "sbuf"
        if name == "memset" and "shape" in given and "dtype" in given:
            shape = code(given["shape"])
        elif not inputs:
            return None
        elif name == "nc_matmul":
            if given.keys() & {"perf_mode", "is_transpose"}:
                return None
            shape = "({}, {})".format(*(f"{e}.size // {e}.shape[0]" for e in map(operand, inputs)))
            dtype, memory = self._names.spell(NL + "float32"), "psum"
        elif name == "nc_transpose":
            shape = f"({data}.size // {data}.shape[0], {data}.shape[0])"
            memory = "sbuf" if "vector" in code(given.get("engine", cst.Name("x"))) else "psum"
        elif name == "tensor_reduce":
            if "axis" not in given or code(given["axis"]).strip("[](), ") != "1":
                return None
            shape = f"({data}.shape[0], 1)"
        elif name in ("tensor_tensor", "tensor_tensor_scan"):
            other = given.get("data2", inputs[-1])
            if any(map(self._emits, syntax.walk(other))):
                return None
            if "dtype" not in given:
                wide = self._names.spell(NL + "float32")
                dtype = f"{dtype} if {dtype} == {operand(other)}.dtype else {wide}"
        if "dtype" in given and code(given["dtype"]) != "None":
            dtype = code(given["dtype"])
        ndarray, buffer = self._names.spell(NL + "ndarray"), self._names.spell(NL + memory)
        return f"{ndarray}({shape}, dtype={dtype}, buffer={buffer})"

    def _emits(self, node: cst.CSTNode) -> bool:
        if not isinstance(node, cst.Call) or code(node.func).endswith((".ap", ".reshape")):
            return False
        return self._names.of(node) != NL + "ds" and code(node.func) not in ("min", "max")

    def visit_SimpleStatementLine(self, node: cst.SimpleStatementLine) -> None:
        self._outermost = getattr(node.body[0], "value", None)
        # Moving a call out of these would change whether, or how often, it runs.
        lazy = cst.IfExp, cst.BooleanOperation, cst.Lambda, cst.CompFor
        deferred = any(isinstance(each, lazy) for each in syntax.walk(node))
        self._can_hoist = len(node.body) == 1 and not deferred

    def leave_Call(self, old: cst.Call, call: cst.Call) -> cst.BaseExpression:
        return self._hoisted(call) if self._can_hoist and old is not self._outermost else call

    def _hoisted(self, call: cst.BaseExpression, into: str = "") -> cst.BaseExpression:
        named = self._named(call)
        if not named:
            return call
        name, labelled = named
        for each in labelled.args:
            inner = self._names.of(each.value)
            if (
                isinstance(each.value, cst.Call)
                and inner.startswith(NL)
                and self._emits(each.value)
            ):
                tile = self._names.fresh(inner.removeprefix(NL) + "_result")
                self._before.append(f"{tile} = {code(each.value)}")
                labelled = cst.ensure_type(
                    labelled.deep_replace(each.value, cst.Name(tile)), cst.Call
                )
                return self._hoisted(labelled, into)
        if not (allocation := self._allocation(name, labelled)):
            return call
        tile = into or self._names.fresh(f"{name}_result")
        self._before += [f"{tile} = {allocation}", self._issue(labelled, tile)]
        return cst.Name(tile)

    def leave_SimpleStatementLine(self, _: cst.CSTNode, line: cst.SimpleStatementLine) -> Lines:
        rest = self._statement(line.body[0]) if len(line.body) == 1 else None
        before, self._before, self._can_hoist = self._before, [], False
        if rest is None and not before:
            return line
        return syntax.replace_line(line, before + ([code(line.body[0])] if rest is None else rest))

    def _statement(self, node: cst.BaseSmallStatement) -> list[str] | None:
        value = getattr(node, "value", None)
        if not isinstance(value, cst.Call):
            return None
        pair, named = syntax.assignment(node), self._named(value)
        if pair and isinstance(pair[0], cst.Name) and self._only_accumulates(pair[0], value):
            ndarray = expression(self._names.spell(NL + "ndarray"))
            return [f"{pair[0].value} = {code(value.with_changes(func=ndarray))}"]
        if not named:
            return None
        name, call = named
        if isinstance(node, cst.AugAssign):
            made = self._creation(node.target)
            if self._adds_matmul(node) and made and self._memory(node.target) == "psum":
                fresh = self._names.of(made) == NL + "ndarray"
                if fresh or self._only_accumulates(cst.Name(syntax.root(node.target)), made):
                    return [self._issue(call, code(node.target))]
                product = self._hoisted(value)
                add, total = self._names.spell(NL + "add"), code(node.target)
                copy = f"{self._names.spell(NL + 'copy')}({code(product)})"
                return [f"{total}[...] = {add}({total}, {copy})"]
            return None
        if pair and isinstance(pair[0], cst.Subscript) and self._can_write(pair[0], name, call):
            return [self._issue(call, code(pair[0]), "False" if name == "nc_matmul" else "")]
        target = pair[0].value if pair and isinstance(pair[0], cst.Name) else ""
        result = self._hoisted(value, "" if target in syntax.names_in(value) else target)
        return [] if code(result) == target else [code(node.with_changes(value=result))]

    def _can_write(self, target: cst.Subscript, name: str, call: cst.Call) -> bool:
        memory, made = self._memory(target), self._creation(target)
        if not made or (memory != "psum" and name in ("nc_matmul", "nc_transpose")):
            return False
        # A result of another dtype was rounded to that on its way.
        dtype, declared = argument(call, "dtype"), argument(made, "dtype")
        same = not dtype or (declared is not None and code(dtype) == code(declared))
        return same and memory in ("sbuf", "psum") and name != "memset"

    def _adds_matmul(self, node: cst.CSTNode) -> bool:
        adds = isinstance(node, cst.AugAssign) and isinstance(node.operator, cst.AddAssign)
        named = self._named(node.value) if adds and isinstance(node, cst.AugAssign) else None
        return named is not None and named[0] == "nc_matmul"

    def _only_accumulates(self, tile: cst.Name, made: cst.Call) -> bool:
        """PSUM zeros that only matmuls add to need no zeroing: the first one overwrites."""
        if self._names.of(made) != NL + "zeros" or self._memory(tile) != "psum":
            return False
        writes = [
            node
            for node in syntax.walk(self._function)
            if isinstance(node, cst.AugAssign | cst.AssignTarget)
            and syntax.root(node.target) == tile.value
            and (isinstance(node, cst.AugAssign) or isinstance(node.target, cst.Subscript))
        ]
        listed = any(isinstance(each, cst.List) for each in self._made[tile.value])
        return bool(writes) and not listed and all(map(self._adds_matmul, writes))
