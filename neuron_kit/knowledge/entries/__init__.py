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
    return [
        replace(entry, keywords=f"{entry.keywords} {known_as.get(entry.name, '')}")
        for source in sources
        for entry in source.entries(target)
    ]
