"""The global names that compiled code reads.

Bytecode has Python's scoping rules already applied, and searching it is many times faster than
walking the syntax tree.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from opcode import EXTENDED_ARG, opmap
from types import CodeType

#: Each instruction, with the number of flag bits below the name's index in its argument.
_LOADS = {
    opmap[name]: shift
    for name, shift in {
        "LOAD_NAME": 0,
        "DELETE_NAME": 0,
        "LOAD_FROM_DICT_OR_GLOBALS": 0,
        "LOAD_GLOBAL": int(sys.version_info >= (3, 11)),
    }.items()
    if name in opmap
}
_IS_FUNCTION = 0x2  # inspect.CO_NEWLOCALS
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def global_reads(code: CodeType) -> tuple[set[str], set[str]]:
    """The names read as `code` runs, and those read when its functions are called."""
    now: set[str] = set()
    later: set[str] = set()
    pending = [(code, now)]
    while pending:
        code, names = pending.pop()
        if code.co_flags & _IS_FUNCTION and code.co_name not in _COMPREHENSIONS:
            names = later
        names.update(_loaded(code))
        pending += [(inner, names) for inner in code.co_consts if isinstance(inner, CodeType)]
    return now, later


def _loaded(code: CodeType) -> Iterator[str]:
    operations, arguments = code.co_code[::2], code.co_code[1::2]
    for operation, shift in _LOADS.items():
        at = operations.find(operation)
        while at >= 0:
            start = at
            while start and operations[start - 1] == EXTENDED_ARG:
                start -= 1
            yield code.co_names[int.from_bytes(arguments[start : at + 1], "big") >> shift]
            at = operations.find(operation, at + 1)
