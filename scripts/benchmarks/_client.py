"""A client of the MCP server."""

import contextlib
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import Bench


@contextlib.contextmanager
def serve(bench: Bench, workspace: Path) -> Iterator[Callable[..., dict]]:
    """The registered command. The client is bare, as the hook's is: neither's cost is the kit's."""
    settings = json.loads((workspace / ".kiro/settings/mcp.json").read_text())
    entry = settings["mcpServers"]["neuron-kit"]
    with subprocess.Popen(
        [entry["command"], *entry["args"]],
        cwd=workspace,
        env=bench.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(method: str, **params: object) -> dict:
            send(id=time.monotonic_ns(), method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        client = {"name": "bench", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield ask
