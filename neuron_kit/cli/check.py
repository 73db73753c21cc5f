"""`neuron-kit check`"""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from neuron_kit.check.plan import plan_check
from neuron_kit.check.request import CheckRequest
from neuron_kit.check.sandbox import check_in_child
from neuron_kit.cli.options import Command, format_option
from neuron_kit.cli.output import print_reports
from neuron_kit.config import LONGEST_TIME_LIMIT, Config, load_config, nki_release
from neuron_kit.errors import KitError
from neuron_kit.load.inputs import parse_inputs
from neuron_kit.load.kernels import may_hold_kernels
from neuron_kit.paths import find_workspace
from neuron_kit.report import FileReport
from neuron_kit.target import GENERATIONS, NKI_CHOICES

_KERNEL_OPTIONS = (
    click.argument("paths", nargs=-1, type=click.Path(path_type=Path)),
    click.option("--kernel", metavar="NAME", help="Only the function of this name."),
    click.option(
        "--inputs",
        multiple=True,
        metavar="ARGUMENTS",
        help='Example arguments, such as "a=bfloat16[512,128], eps=1e-6". Repeat for more cases.',
    ),
    click.option("--target", type=click.Choice(list(GENERATIONS), case_sensitive=False)),
    click.option("--lnc", type=click.IntRange(1, 2), help="NeuronCores that run the kernel."),
    click.option("--nki", metavar="VERSION", help=f"One of {', '.join(NKI_CHOICES)}."),
)


def kernel_options(function: Command) -> Command:
    """The options that choose kernels, to be passed on to `check_paths`."""
    for option in reversed(_KERNEL_OPTIONS):
        function = option(function)
    return function


def time_limit_option(meaning: str, default: float | None = None) -> Callable[[Command], Command]:
    def refuse_nan(context: object, option: object, seconds: float | None) -> float | None:
        if seconds is not None and math.isnan(seconds):
            raise KitError("--time-limit must be a number of seconds")
        return seconds

    return click.option(
        "--time-limit",
        type=click.FloatRange(0, LONGEST_TIME_LIMIT, min_open=True),
        default=default,
        callback=refuse_nan,
        metavar="SECONDS",
        help=meaning,
    )


@click.command()
@kernel_options
@time_limit_option("Processor time for each kernel.")
@format_option("sarif")
def command(output_format: str, **options: Any) -> None:
    """Check the kernels in files and folders (by default this folder), without compiling them."""
    sys.exit(print_reports((report for _, report in check_paths(**options)), output_format))


def check_paths(
    paths: tuple[Path, ...], kernel: str | None, **options: Any
) -> list[tuple[CheckRequest, FileReport]]:
    requests = plan_paths(paths, kernel, **options)
    checked = [(request, check_in_child(request)) for request in requests]
    require_kernel(kernel, paths, [report for _, report in checked])
    return checked


def require_kernel(kernel: str | None, paths: Sequence[Path], reports: list[FileReport]) -> None:
    if kernel and not any(report.kernels for report in reports):
        where = ", ".join(map(str, paths)) or "this folder"
        raise KitError(f"no kernel named `{kernel}` in {where}: leave out --kernel to see them all")


def plan_paths(
    paths: tuple[Path, ...],
    kernel: str | None,
    inputs: tuple[str, ...],
    target: str | None,
    lnc: int | None,
    nki: str | None,
    time_limit: float | None = None,
) -> list[CheckRequest]:
    for case in inputs:
        try:
            parse_inputs(case)
        except KitError as error:
            raise KitError(f"--inputs: {error}") from None
    config_of = functools.cache(load_config)
    files = dict(_files(paths or [Path()], lambda path: config_of(find_workspace(path))))
    return [
        plan_check(
            file,
            config,
            kernel=kernel,
            inputs=inputs,
            target=target,
            lnc=lnc,
            nki=nki and nki_release(nki),
            time_limit=time_limit,
        )
        for file, config in files.items()
    ]


def _files(
    paths: Sequence[Path], config_at: Callable[[Path], Config]
) -> Iterator[tuple[Path, Config]]:
    """A file that is named is always checked. In a folder, only those that may hold kernels."""
    for given in paths:
        path = Path(os.path.realpath(given))
        if path.is_dir():
            yield from _kernel_files(path, config_at)
        elif not path.is_file():
            cause = "it is not a regular file" if path.exists() else "no such file or folder"
            raise KitError(f"cannot check {given}: {cause}")
        elif not os.access(path, os.R_OK):
            raise KitError(f"cannot check {given}: permission denied")
        else:
            yield path, config_at(path.parent)


def _kernel_files(
    folder: Path, config_at: Callable[[Path], Config]
) -> Iterator[tuple[Path, Config]]:
    from neuron_kit.scan import Scanner, python_files

    outer = config_at(folder)
    workspace = Scanner(outer.workspace or folder, outer.exclude)
    # A folder that was asked for by name is checked even if the workspace excludes it.
    named = workspace.excludes(f"{folder}/") if outer.workspace != folder else False
    for file in python_files(folder):
        if named or not workspace.excludes(str(file)):
            config = config_at(file.parent)
            if config.entries_for(file.resolve()) or may_hold_kernels(file.read_bytes()):
                yield file.resolve(), config
