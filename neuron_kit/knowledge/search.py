"""Rank entries for a question in plain words."""

from __future__ import annotations

import sqlite3
from collections import Counter, defaultdict
from math import log, prod

from neuron_kit.knowledge import question
from neuron_kit.knowledge.index import spelling

#: The weights of an entry's name, summary and keywords.
_HEAD = "SELECT rowid, -bm25(heads, 2, 1.5, 1.5) FROM heads WHERE heads MATCH ?"
_BODY = "SELECT rowid, -bm25(bodies) FROM bodies WHERE bodies MATCH ?"
#: Against a word of the question in an entry's head, which counts 1.
_IN_BODY, _SYNONYM = 0.6, 0.8
#: One word earns at most this multiple of its rarity, so that a name cannot outweigh a question.
_MOST = 1.6
#: Added for an entry that the question names: as code does, or in words, as in "all to all".
_NAMED, _SPELT = 8.0, 3.0
#: What is left of a score when an entry has almost none of the question's words.
_FLOOR = 0.4
#: A guide's next section, or the next of the SDK's errors, makes way for other topics.
_REPEATED = 0.7

Scores = dict[int, float]


def search(index: sqlite3.Connection, text: str, count: int) -> list[int]:
    """The best entries' numbers. Only letters and digits reach FTS5, so nothing is its syntax."""
    totals = _relevance(index, *question.terms(text))
    for names, bonus in ((question.identifiers(text), _NAMED), (question.runs(text), _SPELT)):
        for name in names:
            for entry in named(index, name)[:1]:
                totals[entry] += bonus
    return _best(index, totals, text, count)


def _relevance(
    index: sqlite3.Connection, words: dict[str, float], phrases: dict[str, float]
) -> Scores:
    totals: Scores = defaultdict(float)
    matched: Counter[int] = Counter()
    for word, weight in words.items():
        scores = _scores(index, word)
        for other in _synonyms(index, word):
            for entry, score in _scores(index, other).items():
                scores[entry] = max(scores.get(entry, 0), _SYNONYM * score)
        matched.update(scores.keys())
        for entry, score in scores.items():
            totals[entry] += weight * score
    for phrase, weight in phrases.items():
        for entry, score in _scores(index, phrase).items():
            totals[entry] += weight * score
    for entry in totals:
        totals[entry] *= _FLOOR + (1 - _FLOOR) * matched[entry] / max(len(words), 1)
    return totals


def named(index: sqlite3.Connection, name: str) -> list[int]:
    found = index.execute(
        "SELECT entry FROM names WHERE spelling = ? ORDER BY 1", (spelling(name),)
    )
    return [entry for (entry,) in found]


def _scores(index: sqlite3.Connection, phrase: str) -> Scores:
    quoted = (f'"{phrase}"',)
    scores: Scores = dict(index.execute(_HEAD, quoted))
    for entry, score in index.execute(_BODY, quoted):
        head, body = scores.get(entry, 0), _IN_BODY * score
        scores[entry] = max(head, body) + min(head, body) / 3
    (count,) = index.execute("SELECT max(id) + 1 FROM entries").fetchone()
    most = _MOST * log(count / max(len(scores), 1))
    return {entry: min(score, most) for entry, score in scores.items()}


def _synonyms(index: sqlite3.Connection, word: str) -> list[str]:
    rows = index.execute("SELECT others FROM synonyms WHERE synonyms MATCH ?", (f'"{word}"',))
    return [other for (others,) in rows for other in others.split(", ")]


def _best(index: sqlite3.Connection, totals: Scores, text: str, count: int) -> list[int]:
    priors, unasked = question.priors(text), question.unasked(text)
    weighed = []
    for entry, name, kind, summary in index.execute("SELECT id, name, kind, summary FROM entries"):
        if entry in totals:
            weight = priors[kind] * prod(factor for part, factor in unasked.items() if part in name)
            topic = kind if kind == "sdk" else name.partition("#")[0]
            weighed.append((totals[entry] * weight, entry, topic, summary))
    topics: Counter[str] = Counter()
    ranked: dict[str, tuple[float, int]] = {}
    for score, entry, topic, summary in sorted(weighed, key=lambda row: (-row[0], row[1])):
        # Codes that share an explanation are one answer.
        ranked.setdefault(summary, (-score * _REPEATED ** topics[topic], entry))
        topics[topic] += 1
    return [entry for _, entry in sorted(ranked.values())[:count]]
