"""Install neuron-kit into a private environment, and set up a workspace with it.

usage: python3 setup.py WORKSPACE [OPTIONS]

  --client NAME  kiro (the default), claude or claude-plugin; adds to those recorded
  --without NAME take that client's files out
  --example      also add a small kernel project, and check it
  --dry-run      show what would change, and write nothing
  --target CHIP  trn1, inf2, trn2 or trn3
  --lnc N        cores per kernel: 1 or 2
  --nki VERSION  the NKI version, such as 0.7
  --sdk PATH     the Neuron SDK's environment, in place of the one found
  --remote HOST  compile on this SSH alias

Every option goes on to `neuron-kit init`. Run it again to update.
The environment is in ~/.neuron-kit, or in $NEURON_KIT_HOME.
"""

# This is no setuptools script: pyproject.toml builds the package. It must start under Python 3.7
# and later, with the standard library alone, to be able to say what is missing.
from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
OLDEST_PYTHON = (3, 10)
#: What goes into the wheel. While none of it changes, a second run needs no network.
PACKAGED = ("pyproject.toml", "neuron_kit", "hooks", "kiro", "steering", "examples")
SETUPTOOLS_COMMANDS = ("install", "develop", "build", "sdist", "bdist_wheel", "egg_info")
#: Where installers put a Python that a shell's PATH may lack.
PYTHON_FOLDERS = (
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/opt/local/bin",
    "/Library/Frameworks/Python.framework/Versions/*/bin",
    "~/.local/bin",
    "~/.pyenv/versions/*/bin",
    "~/.local/share/uv/python/*/bin",
    "~/.local/share/mise/installs/python/*/bin",
    "~/.asdf/installs/python/*/bin",
    "~/*conda3/bin",
    "~/miniforge3/bin",
)
HOW_TO_GET_PYTHON = """\
  macOS:           brew install python, or the installer at https://www.python.org/downloads/
  Debian, Ubuntu:  sudo apt install python3 python3-venv
  Amazon Linux:    sudo dnf install python3.11
  anywhere:        uv python install"""


class SetupError(Exception):
    """The message names cause and cure."""


