"""`neuron-kit status`"""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import click

from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.cli.output import print_reports
from neuron_kit.errors import KitError
from neuron_kit.feedback.control import enclosing_workspace
from neuron_kit.feedback.snapshots import current_snapshot
from neuron_kit.feedback.store import VERIFICATIONS
from neuron_kit.feedback.unfinished import awaiting_json, unfinished_lines
from neuron_kit.paths import CACHE_FOLDER


@click.command()
@format_option("sarif")
def command(output_format: str) -> None:
    """Show the current verdict on every kernel in the workspace.

    Only files that changed since their last verdict are checked again. The compiler's verdict is
    included where it is in; `compile` waits for it. So is that of a plain `verify`.
    """
    workspace = enclosing_workspace() or Path.cwd()
    snapshot = current_snapshot(workspace)
    if snapshot.config_error:
        raise KitError(snapshot.config_error)
    if (workspace / CACHE_FOLDER / VERIFICATIONS).is_dir():
        from neuron_kit.feedback.verifying import with_verifications

        snapshot = replace(snapshot, reports=with_verifications(workspace, snapshot.reports))
    base = Path.cwd()
    if output_format == "json":
        from neuron_kit.render.documents import reports_json

        awaiting = awaiting_json(snapshot, base)
        echo_json({**reports_json(snapshot.reports, base), "awaiting": awaiting})
    else:
        print_reports(snapshot.reports, output_format)
    if output_format == "text":
        for line in unfinished_lines(snapshot, base):
            click.echo(line)
    sys.exit(int(any(report.failed for report in snapshot.reports)))
