"""Nothing is taught untested: skills, agents, steering, specs and guides."""

import sys
from contextlib import closing

import pytest
from teaching import commands, ports
from teaching.examples import example_faults
from teaching.names import name_faults, option_faults, untested_blocks
from teaching.pages import FOLDERS, read_pages

from neuron_kit.paths import assets

PAGES = read_pages(*FOLDERS)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the SDK runs on Linux")


def assert_none(faults):
    faults = list(faults)
    assert not faults, "\n".join(faults)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    folder = tmp_path / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.mark.parametrize("faults", [name_faults, option_faults, untested_blocks])
def test_what_is_named_exists(faults):
    assert_none(fault for page in PAGES for fault in faults(page))


def test_every_example_runs(kit, tmp_path):
    assert_none(example_faults(PAGES, kit, tmp_path))


@linux_only
def test_every_kernel_command_runs(kit, workspace, tmp_path):
    commands.prepare(workspace, kit, tmp_path / "sdk")
    new, faster = ("spec", "kernel", "add"), ("spec", "optimise", commands.FILE, "--speedup", "1.2")
    specs = commands.written_specs(workspace, new, faster)
    assert_none(fault for page in specs for fault in name_faults(page))
    lines = commands.distinct(PAGES + specs, commands.bind)
    lines = {words: place for words, place in lines.items() if not commands.is_port_command(words)}
    assert any(words[0] == "verify" and "--shapes" in words for words in lines)
    assert_none(commands.command_faults(lines, workspace))


@linux_only
def test_every_port_command_runs(kit, workspace, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    kit("init", workspace, "--sdk", "none", check=True)
    with closing(ports.share_one_runner(monkeypatch)):
        ports.write_model(workspace)
        ports.install_sdk(workspace, tmp_path / "sdk", monkeypatch)
        specs = commands.written_specs(workspace, ("port", "spec", ports.MODEL))
        assert_none(fault for page in specs for fault in name_faults(page))
        lines = commands.distinct(PAGES + specs, ports.bind)
        lines = {words: place for words, place in lines.items() if commands.is_port_command(words)}
        assert ("port", "verify", ports.DIR) in lines
        assert_none(ports.port_faults(lines))


@pytest.mark.skipif(sys.version_info < (3, 11), reason="skills-ref needs Python 3.11")
@pytest.mark.parametrize("skill", sorted(p.name for p in (assets() / "kiro/skills").iterdir()))
def test_agentskills_validates_every_skill(skill):
    from click.testing import CliRunner
    from skills_ref.cli import main

    result = CliRunner().invoke(main, ["validate", str(assets() / "kiro/skills" / skill)])
    assert result.exit_code == 0, result.output
