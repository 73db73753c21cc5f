"""Beside AWS's neuron-agentic-development, whose skills and agents have the kit's names."""

import json

#: The layout that its release 1.3 copies into ~/.kiro or ~/.claude.
THEIRS = (
    "agents/neuron-nki-agent.agent-spec.json",
    "agents/neuron-nki-agent.md",
    "agents/neuron-nki-writer-agent.agent-spec.json",
    "agents/neuron-parallelism-planner-agent.md",
    "hooks/hooks.json",
    "skills/neuron-nki-docs/SKILL.md",
    "skills/neuron-nki-docs/references/theirs.md",
)


def deploy_theirs(folder):
    for name in THEIRS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("theirs\n")


def test_doctor_names_those_in_the_home_folder(kit, workspace, tmp_path, monkeypatch, snapshot):
    home = tmp_path / "home"
    monkeypatch.setenv("HOME", str(home))
    deploy_theirs(home / ".kiro")
    deploy_theirs(home / ".claude")
    before = snapshot(home)
    kit("init", workspace)
    report = json.loads(kit("doctor", workspace, "--format", "json").stdout)
    assert report["healthy"]
    assert [found["details"] for found in report["findings"] if found["topic"] == "names"] == [
        [
            "~/.kiro/agents/neuron-nki-agent",
            "~/.kiro/agents/neuron-nki-writer-agent",
            "~/.kiro/skills/neuron-nki-docs",
        ]
    ]
    assert snapshot(home) == before


def test_a_copy_in_the_workspace_is_neither_mixed_nor_removed(kit, workspace, snapshot):
    deploy_theirs(workspace / ".kiro")
    before, skill = snapshot(workspace), snapshot(workspace / ".kiro/skills/neuron-nki-docs")
    assert "you have your own under this name" in kit("init", workspace).stdout
    assert snapshot(workspace / ".kiro/skills/neuron-nki-docs") == skill
    assert not (workspace / ".kiro/agents/neuron-nki-writer-agent.md").exists()
    kit("uninstall", workspace)
    assert snapshot(workspace) == before
