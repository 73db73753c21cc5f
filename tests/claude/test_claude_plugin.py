"""The plugin against its sources, and against Claude Code's own program, offline."""

import json
import os
import re
import shutil
import subprocess

import pytest
from play_claude import REPOSITORY

from neuron_kit import __version__
from neuron_kit.workspace import claude as translation

MANIFEST = json.loads((REPOSITORY / ".claude-plugin/plugin.json").read_text())
AGENTS = sorted((REPOSITORY / "kiro/agents").glob("*.md"))
OFFLINE = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


@pytest.fixture
def claude(tmp_path, user_home):
    program = shutil.which("claude")
    if program is None:
        pytest.skip("no `claude` on PATH: npm install @anthropic-ai/claude-code")
    home = tmp_path / "claude home"
    home.mkdir()
    variables = {"HOME": str(home), "PATH": os.environ["PATH"], **dict.fromkeys(OFFLINE, "1")}
    variables |= {"NEURON_KIT_HOME": str(user_home), "NEURON_KIT_WATCHER": "off"}

    def run(*args, cwd=home):
        result = subprocess.run(
            [program, *map(str, args)],
            cwd=cwd,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_the_plugin_has_the_kits_version_and_hooks():
    assert MANIFEST["version"] == __version__
    hooks = json.loads((REPOSITORY / MANIFEST["hooks"]).read_text())["hooks"]
    assert {event: group.get("matcher") for event, [group] in hooks.items()} == translation.HOOKS


def test_each_plugin_agent_points_at_kiros_text_and_has_its_tools():
    assert sorted(MANIFEST["agents"]) == [f"./claude/agents/{path.name}" for path in AGENTS]
    for source in AGENTS:
        wanted, _ = translation.split_page(translation.agent(source.read_bytes()))
        fields, text = translation.split_page(
            (REPOSITORY / "claude/agents" / source.name).read_bytes()
        )
        assert (fields["name"], fields["tools"]) == (wanted["name"], wanted["tools"])
        assert f"${{CLAUDE_PLUGIN_ROOT}}/kiro/agents/{source.name}" in text


@pytest.mark.parametrize("manifest", ["plugin.json", "marketplace.json"])
def test_claude_validates_the_plugin(claude, manifest):
    claude("plugin", "validate", "--strict", REPOSITORY / ".claude-plugin" / manifest)


def test_claude_validates_the_deployed_skills_and_agents(claude, project, deploy):
    deploy("claude")
    for kind in ("skills", "agents"):
        claude("plugin", "validate", "--strict", project / ".claude" / kind)


@pytest.mark.parametrize("client", ["claude", "claude-plugin"])
def test_claude_runs_one_session_start_hook(claude, project, deploy, tmp_path, client):
    """`--init-only` runs the hooks of a chat's start and exits, without calling a model."""
    deploy(client)
    log = tmp_path / "debug.log"
    claude("--init-only", "--plugin-dir", REPOSITORY, "--debug-file", log, cwd=project)
    answers = re.findall(r"Hook SessionStart.* success:.*", log.read_text())
    assert sum("Kernels: 1 passed" in answer for answer in answers) == 1


def test_claude_connects_to_the_deployed_mcp_server(claude, project, deploy):
    deploy("claude-plugin")
    server = json.loads((project / ".mcp.json").read_text())["mcpServers"]["neuron-kit"]
    # In .mcp.json itself, the entry waits for a person's approval.
    claude("mcp", "add-json", "neuron-kit", json.dumps(server), cwd=project)
    assert "Connected" in claude("mcp", "get", "neuron-kit", cwd=project)


def test_claude_installs_the_plugin_and_finds_its_parts(claude, tmp_path):
    # A local install copies the whole folder, which in a checkout holds the tests' environment.
    source = tmp_path / "checkout"
    for folder in (".claude-plugin", "claude", "hooks", "kiro"):
        shutil.copytree(REPOSITORY / folder, source / folder)
    claude("plugin", "marketplace", "add", source)
    claude("plugin", "install", "neuron-kit@neuron-kit")
    plugins = json.loads(claude("plugin", "list", "--json"))
    [installed] = [plugin for plugin in plugins if plugin["id"] == "neuron-kit@neuron-kit"]
    assert installed["enabled"] and not installed.get("errors")
    found = set(re.findall(r"[\w-]+", claude("plugin", "details", "neuron-kit")))
    skills = [path.name for path in (source / "kiro/skills").iterdir()]
    assert {*skills, *translation.HOOKS, *(path.stem for path in AGENTS)} <= found
