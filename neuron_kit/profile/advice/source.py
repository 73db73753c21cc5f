"""The source files that a profile names."""

from __future__ import annotations

import tokenize
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from neuron_kit.profile.advice.recommendation import Advice

LARGEST_FILE = 4 << 20


class SourceFiles:
    """A profile may be anyone's, so it can point only at Python files under the given roots."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots = [root.resolve() for root in roots]
        self._lines: dict[Path, list[str]] = {}

    @classmethod
    def trusted_by(cls, advice: Iterable[Advice], root: Path) -> SourceFiles:
        """Only an estimate made here, from the user's own files, may name files outside `root`."""
        own = [one for one in advice if one.profile.source == "estimated" and one.profile.tables]
        folders = dict.fromkeys(Path(line.file).parent for one in own for line in one.lines)
        return cls([root, *folders])

    def find(self, recorded: str) -> Path | None:
        """The file whose path under a root is the longest ending of the recorded one."""
        parts = PurePosixPath(recorded).parts
        if not recorded.lower().endswith(".py"):
            return None
        for start in range(len(parts)):
            for root in self._roots:
                try:
                    path = root.joinpath(*parts[start:]).resolve()
                    if (
                        path.is_relative_to(root)
                        and path.suffix.lower() == ".py"
                        and path.is_file()
                    ):
                        return path
                except (OSError, ValueError, RuntimeError):
                    continue
        return None

    def lines(self, path: Path) -> list[str]:
        """Empty if the file cannot be read as Python source: advice stands without a quotation."""
        if path not in self._lines:
            self._lines[path] = []
            try:
                if path.stat().st_size <= LARGEST_FILE:
                    with tokenize.open(path) as file:
                        self._lines[path] = [line.rstrip() for line in file]
            except (OSError, SyntaxError, UnicodeError):
                pass
        return self._lines[path]
