"""Everything that `neuron-kit docs` can show, made from the kit's own definitions and data."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import yaml

from neuron_kit.knowledge.entries import api, architecture, errors, gallery, guides, tables, values
from neuron_kit.knowledge.entries.entry import Entry
from neuron_kit.target import Target

VOCABULARY = Path(__file__).parent.parent / "vocabulary.yaml"


def vocabulary() -> dict[str, dict[str, str]]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(VOCABULARY.read_bytes(), loader))


def all_entries(target: Target) -> list[Entry]:
    """Where several answer to one name, the first wins."""
    known_as = vocabulary()["known_as"]
    sources = (guides, architecture, api, values, errors, gallery, tables)
    entries = []
    for source in sources:
        for entry in source.entries(target):
            words = [others for key, others in known_as.items() if is_about(key, entry)]
            entries.append(replace(entry, keywords=" ".join([entry.keywords, *words])))
    return entries


def is_about(key: str, entry: Entry) -> bool:
    """A section's number can change, so its key is its guide and part of its heading."""
    if entry.kind != "section":
        return entry.name in key.split(", ")
    guide, _, fragment = key.partition("/")
    return entry.name.startswith(f"{guide}#") and bool(fragment) and fragment in entry.summary
