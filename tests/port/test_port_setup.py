"""`port setup`, with pip confined to a folder of stand-in wheels."""

import json
import os
import site
import zipfile
from pathlib import Path

import pytest

from neuron_kit.port.cpu import find_nxdi, install
from neuron_kit.port.cpu.environment import setup_folder, setup_python

STANDIN = Path(__file__).parents[1] / "standin_nxdi"


def write_wheel(folder, name, version, files, tag="py3-none-any", requires=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


@pytest.fixture
def wheels(tmp_path):
    folder = tmp_path / "the wheels"
    folder.mkdir()
    for name, tag in ((install.NXDI, "py3-none-any"), (install.NXD, "py3-none-linux_x86_64")):
        sources = (STANDIN / name).rglob("*.py")
        files = {path.relative_to(STANDIN).as_posix(): path.read_text() for path in sources}
        write_wheel(folder, name, "0.0.1", files, tag, "Requires-Dist: torch_neuronx==2.9.*\n")
    # The libraries are borrowed from this interpreter.
    write_wheel(folder, "torch", "2.9.0", {"borrowed.pth": "\n".join(site.getsitepackages())})
    for name in ("safetensors", "tenacity", "setuptools", "pillow", "sentencepiece"):
        write_wheel(folder, name, "99.0", {})
    write_wheel(folder, "transformers", "4.57.6", {})
    return folder


def test_setup_installs_without_the_sdk_and_a_failure_keeps_what_worked(kit, wheels, tmp_path):
    pytest.importorskip("transformers")
    offline = os.environ | {"PIP_NO_INDEX": "1"}
    result = kit("port", "setup", "--wheels", wheels, "--format", "json", env=offline)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["nxdi"] == "0.0.1"
    assert find_nxdi().python == str(setup_python())

    (tmp_path / "empty").mkdir()
    result = kit("port", "setup", "--wheels", "empty", env=offline)
    assert result.returncode == 2
    assert "nothing was changed" in result.stderr
    assert find_nxdi().python == str(setup_python())
    assert len(list(setup_folder().glob("env-*"))) == 1


def test_aws_s_packages_come_from_aws_s_index_alone(kit):
    commands = json.loads(kit("port", "setup", "--dry-run", "--format", "json").stdout)["commands"]
    (command,) = [words for words in commands if any("neuronx" in word for word in words)]
    assert command[command.index("--index-url") + 1] == "https://pip.repos.neuron.amazonaws.com"
    assert "--no-deps" in command and "--extra-index-url" not in command
    assert not setup_folder().exists()
