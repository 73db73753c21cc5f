"""What a chat hears, and when: at its start, with a prompt, after an edit, and as it stops."""

from __future__ import annotations

import os

from neuron_kit.feedback import attribution, messages, timings
from neuron_kit.feedback.notices import Notice
from neuron_kit.feedback.sessions import Session
from neuron_kit.feedback.situation import Situation

#: Kiro may set no limit of its own, and every repair can bring a new error.
BLOCKS_PER_TURN = 3


def at_session_start(session: Session, situation: Situation, profiles: dict[str, str]) -> str:
    session.told_profiles = profiles
    attribution.begin_turn(session, situation)
    session.told_errors, session.told_others = {}, {}
    _catch_up(session, situation)
    timings.catch_up(session, situation)
    return messages.session_summary(situation)


def after_compaction(session: Session, situation: Situation) -> str:
    """The chat may have forgotten what it was told, but its turn goes on."""
    session.told_errors, session.told_others = {}, {}
    unseen, _ = _catch_up(session, situation)
    return messages.news(situation, unseen, [], []) if unseen else ""


def after_edit(session: Session, situation: Situation, edited: set[str], remember: bool) -> str:
    """The verdicts that rest on the `edited` real paths. Other files' news waits for a prompt."""
    if not edited:
        return ""
    waiting = {file for file in situation.pending if os.path.realpath(file) in edited}
    if situation.pending and not edited.isdisjoint(map(os.path.realpath, session.sources)):
        # A file that is being checked does not say what it imports.
        waiting |= situation.pending.difference(session.unsettled)
    matching = {path for path in situation.all_sources() if os.path.realpath(path) in edited}
    files = {file for file in situation.reports if not matching.isdisjoint(situation.sources(file))}
    files |= waiting
    if not files:
        return ""
    seen = {*session.told_errors, *session.told_others}.difference(session.lapsed)
    notices = [notice for notice in situation.notices if notice.file in files]
    unseen = [notice for notice in notices if not remember or notice.key not in seen]
    message, shown = messages.edit_verdict(situation, sorted(files), unseen)
    if remember:
        for key, file in _gone(session, situation).items():
            if file in files:
                del session.told_errors[key]
        for notice in shown:
            told = session.told_errors if notice.kind == "error" else session.told_others
            told[notice.key] = notice.file
        fresh = {notice.key for notice in shown}
        session.lapsed = [k for k in session.lapsed if k in session.told_errors and k not in fresh]
    return message


def has_unseen_error(session: Session, situation: Situation) -> bool:
    return any(
        n.key not in session.told_errors or n.key in session.lapsed for n in situation.errors
    )


def at_prompt(session: Session, situation: Situation, measured: list[str]) -> str:
    attribution.begin_turn(session, situation)
    unseen, repaired = _catch_up(session, situation)
    figures = measured + timings.catch_up(session, situation)
    if not (unseen or repaired or figures):
        return ""
    return messages.news(situation, unseen, repaired, figures)


def at_stop(session: Session, situation: Situation) -> str:
    """The reason to continue the turn, if there is one."""
    owed = _owed(session, situation) if session.blocks < BLOCKS_PER_TURN else []
    if not owed:
        # Spec tasks start their turns without a prompt.
        attribution.begin_turn(session, situation)
        return ""
    session.blocks += 1
    for notice in owed:
        if notice.kind == "error":
            session.excused.append(notice.key)
            session.told_errors[notice.key] = notice.file
        elif notice.kind == "unchecked":
            session.excused.append(notice.key)
            session.told_others[notice.key] = notice.file
        else:
            session.asked[notice.key] = session.told_others[notice.key] = notice.file
    return messages.stop_reason(situation, owed)


def worth_waiting_for(session: Session, situation: Situation) -> set[str]:
    """The files of the agent's whose second opinion Stop should wait for.

    None while there is something to say already: a slow host must not hold that back. The
    exception is an error of the kit's in a file where it was overruled last time.
    """
    if not situation.awaiting or session.blocks >= BLOCKS_PER_TURN:
        return set()
    contested = situation.overruled.intersection(situation.awaiting)
    if any(n.kind == "error" and n.file not in contested for n in _owed(session, situation)):
        return set()
    files = set(situation.awaiting).difference(session.disturbed)
    return attribution.files_changed_by_agent(session, situation, files)


def note_lapsed_errors(session: Session, situation: Situation) -> None:
    session.lapsed = sorted({*session.lapsed, *_gone(session, situation)})


def _gone(session: Session, situation: Situation) -> dict[str, str]:
    """The told errors that no longer stand."""
    standing = {notice.key for notice in situation.errors}
    return {
        key: file
        for key, file in session.told_errors.items()
        if key not in standing and not situation.is_undecided(key, file)
    }


def _owed(session: Session, situation: Situation) -> list[Notice]:
    """Setbacks that the agent caused, and kernels without inputs in files that it wrote."""
    if not session.edits:
        return []
    attribution.claim_errors(session, situation)
    caused = set(session.caused)
    bare = [n for n in situation.notices if n.kind == "no-inputs" and n.key not in session.asked]
    own = attribution.files_changed_by_agent(session, situation, {n.file for n in bare})
    written = {
        file
        for file in own
        if attribution.is_agents_edit(session, file, situation.sources(file).get(file))
    }
    errors = [notice for notice in attribution.setbacks(session, situation) if notice.key in caused]
    return errors + [notice for notice in bare if notice.file in written]


def _catch_up(session: Session, situation: Situation) -> tuple[list[Notice], list[str]]:
    """Mark everything as told. Returns the unseen notices and the files that lost an error."""
    errors = {n.key: n.file for n in situation.errors}
    others = {n.key: n.file for n in situation.notices if n.kind != "error"}
    seen = {*session.told_errors, *session.told_others}.difference(session.lapsed)
    unseen = [notice for notice in situation.notices if notice.key not in seen]
    repaired = set(_gone(session, situation).values())
    session.lapsed = []

    def undecided(told: dict[str, str]) -> dict[str, str]:
        return {key: file for key, file in told.items() if situation.is_undecided(key, file)}

    failing = set(errors.values())
    session.told_errors = undecided(session.told_errors) | errors
    session.told_others = undecided(session.told_others) | others
    # An error, such as one of syntax, can hide a kernel without answering the question.
    session.asked = {
        key: file
        for key, file in session.asked.items()
        if key in session.told_others or file in failing
    }
    return unseen, sorted(repaired)
