"""`neuron-kit profile diff`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from neuron_kit.cli.check import kernel_options
from neuron_kit.cli.opening import load_each, only_profile
from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.errors import KitError
from neuron_kit.profile.diff import compare
from neuron_kit.render.profiles import render_comparison


@click.command()
@kernel_options
@format_option()
def command(paths: tuple[Path, ...], output_format: str, **options: Any) -> None:
    """Compare two profiles of any kind: the one before a change, then the one after."""
    groups = load_each(paths, output_format, tables=False, **options)
    if len(groups) != 2:
        raise KitError(f"give two profiles, before and after, not {len(groups)}")
    comparison = compare(only_profile(groups[0]), only_profile(groups[1]))
    if output_format == "json":
        echo_json(comparison.to_json())
    else:
        click.echo(render_comparison(comparison))
