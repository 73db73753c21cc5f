"""How `neuron-kit explain` shows the SDK's errors."""

from __future__ import annotations

import re
from dataclasses import asdict

import click

from neuron_kit.cli.options import echo_json
from neuron_kit.errors import KitError
from neuron_kit.knowledge.sdk_codes import SdkCode, all_codes, lookup, lookup_message

BLAME = {
    "kernel": "the kernel or model",
    "environment": "the environment or its settings; leave the kernel as it is",
    "unknown": "the code or the environment; find out which before editing",
}
BASIS = {
    "documented": "AWS's documentation",
    "retired": "earlier releases of AWS's documentation",
    "reported": "public code and users' reports; AWS has no page for it",
    "family": "a guess from the code's letters",
}


def show_entry(asked: str, output_format: str) -> bool:
    """False if `asked` is neither a code of the SDK nor one of its messages."""
    quoted = re.search(r"\bN(?:CC|RT)_\w+|\[[A-Z]{1,4}\d{3}\]", asked, re.IGNORECASE)
    entry = lookup(asked) or (lookup(quoted[0]) if quoted else None) or lookup_message(asked)
    if entry is None:
        if quoted and quoted[0].upper().startswith("NCC_"):
            raise KitError(f"`{quoted[0]}` is not a whole code: they look like NCC_EVRF007")
        return False
    if output_format == "json":
        echo_json(asdict(entry))
    else:
        click.echo(
            f"# {entry.code} ({entry.category}): {entry.meaning}\n\n"
            f"Cause: {entry.cause}\nFix: {entry.fix}\n\n"
            f"At fault: {BLAME[entry.blame]}\nBasis: {BASIS[entry.basis]}\nSee: {entry.link}"
        )
    return True


def show_category(asked: str, output_format: str) -> None:
    groups: dict[str, list[SdkCode]] = {}
    for entry in all_codes():
        groups.setdefault(entry.category, []).append(entry)
    wanted = asked.strip().lower()
    if wanted != "all":
        if wanted not in groups:
            raise KitError(f"`{asked}` is not a category: choose from all, {', '.join(groups)}")
        groups = {wanted: groups[wanted]}
    if output_format == "json":
        echo_json({"codes": [asdict(entry) for group in groups.values() for entry in group]})
        return
    for category, group in groups.items():
        click.echo(f"# {category}")
        width = max(len(entry.code) for entry in group)
        for entry in group:
            click.echo(f"{entry.code:<{width}}  {entry.meaning}")
