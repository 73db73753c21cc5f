"""A model's own words, such as a weight's name, as text that cannot restructure a page."""

from __future__ import annotations

import re
import shlex

from neuron_kit.paths import LAUNCHER


def code(value: object) -> str:
    text = _one_line(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def command(arguments: tuple[str, ...]) -> str:
    return code(shlex.join(["sh", LAUNCHER.as_posix(), *arguments]))


def prose(value: object) -> str:
    return re.sub(r"([\\<|])", r"\\\1", _one_line(value))


def _one_line(value: object) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(value))
    # Kiro replaces `#[[file:PATH]]` with that file's content, even inside code.
    return text.replace("#[[", "# [[")
