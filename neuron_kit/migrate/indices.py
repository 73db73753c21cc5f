"""`nl.arange` and `nl.mgrid` become slices, or access patterns where no slice fits."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from neuron_kit.migrate import syntax
from neuron_kit.migrate.syntax import NL, Lines, Names, code, operand

_GRIDS = (NL + "arange", NL + "mgrid")
_REDUCTIONS = {NL + name for name in ("sum", "max", "min", "mean", "prod")}


class _NotAffine(Exception):
    """A grid is used in a way that has no certain translation."""


@dataclass(frozen=True)
class _Index:
    """`offset + sum(step * position)` over the axes of a grid. Every value is source text."""

    offset: str
    #: Axis, counted from the last as broadcasting does -> (step, size).
    axes: dict[int, tuple[str, str]]

    def plus(self, other: _Index) -> _Index:
        axes = dict(self.axes)
        for axis, (step, size) in other.axes.items():
            if axis in axes and axes[axis][1] != size:
                raise _NotAffine
            axes[axis] = (_sum(axes[axis][0], step) if axis in axes else step, size)
        return _Index(_sum(self.offset, other.offset), axes)

    def times(self, factor: str) -> _Index:
        axes = {axis: (_product(step, factor), size) for axis, (step, size) in self.axes.items()}
        return _Index(_product(self.offset, factor), axes)

    def reads(self) -> set[str]:
        texts = [self.offset, *(text for pair in self.axes.values() for text in pair)]
        return set(syntax.names_in(syntax.expression(", ".join(texts))))


def _sum(*terms: str) -> str:
    return " + ".join(term for term in terms if term != "0") or "0"


def _product(*factors: str) -> str:
    kept = [factor for factor in factors if factor != "1"] or ["1"]
    if "0" in kept or len(kept) == 1:
        return "0" if "0" in kept else kept[0]
    return " * ".join(operand(syntax.expression(factor)) for factor in kept)


def rewrite_grids(names: Names, function: cst.FunctionDef) -> cst.FunctionDef:
    """All of a function's grids or none, since grids and slices do not mix."""
    if not any(names.of(node) in _GRIDS for node in syntax.walk(function)):
        return function
    grids = _Grids(names, function)
    try:
        result = cst.ensure_type(function.visit(grids), cst.FunctionDef)
    except _NotAffine:
        return function
    left = any(names.of(node) in _GRIDS for node in syntax.walk(result))
    return function if left or grids.removed & set(syntax.names_in(result)) else result


