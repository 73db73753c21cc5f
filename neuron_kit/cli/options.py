"""Options that several commands share."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def format_option(*extra: str) -> Callable[[Command], Command]:
    choices = click.Choice(["text", "json", *extra], case_sensitive=False)
    return click.option("--format", "output_format", type=choices, default="text")


def echo_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, ensure_ascii=False, default=str))
