"""Claude Code's PostToolUse hook with a warm watcher, by both routes, and the idle plugin."""

import json
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import CHECKOUT, LAUNCHER, Bench, Figure, matmul


def measure(bench: Bench) -> Iterator[Figure]:
    plugin = CHECKOUT / "claude/hooks.json"
    for client in ("claude", "claude-plugin"):
        workspace = bench.workspace()
        bench.run(f"{LAUNCHER} init . --client {client}", workspace)
        hooks = workspace / ".claude/settings.json" if client == "claude" else plugin
        yield _save(bench, workspace, _hook(bench, hooks, workspace), client)
        bench.run(f"{LAUNCHER} watch --stop", workspace)

    unrelated = workspace.with_name("unrelated")
    unrelated.mkdir()
    (unrelated / "matmul.py").write_text("import numpy\n")
    idle = _hook(bench, plugin, unrelated)
    yield bench.ratio("PostToolUse, plugin in an unrelated project", idle, lambda said: not said, 1)


def _hook(bench: Bench, hooks: Path, project: Path) -> Callable[[], str]:
    command = json.loads(hooks.read_text())["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
    variables = [f"CLAUDE_PROJECT_DIR={project}", f"CLAUDE_PLUGIN_ROOT={CHECKOUT}"]
    payload = {"session_id": "bench", "tool_input": {"file_path": str(project / "matmul.py")}}
    script = f"export {shlex.join(variables)}; {command}"
    return lambda: bench.run(script, project, json.dumps(payload))


def _save(bench: Bench, workspace: Path, hook: Callable[[], str], client: str) -> Figure:
    """Times the repair, which is traced to its end. The clock starts before the file is written."""
    kernel = workspace / "matmul.py"
    hook()
    time.sleep(2.5)  # files are read afresh until their times are older than a clock tick

    def damage() -> None:
        kernel.write_text(matmul(broken=True))
        if "error[NKI" not in hook():
            raise SystemExit(f"{client}: the hook did not report the broken kernel")

    def repair() -> str:
        kernel.write_text(matmul())
        return hook()

    name = f"PostToolUse save to verdict, {client}"
    return bench.ratio(name, repair, lambda said: "passed: matmul.py" in said, 4, damage)
