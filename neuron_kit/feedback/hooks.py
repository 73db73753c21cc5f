"""The answer to one of Kiro's hook events, whether the watcher or a cold process gives it."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuron_kit.feedback import attribution, delivery, evidence
from neuron_kit.feedback.sessions import open_session
from neuron_kit.feedback.situation import Situation, file_digest, observe

if TYPE_CHECKING:
    from neuron_kit.feedback.verdicts import Verdicts

FILE_EVENTS = ("PostFileCreate", "PostFileSave", "PostFileDelete")
#: Seconds that each event waits for checks. A person waits behind most; Stop is the last chance.
PATIENCE = {
    "SessionStart": 5.0,
    "UserPromptSubmit": 5.0,
    "PreToolUse": 2.0,
    "PostToolUse": 2.0,
    **dict.fromkeys(FILE_EVENTS, 2.0),
    "Stop": 20.0,
}
#: Stop's wait for checks and second opinions together. Kiro ends the hook at 60 seconds.
STOP_SECONDS = 45.0
COMMAND_LIMIT = 4096
PATH_LIMIT = 4096

_SPEAKERS = {
    "SessionStart": delivery.at_session_start,
    "UserPromptSubmit": delivery.at_prompt,
    "Stop": delivery.at_stop,
}


def answer(event: str, payload: bytes, verdicts: Verdicts) -> str:
    """The text for the hook's stdout. Kiro would hand a traceback to the agent, so none escapes."""
    if event not in PATIENCE:
        return ""
    try:
        return _answer(event, _fields(payload), verdicts)
    except Exception:
        from neuron_kit.failures import log_failure

        log_failure(f"hook {event}", str(verdicts.workspace))
        return ""


def _answer(event: str, fields: dict[str, Any], verdicts: Verdicts) -> str:
    workspace, session_id = verdicts.workspace, _text(fields, "session_id")
    evidence.record_firing(workspace, event)
    if event in FILE_EVENTS:
        _record_edit(workspace, session_id, _text(fields, "file_path"))

    if event == "Stop":
        situation = _observe_at_stop(verdicts, session_id)
    else:
        situation = observe(verdicts, PATIENCE[event])
    with open_session(workspace, session_id) as session:
        delivery.note_lapsed_errors(session, situation)
        if event in FILE_EVENTS:
            attribution.claim_errors(session, situation)
            return ""
        if event == "PreToolUse":
            attribution.before_action(session, situation)
            session.command = _text(fields.get("tool_input"), "command")[:COMMAND_LIMIT]
            return ""
        if event == "PostToolUse":
            attribution.after_command(session, situation)
            return ""
        message = _SPEAKERS[event](session, situation)

    message = "\n\n".join(filter(None, [message, evidence.take_canary(workspace, event)]))
    if message and event == "Stop":
        message = json.dumps({"decision": "block", "reason": message})
    return message and message + "\n"


def _observe_at_stop(verdicts: Verdicts, session_id: str) -> Situation:
    """The session stays unlocked during each wait, so that other hooks are answered."""
    patience = min(float(os.environ.get("NEURON_KIT_STOP_SECONDS") or STOP_SECONDS), STOP_SECONDS)
    deadline = time.monotonic() + patience
    with open_session(verdicts.workspace, session_id) as session:
        edited = bool(session.edits)
    situation = observe(verdicts, min(PATIENCE["Stop"], patience), wait_for_overdue=edited)
    while situation.awaiting and time.monotonic() < deadline:
        with open_session(verdicts.workspace, session_id) as session:
            files = delivery.worth_waiting_for(session, situation)
        if not files:
            break
        verdicts.await_opinion(files, deadline)
        left = deadline - time.monotonic()
        situation = observe(verdicts, min(PATIENCE["Stop"], left), wait_for_overdue=True)
    return situation


def _record_edit(workspace: Path, session_id: str, file_path: str) -> None:
    if not (0 < len(file_path) <= PATH_LIMIT):
        return
    try:
        path = os.path.realpath(workspace / file_path)
    except ValueError:  # No file can have this name.
        return
    if path.endswith((".py", ".yaml")):
        found = file_digest(Path(path))
        with open_session(workspace, session_id) as session:
            session.edits[path] = found


def _fields(payload: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(payload)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _text(fields: object, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else ""
