"""Which NEFF belongs to each trace in the runtime's output, going by the files' names."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

_NEFF = re.compile(r"(?:neff_)?(?P<id>.+?)(?:_vnc_(?P<core>\d+))?")
_TRACE = re.compile(
    r"(?P<id>.+?)(?:_instid_\d+)?(?:_vnc_(?P<core>\d+))?(?:_rank_\d+)?(?:_exec_\d+)?"
)
_SESSION = re.compile(r"profile_nc_\d+_session_\d+")


@dataclass
class Pairing:
    #: (NEFF, trace)
    pairs: list[tuple[Path, Path]] = field(default_factory=list)
    #: For each process's folder, the traces that span all of the NEFFs there.
    sessions: dict[Path, list[Path]] = field(default_factory=dict)
    #: Each file that is left over, with the reason.
    unpaired: dict[Path, str] = field(default_factory=dict)


def pair_files(root: Path) -> Pairing:
    neffs = sorted(root.rglob("*.neff"))
    by_id = defaultdict(list)
    for neff in neffs:
        by_id[_identity(_NEFF, neff)[0]].append(neff)
    folders = {neff.parent for neff in neffs}
    pairing = Pairing()
    used = set()
    for trace in sorted(root.rglob("*.ntff")):
        identity, core = _identity(_TRACE, trace)
        if not trace.stat().st_size:
            pairing.unpaired[trace] = "the trace is empty"
        elif _SESSION.fullmatch(trace.stem) and trace.parent in folders:
            pairing.sessions.setdefault(trace.parent, []).append(trace)
        # Another process may give the same id to another graph, so only its own folders count.
        elif own := [neff for neff in by_id[identity] if neff.parent in trace.parents]:
            best = max(own, key=lambda n: (len(n.parts), _identity(_NEFF, n)[1] == core))
            pairing.pairs.append((best, trace))
            used.update(own)
        else:
            pairing.unpaired[trace] = "the runtime left no NEFF for it"
    for neff in neffs:
        if neff not in used and neff.parent not in pairing.sessions:
            pairing.unpaired[neff] = "it has no trace; `profile capture` can run it alone"
    return pairing


def _identity(form: re.Pattern[str], file: Path) -> tuple[str, str | None]:
    match = form.fullmatch(file.stem)
    return (match["id"], match["core"]) if match else (file.stem, None)
