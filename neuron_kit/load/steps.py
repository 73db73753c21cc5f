"""A module's top level as steps, each with the names that it binds or changes."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from neuron_kit.load.effects import Effects, evaluated, root_name
from neuron_kit.load.names import DEFINITIONS, blocks, bound_name, scope_statements

#: The function that stands in for `from module import *`, for one name at a time.
STAR_IMPORT = "__import_star__"
#: Slow to import, absent from laptops, and taken to be present where the kernel really runs.
FRAMEWORKS = frozenset(
    {"torch", "torch_neuronx", "torch_xla", "jax", "jaxlib", "jax_neuronx", "tensorflow"}
    | {"transformers", "libneuronxla"}
)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


@dataclass(eq=False)
class Step:
    """A simple statement, one name of an import, or the head of a compound statement."""

    statement: ast.stmt
    #: What runs, as a statement of its own.
    action: ast.stmt
    position: int
    #: The statement of the module's body that holds this step.
    top: ast.stmt
    parent: Step | None = None
    #: The outermost loop that repeats this step.
    loop: Step | None = None
    #: For a head, the position of its last step.
    end: int = 0
    binds: set[str] = field(default_factory=set)
    #: Whether it leaves nothing of the names' earlier values.
    replaces: bool = False
    #: Under `if __name__ == "__main__":`
    script_only: bool = False
    #: Names whose objects it changes, or that a function which it calls binds.
    changes: set[str] = field(default_factory=set)
    #: Names whose objects become part of what it binds, so that later changes to them show.
    holds: set[str] = field(default_factory=set)
    #: For a head, the steps inside that decide which way it goes.
    controls: list[Step] = field(default_factory=list)


class Steps:
    def __init__(self, tree: ast.Module, as_script: bool) -> None:
        self.all: list[Step] = []
        self._as_script = as_script
        self._stars: list[Step] = []
        self._writers: dict[str, list[Step]] = defaultdict(list)
        self._resolved: dict[str, list[Step]] = {}
        self._add_top(tree.body, script_only=False)
        self.definitions: dict[str, ast.stmt] = {
            s.action.name: s.action for s in self.all if isinstance(s.action, DEFINITIONS)
        }
        self.imported = {name for s in self.all if is_import(s.action) for name in s.binds}
        self.effects = Effects(self.definitions, self.imported)
        self._index()

    def writers(self, name: str) -> list[Step]:
        """The steps that may bind or change `name`, in order."""
        if name not in self._resolved:
            steps = self._writers.get(name, [])
            if any(name in step.binds and not step.script_only for step in steps):
                steps = [step for step in steps if not step.script_only]
            if not steps and not hasattr(builtins, name):
                steps = self._writers.get("globals", [])  # `globals()["TILE"] = 128`
            stars = [_star_step(star, name) for star in self._stars]
            self._resolved[name] = sorted([*steps, *stars], key=lambda step: step.position)
        return self._resolved[name]

    def binds(self, name: str) -> bool:
        return any(name in step.binds for step in self._writers.get(name, ()))

    def _index(self) -> None:
        #: After `rows = table["rows"]`, a change to `rows` is a change to `table`.
        parts: dict[str, set[str]] = defaultdict(set)
        for step in self.all:
            action = step.action
            changed = set() if is_import(action) else self.effects.changed_by(action)
            changed.update(*(parts[name] for name in changed))
            step.changes = changed
            for name in step.binds | changed:
                self._writers[name].append(step)
            if isinstance(action, ast.Assign | ast.AnnAssign | ast.For):
                value = action.iter if isinstance(action, ast.For) else action.value
                held = set(self._held(value)) if value else set()
                step.holds = held - self.imported
                for name in step.binds:
                    parts[name] = held.union(*(parts[whole] for whole in held))

    def _held(self, value: ast.expr) -> Iterator[str]:
        inner: Sequence[ast.expr] = ()
        if isinstance(value, ast.Name):
            yield value.id
        elif isinstance(value, ast.Attribute | ast.Subscript):
            inner = [value.value]
        elif isinstance(value, ast.Tuple | ast.List):
            inner = value.elts
        elif isinstance(value, ast.Dict):
            inner = value.values
        elif isinstance(value, ast.Call) and isinstance(
            self.definitions.get(root_name(value) or ""), ast.ClassDef
        ):
            inner = [*value.args, *(keyword.value for keyword in value.keywords)]
        for part in inner:
            yield from self._held(part)

    def _add_top(self, body: list[ast.stmt], script_only: bool) -> None:
        for node in body:
            if isinstance(node, ast.If) and _is_main_test(node.test):
                if self._as_script:
                    self._add_top(node.body, script_only=True)
                self._add_top(node.orelse, script_only)
            else:
                self._add(node, node, None, script_only)

    def _add(self, node: ast.stmt, top: ast.stmt, parent: Step | None, script_only: bool) -> None:
        def add(action: ast.stmt, binds: set[str], replaces: bool) -> Step:
            step = Step(node, action, len(self.all), top, parent, parent.loop if parent else None)
            step.binds, step.script_only = binds, script_only
            step.replaces = replaces and parent is None
            self.all.append(step)
            return step

        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single = ast.copy_location(type(node)(**{**_fields(node), "names": [alias]}), node)
                if alias.name == "*":
                    self._stars.append(add(single, set(), False))
                else:  # `import a.b` adds to what `import a.c` bound
                    add(single, {bound_name(alias)}, bool(alias.asname) or "." not in alias.name)
        elif isinstance(node, DEFINITIONS):
            add(node, {node.name}, True)
        elif inner := blocks(node):
            action = _head(node)
            head = add(action, _stored(action), False)
            if isinstance(node, _LOOPS):
                head.loop = head.loop or head
            for block in inner:
                for child in block:
                    self._add(child, top, head, script_only)
            head.end = len(self.all) - 1
            head.controls = _controls(node, self.all[head.position + 1 :])
        elif not (isinstance(node, ast.AnnAssign) and node.value is None):
            add(node, _stored(node), isinstance(node, ast.Assign | ast.AnnAssign))


def is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def imported_package(node: ast.stmt) -> str:
    """`torch` for `from torch.nn import Linear`; empty for a relative import."""
    if isinstance(node, ast.ImportFrom):
        return "" if node.level else (node.module or "").partition(".")[0]
    return node.names[0].name.partition(".")[0] if isinstance(node, ast.Import) else ""


def with_blocks(node: ast.stmt, replace: dict[int, list[ast.stmt]]) -> ast.stmt:
    """A copy of a compound statement with only the given blocks, which are keyed by `id`."""

    def rebuild(part: ast.AST) -> ast.AST:
        fields = _fields(part)
        for name, value in fields.items():
            if name in ("handlers", "cases"):
                fields[name] = [rebuild(clause) for clause in value]
            elif name in ("body", "orelse", "finalbody") and value:
                fields[name] = replace.get(id(value)) or [ast.copy_location(ast.Pass(), node)]
        return ast.copy_location(type(part)(**fields), part)

    copy = rebuild(node)
    assert isinstance(copy, ast.stmt)
    return copy


def _head(node: ast.stmt) -> ast.stmt:
    return with_blocks(node, {})


def _fields(node: ast.AST) -> dict[str, Any]:
    return dict(ast.iter_fields(node))


def _stored(node: ast.stmt) -> set[str]:
    names: set[str] = set()
    local: set[ast.AST] = set()
    for part in evaluated(node):
        if isinstance(part, ast.comprehension):
            local.update(ast.walk(part.target))
        elif isinstance(part, ast.Name):
            if not isinstance(part.ctx, ast.Load) and part not in local:
                names.add(part.id)
        elif isinstance(part, ast.MatchAs | ast.MatchStar | ast.ExceptHandler) and part.name:
            names.add(part.name)
    return names


def _controls(node: ast.stmt, inside: list[Step]) -> list[Step]:
    if isinstance(node, _LOOPS):
        return [step for step in inside if isinstance(step.action, ast.Break | ast.Continue)]
    if not getattr(node, "handlers", None):
        return []
    tried = set(scope_statements(blocks(node)[0]))
    steps = [step for step in inside if step.statement in tried]
    imports = [step for step in steps if is_import(step.action) and step.binds]
    # A `try` around `import nki` asks "is this a Neuron machine?", and a check answers yes
    # whatever else it imports.
    if any(imported_package(step.action) == "nki" for step in imports):
        imports = [step for step in imports if imported_package(step.action) == "nki"]
    probes = [step for step in imports if imported_package(step.action) not in FRAMEWORKS]
    return probes + [step for step in steps if isinstance(step.action, ast.Raise | ast.Assert)]


def _is_main_test(test: ast.expr) -> bool:
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return False
    return {ast.unparse(side) for side in (test.left, *test.comparators)} == {
        "__name__",
        "'__main__'",
    }


def _star_step(star: Step, name: str) -> Step:
    node = star.action
    assert isinstance(node, ast.ImportFrom)
    arguments: list[ast.expr] = [ast.Constant(v) for v in (node.module or "", node.level, name)]
    call = ast.Expr(ast.Call(ast.Name(STAR_IMPORT, ast.Load()), arguments, []))
    action = ast.fix_missing_locations(ast.copy_location(call, node))
    return Step(star.statement, action, star.position, star.top, star.parent, star.loop)