def main(arguments: list[str]) -> int:
    if not arguments or {"-h", "--help"} & set(arguments):
        print(__doc__, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    if os.name == "nt":
        raise SetupError("on Windows, run this inside WSL and open the folder through WSL")
    if arguments[0] in SETUPTOOLS_COMMANDS and not os.path.isdir(arguments[0]):
        raise SetupError(
            "setup.py takes the folder of your project: python3 setup.py WORKSPACE\n"
            f"For a new folder of that name, write ./{arguments[0]}. "
            "To install the package alone, run: pip install ."
        )
    home = Path(os.environ.get("NEURON_KIT_HOME") or Path.home() / ".neuron-kit").absolute()
    environment = Environment(home / "env")
    if "--dry-run" not in arguments:
        import fcntl

        home.mkdir(parents=True, exist_ok=True)
        with open(home / "setup.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if environment.needs_install():
                say(f"Installing neuron-kit into {environment.folder} ...")
                environment.install()
            return environment.init(arguments)
    if not environment.needs_install():
        return environment.init(arguments)
    say(f"Would install neuron-kit into {environment.folder}. Planning with a temporary copy ...")
    with tempfile.TemporaryDirectory(prefix="neuron-kit-dry-run-") as folder:
        temporary = Environment(Path(folder) / "env")
        temporary.install("--no-cache-dir")
        return temporary.init(arguments)


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = str(folder / "bin" / "python")
        #: Holds the digest of the sources that were installed.
        self.stamp = folder / "neuron-kit-sources"
        #: Exists while pip runs. A pip that is killed can leave any package half-installed.
        self.unfinished = folder / "neuron-kit-unfinished"

    def installed_release(self) -> tuple[int, ...]:
        """Empty unless the kit is whole and starts: an upgrade of Python can break it."""
        if self.unfinished.exists() or not self.stamp.is_file():
            return ()
        return release_in(output_of(self.python, "-I", "-B", "-m", "neuron_kit", "--version"))

    def needs_install(self) -> bool:
        installed = self.installed_release()
        if installed > release_in((CHECKOUT / "neuron_kit" / "__init__.py").read_text("utf-8")):
            say("The installed neuron-kit is newer than this copy, so that one is used.")
            return False
        return not installed or self.stamp.read_text() != sources_digest()

    def install(self, *pip_options: str) -> None:
        # An update happens in place, which keeps the extras that the user added.
        if not self.installed_release():
            self.create()
        digest = sources_digest()
        self.unfinished.touch()
        options = ("--disable-pip-version-check", "--no-input", "--no-user", *pip_options)
        result = run(self.python, "-I", "-m", "pip", "install", *options, CHECKOUT.as_uri())
        if result.returncode == 0:
            self.stamp.write_text(digest)
        if result.returncode >= 0:
            self.unfinished.unlink()
        if result.returncode != 0:
            cure = "It needs PyPI, or a mirror named in PIP_INDEX_URL."
            if re.search("No space left on device|Disk quota exceeded", result.stdout):
                cure = f"Make room in {self.folder.parent} and in {tempfile.gettempdir()}."
            raise SetupError(
                f"pip could not install the kit:\n{last_lines(result)}\n"
                f"{cure} The workspace was not changed."
            )

    def create(self) -> None:
        python = find_python()
        if self.stamp.exists():
            self.stamp.unlink()
        shutil.rmtree(self.folder, ignore_errors=True)
        result = run(python, "-I", "-m", "venv", str(self.folder))
        if result.returncode != 0:
            raise SetupError(f"{python} could not create {self.folder}:\n{last_lines(result)}")

    def init(self, arguments: list[str]) -> int:
        return subprocess.call([self.python, "-I", "-m", "neuron_kit", "init", *arguments])


def find_python() -> str:
    """An interpreter that is new enough and can create an environment with pip in it."""
    without_venv = None
    for python in python_candidates():
        release = release_in(output_of(python, "--version"))
        if release < OLDEST_PYTHON:
            continue
        if output_of(python, "-I", "-c", "import ensurepip, venv; print('yes')"):
            if python != sys.executable:
                say(f"Using Python {dotted(release)} at {python}")
            return python
        without_venv = without_venv or (
            f"{python} cannot create virtual environments. On Debian or Ubuntu, run: "
            f"sudo apt install python{dotted(release[:2])}-venv"
        )
    raise SetupError(
        without_venv
        or f"neuron-kit needs Python {dotted(OLDEST_PYTHON)} or newer. This is "
        f"{dotted(sys.version_info[:3])}, and no newer one was found. "
        f"Install one, then run the same command again:\n{HOW_TO_GET_PYTHON}"
    )


def python_candidates() -> Iterator[str]:
    yield sys.executable
    # A relative entry of PATH would run a program that lies in somebody's project.
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    for pattern in PYTHON_FOLDERS:
        folders += sorted(glob.glob(os.path.expanduser(pattern)), key=release_in, reverse=True)
    for folder in dict.fromkeys(folders):
        found = glob.glob(os.path.join(glob.escape(folder), "python3*"))
        names = [os.path.basename(path) for path in found]
        for name in sorted(names, key=release_in, reverse=True):
            if re.fullmatch(r"python3(\.\d+)?", name):
                yield os.path.join(folder, name)


def sources_digest() -> str:
    digest = hashlib.sha256()
    for top in PACKAGED:
        for path in sorted([CHECKOUT / top, *CHECKOUT.glob(f"{top}/**/*")]):
            name = path.relative_to(CHECKOUT)
            if path.is_file() and "__pycache__" not in name.parts:
                digest.update(os.fsencode(name) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def release_in(text: str) -> tuple[int, ...]:
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def run(*command: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=timeout,
    )


def output_of(*command: str) -> str:
    """Empty unless the command succeeds."""
    try:
        result = run(*command, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return result.stdout if result.returncode == 0 else ""


def last_lines(result: subprocess.CompletedProcess[str]) -> str:
    return "\n".join("  " + line for line in result.stdout.strip().splitlines()[-15:])


def say(progress: str) -> None:
    print(progress, file=sys.stderr)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (SetupError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        say("Interrupted. Run the same command again to finish.")
        sys.exit(130)
