"""`neuron-kit estimate`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from neuron_kit.cli.check import kernel_options, plan_paths, require_kernel, time_limit_option
from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.cli.output import use_color
from neuron_kit.profile.estimated import estimate_file
from neuron_kit.render.estimates import estimates_json, render_estimates


@click.command()
@kernel_options
@click.option("--lines", type=click.IntRange(0), default=5, help="Source lines to list in text.")
@time_limit_option("Processor time for each kernel's check, and for each estimate.")
@format_option()
def command(lines: int, output_format: str, **options: Any) -> None:
    """Predict the time, bottleneck and costliest lines of each kernel that passes the check."""
    reports = [estimate_file(request)[0] for request in plan_paths(**options)]
    require_kernel(options["kernel"], options["paths"], reports)
    if output_format == "json":
        echo_json(estimates_json(reports, Path.cwd()))
    else:
        click.echo(render_estimates(reports, Path.cwd(), lines, use_color()))
    sys.exit(int(any(report.failed for report in reports)))