class _Grids(cst.CSTTransformer):
    def __init__(self, names: Names, function: cst.FunctionDef) -> None:
        self._names = names
        self._known: dict[str, _Index] = {}
        self._definitions = syntax.definitions(function)
        self._dropped: set[cst.CSTNode] = set()
        self.removed: set[str] = set()

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.For | cst.While):
            self._forget(set(syntax.bound_in(node)))
        elif isinstance(node, cst.FunctionDef | cst.Lambda):
            self._known.clear()
        return super().on_visit(node)

    def leave_IndentedBlock(self, old: cst.IndentedBlock, new: cst.IndentedBlock) -> cst.BaseSuite:
        self._forget(set(syntax.bound_in(old)))
        body, comments = [], list[cst.EmptyLine]()
        for line in new.body:
            comments += getattr(line, "leading_lines", ())
            if line not in self._dropped:
                body.append(line.with_changes(leading_lines=comments))
                comments = []
            elif remark := cst.ensure_type(
                line, cst.SimpleStatementLine
            ).trailing_whitespace.comment:
                comments.append(cst.EmptyLine(comment=remark))
        return new.with_changes(body=body, footer=[*comments, *new.footer])

    def leave_Assign(self, _: cst.Assign, node: cst.Assign) -> cst.BaseSmallStatement:
        """An access pattern is a call, to which nothing can be assigned."""
        if not any(isinstance(each.target, cst.Call) for each in node.targets):
            return node
        if len(node.targets) > 1:
            raise _NotAffine
        copy, target = self._names.spell(syntax.NISA + "tensor_copy"), code(node.targets[0].target)
        return cst.Expr(syntax.expression(f"{copy}(dst={target}, src={code(node.value)})"))

    def leave_AugAssign(self, _: cst.AugAssign, node: cst.AugAssign) -> cst.BaseSmallStatement:
        if isinstance(node.target, cst.Call):
            raise _NotAffine
        return node

    def _forget(self, changed: set[str]) -> None:
        known = self._known.items()
        self._known = {n: index for n, index in known if not changed & {n, *index.reads()}}

    def leave_SimpleStatementLine(self, old: cst.CSTNode, line: cst.SimpleStatementLine) -> Lines:
        pair = syntax.assignment(line)
        found = self._defined(*pair) if pair else {}
        bound = set(syntax.bound_in(old))
        self._forget(bound)
        if not found:
            return line
        if any(index.reads() & bound for index in found.values()):
            raise _NotAffine
        self._known.update(found)
        self.removed.update(set(found) - {"_"})
        self._dropped.add(line)
        return line

    def _defined(self, target: cst.BaseExpression, value: cst.BaseExpression) -> dict[str, _Index]:
        if isinstance(target, cst.Name):
            index = self._index(value)
            return {target.value: index} if index.axes else {}
        if not isinstance(value, cst.Subscript) or self._names.of(value.value) != NL + "mgrid":
            return {}
        if not isinstance(target, cst.Tuple) or len(target.elements) != len(value.slice):
            raise _NotAffine
        found = {}
        for axis, (name, each) in enumerate(zip(target.elements, value.slice, strict=True)):
            span = each.slice
            if not isinstance(span, cst.Slice) or not span.upper or span.step:
                raise _NotAffine
            found[code(name.value)] = _span(span.lower, span.upper, axis - len(value.slice))
        return found

    def _index(self, node: cst.BaseExpression) -> _Index:
        if isinstance(node, cst.Name) and node.value in self._known:
            return self._known[node.value]
        if isinstance(node, cst.Subscript) and self._names.of(node.value) == NL + "arange":
            bounds = cst.ensure_type(node.value, cst.Call).args
            parts = [code(each.slice).strip() for each in node.slice]
            shaped = sorted(parts) == [":", *["None"] * (len(parts) - 1)]
            if not shaped or len(bounds) not in (1, 2) or any(b.keyword or b.star for b in bounds):
                raise _NotAffine
            start = bounds[0].value if len(bounds) == 2 else None
            return _span(start, bounds[-1].value, parts.index(":") - len(parts))
        if isinstance(node, cst.BinaryOperation):
            left, right = self._index(node.left), self._index(node.right)
            if left.axes or right.axes:
                if isinstance(node.operator, cst.Add):
                    return left.plus(right)
                if isinstance(node.operator, cst.Multiply) and not (left.axes and right.axes):
                    return left.times(right.offset) if left.axes else right.times(left.offset)
                raise _NotAffine
            if isinstance(node.operator, cst.Add | cst.Multiply):
                return _Index(code(node), {})
        return _Index(operand(node), {})

    def leave_Subscript(self, _: cst.Subscript, node: cst.Subscript) -> cst.BaseExpression:
        parts = [each.slice for each in node.slice]
        indices = [self._index(part.value) for part in parts if isinstance(part, cst.Index)]
        axes = [axis for index in indices for axis in index.axes]
        if not axes:
            return node
        texts = [syntax.expression(index.offset) for index in indices]
        offsets = [each for text in texts for each in syntax.walk(text)]
        if len(indices) < len(parts) or any(map(self._is_data, offsets)):
            raise _NotAffine
        if sorted(set(axes)) != list(range(min(axes), 0)) or min(axes) > -2:
            raise _NotAffine
        if axes == sorted(set(axes)) and all(map(_is_slice, indices)):
            return syntax.expression(f"{code(node.value)}[{', '.join(map(_slice, indices))}]")
        return self._pattern(code(node.value), indices)

    def leave_Call(self, old: cst.Call, call: cst.Call) -> cst.BaseExpression:
        """Only the last axes can be reduced now, and a new pattern can put any axes last."""
        if self._names.of(call) not in _REDUCTIONS or syntax.argument(call, "keepdims", 3):
            return call
        view, axes = syntax.argument(call, "x", 0), syntax.argument(call, "axis", 1)
        was_indexed = isinstance(syntax.argument(old, "x", 0), cst.Subscript)
        if not (
            was_indexed and isinstance(view, cst.Call) and isinstance(axes, cst.List | cst.Tuple)
        ):
            return call
        pattern = view.args[0].value
        steps = [code(each.value) for each in cst.ensure_type(pattern, cst.List).elements]
        reduced = {code(each.value) for each in axes.elements}
        if not reduced <= set(map(str, range(1, len(steps)))):
            return call
        order = sorted(range(len(steps)), key=lambda axis: str(axis) in reduced)
        moved = syntax.expression(f"[{', '.join(steps[axis] for axis in order)}]")
        last = syntax.expression(str(list(range(len(steps) - len(reduced), len(steps)))))
        new: dict[object, object] = {view: view.deep_replace(pattern, moved), axes: last}
        arguments = [each.with_changes(value=new.get(each.value, each.value)) for each in call.args]
        return call.with_changes(args=arguments)

    def _is_data(self, node: cst.CSTNode) -> bool:
        values = self._definitions.get(node.value, []) if isinstance(node, cst.Name) else []
        called = (self._names.of(each) for each in (node, *values) if isinstance(each, cst.Call))
        scalars = (NL + "program_id", NL + "num_programs")
        return any(name.startswith("nki.") and name not in scalars for name in called)

    def _pattern(self, tensor: str, indices: list[_Index]) -> cst.BaseExpression:
        # A pattern addresses the allocation, so it means something else on a view.
        made = {self._names.of(value) for value in self._definitions.get(tensor, [])}
        if not made or not made <= {*syntax.CREATORS, NL + "load"}:
            raise _NotAffine
        flat = _Index("0", {})
        for dimension, index in enumerate(indices):
            stride = [f"{tensor}.shape[{n}]" for n in range(dimension + 1, len(indices))]
            flat = flat.plus(index.times(_product(*stride)))
        pattern = ", ".join(f"[{step}, {size}]" for _, (step, size) in sorted(flat.axes.items()))
        offset = "" if flat.offset == "0" else f", offset={flat.offset}"
        return syntax.expression(f"{tensor}.ap([{pattern}]{offset})")


def _span(start: cst.BaseExpression | None, stop: cst.BaseExpression, axis: int) -> _Index:
    first = operand(start) if start else "0"
    size = operand(stop) if first == "0" else f"({operand(stop)} - {first})"
    return _Index(first, {axis: ("1", size)})


def _is_slice(index: _Index) -> bool:
    return len(index.axes) < 2 and all("-" not in step for step, _ in index.axes.values())


def _slice(index: _Index) -> str:
    if not index.axes:
        return index.offset
    ((step, size),) = index.axes.values()
    if step == "1":
        return f"{index.offset}:{_sum(index.offset, size)}"
    return f"{index.offset}:{_sum(index.offset, _product(step, f'{size} - 1'), '1')}:{step}"
