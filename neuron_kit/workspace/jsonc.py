"""Edits to JSON with comments and trailing commas that leave every other character alone.

`remove` is the exact inverse of `insert`. A location is a sequence of object keys and list indices.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

Location = Sequence[str | int]
MAX_DEPTH = 100

_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_STRING = r'"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"'
_BLANK = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*", re.DOTALL)
_BLANK_IN_LINE = re.compile(rf"(?:[ \t]+|{_COMMENT})*", re.DOTALL)
_SCALAR = re.compile(rf"{_STRING}|[-+.\w]+")


class JsoncError(ValueError):
    """The text is not JSON with comments. The message names the line."""


@dataclass
class Node:
    start: int
    end: int = 0
    value: Any = None
    #: Where the member starts: at its key in an object, else at the value.
    member_start: int = 0
    key: str | int | None = None
    #: The position of the comma that follows the member.
    comma: int | None = None
    members: list[Node] = field(default_factory=list)

    def find(self, location: Location) -> Node | None:
        if not location:
            return self
        # Of repeated keys, editors obey the last.
        member = next((m for m in reversed(self.members) if m.key == location[0]), None)
        return member and member.find(location[1:])


def parse(text: str) -> Node | None:
    """None for a text of only space and comments."""
    start = _skip(text, 0)
    if start == len(text):
        return None
    root = _parse_value(text, start, depth=0)
    if (rest := _skip(text, root.end)) < len(text):
        _fail(text, rest, "expected the end of the file")
    return root


def has_comments(text: str, node: Node) -> bool:
    return "/" in re.sub(_STRING, "", text[node.member_start : node.end])


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def insert(text: str, container: Location, value: object, key: str | None = None) -> str:
    """Make `value` the first member of a list or, with `key`, of an object.

    In first place it needs no comma after a user's entry, so none of their lines changes.
    """
    parent = _locate(text, container)
    label = "" if key is None else f"{json.dumps(key)}: "
    indent = _indent_at(text, parent.start)
    line_end = _skip(text, parent.start + 1, _BLANK_IN_LINE)
    if text[line_end] in "\r\n":
        position = line_end
        indent += _indent_unit(text)
        before, after = newline_of(text) + indent, ","
    else:
        position = parent.start + 1
        before, after = "", ", "
    member = before + label + _format(text, value, indent) + (after if parent.members else "")
    return text[:position] + member + text[position:]


def replace(text: str, location: Location, value: object) -> str:
    node = _locate(text, location)
    formatted = _format(text, value, _indent_at(text, node.start))
    return text[: node.start] + formatted + text[node.end :]


def remove(text: str, location: Location) -> str:
    """Take out a member and its comma. Comments around it stay."""
    node, siblings = _locate(text, location), _locate(text, location[:-1]).members
    before, after = text[: node.member_start], text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif len(siblings) > 1 and (comma := siblings[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    line_start = before.rstrip(" \t")
    if line_start.endswith("\n") and after.lstrip(" \t").startswith(("\r", "\n")):
        return line_start[:-1].removesuffix("\r") + after
    return before + (after if node.comma is None else after.removeprefix(" "))


def _locate(text: str, location: Location) -> Node:
    root = parse(text)
    node = root and root.find(location)
    if node is None:
        raise KeyError(location)
    return node


def _format(text: str, value: object, indent: str) -> str:
    return json.dumps(value, indent=_indent_unit(text)).replace("\n", newline_of(text) + indent)


def _indent_unit(text: str) -> str:
    first = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return first[1] if first else "  "


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line.removesuffix(line.lstrip(" \t"))


def _skip(text: str, position: int, blank: re.Pattern[str] = _BLANK) -> int:
    skipped = blank.match(text, position)
    return skipped.end() if skipped else position


def _fail(text: str, position: int, problem: str) -> NoReturn:
    line = text.count("\n", 0, position) + 1
    raise JsoncError(f"line {line}: {problem}")


def _parse_value(text: str, start: int, depth: int) -> Node:
    if text.startswith(("[", "{"), start):
        return _parse_container(text, start, depth)
    token = _SCALAR.match(text, start)
    if token is None:
        _fail(text, start, "expected a value")
    try:
        return Node(start, token.end(), json.loads(token[0], strict=False))
    except ValueError:
        _fail(text, start, f"{token[0][:40]!r} is not a JSON value")


def _parse_container(text: str, start: int, depth: int) -> Node:
    if depth == MAX_DEPTH:
        _fail(text, start, f"nested more than {MAX_DEPTH} deep")
    is_object = text[start] == "{"
    closer = "}" if is_object else "]"
    members: list[Node] = []
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        member_start = position
        key: str | int = len(members)
        if is_object:
            name = _parse_value(text, position, depth + 1)
            position = _skip(text, name.end)
            if not isinstance(name.value, str) or not text.startswith(":", position):
                _fail(text, member_start, "expected a quoted key and a colon")
            key, position = name.value, _skip(text, position + 1)
        member = _parse_value(text, position, depth + 1)
        member.member_start, member.key = member_start, key
        members.append(member)
        position = _skip(text, member.end)
        if text.startswith(",", position):
            member.comma, position = position, _skip(text, position + 1)
        elif not text.startswith(closer, position):
            _fail(text, position, f"expected a comma or {closer}")
    value = {m.key: m.value for m in members} if is_object else [m.value for m in members]
    return Node(start, position + 1, value, members=members)
