"""`neuron-kit status`"""

from __future__ import annotations

import sys
from pathlib import Path

import click

from neuron_kit.cli.options import format_option
from neuron_kit.cli.output import print_reports
from neuron_kit.errors import KitError
from neuron_kit.feedback.control import enclosing_workspace
from neuron_kit.feedback.snapshots import current_snapshot


@click.command()
@format_option("sarif")
def command(output_format: str) -> None:
    """Show the current verdict on every kernel in the workspace.

    Only files that changed since their last verdict are checked again.
    """
    snapshot = current_snapshot(enclosing_workspace() or Path.cwd())
    if snapshot.config_error:
        raise KitError(snapshot.config_error)
    sys.exit(print_reports(snapshot.reports, output_format))
