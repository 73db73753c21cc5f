"""`neuron-kit init`."""

from __future__ import annotations

from pathlib import Path

import click

from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.workspace.changes import describe_changes
from neuron_kit.workspace.configuration import choose_target
from neuron_kit.workspace.deploy import plan_deployment
from neuron_kit.workspace.installation import register_interpreter


@click.command()
@click.argument("workspace", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--target", help="The chip: trn1, inf2, trn2 or trn3.")
@click.option("--lnc", type=int, help="Cores per kernel: 1 or 2.")
@click.option("--nki", help="The NKI version, such as 0.7.")
@format_option()
def command(
    workspace: Path,
    dry_run: bool,
    target: str | None,
    lnc: int | None,
    nki: str | None,
    output_format: str,
) -> None:
    """Deploy the kit into WORKSPACE, or update it. Files that you edited are kept."""
    workspace = workspace.resolve()
    plan = plan_deployment(workspace)
    plan.record_target(choose_target(workspace, target, lnc, nki))
    if not dry_run:
        register_interpreter()
        plan.apply()
    if output_format == "json":
        echo_json({"changes": [change.to_json() for change in plan.changes]})
    else:
        click.echo("\n".join(describe_changes(plan.changes, dry_run)))
