"""`neuron-kit migrate`"""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from neuron_kit.check.request import CheckRequest
from neuron_kit.check.sandbox import check_in_child
from neuron_kit.check.selection import plan_paths
from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.files import write_atomically
from neuron_kit.migrate.rewrite import Migration, migrate_file
from neuron_kit.report import FileReport
from neuron_kit.target import NKI_VERSIONS


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--write", is_flag=True, help="Apply the changes.")
@click.option("--inputs", multiple=True, metavar="ARGUMENTS", help="As for `check`.")
@click.option("--nki", metavar="VERSION", help=f"One of {', '.join(NKI_VERSIONS)}.")
@format_option()
def command(
    paths: tuple[Path, ...],
    write: bool,
    inputs: tuple[str, ...],
    nki: str | None,
    output_format: str,
) -> None:
    """Upgrade `neuronxcc.nki` and Beta 2 kernels. Without --write, only show the diff."""
    requests = plan_paths(paths, None, inputs, None, None, nki)
    # Every file is read before any is written, so one that cannot be read changes nothing.
    planned = [(each, migrate_file(Path(each.file), each.default.target)) for each in requests]
    for request, migration in planned:
        if write and migration.changed:
            write_atomically(Path(request.file), migration.after)
    files = [_describe(request, migration, write) for request, migration in planned]
    if output_format == "json":
        echo_json({"files": files})
    else:
        click.echo("\n".join([*(line for file in files for line in _lines(file)), _total(files)]))
    failed = any(kernel["status"] == "failed" for file in files for kernel in file["kernels"])
    sys.exit(int(failed or any(file["remaining"] for file in files)))


def _check(request: CheckRequest, migration: Migration, written: bool) -> tuple[FileReport, str]:
    if written or not migration.changed:
        return check_in_child(request), request.file
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder).resolve() / Path(request.file).name
        draft.write_bytes(migration.after)
        return check_in_child(replace(request, file=str(draft))), str(draft)


def _describe(request: CheckRequest, migration: Migration, write: bool) -> dict[str, Any]:
    name = os.path.relpath(request.file)
    report, checked = _check(request, migration, write)
    remaining = [{"file": name, **asdict(each)} for each in migration.leftovers]
    listed = {(checked, each.line) for each in migration.leftovers}
    remaining += [
        {
            "file": name if found.file in (checked, None) else os.path.relpath(str(found.file)),
            "line": found.line,
            "what": f"{found.code}: {found.message}",
            "recipe": found.help or f"run `neuron-kit explain {found.code}`",
        }
        for found in report.diagnostics
        if found.severity == "error" and (found.file, found.line) not in listed
    ]
    return {
        "file": name,
        "changed": migration.changed,
        "written": write and migration.changed,
        "diff": migration.diff(name),
        "remaining": sorted(remaining, key=lambda each: (each["file"], each["line"] or 0)),
        "kernels": [
            {"name": k.name, "status": k.status, "reason": k.reason} for k in report.kernels
        ],
    }


def _lines(file: dict[str, Any]) -> list[str]:
    lines = [file["diff"], ""] if file["changed"] else []
    lines += ["{file}:{line}: {what}\n    {recipe}".format(**each) for each in file["remaining"]]
    for kernel in file["kernels"]:
        reason = f" ({kernel['reason']})" if kernel["reason"] else ""
        lines.append(f"{file['file']}: {kernel['name']}: {kernel['status']}{reason}")
    return lines


def _total(files: list[dict[str, Any]]) -> str:
    changed, left = (sum(f["changed"] for f in files), sum(len(f["remaining"]) for f in files))
    summary = f"{changed} of {len(files)} files"
    if changed and not any(file["written"] for file in files):
        return (
            f"{summary} would change, leaving {left} edits to you. Lines and verdicts are those "
            "after the change. Apply it with --write."
        )
    return f"{summary} changed, leaving {left} edits to you."
