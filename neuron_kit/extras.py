"""Optional libraries, and the exact command that adds them to the kit's own environment."""

from __future__ import annotations

import shlex
import shutil
import sys
from importlib.util import find_spec

from neuron_kit.errors import KitError

#: For each extra of pyproject.toml that the kit imports: module name -> requirement.
EXTRAS = {
    "ai": {"boto3": "boto3>=1.35"},
    "port": {"tenacity": "tenacity", "torch": "torch>=2.6", "transformers": "transformers==4.57.*"},
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


def require_extra(extra: str, needed_by: str) -> None:
    """Raises KitError, with the command to run, unless the extra's libraries are installed."""
    missing = [module for module in EXTRAS[extra] if not find_spec(module)]
    if missing:
        raise KitError(
            f"{needed_by} needs the `{extra}` extra, and the kit's environment lacks "
            f"{' and '.join(missing)}. Run:\n  {_install_command(extra)}"
        )


def _install_command(extra: str) -> str:
    # It names the libraries, never `neuron-kit[extra]`: the kit is not on PyPI, so that name could
    # fetch a stranger's package. The interpreter's link is not resolved, as it selects the venv.
    install = [sys.executable, "-m", "pip", "install"]
    requirements = list(EXTRAS[extra].values())
    if find_spec("pip"):
        return shlex.join(install + requirements)
    if shutil.which("uv"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    get_pip = shlex.join([sys.executable, "-m", "ensurepip"])
    return f"{get_pip} && {shlex.join(install + requirements)}"
