"""`neuron-kit completion`."""

from __future__ import annotations

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from neuron_kit.cli.options import echo_json, format_option

SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(SHELLS), case_sensitive=False))
@format_option()
@click.pass_context
def command(context: click.Context, shell: str, output_format: str) -> None:
    """Print the script that completes the kit's commands and options in a shell.

    \b
    ~/.bashrc:                   eval "$(neuron-kit completion bash)"
    ~/.zshrc, after compinit:    eval "$(neuron-kit completion zsh)"
    ~/.config/fish/config.fish:  neuron-kit completion fish | source
    """
    root = context.find_root().command
    script = SHELLS[shell](root, {}, "neuron-kit", "_NEURON_KIT_COMPLETE").source()
    if output_format == "json":
        echo_json({"shell": shell, "script": script})
    else:
        click.echo(script)
