"""A stand-in for Kiro: runs a workspace's hook files and keeps only what Kiro would forward."""

import json
import os
import re
import subprocess
import uuid

STOP_LIMIT = 4000
TOOL_TAGS = {"fs_write": "write", "delete_file": "write", "execute_bash": "shell"}


class Chat:
    """Every action returns the text that reached the agent because of it."""

    def __init__(self, workspace, relative_paths=False):
        self.workspace = workspace
        self.session_id = f"sess_{uuid.uuid4()}"
        self.relative_paths = relative_paths
        self.opening = self.fire("SessionStart")

    def prompt(self, text="Carry on."):
        return self.fire("UserPromptSubmit", prompt=text)

    def stop(self):
        """The reason for which the turn continues, or nothing."""
        return self.fire("Stop")

    def write(self, name, text):
        path = self.workspace / name
        events = ["PostFileSave"] if path.exists() else ["PostFileCreate", "PostFileSave"]
        arguments = {"path": name, "text": text}
        return self._use("fs_write", arguments, lambda: save(path, text), events, name)

    def delete(self, name):
        remove = (self.workspace / name).unlink
        return self._use("delete_file", {"targetFile": name}, remove, ["PostFileDelete"], name)

    def shell(self, command, meanwhile=lambda: None):
        """What a command changes fires no file event."""

        def run():
            subprocess.run(["sh", "-c", command], cwd=self.workspace, check=True)
            meanwhile()

        return self._use("execute_bash", {"command": command}, run)

    def _use(self, tool, arguments, act, file_events=(), name=""):
        call = {"tool_name": tool, "tool_input": arguments}
        cancelled = self.fire("PreToolUse", **call)
        assert not cancelled, f"a hook cancelled the tool call: {cancelled}"
        act()
        heard = self.fire("PostToolUse", **call, tool_response="Done.")
        for event in file_events:
            path = name if self.relative_paths else str(self.workspace / name)
            heard += self.fire(event, file_path=path)
        return heard

    def fire(self, trigger, **fields):
        common = {"session_id": self.session_id, "cwd": str(self.workspace)}
        payload = json.dumps({**common, "hook_event_name": trigger, **fields}).encode()
        heard = ""
        for hook in hooks_of(self.workspace):
            if hook["trigger"] == trigger and matches(hook, fields):
                if hook["action"]["type"] == "agent":
                    heard += hook["action"]["prompt"]
                else:
                    heard += forwarded(trigger, run_hook(self.workspace, hook, input=payload))
        return heard


def save(path, text):
    """By itself, a person's save: it fires no hook."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def hooks_of(workspace):
    return [
        hook
        for file in sorted((workspace / ".kiro/hooks").glob("*.json"))
        if not file.is_symlink()
        for hook in json.loads(file.read_text("utf-8"))["hooks"]
        if hook.get("enabled", True)
    ]


def matches(hook, fields):
    matcher = hook.get("matcher", "")
    if "tool_name" in fields and matcher in ("*", TOOL_TAGS[fields["tool_name"]]):
        return True
    return bool(re.search(matcher, fields.get("tool_name") or fields.get("file_path", "")))


def run_hook(workspace, hook, **stdin):
    return subprocess.run(
        ["/bin/sh", "-c", hook["action"]["command"].replace("${WORKSPACE_ROOT}", str(workspace))],
        cwd=workspace,
        env={**os.environ, "PATH": "/usr/bin:/bin"},
        capture_output=True,
        timeout=hook.get("timeout", 60),
        **stdin,
    )


def forwarded(trigger, result):
    stdout, stderr = result.stdout.decode(), result.stderr.decode()
    if trigger in ("SessionStart", "UserPromptSubmit"):
        return stdout or stderr
    if trigger == "PreToolUse" and result.returncode == 2:
        return stderr or "(no reason)"
    if trigger == "Stop" and result.returncode == 1:
        return stderr[:STOP_LIMIT] or "(no reason)"
    if trigger == "Stop" and result.returncode == 0 and stdout.startswith("{"):
        decision = json.loads(stdout)
        return decision["reason"][:STOP_LIMIT] if decision.get("decision") == "block" else ""
    return ""
