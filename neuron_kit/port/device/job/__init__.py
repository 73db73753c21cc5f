"""Runs in the SDK's interpreter, sent as source with `equivalence.metrics` and nothing else."""

import json

MARK = "neuron-kit port: "


def tell(**event: object) -> None:
    # The line break ends any progress bar.
    print(f"\n{MARK}{json.dumps(event)}", flush=True)


class BadSetup(Exception):
    """A fault of the machine or the options, which no edit of the port can cure."""
