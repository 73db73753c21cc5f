"""Rank entries for a question in plain words."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter, defaultdict
from itertools import pairwise

from neuron_kit.knowledge.index import spelling

#: How likely each kind of entry is to be what a question wants.
PRIORS = {
    "section": 1.0,
    "guide": 0.9,
    "api": 1.0,
    "hardware": 1.0,
    "code": 0.85,
    "example": 0.9,
    "operator": 0.9,
    "removed": 0.8,
    "sdk": 0.7,
    "table": 0.75,
    "minor": 0.6,
}
#: Words that show which kinds a question is after, whose priors grow by `_CUED`.
_CUES = {
    r"\b(error|exception|fail|crash|says|complain|reject|refus|warn|why|wrong)|n't": (
        "code",
        "sdk",
    ),
    r"\b(example|sample|worked|show me|complete|full|implement)": ("example",),
    r"\b(instruction|function|api|equivalent|signature|argument|parameter|op|call for)\b": (
        "api",
        "operator",
    ),
    r"\b(trn|trainium|inf|inferentia)[ -]?\d|\bhow (much|many)\b": ("hardware",),
}
_CUED = 1.25
#: Special cases share most of their words with the plain case, and count less unless it is asked.
_NICHES = {
    "%mx%": r"mx|fp[48]|float[48]|bit|quanti|scal(ed|es|ing)|micro|double|x4|e[245]m|precision",
    "%xla%": r"xla|\bxm\b|mark.?step|lazy|torch.?neuron|native|eager|migrat|train|trace",
    "%collectives%": r"collective|rank|devices|chips|nccl|ncc\b|parallel|all.?(red|gat|to)|scatter",
}
_UNASKED = 0.7
#: The weights of an entry's name, summary and keywords.
_HEAD = "SELECT rowid, -bm25(heads, 3, 1.5, 1.5) FROM heads WHERE heads MATCH ?"
_BODY = "SELECT rowid, -bm25(bodies) FROM bodies WHERE bodies MATCH ?"
#: Against a word of the question in an entry's head, which counts 1.
_IN_BODY, _SYNONYM, _PAIR, _QUALIFIED = 0.7, 0.85, 0.3, 1.5
#: Added for an entry that the question names: as code does, or in words, as in "all to all".
_NAMED, _SPELT = 8.0, 3.0
#: What is left of a score when an entry has almost none of the question's words.
_FLOOR = 0.4
#: A guide's next section, or the next of the SDK's errors, makes way for other topics.
_REPEATED = 0.7
_FILLER = """a about after all also am an and any are as at be been but by can could did do does
doing for from get gets getting give had has have how i if in into is it its just me my need of on
or our s should so some such t than that the their them then there these they this those to us use
used using ve want was way we were what when where which while who why will with would you your
nki nl nisa don doesn isn m equivalent counterpart analog analogue like please tell
between both several worth possible actually really exactly something anything someone thing things
works supposed trying try keep keeps still ever now here best good right proper correct""".split()  # noqa: SIM905

#: In nearly every question, whatever it is about.
_GENERAL = {"tensor", "tile", "kernel", "value", "data", "one", "another", "single", "take", "make"}
_VAGUE = 0.5
_WORD = r"[^\W_]+"
_LIBRARY = r"(?i)\b(?:(?:torch|nn|functional|f|tl|np|numpy|jnp|lax)\.)+"

Scores = dict[int, float]


def search(index: sqlite3.Connection, question: str, count: int) -> list[int]:
    """The best entries' numbers. Only letters and digits reach FTS5, so nothing is its syntax."""
    words, phrases = _terms(question)
    totals: Scores = defaultdict(float)
    matched: Counter[int] = Counter()
    for word in words:
        scores = _scores(index, word)
        for other in _synonyms(index, word):
            for entry, score in _scores(index, other).items():
                scores[entry] = max(scores.get(entry, 0), _SYNONYM * score)
        matched.update(scores.keys())
        for entry, score in scores.items():
            totals[entry] += score * (_VAGUE if word.removesuffix("s") in _GENERAL else 1)
    for phrase, weight in phrases.items():
        for entry, score in _scores(index, phrase).items():
            totals[entry] += weight * score
    for entry in totals:
        totals[entry] *= _FLOOR + (1 - _FLOOR) * matched[entry] / max(len(words), 1)
    for name in set(re.findall(r"\w+(?:[._]\w+)+", question)):
        for entry in named(index, re.sub(_LIBRARY, "", name))[:1]:
            totals[entry] += _NAMED
    spoken = re.findall(_WORD, question)
    for length in (2, 3):
        for start in range(len(spoken) - length + 1):
            for entry in named(index, " ".join(spoken[start : start + length]))[:1]:
                totals[entry] += _SPELT
    cued = [kinds for cue, kinds in _CUES.items() if re.search(cue, question, re.IGNORECASE)]
    priors = {kind: prior * _CUED ** sum(kind in k for k in cued) for kind, prior in PRIORS.items()}
    for topic, cue in _NICHES.items():
        if not re.search(cue, question, re.IGNORECASE):
            for (entry,) in index.execute("SELECT id FROM entries WHERE name LIKE ?", (topic,)):
                if entry in totals:
                    totals[entry] *= _UNASKED
    return _best(index, totals, priors, count)


def _terms(question: str) -> tuple[list[str], dict[str, float]]:
    """The words that count, and the weight of each pair that is worth more side by side."""
    text = re.sub(r"\b(trainium|trn|inferentia|inf)[ -](\d)\b", r"\1\2", question.casefold())
    text = re.sub(r"(\bwhat do.*)\bmean\b|\bdifferences? between\b", r"\1", text)
    # In `torch.where`, the library says little, and `where` is no filler.
    functions = re.findall(_LIBRARY + r"([^\W_]+)", text)
    everything = re.findall(_WORD, text)
    words = [w for w in re.findall(_WORD, re.sub(_LIBRARY, "", text)) if w not in _FILLER]
    phrases = {" ".join(pair): _PAIR for pair in pairwise(words)}
    phrases |= {" ".join(pair): _QUALIFIED for pair in pairwise(everything) if pair[1] in functions}
    return list(dict.fromkeys(words + functions)), phrases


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
        scores[entry] = max(head, body) + min(head, body) / 2
    return scores


def _synonyms(index: sqlite3.Connection, word: str) -> list[str]:
    rows = index.execute("SELECT others FROM synonyms WHERE synonyms MATCH ?", (f'"{word}"',))
    return [other for (others,) in rows for other in others.split(", ")]


def _best(
    index: sqlite3.Connection, totals: Scores, priors: dict[str, float], count: int
) -> list[int]:
    weighed = [
        (
            totals[entry] * priors[kind],
            entry,
            "sdk" if kind == "sdk" else name.partition("#")[0],
            summary,
        )
        for entry, name, kind, summary in index.execute(
            "SELECT id, name, kind, summary FROM entries"
        )
        if entry in totals
    ]
    topics: Counter[str] = Counter()
    ranked: dict[str, tuple[float, int]] = {}
    for score, entry, topic, summary in sorted(weighed, key=lambda row: (-row[0], row[1])):
        # Codes that share an explanation are one answer.
        ranked.setdefault(summary, (-score * _REPEATED ** topics[topic], entry))
        topics[topic] += 1
    return [entry for _, entry in sorted(ranked.values())[:count]]
