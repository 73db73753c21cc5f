"""Why a child died, and where in the user's code."""

from __future__ import annotations

import ast
import re
import signal
from collections.abc import Iterable
from dataclasses import dataclass, replace

from neuron_kit import codes
from neuron_kit.check.locations import located
from neuron_kit.diagnostic import Diagnostic, Note
from neuron_kit.load.source import Source

#: The time limit counts processor time, so a busy machine does not change a verdict. Code that
#: waits is stopped after this many times the limit.
WALL_CLOCK_FACTOR = 3
TIMER_SIGNALS = (signal.SIGPROF, signal.SIGALRM)
#: A loop is blamed only if the last this many looks at the stack all found it running.
STACK_SAMPLES = 4

_STACK_HEADING = "(most recent call first):"
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_MORE_TIME = "raise `time_limit` in neuron-kit.yaml or pass `--time-limit`"


@dataclass(frozen=True)
class Stop:
    code: str
    message: str
    #: The user's frames as (file, line), outermost first.
    frames: tuple[tuple[str, int], ...] = ()
    #: The same, from the moments before.
    earlier: tuple[tuple[tuple[str, int], ...], ...] = ()

    def diagnostic(self, file: str) -> Diagnostic:
        return Diagnostic(self.code, "error", self.message, file)


def read_stop(status: int | None, stack: str, files: Iterable[str], time_limit: float) -> Stop:
    """`stack` is what `faulthandler` wrote, which escapes everything but ASCII."""
    known = {file.encode("ascii", "backslashreplace").decode(): file for file in files}
    *earlier, frames = (
        tuple(
            (known[file], int(line))
            for file, line in reversed(_FRAME.findall(dump))
            if file in known
        )
        for dump in stack.split(_STACK_HEADING)[1:][-STACK_SAMPLES:] or [""]
    )
    if status is None or -status in TIMER_SIGNALS:
        message = f"the check did not finish within its limit of {time_limit:g} s"
        return Stop(codes.LIMIT_EXCEEDED, message, frames, tuple(earlier))
    if status >= 0:
        message = f"the code ended the Python interpreter with exit status {status}"
    else:
        message = f"the Python interpreter crashed: {signal.strsignal(-status)}"
    return Stop(codes.INTERPRETER_STOPPED, message, frames)


def explain_stop(stop: Stop, kernel: Diagnostic, sources: dict[str, Source]) -> Diagnostic:
    """`kernel` is `stop.diagnostic`, placed on the kernel's `def`."""
    frames = [(sources[file], line) for file, line in stop.frames if file in sources]
    if stop.code == codes.INTERPRETER_STOPPED:
        found = replace(kernel, help="a kernel must return: remove the call that ends the process")
        return located(found, *frames[-1]) if frames else found
    for source, line in frames:
        loop = _enclosing_while(source.tree, line)
        if loop and all(_runs(loop, source, sample, sources) for sample in stop.earlier):
            endless = replace(
                kernel,
                message=f"this loop did not end: {stop.message}",
                help=f"make its condition turn false; if it is only long, {_MORE_TIME}",
            )
            return located(endless, source, loop.test)
    # A `for` loop over a large shape is slow to follow, but that is no fault of the kernel.
    return replace(
        kernel,
        severity="warning",
        help=f"check it with smaller example inputs, or {_MORE_TIME}",
        notes=tuple(Note("it was stopped here", at.path, line) for at, line in frames[-1:]),
    )


def _runs(
    loop: ast.While, source: Source, frames: Iterable[tuple[str, int]], sources: dict[str, Source]
) -> bool:
    lines = range(loop.lineno, (loop.end_lineno or loop.lineno) + 1)
    return any(sources.get(file) is source and line in lines for file, line in frames)


def _enclosing_while(tree: ast.AST, line: int) -> ast.While | None:
    """The outermost, which is the same wherever in it the timer happened to fire."""
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.While))
    return next((loop for loop in loops if loop.lineno <= line <= (loop.end_lineno or 0)), None)
