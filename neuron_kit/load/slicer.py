"""Run just the top-level statements that a name depends on, in the order of the file."""

from __future__ import annotations
import __future__

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from neuron_kit.load.names import DEFINITIONS, blocks
from neuron_kit.load.reads import global_reads
from neuron_kit.load.source import Source, compiling
from neuron_kit.load.steps import STAR_IMPORT, Step, Steps, with_blocks

#: The only annotations that change what a class does. `dataclasses` looks their names up.
_FIELD_MARKERS = ("ClassVar", "InitVar", "KW_ONLY")


class _Compiled(NamedTuple):
    code: CodeType | None
    reads_now: set[str]
    reads_later: set[str]


class Slicer:
    """Fills one module's namespace on demand. Later demands build on earlier ones."""

    def __init__(self, source: Source, namespace: dict[str, Any], as_script: bool) -> None:
        self.source = source
        self.steps = Steps(source.tree, as_script)
        self._namespace = namespace
        self._compiled: dict[Step, _Compiled] = {}
        self._done: set[Step] = set()

    def define(self, name: str) -> None:
        self.run(self._reaching(name, len(self.steps.all)))

    def run(self, wanted: Iterable[Step]) -> None:
        with compiling(self.source.path, self.source.text, self.source.digest):
            pending = self._with_repeats(self._needed(wanted) - self._done)
        self._done -= pending
        by_top: dict[ast.stmt, list[Step]] = defaultdict(list)
        for step in sorted(pending, key=lambda step: step.position):
            by_top[step.top].append(step)
        for top, steps in by_top.items():
            if not isinstance(top, DEFINITIONS) and blocks(top):
                if not self._done.issuperset(steps):
                    self._execute(self._compile_part(top, steps), steps)
                continue
            for step in steps:
                # A circular import may have come back for this step already.
                if step not in self._done and (code := self._compile(step).code):
                    self._execute(code, [step])

    def _execute(self, code: CodeType, steps: list[Step]) -> None:
        self._done.update(steps)
        try:
            exec(code, self._namespace)
        except BaseException:
            self._done.difference_update(steps)
            raise

    def _reaching(self, name: str, position: int) -> Iterator[Step]:
        """The steps that make the value which `name` has just before `position`."""
        for step in reversed(self.steps.writers(name)):
            if step.position < position:
                yield step
                if step.replaces and name in step.binds:
                    return

    def _needed(self, wanted: Iterable[Step]) -> set[Step]:
        needed: set[Step] = set()
        followed: set[tuple[str, int]] = set()
        pending = list(wanted)
        while pending:
            step = pending.pop()
            if step in needed:
                continue
            needed.add(step)
            pending += _companions(step)
            _, now, later = self._compile(step)
            position = step.loop.end + 1 if step.loop else step.position
            for name in now:
                for writer in self._reaching(name, position):
                    # What lies before a writer that was reached already has been followed too.
                    if (name, writer.position) in followed:
                        break
                    followed.add((name, writer.position))
                    pending.append(writer)
            for name in later:
                if (name, -1) not in followed:
                    followed.add((name, -1))
                    pending += self.steps.writers(name)
        return needed

    def _with_repeats(self, new: set[Step]) -> set[Step]:
        """Add the finished steps that must run again for `new` to see the right values.

        After `n = 1; m = n; n = 2` has given `n`, a demand for `m` starts `n` afresh.
        """
        if not self._done:
            return new
        steps: set[Step] = set()
        repeated: set[str] = set()
        pending = list(new)
        while pending:
            step = pending.pop()
            if step in steps:
                continue
            steps.add(step)
            pending += _companions(step)
            position = (step.loop or step).position
            for name in (self._read_while_running(step) | step.binds) - repeated:
                writers = self.steps.writers(name)
                finished = [w for w in writers if w in self._done and w is not step]
                if finished and finished[-1].position >= position:
                    repeated.add(name)
                    pending += finished
        return steps

    def _read_while_running(self, step: Step) -> set[str]:
        """With what the functions that it may call read."""
        names = set(self._compile(step).reads_now)
        pending = list(names)
        while pending:
            for writer in self.steps.writers(pending.pop()):
                if writer in self._compiled:
                    found = self._compiled[writer].reads_later - names
                    names |= found
                    pending += found
        return names

    def _compile(self, step: Step) -> _Compiled:
        if step not in self._compiled:
            if isinstance(step.action, ast.Break | ast.Continue):
                self._compiled[step] = _Compiled(None, set(), set())
            else:
                code = self._code(step.action)
                now, later = global_reads(code)
                now.discard(STAR_IMPORT)
                self._compiled[step] = _Compiled(code, now | _field_markers(step.action), later)
        return self._compiled[step]

    def _compile_part(self, top: ast.stmt, steps: list[Step]) -> CodeType:
        kept: dict[ast.stmt, list[ast.stmt]] = defaultdict(list)
        for step in steps:
            kept[step.statement].append(step.action)

        def prune(node: ast.stmt) -> list[ast.stmt]:
            if node not in kept or isinstance(node, DEFINITIONS) or not blocks(node):
                return kept.get(node, [])
            inner = {id(b): [part for child in b for part in prune(child)] for b in blocks(node)}
            return [with_blocks(node, inner)]

        with compiling(self.source.path, self.source.text, self.source.digest):
            return self._code(prune(top)[0])

    def _code(self, statement: ast.stmt) -> CodeType:
        # Annotations stay text, so `x: torch.Tensor` does not need torch.
        flags = __future__.annotations.compiler_flag
        return compile(ast.Module([statement], []), self.source.path, "exec", flags, True, 0)


def _companions(step: Step) -> list[Step]:
    return [step.parent, *step.controls] if step.parent else step.controls


def _field_markers(node: ast.stmt) -> set[str]:
    names = set()
    for member in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(member, ast.AnnAssign):
            marker = ast.unparse(member.annotation).strip("'").partition("[")[0]
            if marker.endswith(_FIELD_MARKERS):
                names.add(marker.partition(".")[0])
    return names
