"""`neuron-kit profile capture`"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from neuron_kit.check.sandbox import Cancelled
from neuron_kit.cli.check import check_paths, kernel_options, time_limit_option
from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.cli.output import use_color
from neuron_kit.errors import KitError
from neuron_kit.paths import find_workspace
from neuron_kit.profile import capture
from neuron_kit.profile.explorer import TIME_LIMIT, Explorer, WorkFailed
from neuron_kit.profile.measured import read_parquet
from neuron_kit.profile.workload import Results, Workload, capture_command
from neuron_kit.render.documents import reports_json
from neuron_kit.render.text import display_path, printable, render_reports
from neuron_kit.report import FileReport
from neuron_kit.sdk.compile import compile_file
from neuron_kit.sdk.machine import require_matching_device
from neuron_kit.sdk.settings import machine_for

#: An eager model leaves hundreds of NEFFs. JSON lists them all.
MOST_LISTED = 10
_COMMAND = "neuron_kit.workload"


class _WithWorkload(click.Command):
    """click drops `--`, which here is all that tells a command from paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta[_COMMAND] = args[:split], args[split + 1 :]
        return super().parse_args(ctx, args)


@click.command(cls=_WithWorkload)
@kernel_options
@click.option("--sdk", metavar="PATH", help="The SDK's environment, in place of the recorded one.")
@click.option("--remote", metavar="SSH_ALIAS", help="Measure on this host.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where each profile gets its folder. By default, profiles/ in the workspace.",
)
@click.option("--tensor", multiple=True, metavar="NAME=FILE.npy", help="An input; else zeros.")
@click.option("--no-dge", is_flag=True, help="Leave out DMA detail, if a large NEFF times out.")
@click.option(
    "--send",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file or folder that COMMAND needs on a remote host, besides the Python files.",
)
@click.option("--per-neff", is_flag=True, help="One trace for each NEFF of a synchronous COMMAND.")
@click.option("--reuse-cache", is_flag=True, help="Let COMMAND use NEFFs that it compiled before.")
@time_limit_option("Time for each step.", TIME_LIMIT)
@format_option()
def command(
    sdk: str | None,
    remote: str | None,
    output: Path | None,
    tensor: tuple[str, ...],
    no_dge: bool,
    send: tuple[Path, ...],
    per_neff: bool,
    reuse_cache: bool,
    time_limit: float,
    output_format: str,
    **options: Any,
) -> None:
    """Measure kernel files or NEFFs on a Trainium device, or a workload given as `-- COMMAND`."""
    words: list[str] | None = click.get_current_context().meta.get(_COMMAND)
    paths: tuple[Path, ...] = options["paths"]
    if words == [] or bool(words) == bool(paths):
        raise KitError("give either kernel files or NEFFs, or `-- COMMAND`")
    if words:
        _refuse({**options, "tensor": tensor}, "a kernel, not to `-- COMMAND`")
    else:
        _refuse({"send": send, "per-neff": per_neff, "reuse-cache": reuse_cache}, "`-- COMMAND`")
    tensors = dict(map(_tensor, tensor))
    workspace = find_workspace(paths[0] if paths else Path.cwd())
    machine = machine_for(workspace, sdk, remote)
    if machine is None:
        raise KitError(
            "no Neuron SDK is set up, so nothing was measured: name a Trainium host with --remote "
            "SSH_ALIAS. `neuron-kit estimate FILE` needs no device"
        )
    explorer = Explorer(machine, time_limit, not no_dge, tensors)
    explorer.require()
    project = workspace or Path.cwd()
    output = (output or project / "profiles").absolute()
    reports: list[FileReport] = []
    try:
        if words:
            _say(f"Running {words[0]} on {machine.label}")
            workload = Workload(words, project, send, per_neff, reuse_cache)
            results = capture_command(workload, explorer, output, _say)
        else:
            results = Results()
            for name, neff, lnc in _neffs(options, explorer, reports):
                _say(f"Measuring {name} on {machine.label}")
                try:
                    results.captures.append(capture.capture_neff(neff, name, explorer, output, lnc))
                except KitError as error:
                    results.failures.append(type(error)(f"{name}: {error}"))
    except OSError as error:
        raise KitError(f"cannot capture: {error}") from None
    _print(results, reports, output_format)
    kernels = [kernel for report in reports for kernel in report.kernels]
    unmeasured = any(not kernel.neff and kernel.status != "failed" for kernel in kernels)
    if unmeasured or not all(isinstance(failure, WorkFailed) for failure in results.failures):
        sys.exit(2)
    sys.exit(int(bool(results.failures) or any(report.failed for report in reports)))


