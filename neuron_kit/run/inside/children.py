"""Keeps a child process in the run when its parent gives it an environment of its own."""

from __future__ import annotations

import os
import subprocess
from functools import wraps

from neuron_kit.run.inside import variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def follow_children(inherited: dict[str, str]) -> None:
    start = subprocess.Popen.__init__

    @wraps(start)
    def start_in_run(process: Any, args: Any, *more: Any, **options: Any) -> None:
        chosen = os.environ if options.get("env") is None else options["env"]
        given = {os.fsdecode(name): value for name, value in chosen.items()}
        paths = os.fsdecode(given.get("PYTHONPATH", ""))
        lost = variables.BOOT_FOLDER not in paths or variables.FOLDER not in given
        # Another program's deliberately bare environment stays bare.
        if lost and (variables.FOLDER in given or _is_python(args)):
            paths = os.pathsep.join(filter(None, (variables.BOOT_FOLDER, paths)))
            options["env"] = {**inherited, **given, "PYTHONPATH": paths}
        start(process, args, *more, **options)

    subprocess.Popen.__init__ = start_in_run  # type: ignore[method-assign,assignment]


def _is_python(args: Any) -> bool:
    program = args[0] if isinstance(args, list | tuple) and args else args
    return os.path.basename(str(program)).startswith(("python", "pytest"))
