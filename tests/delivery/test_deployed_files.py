import json
import re
import shutil

import pytest
from kiro_contract import faults_of_workspace, front_matter

from neuron_kit.cli.main import COMMANDS
from neuron_kit.nki.api import name_fault
from neuron_kit.paths import assets
from neuron_kit.target import Target
from neuron_kit.workspace.deploy import plan_deployment

PAGES = sorted(page for name in ("kiro", "steering") for page in (assets() / name).rglob("*.md"))
SKILL = assets() / "kiro/skills/neuron-nki-writing"
HOOKS = "hooks/neuron-kit-feedback.json"
AGENT = "agents/neuron-nki-writer-agent.md"
SPEC = "specs/nki-kernel-starter"


@pytest.fixture
def deployed(tmp_path):
    plan_deployment(tmp_path).apply()
    return tmp_path


def verdicts(kit, path, *options):
    result = kit("check", path, "--format", "json", *options)
    report = json.loads(result.stdout)
    assert report["diagnostics"] == []
    return [kernel["status"] for kernel in report["kernels"]]


def test_every_deployed_file_meets_kiros_contract(deployed):
    assert (deployed / ".kiro" / HOOKS).is_file()
    assert faults_of_workspace(deployed) == []


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        (HOOKS, '"Stop"', '"agentStop"', "unknown trigger"),
        (HOOKS, '"type": "command"', '"type": "command", "timeout": 5', "unknown field timeout"),
        (HOOKS, '"v1",', '"v1",,', "malformed"),
        (HOOKS, '"(\\\\.py|', '"*(\\\\.py|', "malformed"),
        ("steering/neuron-kit.md", "---\ninc", "\n---\ninc", "must start the file"),
        ("steering/neuron-nki-kernels.md", '", "', '",\n  "', "several lines"),
        ("skills/neuron-nki-writing/SKILL.md", "name: neuron", "name: Neuron", "folder's name"),
        ("skills/neuron-nki-writing/SKILL.md", "(references/", "(refs/", "missing refs/"),
        (AGENT, "tools:", "allowedTools:", "malformed"),
        (AGENT, "steering/neuron-kit", "steering/gone", "missing resource"),
        (f"{SPEC}/requirements.md", "Requirement 1:", "Requirement 1", "colon"),
        (f"{SPEC}/design.md", "## Data Models", "## Data", "lacks ## Data Models"),
        (f"{SPEC}/tasks.md", '["3"]', '["4"]', "dependency graph"),
        (f"{SPEC}/tasks.md", "3.3_", "3.9_", "missing 3.9"),
    ],
)
def test_the_contract_catches_what_kiro_would_drop(deployed, name, old, new, fault):
    path = deployed / ".kiro" / name
    path.write_text(path.read_text().replace(old, new))
    assert any(name in found and fault in found for found in faults_of_workspace(deployed))


def test_the_contract_refuses_a_file_that_kiro_would_not_load(deployed):
    shutil.copy(deployed / ".kiro" / HOOKS, deployed / ".kiro/hooks/old.kiro.hook")
    assert len(faults_of_workspace(deployed)) == 1


def test_an_agent_reads_little_before_its_first_kernel():
    steering = list((assets() / "steering").glob("*.md"))
    (always,) = (page for page in steering if front_matter(page)[0]["inclusion"] == "always")
    assert len(always.read_text()) <= 2500
    for_kernels = assets() / "steering/neuron-nki-kernels.md"
    pages = [always, for_kernels, assets() / "kiro" / AGENT, SKILL / "SKILL.md"]
    assert sum(len(page.read_text()) for page in pages) <= 12_000


def test_no_agent_pins_a_model_or_approves_the_shell():
    for agent in (assets() / "kiro/agents").glob("*.md"):
        fields = front_matter(agent)[0]
        rules = fields.get("permissions", {}).get("rules", [])
        assert "model" not in fields
        assert ("shell", "allow") not in [(rule["capability"], rule["effect"]) for rule in rules]


def test_every_spec_task_has_its_own_check():
    for plan in (assets() / "kiro/specs").glob("*/tasks.md"):
        tasks = plan.read_text().split("- [ ] ")[1:]
        assert tasks and all("- Check: " in task for task in tasks)


def test_every_command_and_nki_name_that_is_taught_exists():
    text = "\n".join(path.read_text() for path in [*PAGES, *(assets() / "hooks").glob("*.json")])
    commands = set(re.findall(r"neuron-kit/run (\w+)", text))
    assert "check" in commands and commands <= set(COMMANDS)
    modules = {"nl": "nki.language", "nisa": "nki.isa"}
    names = {f"{modules[m]}.{name}" for m, name in re.findall(r"\b(nl|nisa)\.(\w+)", text)}
    assert names and [name for name in names if name_fault(name, Target())] == []


@pytest.mark.parametrize(("target", "nki"), [("trn1", "0.3"), ("trn2", "0.7"), ("trn3", "0.6")])
def test_every_example_kernel_passes_the_check(kit, tmp_path, target, nki):
    text = "\n".join(page.read_text() for page in PAGES)
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    for number, example in enumerate(examples):
        (tmp_path / f"example{number}.py").write_text(example)
    kernels = "".join(examples).count("@nki.jit")
    assert kernels and verdicts(kit, ".", "--target", target, "--nki", nki) == ["passed"] * kernels


def test_every_call_in_the_table_of_operations_passes_the_check(kit, tmp_path):
    table = (SKILL / "references/operations.md").read_text()
    rows = re.findall(r"\| `(nisa\.\w+\(.*?\))`(.*)", table)
    source = "import nki\nimport nki.isa as nisa\nimport nki.language as nl\n"
    for number, (call, remark) in enumerate(rows):
        source += f"""
# inputs: a=float32[128,128]
@nki.jit
def row{number}(a):
    x = nl.load(a)
    y = nl.load(a)
    v = nl.load(a[:, 0:1])
    d = nl.ndarray(a.shape, dtype=nl.float32, buffer=nl.{"psum" if "PSUM" in remark else "sbuf"})
    mask = nl.ndarray(a.shape, dtype=nl.uint8, buffer=nl.sbuf)
    nisa.memset(dst=mask, value=1)
    nisa.memset(dst=d, value=0)
    {call}
    out = nl.ndarray(a.shape, dtype=a.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=x)
    return out
"""
    (tmp_path / "table.py").write_text(source)
    assert rows and verdicts(kit, "table.py") == ["passed"] * len(rows)
