"""What a test asked of this environment, and the record that it reads afterwards."""

import json
import sys
from pathlib import Path

SETTINGS = json.loads(Path(sys.prefix, "standin.json").read_text())


def record(kind, **fields):
    with Path(sys.prefix, "events.jsonl").open("a") as events:
        events.write(json.dumps({"kind": kind, **fields}) + "\n")
