"""`neuron-kit explain`"""

from __future__ import annotations

import sys
from dataclasses import asdict

import click

from neuron_kit.cli.explain_sdk import show_category, show_entry
from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.knowledge.pages import all_pages, find_page


@click.command()
@click.argument("code", required=False)
@click.option("--category", metavar="NAME", help="List the SDK's errors of one category, or all.")
@click.option("--log", metavar="FILE", help="Find the errors in a log; `-` reads standard input.")
@format_option()
def command(code: str | None, category: str | None, log: str | None, output_format: str) -> None:
    """Explain CODE (such as NKI201, NCC_EVRF007 or NRT_EXEC_OOB), or list the kit's codes."""
    if log is not None:
        if code is not None or category is not None:
            raise click.UsageError("give --log without CODE or --category")
        from neuron_kit.cli.explain_log import explain_log

        sys.exit(explain_log(log, output_format))
    if category is not None:
        if code is not None:
            raise click.UsageError("give CODE or --category, not both")
        show_category(category, output_format)
    elif code is not None:
        if show_entry(code, output_format):
            return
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
        click.echo("\nFor compiler and runtime errors: neuron-kit explain --category all")
