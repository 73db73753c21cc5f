"""A real sshd on loopback, with its own keys and configuration: `from sshd import sshd`."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Server:
    alias: str
    #: An alias whose port is reserved, and refuses connections.
    dead_alias: str
    log: Path

    def logins(self):
        return self.log.read_text().count("Accepted publickey")


@pytest.fixture
def sshd(tmp_path_factory, monkeypatch):
    """Puts first on PATH an `ssh` that reads only this server's client configuration."""
    daemon = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    client = shutil.which("ssh")
    if not daemon or not client:
        pytest.skip("no sshd: install openssh-server")
    if os.getuid() == 0 and Path("/run").is_dir():
        # Started by root, sshd needs the empty folder that its service would have made.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    folder = tmp_path_factory.mktemp("sshd")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.socket() as free, socket.socket() as dead:
        free.bind(("127.0.0.1", 0))
        dead.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        server = Server(f"trainium-{port}", f"dead-{port}", folder / "log")
        (folder / "home").mkdir()
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            f"PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv HOME={folder}/home\n"
        )
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(
            f"Host {server.alias}\nPort {port}\nHost *\nPort {dead.getsockname()[1]}\n"
            f"HostName 127.0.0.1\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}/known\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        wrapper = folder / "bin" / "ssh"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\nexec {shlex.join([client, "-F", f"{folder}/config"])} "$@"\n'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
        server.log.touch()
        process = subprocess.Popen([daemon, "-D", "-f", folder / "sshd_config", "-E", server.log])
        try:
            while "Server listening" not in server.log.read_text():
                assert process.poll() is None, server.log.read_text()
                time.sleep(0.01)
            yield server
        finally:
            shared = f"-oControlPath=/tmp/neuron-kit-ssh-{os.getuid()}/%C"
            subprocess.run([wrapper, shared, "-O", "exit", server.alias], capture_output=True)
            process.terminate()
            process.wait()
