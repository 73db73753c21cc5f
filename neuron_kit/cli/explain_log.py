"""`neuron-kit explain --log`"""

from __future__ import annotations

import contextlib
import itertools
import sys
from pathlib import Path

import click

from neuron_kit.cli.options import echo_json
from neuron_kit.cli.output import use_color
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.errors import KitError
from neuron_kit.knowledge.sdk_codes import lookup
from neuron_kit.render.documents import diagnostic_json
from neuron_kit.render.text import render_diagnostic
from neuron_kit.sdk.logs import parse_log
from neuron_kit.sdk.logs.lines import read_lines


def explain_log(name: str, output_format: str) -> int:
    """Returns the exit status: 1 if the log shows a failure."""
    found = _read(name)
    errors = [each for each in found if each.severity == "error"]
    base = Path.cwd()
    if output_format == "json":
        echo_json({"diagnostics": [diagnostic_json(each, base) for each in found]})
    else:
        blocks = [render_diagnostic(each, base, use_color()) for each in found]
        click.echo("\n\n".join([*blocks, _conclusion(errors)]))
    return int(bool(errors))


def _read(name: str) -> list[Diagnostic]:
    shown = "the standard input" if name == "-" else name
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as log:
            lines = read_lines(log)
            first = next((line for line in lines if line.strip()), None)
            if first is None:
                raise KitError(f"{shown} is empty: errors go to stderr, so capture it with 2>&1")
            if b"\0" in first:
                raise KitError(f"{shown} is UTF-16, compressed or binary: give it as UTF-8 text")
            return parse_log(itertools.chain([first], lines), failed=None)
    except OSError as error:
        raise KitError(f"cannot read {shown}: {error.strerror}") from None


def _conclusion(errors: list[Diagnostic]) -> str:
    if not errors:
        return "The log shows no error."
    cause = errors[0]
    verdict = {
        "kernel": "The first error is a fault of the kernel or model.",
        "environment": "The first error is a fault of the environment: do not edit the kernel.",
        "unknown": "The log does not show whether the kernel or the environment is at fault.",
    }[cause.blame]
    if cause.code and lookup(cause.code):
        verdict += f"\nFor more, run `neuron-kit explain {cause.code}`."
    return verdict
