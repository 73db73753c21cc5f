"""`neuron-kit explain`"""

from __future__ import annotations

from dataclasses import asdict

import click

from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.knowledge.pages import all_pages, find_page


@click.command()
@click.argument("code", required=False)
@format_option()
def command(code: str | None, output_format: str) -> None:
    """Explain CODE (such as NKI201 or too-many-partitions), or list every code."""
    if code is not None:
        page = find_page(code)
        if output_format == "json":
            echo_json(asdict(page))
        else:
            click.echo(f"# {page.code} ({page.name}): {page.summary}\n\n{page.text}")
    elif output_format == "json":
        listed = [{"code": p.code, "name": p.name, "summary": p.summary} for p in all_pages()]
        echo_json({"codes": listed})
    else:
        for page in all_pages():
            click.echo(f"{page.code}  {page.name:<20}  {page.summary}")