def _refuse(options: dict[str, Any], use: str) -> None:
    for name, value in options.items():
        if value:
            raise KitError(f"--{name} applies only to {use}")


def _tensor(given: str) -> tuple[str, Path]:
    name, _, file = given.partition("=")
    if not name or name.startswith("-") or not file:
        raise KitError(f"--tensor {given}: write it as NAME=FILE.npy")
    if not os.path.isfile(os.path.expanduser(file)):
        raise KitError(f"--tensor {given}: no such file")
    return name, Path(file).expanduser()


def _neffs(
    options: dict[str, Any], explorer: Explorer, reports: list[FileReport]
) -> Iterator[tuple[str, Path, int | None]]:
    """Each NEFF with its name and LNC. The verdicts of compiling are added to `reports`."""
    given = [path for path in options["paths"] if path.suffix.lower() == ".neff"]
    sources = tuple(path for path in options["paths"] if path not in given)
    checked = check_paths(**{**options, "paths": sources}) if sources else []
    if not given and not any(report.kernels for _, report in checked):
        raise KitError(f"no kernel in {', '.join(map(str, sources))}")
    for neff in given:
        yield neff.stem, neff, options["lnc"]
    for request, report in checked:
        for kernel in report.kernels:
            require_matching_device(explorer.machine, kernel.assumed)
        _say(f"Compiling {display_path(request.file, Path.cwd())} with debug information")
        try:
            compiled = compile_file(
                request,
                report,
                explorer.machine,
                time_limit=explorer.time_limit,
                asked=True,
                debug_info=True,
            )
        except Cancelled as change:
            raise KitError(f"{change}: capture again") from None
        reports.append(compiled)
        for kernel in (kernel for kernel in compiled.kernels if kernel.neff):
            for name, neff in capture.compiled_cases(kernel).items():
                yield name, neff, kernel.assumed.lnc


def _print(results: Results, reports: Sequence[FileReport], output_format: str) -> None:
    base = Path.cwd()

    def shown(path: Path) -> str:
        return display_path(str(path), base)

    profiles = []
    for made in results.captures:
        try:
            profiles.append((read_parquet(made.folder), made))
        except KitError as error:
            results.failures.append(error)
    profiles.sort(key=lambda entry: -entry[0].total_time_us)
    for failure in results.failures:
        lines = f"error: {failure}".splitlines()
        click.echo("\n".join(map(printable, lines)), err=True)
    if output_format == "json":
        listed = [
            {
                **profile.to_json(),
                "folder": shown(made.folder),
                "neffs": list(map(shown, made.neffs)),
                "traces": list(map(shown, made.traces)),
            }
            for profile, made in profiles
        ]
        unpaired = [{"file": shown(file), "reason": why} for file, why in results.unpaired.items()]
        rest = {"unpaired": unpaired, "failures": list(map(str, results.failures))}
        echo_json({"profiles": listed, **rest, **reports_json(reports, base)})
        return
    if any(r.diagnostics or not all(kernel.neff for kernel in r.kernels) for r in reports):
        click.echo(render_reports(reports, base, use_color()))
    measured = [
        f"{shown(made.folder)}: measured {profile.total_time_us:,.1f} us, "
        f"bottleneck {profile.limit or 'unknown'}"
        for profile, made in profiles
    ]
    for lines in (measured, [f"{shown(file)}: {why}" for file, why in results.unpaired.items()]):
        for line in lines[:MOST_LISTED]:
            click.echo(printable(line))
        if len(lines) > MOST_LISTED:
            click.echo(f"... and {len(lines) - MOST_LISTED} more")
    if profiles:
        click.echo("Give a folder to `neuron-kit profile summary` or `neuron-kit recommend`.")


def _say(progress: str) -> None:
    click.echo(printable(progress), err=True)
