"""Rank entries for a question in plain words."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter, defaultdict
from math import log, prod
from typing import NamedTuple

from neuron_kit.knowledge import question
from neuron_kit.knowledge.index import spelling

_ROWS = "SELECT id, name, kind, summary FROM entries"
#: The weights of an entry's name, summary and keywords.
_HEAD = "SELECT rowid, -bm25(heads, 2, 1.5, 1.5) FROM heads WHERE heads MATCH ?"
_BODY = "SELECT rowid, -bm25(bodies) FROM bodies WHERE bodies MATCH ?"
_USES = "SELECT rowid, -bm25(uses) FROM uses WHERE uses MATCH ?"
#: Against a word of the question in an entry's head, which counts 1.
_IN_USES, _IN_BODY, _SYNONYM = 0.8, 0.5, 0.8
#: One word earns at most this multiple of its rarity, so that a name cannot outweigh a question.
_MOST = 1.6
#: Added for an entry that the question names: as code does, or in words, as in "all to all".
_NAMED, _SPELT = 8.0, 3.0
#: Added where one word is a name, by kind. A dtype's name is seldom what a question is about.
_WORD_NAMES = {"sdk": 8.0, "hardware": 3.0, "api": 1.5, "operator": 1.5}
#: The gain of the API that the best section recommends, when that section leads.
_RECOMMENDED = 0.25
#: A guide's next section, or the next of the SDK's errors, makes way for other topics.
_REPEATED = 0.7

Scores = dict[int, float]


class Row(NamedTuple):
    name: str
    kind: str
    summary: str


def search(index: sqlite3.Connection, text: str, count: int) -> list[int]:
    """The best entries' numbers. Only letters and digits reach FTS5, so nothing is its syntax."""
    words, phrases = question.terms(text)
    totals = _relevance(index, words, phrases)
    for names, bonus in ((question.identifiers(text), _NAMED), (question.runs(text), _SPELT)):
        for name in names:
            for entry in named(index, name)[:1]:
                totals[entry] += bonus
    rows = {row[0]: Row(*row[1:]) for row in index.execute(_ROWS)}
    for word in words:
        for entry in named(index, word):
            totals[entry] += _WORD_NAMES.get(rows[entry].kind, 0)
    priors, unasked = question.priors(text), question.unasked(text)
    for entry in totals:
        name, kind, _ = rows[entry]
        totals[entry] *= priors[kind] * prod(by for part, by in unasked.items() if part in name)
    totals = {entry: score for entry, score in totals.items() if score > 0}
    if sections := [entry for entry in totals if rows[entry].kind == "section"]:
        best = max(sections, key=totals.__getitem__)
        gain = 1 + _RECOMMENDED * totals[best] / max(totals.values())
        for entry in _recommended(index, best) & totals.keys():
            totals[entry] *= gain
    return _varied(rows, totals)[:count]


def _relevance(
    index: sqlite3.Connection, words: dict[str, float], phrases: dict[str, float]
) -> Scores:
    totals: Scores = defaultdict(float)
    for word, weight in words.items():
        scores = _scores(index, word)
        for other in _synonyms(index, word):
            for entry, score in _scores(index, other).items():
                scores[entry] = max(scores.get(entry, 0), _SYNONYM * score)
        for entry, score in scores.items():
            totals[entry] += weight * score
    for phrase, weight in phrases.items():
        for entry, score in _scores(index, phrase).items():
            totals[entry] += weight * score
    return totals


def named(index: sqlite3.Connection, name: str) -> list[int]:
    found = index.execute(
        "SELECT entry FROM names WHERE spelling = ? ORDER BY 1", (spelling(name),)
    )
    return [entry for (entry,) in found]


def _scores(index: sqlite3.Connection, phrase: str) -> Scores:
    quoted = (f'"{phrase}"',)
    scores: Scores = dict(index.execute(_HEAD, quoted))
    for entry, score in index.execute(_USES, quoted):
        scores[entry] = max(scores.get(entry, 0), _IN_USES * score)
    for entry, score in index.execute(_BODY, quoted):
        head, body = scores.get(entry, 0), _IN_BODY * score
        scores[entry] = max(head, body) + min(head, body) / 3
    (count,) = index.execute("SELECT max(id) + 1 FROM entries").fetchone()
    most = _MOST * log(count / max(len(scores), 1))
    return {entry: min(score, most) for entry, score in scores.items()}


def _synonyms(index: sqlite3.Connection, word: str) -> list[str]:
    rows = index.execute("SELECT others FROM synonyms WHERE synonyms MATCH ?", (f'"{word}"',))
    return [other for (others,) in rows for other in others.split(", ")]


def _recommended(index: sqlite3.Connection, section: int) -> set[int]:
    """The API in a section's sentences and tables. Its code is mostly loads and stores."""
    (text,) = index.execute("SELECT text FROM entries WHERE id = ?", (section,)).fetchone()
    names = set(re.findall(r"`((?:nisa|nl|nki)\.\w+)", text))
    return {entry for name in names for entry in named(index, name)[:1]}


def _varied(rows: dict[int, Row], totals: Scores) -> list[int]:
    topics: Counter[str] = Counter()
    ranked: dict[str, tuple[float, int]] = {}
    for entry in sorted(totals, key=lambda entry: (-totals[entry], entry)):
        name, kind, summary = rows[entry]
        topic = kind if kind == "sdk" else name.partition("#")[0]
        # Codes that share an explanation are one answer.
        same = summary if kind == "sdk" else name
        if same not in ranked:
            ranked[same] = -totals[entry] * _REPEATED ** topics[topic], entry
            topics[topic] += 1
    return [entry for _, entry in sorted(ranked.values())]
