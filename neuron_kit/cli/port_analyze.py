"""`neuron-kit port analyze`"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict

import click

from neuron_kit.cli.options import echo_json, format_option
from neuron_kit.extras import require_extra
from neuron_kit.port.model import open_model
from neuron_kit.port.sizing import BUILT_INTO_NXDI, BYTES, size_model
from neuron_kit.render.traits import render_analysis

DEFAULT_TOKENS = 4096


@click.command()
@click.argument("source", metavar="MODEL")
@click.option("--dtype", type=click.Choice(list(BYTES)), default="bfloat16", show_default=True)
@click.option("--batch", type=click.IntRange(1), default=1, help="Sequences in the KV cache.")
@click.option(
    "--seq-len",
    type=click.IntRange(1),
    help=f"Tokens in the KV cache. Default: {DEFAULT_TOKENS}, or the model's limit if lower.",
)
@click.option("--trust-remote-code", is_flag=True, help="Run the model's own Python code.")
@format_option()
def command(
    source: str,
    dtype: str,
    batch: int,
    seq_len: int | None,
    trust_remote_code: bool,
    output_format: str,
) -> None:
    """Find the traits and sizes of MODEL, a Hub id or a folder, from its configuration alone."""
    require_extra("port", "port analyze")
    model = open_model(source, trust_remote_code)

    from neuron_kit.port.probe import detect
    from neuron_kit.port.tiny import hollow_model

    traits = detect(model)
    parameters = None
    # A model that cannot be built has no size, and its traits already say why.
    with suppress(Exception):
        parameters = hollow_model(model.config).num_parameters()
    tokens = seq_len or min(DEFAULT_TOKENS, traits.max_positions or DEFAULT_TOKENS)
    sizing = size_model(traits, parameters, dtype, batch, tokens) if parameters else None
    if output_format == "json":
        echo_json(
            {
                "model": model.source,
                "revision": model.revision,
                "built_into_nxdi": traits.model_type in BUILT_INTO_NXDI,
                "sizing": sizing and asdict(sizing),
                "traits": traits.to_json(),
            }
        )
    else:
        click.echo(render_analysis(model.source, traits, sizing))
